"""Foretells a trial's costly readings from its time, so that only those that could matter are observed."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from tunekit.records import Trial

_FEWEST_TRIALS = 5
_MARGIN_DEVIATIONS, _FIRST_MARGIN, _LEAST_MARGIN = 0.5, 0.2, 0.01
"""How far a new trial may lie beyond the furthest that any has lain from the trend.

A few trials can agree by chance: on an H100, the thriftiest GEMM drew a tenth less power than others as fast.
"""


class _Trend(NamedTuple):
    """A line through the logarithms of a reading and of the time, with the band that holds every trial."""

    slope: float
    level: float
    below: float
    above: float


class Forecast:
    def __init__(self, names: Sequence[str], observed: Sequence[Trial]) -> None:
        self._trends: dict[str, _Trend] = {}
        times = np.log([trial.time_ms for trial in observed])
        self._fastest = min(times, default=0.0)
        for name in names if len(observed) >= _FEWEST_TRIALS and np.ptp(times) else ():
            if (readings := np.array([trial.readings[name] for trial in observed])).min() > 0:
                slope, level = np.polyfit(times, np.log(readings), 1)
                misses = np.log(readings) - level - slope * times
                # Few trials show less of the spread than there is.
                margin = _MARGIN_DEVIATIONS * misses.std(ddof=2) * (1 + _FEWEST_TRIALS / (len(observed) - 2))
                margin = max(margin, _FIRST_MARGIN * _FEWEST_TRIALS / len(observed), _LEAST_MARGIN)
                self._trends[name] = _Trend(slope, level, misses.min() - margin, misses.max() + margin)
        self.is_ready = len(self._trends) == len(names)

    def is_novel(self, trial: Trial) -> bool:
        """Whether it is faster than any that was observed, where the trend may not hold."""
        return math.log(trial.time_ms) < self._fastest

    def likely(self, trial: Trial) -> dict[str, float]:
        return self._at(trial, dict.fromkeys(self._trends, 0.0))

    def extremes(self, trial: Trial) -> list[dict[str, float]]:
        """Its readings if they all came out low, and if they all came out high."""
        low = {name: trend.below for name, trend in self._trends.items()}
        high = {name: trend.above for name, trend in self._trends.items()}
        return [self._at(trial, low), self._at(trial, high)]

    def _at(self, trial: Trial, misses: dict[str, float]) -> dict[str, float]:
        time = math.log(trial.time_ms)
        logs = {name: trend.level + trend.slope * time + misses[name] for name, trend in self._trends.items()}
        return trial.readings | {name: float(np.exp(log)) for name, log in logs.items()}
