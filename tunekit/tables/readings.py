"""The one place where listings, rankings, advice and plots read a trial's value. Less is better."""

import math
from dataclasses import replace
from statistics import median

from tunekit.records import UNTIMED_MS, Trial


def samples_of(trial: Trial) -> tuple[float, ...]:
    return trial.samples_ms if trial.scores is None else trial.scores


def scaled(trial: Trial, factor: float) -> Trial:
    """With each of those samples multiplied."""
    samples = tuple(factor * sample for sample in samples_of(trial))
    return replace(trial, samples_ms=samples) if trial.scores is None else replace(trial, scores=samples)


def value_of(trial: Trial) -> float:
    """The median sample; infinite for a trial that has none, or that failed."""
    samples = samples_of(trial)
    return median(samples) if trial.ok and samples and min(samples) > 0 else math.inf


def time_of(trial: Trial) -> float | None:
    return None if trial.time_ms in (math.inf, UNTIMED_MS) else trial.time_ms


def has_ratio(trial: Trial) -> bool:
    """Whether a factor between its value and another means anything, which it does not at zero or below."""
    return has_value(trial) and not (trial.values and trial.values[0] <= 0)


def has_value(trial: Trial) -> bool:
    return value_of(trial) < math.inf
