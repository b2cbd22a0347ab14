"""A winner's speed-up over its baseline, and how sure that is."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from tunekit.records import Trial
from tunekit.tables.readings import samples_of, value_of

_TRIMMED = 0.2
"""This share of the samples at each end does not count towards their spread, so that a spike does not."""
_STUDENT = {math.inf: 1.96, 30: 2.042, 10: 2.228, 6: 2.447, 4: 2.776, 3: 3.182, 2: 4.303, 1: 12.706}
"""The two-sided 95% points of Student's t, by degrees of freedom. Importing SciPy would outlast a short search."""


class Speedup(NamedTuple):
    factor: float
    interval: tuple[float, float] | None
    """With 95% confidence. None if the baseline won, or if either has only one sample."""
    samples: int
    baseline_samples: int

    @property
    def certainty(self) -> str:
        """The interval and the sample count, for people."""
        if self.samples == self.baseline_samples:
            counts = f"{self.samples:,} sample{'s' * (self.samples != 1)} of each"
        else:
            counts = f"{self.samples:,} and {self.baseline_samples:,} samples"
        return f"95% interval {self.span}, from {counts}" if self.interval else f"from {counts}"

    @property
    def span(self) -> str:
        return "{:.2f} to {:.2f}×".format(*self.interval) if self.interval else ""


def student(freedom: float) -> float:
    """How many standard errors a 95% interval reaches to each side."""
    return float(np.interp(1 / max(freedom, 1), [1 / each for each in _STUDENT], list(_STUDENT.values())))


def speedup_of(best: Trial, baseline: Trial) -> Speedup:
    """The ratio of the medians, with Yuen's interval for the trimmed means of the logarithms, widened to hold it."""
    factor, counts = value_of(baseline) / value_of(best), (len(samples_of(best)), len(samples_of(baseline)))
    if best.config == baseline.config or min(counts) < 2:
        return Speedup(factor, None, *counts)
    means, variances, freedoms = np.array([_trimmed(samples_of(trial)) for trial in (best, baseline)]).T
    variance, reach = float(variances.sum()), 0.0
    if variance > 0:
        reach = student(1 / float(((variances / variance) ** 2 / freedoms).sum())) * math.sqrt(variance)
    low, high = sorted([factor, math.exp(means[1] - means[0])])
    return Speedup(factor, (low / math.exp(reach), high * math.exp(reach)), *counts)


def _trimmed(samples: Sequence[float]) -> tuple[float, float, int]:
    """The trimmed mean of the logarithms, its variance, and its degrees of freedom."""
    logs, cut = np.sort(np.log(samples)), int(_TRIMMED * len(samples))
    kept = logs[cut : len(logs) - cut]
    variance = logs.clip(kept[0], kept[-1]).var() * len(logs) / (len(kept) * (len(kept) - 1))
    return float(kept.mean()), float(variance), len(kept) - 1
