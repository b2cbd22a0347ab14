"""`write_report`."""

import math
import os
import re
from collections.abc import Iterable
from dataclasses import replace
from importlib import import_module, resources
from os import PathLike
from pathlib import Path

from tunekit.campaign.outcomes import Campaign, Outcome
from tunekit.errors import InputError, needs_extra
from tunekit.files import user_path
from tunekit.records import Entry, Subject, shown_size
from tunekit.report.analysis import TunedProblem
from tunekit.runtime.programs.profile import Profile
from tunekit.search.result import Result
from tunekit.search.summary import FRONT, NEXT
from tunekit.tables import borrowed, views
from tunekit.tables.base import Table
from tunekit.tables.disk import replace_file
from tunekit.tables.verdicts import refutation_of, refutes, searched, without_untimed_checks

MAX_PLOTTED = 50
"""Problems with plots: those with the most trials. The others keep their tables."""
_MARK = b'<meta name="generator" content="tunekit">'
_UNPRINTABLE = re.compile(r"\x1b\[[\d;]*m|[\x00-\x08\x0b-\x1f\x7f\ud800-\udfff]")

Reportable = Result | Campaign | Iterable[Result] | Table | str | PathLike[str]


def write_report(
    source: Reportable,
    path: str | PathLike[str] = "report.html",
    *,
    problem: str = "",
    device: str = "",
    profile: Profile | None = None,
) -> Path:
    """Write one HTML file that needs no network, and return its path. Of existing files, only a report is replaced.

    Args:
        source: A result, several, a campaign, or a table.
        path: Where to write.
        problem: Only this kernel, Arm key, or id (or its start).
        device: Only devices whose names hold this.
        profile: A program's profile, shown in a section of its own.
    """
    path = check_report(path)
    import jinja2

    from tunekit.report.plots import LEADERS, plots_of
    from tunekit.runtime.programs.summary import time_split, verdict

    problems = _problems(source, problem, device)
    broken: list[Outcome] = source.failures if isinstance(source, Campaign) and not (problem or device) else []
    if not (problems or broken or profile):
        why = (
            f"{source} is missing or holds no search" if isinstance(source, str | PathLike) else "there are no results"
        )
        raise InputError(f"nothing to report: {why}")
    kinds: dict[tuple[str, str], list[tuple[int, TunedProblem]]] = {}
    for number, tuned in enumerate(problems):
        kinds.setdefault((tuned.subject.device.identity, tuned.subject.objective), []).append((number, tuned))
    plotted = sorted(enumerate(problems), key=lambda pair: -len(pair[1].trials))[:MAX_PLOTTED]
    environment = jinja2.Environment(
        autoescape=True, undefined=jinja2.StrictUndefined, finalize=_printable, trim_blocks=True, lstrip_blocks=True
    )
    environment.filters |= {"count": "{:,}".format, "shape": _shape, "geomean": _geomean}
    environment.globals |= {"next_steps": NEXT, "front_title": FRONT}
    template = environment.from_string(resources.files(__package__).joinpath("page.html").read_text("utf-8"))
    plots = {number: plots_of(tuned) for number, tuned in plotted}
    shown = {"kinds": kinds, "problems": problems, "broken": broken, "plots": plots, "profile": profile}
    replace_file(path, template.render(shown, leaders=LEADERS, time_split=time_split, verdict=verdict))
    return path


def check_report(given: str | PathLike[str]) -> Path:
    """Raises unless a report can be written there."""
    with needs_extra("report", "a report"):
        import_module("jinja2")
        import_module("tunekit.report.plots")
    path = user_path(given)
    if path.suffix.lower() not in (".html", ".htm") or os.path.isdir(path):  # noqa: PTH112 - a name may be too long
        raise InputError(f"a report is an HTML file; name one such as report.html, not {path}")
    try:
        with path.open("rb") as file:
            head = file.read(1000)
    except OSError:  # It is new, or else writing will say what is wrong.
        return path
    if head and _MARK not in head:
        raise InputError(f"{path} exists and is not a tunekit report; remove it or name another file")
    return path


def _problems(source: Reportable, problem: str, device: str) -> list[TunedProblem]:
    if isinstance(source, Table | str | PathLike):
        with borrowed(source) as table:
            return [_stored(table, entry) for entry in searched(table, views.select(table.entries(), problem, device))]
    given = source.results if isinstance(source, Campaign) else source
    results = list(given) if isinstance(given, Iterable) else [given]
    if not all(isinstance(result, Result) for result in results):
        raise InputError(f"a report is made from results, a campaign or a table, not {type(source).__name__}")
    wanted = {entry.subject.id for entry in views.select([Entry(r.subject) for r in results], problem, device)}
    return [
        TunedProblem(r.subject, r.summary.winner, r.trials, [*r.notes, *map(str, r.changes)], r.figures)
        for r in results
        if r.subject.id in wanted
    ]


def _stored(table: Table, entry: Entry) -> TunedProblem:
    """Neither a winner nor a finalist that has since failed is shown as working."""
    trials, winner = without_untimed_checks(table.trials(entry.subject)), entry.winner
    if winner is None:
        return TunedProblem(entry.subject, None, trials)
    latest = {trial.config: trial for trial in trials}
    if refutation_of(table, entry.subject, winner):
        note = f"the stored winner, {winner.best.config}, is refuted, as a later trial of it failed"
        return TunedProblem(entry.subject, None, trials, [note])
    finalists = tuple(raced for raced in winner.finalists if not refutes(latest.get(raced.config, raced), raced))
    worth = [f"the rewrite {name} is worth {factor:.2f}×" for name, factor in winner.worth.items()]
    front = tuple(trial for trial in winner.front if not refutes(latest.get(trial.config, trial), trial))
    return TunedProblem(entry.subject, replace(winner, finalists=finalists, front=front), trials, worth)


def _printable(value: object) -> object:
    """Without a compiler's colour codes, and whatever else HTML cannot hold."""
    return _UNPRINTABLE.sub("", value) if type(value) is str else value


def _geomean(values: Iterable[float]) -> float:
    logs = [math.log(value) for value in values]
    return math.exp(sum(logs) / len(logs))


def _shape(subject: Subject, peers: Iterable[TunedProblem] = ()) -> str:
    """Its sizes, less those that all of its peers with the same kernel share."""
    others = [tuned.subject.sizes for tuned in peers if tuned.subject.kernel == subject.kernel]
    varying = {name: value for name, value in subject.sizes.items() if any(o.get(name) != value for o in others)}
    named = " ".join(f"{name}={value}" for name, value in (varying or subject.sizes).items())
    return named or shown_size(subject.global_size)
