"""The one place where rankings, advice and plots read a trial's value. Less is better."""

import math
from dataclasses import replace
from statistics import median

from tunekit.records import Trial

QUANTITY, UNIT = "kernel time", "ms"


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


def has_value(trial: Trial) -> bool:
    return value_of(trial) < math.inf
