"""How much of a stored winner's speed-up has gone, by fresh samples of it and of its baseline.

Times move with the machine's load, so only speed-ups are compared. A search stores few samples, and on a busy machine
either way of reading a speed-up from them can be far out. They seldom are together, so both must show a slowdown.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from tunekit.records import Trial, Winner
from tunekit.tables.verdicts import CHECK

AMPLE_PASSES = 100
"""With so many stored passes, the typical speed-up is sure enough by itself."""


class Slowdown(NamedTuple):
    stored_speedup: float
    speedup: float
    by_fastest: float | None
    """The factor by which the speed-up of the fastest launches, which no load has disturbed, has fallen."""

    @property
    def typical(self) -> float:
        return self.stored_speedup / self.speedup

    @property
    def factor(self) -> float:
        return min(self.typical, self.by_fastest or self.typical)


def stored_speedup(winner: Winner) -> float:
    """A winner without times, as in Arm's file, promises only to be no slower than the baseline."""
    pair = _stored_pair(winner)
    return max(typical_speedup(*pair), 1.0) if pair else 1.0


def slowdown_of(winner: Winner, best: Trial, baseline: Trial) -> Slowdown:
    pair, by_fastest = _stored_pair(winner), None
    if pair and min(len(trial.samples_ms) for trial in pair) < AMPLE_PASSES:
        by_fastest = _lag(pair[0].samples_ms, best.samples_ms) / _lag(pair[1].samples_ms, baseline.samples_ms)
    return Slowdown(stored_speedup(winner), typical_speedup(best, baseline), by_fastest)


def typical_speedup(best: Trial, baseline: Trial) -> float:
    """The median over the passes. The two launches of a pass meet the same load, which their ratio cancels."""
    if not (best.passes and baseline.passes) and len(best.samples_ms) != len(baseline.samples_ms):
        return baseline.time_ms / best.time_ms
    ours, theirs = (
        dict(zip(t.passes or range(len(t.samples_ms)), t.samples_ms, strict=True)) for t in (best, baseline)
    )
    ratios = [theirs[number] / ours[number] for number in ours.keys() & theirs.keys()]
    return float(np.exp(np.median(np.log(ratios)))) if ratios else baseline.time_ms / best.time_ms


def _stored_pair(winner: Winner) -> tuple[Trial, Trial] | None:
    """The race's finalists hold more passes than its last duel does. Times that `verify` has stored are newer."""
    best, baseline = winner.best, winner.baseline
    if not (baseline and best.samples_ms and baseline.samples_ms):
        return None
    raced = {trial.config: trial for trial in winner.finalists if trial.passes and best.strategy != CHECK}
    return (
        (raced[best.config], raced[baseline.config])
        if {best.config, baseline.config} <= raced.keys()
        else (best, baseline)
    )


def _lag(stored: Sequence[float], fresh: Sequence[float]) -> float:
    """The fastest of many samples is faster than that of few, so the fresh ones are read at the matching rank."""
    return float(np.quantile(fresh, 1 / (len(stored) + 1))) / min(stored)
