"""Spends an allowance of time on tuning captured launches, in proportion to their device time."""

import math
import threading
import time
import warnings
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from statistics import fmean

from tunekit.errors import TunekitError, TunekitWarning
from tunekit.formats.problems import load_problem
from tunekit.measure.blocking import run_inline
from tunekit.measure.hosts import WorkerHost
from tunekit.measure.live import LiveMeasurer
from tunekit.problem.arguments import Tolerance
from tunekit.problem.objective import Goal
from tunekit.records import Trial, Varying
from tunekit.runtime.programs.allowance import least_search_s
from tunekit.runtime.programs.profile import KernelUse, LaunchUse, case_folder
from tunekit.runtime.programs.settings import RunSettings
from tunekit.runtime.programs.stalls import Stalls
from tunekit.search.loop import search
from tunekit.search.result import Result
from tunekit.tables.base import Table

_LEAST_SLICE_S, _LEAST_LAUNCHES = 1.5, 40
"""A search gets at least this long, and the time for this many launches: any less would go on its fixed costs."""
_SPARE_SHARE = 0.1
"""A search may overrun its time limit by this share."""
_RACE_SHARE = 0.05
"""Of a slice, in device time. Restoring the arguments between launches may take twice as long again."""
_RACE_LAUNCHES = 12
"""The least that the race is offered."""
_FIRST_CASE_PARTS = 2
"""Each later case gets one part of a slice, as it starts from the first one's winner."""
_GOES_ON = "its search goes on in the next run"


def spend(due: Sequence[tuple[KernelUse, LaunchUse]], seconds: float, table: Table, settings: RunSettings) -> None:
    """`due` has the most device time first. What one search leaves of its slice goes to those after it, and what all
    leave goes to those that were cut short."""
    deadline = time.perf_counter() + seconds
    while due:
        unfinished = []
        for place, (kernel, use) in enumerate(due):
            left_s, each_ms = deadline - time.perf_counter(), use.untuned_ms / use.launches
            if left_s < least_search_s(each_ms) or (use.tuned_now and left_s < _LEAST_SLICE_S):
                if not use.speedup and least_search_s(each_ms) > max(seconds, _LEAST_SLICE_S):
                    enough_s = math.ceil(_LEAST_SLICE_S + 2 * least_search_s(each_ms))
                    use.answer = f"too slow to tune within the allowance; give --tune-for {enough_s} or more"
                continue
            share = use.device_ms / (sum(each.device_ms for _, each in due[place:]) or 1)
            slice_s = min(max(left_s * share, _LEAST_SLICE_S, _LEAST_LAUNCHES * each_ms / 1e3), left_s)
            if tune_capture(kernel, use, slice_s, left_s, table, settings):
                unfinished.append((kernel, use))
        due = unfinished


def tune_capture(
    kernel: KernelUse, use: LaunchUse, slice_s: float, most_s: float, table: Table, settings: RunSettings
) -> bool:
    """Note the outcome in `use`, and return whether the search was cut short. It is stopped after `most_s`."""
    capture, deadline = Path(settings.folder, use.name), time.perf_counter() + most_s
    folders, varying = [case_folder(capture, case) for case in use.cases], Varying(offset=use.varying_offset)
    launch_s = max(use.untuned_ms / use.launches / 1e3, 1e-6)
    affords_each = slice_s >= len(folders) * max(_LEAST_SLICE_S, _LEAST_LAUNCHES * launch_s)
    if not (folders and affords_each and all(folder.is_dir() for folder in folders)):
        folders, varying = [capture], varying._replace(scalars=frozenset(use.varying_scalars))
    stalls, began, results, fresh = Stalls(settings.table, use.name), time.perf_counter(), list[Result](), list[Trial]()
    if stalls.foresees_one(slice_s):
        use.answer += f"; its search cannot advance in {slice_s:.1f} s, so give a longer --tune-for"
        return False
    try:
        for place, folder in enumerate(folders):
            parts, later = 1 if place else _FIRST_CASE_PARTS, len(folders) - place - 1
            own_s = (slice_s - (time.perf_counter() - began)) * parts / (parts + later)
            results.append(_search(kernel.selector, varying, own_s, launch_s, table, settings, folder, deadline, fresh))
    except _Removed:
        return False
    except Exception as error:  # Whatever stops a search must not end the program, which may still be running.
        if in_time := time.perf_counter() < deadline:
            warnings.warn(f"{kernel.kernel} is not tuned: {error}", TunekitWarning, stacklevel=1)
        use.unfinished = not in_time
        stalls.note(slice_s, not (in_time or fresh))
        if not use.speedup:
            use.answer = f"not tuned: {error}" if in_time else _GOES_ON
        return False
    cut_short = any(result.cut_short for result in results)
    use.tuned_now, use.unfinished = True, cut_short
    stalls.note(slice_s, cut_short and not fresh)
    use.speedup = sum(result.baseline.time_ms for result in results) / sum(result.best.time_ms for result in results)
    use.gain_ms = fmean(result.baseline.time_ms - result.best.time_ms for result in results)
    winners = " or ".join(dict.fromkeys(str(result.best.config) for result in results))
    use.answer = "; ".join([winners, *results[0].notes, *[_GOES_ON] * cut_short])
    return cut_short and not settings.time_limit_s


class _Removed(Exception):
    """A process that needed the room has removed the capture."""


def _search(
    device: str,
    varying: Varying,
    slice_s: float,
    launch_s: float,
    table: Table,
    settings: RunSettings,
    folder: Path,
    deadline: float,
    fresh: list[Trial],
) -> Result:
    """`fresh` gets the trials that were not in the table, even if it is stopped."""
    began, host = time.perf_counter(), WorkerHost(device)
    try:
        problem = replace(load_problem(folder), check=Tolerance(0, 0))  # A program's outputs must not change at all.
    except (TunekitError, OSError):
        host.close()
        raise _Removed from None
    measurer = LiveMeasurer(problem, host, settings.timeout_s, varying=varying)
    stop = threading.Timer(deadline - time.perf_counter(), measurer.close)
    stop.daemon = True
    stop.start()
    left_s = min(slice_s - (time.perf_counter() - began), (1 - _SPARE_SHARE) * (deadline - time.perf_counter()))
    limit_s = max(min(left_s, settings.time_limit_s or slice_s), 1e-3)
    race = max(int(_RACE_SHARE * slice_s / launch_s), _RACE_LAUNCHES)
    try:
        options = {"table": table, "budget": settings.budget, "time_limit_s": limit_s, **settings.goal_options}
        options["progress"] = lambda progress: fresh.extend(trial for trial in progress.trials if not trial.reused)
        if Goal.of(**settings.goal_options).is_time:  # An observed sample costs far more than a launch.
            options["race_launches"] = race
        return run_inline(search(measurer, settings.strategy, **options))
    finally:
        stop.cancel()
