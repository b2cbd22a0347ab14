"""What the command line shows. Results go to standard output, and progress to standard error."""

import sys
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from typing import TYPE_CHECKING

from tunekit.campaign.outcomes import Campaign, Outcome, table_of
from tunekit.records import shown_error, shown_size
from tunekit.search.result import Progress, Result
from tunekit.search.summary import FRONT, NEXT
from tunekit.search.wording import Wording

if TYPE_CHECKING:
    import rich.progress

SHOWN = 5


def print_rows(header: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    from rich.console import Console
    from rich.table import Column, Table
    from rich.text import Text

    table = Table(*(Column(Text(title), overflow="fold") for title in header), box=None, pad_edge=False)
    for row in rows:
        table.add_row(*(Text(str(cell)) for cell in row))
    Console(width=None if sys.stdout.isatty() else 1000, highlight=False).print(table)


@contextmanager
def progress_bar() -> Iterator[Callable[[Progress], None] | None]:
    """A `progress` callback that draws a bar, if standard error is a terminal."""
    if not sys.stderr.isatty():
        yield None
        return
    with _bars() as bars:
        task = bars.add_task("starting", total=None, note="")
        yield lambda progress: _advance(bars, task, progress.subject.title, progress)


@contextmanager
def campaign_progress() -> Iterator[tuple[Callable[[Campaign], None], Callable[[Progress], None] | None]]:
    """`watch` and `progress` callbacks. Each problem gets a line as it ends; a terminal gets bars as well."""
    told = 0

    def tell(campaign: Campaign) -> None:
        nonlocal told
        for outcome in campaign.outcomes[told:]:
            told += 1
            print(f"[{told}/{campaign.total}] {_summary(outcome)}", file=sys.stderr, flush=True)

    if not sys.stderr.isatty():
        yield tell, None
        return
    with _bars() as bars:
        overall = bars.add_task("problems", total=None, note="")
        searches: dict[str, rich.progress.TaskID] = {}

        def watch(campaign: Campaign) -> None:
            tell(campaign)
            failed = f"{len(campaign.failures)} failed" if campaign.failures else ""
            bars.update(overall, completed=told, total=campaign.total, note=failed)
            while searches:  # Those that are still under way come back with their next batch.
                bars.remove_task(searches.popitem()[1])

        def show(progress: Progress) -> None:
            if (subject := progress.subject).id not in searches:
                searches[subject.id] = bars.add_task("", note="")
            _advance(bars, searches[subject.id], subject.device.name, progress)

        yield watch, show


def _bars() -> "rich.progress.Progress":
    from rich import progress
    from rich.console import Console
    from rich.table import Column

    columns = [
        progress.TextColumn("{task.description}", markup=False, table_column=Column(max_width=28, no_wrap=True)),
        progress.BarColumn(),
        progress.MofNCompleteColumn(),
        progress.TimeRemainingColumn(),
        progress.TextColumn("left  {task.fields[note]}", markup=False),
    ]
    return progress.Progress(*columns, console=Console(stderr=True), transient=True, refresh_per_second=4)


def _advance(bars: "rich.progress.Progress", task: "rich.progress.TaskID", title: str, progress: Progress) -> None:
    best = f"best {Wording.of(progress.subject, progress.units).brief(progress.best)}" if progress.best else ""
    if any(trial.reused for trial in progress.trials):  # They took no time, and would spoil the estimate.
        bars.reset(task, completed=progress.done)
    bars.update(task, description=title, completed=progress.done, total=progress.total, note=best)


def _summary(outcome: Outcome) -> str:
    result, where = outcome.result, f"{outcome.name} on {outcome.device.name}"
    if result is None:
        return f"{where} failed: {outcome.error}"
    return f"{where}: {result.outcome}"


def print_campaign(campaign: Campaign) -> None:
    for identity, outcomes in campaign.by_device().items():
        print(identity)
        print_rows(*table_of(outcomes))
        for outcome in outcomes:
            for note in outcome.result.notes if outcome.result else ():
                print(f"Note on {outcome.name}: {note}.")
        print()
    for sentence in campaign.scope:
        print(sentence)
    failed = f"; {len(campaign.failures):,} failed" if campaign.failures else ""
    print(f"Tuned {len(campaign.results):,} of {campaign.total:,} problems in {campaign.elapsed_s:.2f} s{failed}.")


def print_result(result: Result) -> None:
    subject, summary = result.subject, result.summary
    shape = f"global size {shown_size(subject.global_size)}"
    if "+" in subject.kernel:  # Each step has a range of its own.
        shape = " ".join(f"{name}={value}" for name, value in subject.sizes.items()) or shape
    print(f"{subject.title}, {shape}, on {subject.device.name}")
    print_rows(*result.standings(SHOWN))
    print(summary.verdict, *summary.scope, *summary.usage, sep="\n")
    if result.front:
        print(f"{FRONT}:")
        print_rows(*summary.front_table())
    if result.changes:
        print("What changed:", *(f"  {change}" for change in result.changes), sep="\n")
    if result.conditions:
        print("It is right only while:", *(f"  {condition}" for condition in result.conditions), sep="\n")
    if error := result.best.max_error:
        print(f"Its largest error is {shown_error(error)}.")
    counts = Counter(trial.status.value for trial in result.trials if not trial.ok)
    counts["from the table"] = sum(trial.reused for trial in result.trials)
    details = ", ".join(f"{count:,} {what}" for what, count in counts.items() if count)
    print(
        f"Tried {len(result.trials):,} of {result.space_size:,} configurations in {result.elapsed_s:.2f} s"
        + (f" ({details})." if details else ".")
    )
    for note in summary.notes:
        print(f"Note: {note}.")
    if summary.advice:
        print(f"{NEXT}:", *(f"  - {advice}." for advice in summary.advice), sep="\n")
