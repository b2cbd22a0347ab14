"""`tunekit.run` and `tunekit.profile`: the commands of those names, around a block of Python."""

import os
import sys
from collections.abc import Iterable, Iterator, Sequence
from contextlib import closing, contextmanager, suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from tunekit.errors import InputError
from tunekit.files import IN_MEMORY, user_path
from tunekit.kills import orderly_kills
from tunekit.problem.objective import Goal
from tunekit.runtime.programs.profile import Profile
from tunekit.runtime.programs.session import ProgramSession
from tunekit.runtime.programs.settings import CAPTURE_BYTES, RunSettings
from tunekit.runtime.programs.summary import profile_text, run_text
from tunekit.search.options import check_options, check_seconds, strategy_of
from tunekit.tables import named_tables, open_table
from tunekit.tables.goals import check_holds

Names = str | Iterable[str]
TablePath = str | os.PathLike[str] | None


@dataclass
class Report:
    """Filled in when the block ends."""

    profile: Profile = field(default_factory=Profile)
    text: str = ""
    captures: list[Path] = field(default_factory=list)

    def show(self) -> None:
        """On the standard error, after all that the program has printed."""
        _flush_output()
        with suppress(OSError, ValueError):
            if self.text and sys.stderr:
                print(self.text, file=sys.stderr)


@contextmanager
def run(
    table: TablePath | Sequence[TablePath] = None,
    *,
    tune_for: float | None = None,
    strategy: str = "normal",
    only: Names = (),
    skip: Names = (),
    any_local_size: Names = (),
    rewrite: bool = True,
    budget: int | None = None,
    objective: str | Sequence[str] | None = None,
    limits: str | Sequence[str] | None = None,
    cold_cache: bool = False,
    quiet: bool = False,
) -> Iterator[Report]:
    """Speed up the pyopencl launches of a block, and of the Python processes that it starts.

    Args:
        table: Where winners are found and kept. By default the per-user table. Of a list, the first is
            written and all are read.
        tune_for: The seconds that tuning may take; 0 only applies the table. By default 2, or a quarter of the block's
            own time if that is more. What is left of them is spent when the block ends.
        only, skip: Kernels by name, with `*` and `?` as in a shell.
        any_local_size: Kernels that you declare right at every local size, although they use work-groups.
        objective, limits, cold_cache: Which winners are applied and tuned for, as for `tune`.
        quiet: Print no summary.
    """
    chosen: dict[str, Any] = {"only": _names(only), "skip": _names(skip), "any_local_size": _names(any_local_size)}
    chosen |= {"objective": objective, "limits": limits, "cold_cache": cold_cache}
    settings = run_settings(table, strategy=strategy, tune_for=tune_for, rewrite=rewrite, budget=budget, **chosen)
    yield from _around(settings, None, quiet)


@contextmanager
def profile(
    capture: str | os.PathLike[str] | None = None, *, capture_bytes: int = CAPTURE_BYTES, quiet: bool = False
) -> Iterator[Report]:
    """Find where a block's time goes. With `capture`, the launches that matter are saved in that folder."""
    settings = RunSettings(capture_bytes=capture_bytes if capture else 0)
    yield from _around(settings, Path(capture) if capture else None, quiet)


def _around(settings: RunSettings, capture: Path | None, quiet: bool) -> Iterator[Report]:
    report = Report()
    try:
        with session_for(settings, report, capture) as session:
            session.attach()
            yield report
    finally:
        if not quiet:
            report.show()


def run_settings(table: TablePath | Sequence[TablePath], **given: Any) -> RunSettings:
    """Checked here, so that a mistake shows before the program starts, and not in one of its children."""
    if not (paths := [_shared(each) for each in named_tables(table)]):
        raise InputError("a list of tables needs at least one, which is the one that is written")
    settings = RunSettings(table=paths[0], read_tables=paths[1:], **given)
    if settings.tune_for != 0 and settings.tune_for is not None:
        check_seconds("the time to tune for", settings.tune_for)
    check_seconds("the timeout", settings.timeout_s)
    check_options({"budget": settings.budget, "time_limit_s": settings.time_limit_s})
    if not isinstance(settings.strategy, str):
        raise InputError(f"a run's processes share its strategy by its name, which {settings.strategy!r} is not")
    if settings.strategy != RunSettings.strategy:
        strategy_of(settings.strategy)
    with open_table(settings.tables) as opened:
        check_holds(opened, str(Goal.of(**settings.goal_options)))
    return settings


def _shared(table: object) -> str:
    if not isinstance(table, str | os.PathLike):
        raise InputError(f"a run's processes share its table by its path, which a {type(table).__name__} is not")
    return str(table if str(table) == IN_MEMORY else user_path(table).absolute())


@contextmanager
def session_for(settings: RunSettings, report: Report, capture: Path | None = None) -> Iterator[ProgramSession]:
    """A block that fails is still summarised, but only one that ends well is followed by tuning."""
    if capture:
        from tunekit.runtime.programs.saving import check_folder, save_captures

        check_folder(capture := user_path(capture).absolute())
    session, succeeded, has_run = ProgramSession(settings), False, True
    try:
        session.include_children()
        yield session
        succeeded = True
    except SystemExit as ending:
        succeeded = not ending.code
        raise
    except InputError:
        has_run = False
        raise
    finally:
        if session.is_child:  # A forked child has run on to here.
            session.leave()
        else:
            with orderly_kills(), closing(session):  # The program has ended, so its signals are now tunekit's.
                report.profile = found = session.stop()
                if capture:
                    report.captures = save_captures(found, session.folder, capture, settings.capture_bytes)
                if succeeded:
                    _flush_output()
                    session.tune(found)
            if has_run:
                goal = Goal.of(**settings.goal_options)
                report.text = (
                    run_text(found, settings.table, settings.read_tables, goal)
                    if settings.table
                    else profile_text(found)
                )
                report.text += f"\nSaved {len(report.captures)} capture(s) in {capture}." if capture else ""


def _flush_output() -> None:
    with suppress(OSError, ValueError, AttributeError):
        sys.stdout.flush()


def _names(given: Names) -> list[str]:
    return [given] if isinstance(given, str) else list(given)
