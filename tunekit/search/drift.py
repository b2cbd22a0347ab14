"""Puts samples from different moments on one scale, as a device's speed drifts with its clocks and its load.

A configuration that was timed at two moments shows how far the device drifted between them. All values here are
logarithms, so a drift is a difference.
"""

import math
from collections import defaultdict
from collections.abc import Mapping, Sequence
from itertools import pairwise
from statistics import median
from typing import NamedTuple

from tunekit.records import Config, Trial
from tunekit.tables.readings import samples_of, value_of

MEDIAN_TO_DEVIATION = 1.48
"""A normal distribution's deviation over its median deviation."""
_WITNESSES = 9
"""So many runners are enough to tell how fast the device was in one pass."""


class Scatter(NamedTuple):
    """How far single samples lie from their configuration's typical value."""

    deviation: float
    freedom: int
    """The degrees of freedom of that estimate."""


def race_levels(finalists: Sequence[Trial]) -> dict[Config, float]:
    """Each finalist's typical value, with the drift from pass to pass taken out.

    Those that ran longest go first, and each is placed by the passes that it shared with those before it. Finalists
    that were stored without their passes are placed by their medians.
    """
    levels: dict[Config, float] = {}
    drifts: dict[int, list[float]] = defaultdict(list)
    waiting = sorted(finalists, key=lambda trial: -len(samples_of(trial)))
    while waiting:
        trial = waiting.pop(next((i for i, each in enumerate(waiting) if not drifts.keys().isdisjoint(each.passes)), 0))
        logs = dict(zip(trial.passes, map(math.log, samples_of(trial)), strict=False))
        shared = [log - median(drifts[number]) for number, log in logs.items() if number in drifts]
        levels[trial.config] = level = median(shared) if shared else math.log(value_of(trial))
        for number, log in logs.items():
            if len(drifts[number]) < _WITNESSES:
                drifts[number].append(log - level)
    return levels


def search_drifts(trials: Sequence[Trial], levels: Mapping[Config, float]) -> tuple[list[float], float]:
    """What to add to each of a search's trials to bring it to the scale of `levels`, and the deviation of that.

    A table may hold several runs, each with a drift of its own. One without a finalist gets that of them all.
    """
    runs, seen = _runs(trials), defaultdict[int, list[float]](list)
    for run, trial in zip(runs, trials, strict=True):
        if trial.config in levels:
            seen[run].append(levels[trial.config] - math.log(value_of(trial)))
    drifts = {run: median(gaps) for run, gaps in seen.items()}
    overall = median([gap for gaps in seen.values() for gap in gaps] or [0.0])
    misses = [abs(gap - drifts[run]) for run, gaps in seen.items() if len(gaps) > 1 for gap in gaps]
    return [drifts.get(run, overall) for run in runs], MEDIAN_TO_DEVIATION * median(misses or [0.0])


def scatter_of(trials: Sequence[Trial]) -> Scatter:
    """From the steps between successive samples, which slow drift hardly touches. Spikes do not move their median."""
    pairs = [pair for samples in map(samples_of, trials) for pair in pairwise(samples)]
    steps = [abs(math.log(later / earlier)) for earlier, later in pairs]
    return Scatter(MEDIAN_TO_DEVIATION * median(steps or [0.0]) / math.sqrt(2), len(steps))


def is_in_order(trials: Sequence[Trial]) -> bool:
    """An observed trial keeps the place in a table that its timing gave it, but takes the moment of its observation."""
    return not any(trial.observed for trial in trials)


def _runs(trials: Sequence[Trial]) -> list[int]:
    """A run's clock only goes forward. Trials that a search took from a table count as one run."""
    if not is_in_order(trials):
        return [int(not trial.reused) for trial in trials]
    runs, run, clock = [], 1, 0.0
    for trial in trials:
        if not trial.reused:
            run, clock = run + (trial.elapsed_s < clock), trial.elapsed_s
        runs.append(0 if trial.reused else run)
    return runs
