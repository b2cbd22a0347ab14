"""How much a stored winner has slowed, by fresh samples of it and of its baseline. Samples are logarithms here.

Times move with the machine's load, so speed-ups are compared. Those move too, by a fifth for a transposition on a CPU
that loses a core, and a search stores as few as five passes. The baseline's time tells what load a pass met, so each
stored pass is set against the fresh passes that met the same. The slowdown is the factor that fits most of them.
"""

from typing import NamedTuple

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray

from tunekit.records import Trial, Winner
from tunekit.tables.verdicts import CHECK

Passes = NDArray[np.float64]
"""A row for each pass: the winner's sample, then the baseline's."""

_SAME_LOAD, _SAME_SPEEDUP = 0.15, 0.08
"""Two passes count as alike within about these shares of the baseline's time and of the speed-up."""
_OTHER_LOAD = 0.02
"""The weight of a pass under another load. Such passes decide where there are no others, as on a slower machine."""
_STRAY = 0.02
"""A stored pass that fits no better than this was hit by a spike, and has no say."""
_SHARE_OF_THRESHOLD = 0.4
"""Under a strict threshold, speed-ups count as alike only within this share of it."""
_LEAST_EVIDENCE = 2.0
"""A slowdown is told from none if it is `e` to this power times likelier."""
_STEPS = np.linspace(-15, 15, 121)
"""The factors that are tried, in widths of the density from the ratio of the median speed-ups."""
_MOST_STORED, _MOST_FRESH = 50, 400
_STRETCH = 9
"""The median of so many launches in a row is what the winner sustains."""


class Slowdown(NamedTuple):
    stored_speedup: float
    speedup: float
    factor: float
    """By which the speed-up has fallen."""
    longer: float
    """By which the winner's own samples have grown, in the quietest stretch of each run."""
    is_told_from_none: bool
    """False if the samples are so noisy that no slowdown at all would explain them about as well."""


def slowdown_of(winner: Winner, best: Trial, baseline: Trial, threshold: float) -> Slowdown:
    """In scores if the fresh trials have some, and otherwise in times. It resolves factors as small as `threshold`."""
    by_score = bool(best.scores and baseline.scores)
    fresh, stored = _passes(best, baseline, by_score), _stored_passes(winner, by_score)
    speedup = _speedup(fresh)
    if not len(stored):  # A winner without times, as in Arm's file, promises only to be no slower than the baseline.
        return Slowdown(1.0, speedup, 1 / speedup, 1.0, True)
    longer = float(np.exp(_sustained(fresh[:, 0]) - _sustained(stored[:, 0])))
    factor, evidence = _best_fit(stored, fresh, min(_SAME_SPEEDUP, _SHARE_OF_THRESHOLD * float(np.log(threshold))))
    return Slowdown(_speedup(stored), speedup, factor, longer, evidence > _LEAST_EVIDENCE)


def _best_fit(stored: Passes, fresh: Passes, width: float) -> tuple[float, float]:
    """The likeliest factor, if the stored passes were drawn from a kernel density of the fresh ones, slowed by it.

    And the logarithm of how much likelier it is than a factor of 1.
    """
    factors = np.r_[0.0, np.log(_speedup(stored) / _speedup(fresh)) + width * _STEPS]
    stored, fresh = _thinned(stored, _MOST_STORED), _thinned(fresh, _MOST_FRESH)
    weights = _bell((stored[:, 1:] - fresh[:, 1]) / _SAME_LOAD) + _OTHER_LOAD
    falls = np.diff(stored) - np.diff(fresh).T
    fits = np.einsum("sf,sfk->sk", weights, _bell((falls[..., None] - factors) / width))
    likelihoods = np.log(fits / weights.sum(axis=1, keepdims=True) + _STRAY).sum(axis=0)
    return float(np.exp(factors[likelihoods.argmax()])), float(likelihoods.max() - likelihoods[0])


def _stored_passes(winner: Winner, by_score: bool) -> Passes:
    """The race's finalists hold more passes than its last duel does. Times that `verify` has stored are newer."""
    best, baseline = winner.best, winner.baseline
    if not baseline:
        return np.empty((0, 2))
    raced = {trial.config: trial for trial in winner.finalists if trial.passes and best.strategy != CHECK}
    if {best.config, baseline.config} <= raced.keys():
        best, baseline = raced[best.config], raced[baseline.config]
    return _passes(best, baseline, by_score)


def _passes(best: Trial, baseline: Trial, by_score: bool) -> Passes:
    """Samples that were not taken side by side make one pass, of their medians."""
    ours, theirs = ((trial.scores or ()) if by_score else trial.samples_ms for trial in (best, baseline))
    if not (ours and theirs):
        return np.empty((0, 2))
    pairs = list(zip(ours, theirs, strict=True)) if len(ours) == len(theirs) else []
    if (len(best.passes), len(baseline.passes)) == (len(ours), len(theirs)):
        beside = dict(zip(baseline.passes, theirs, strict=True))
        pairs = [(own, beside[number]) for number, own in zip(best.passes, ours, strict=True) if number in beside]
    return np.log(np.array(pairs or [(np.median(ours), np.median(theirs))], np.float64))


def _speedup(passes: Passes) -> float:
    return float(np.exp(np.median(np.diff(passes))))


def _sustained(samples: NDArray[np.float64]) -> float:
    return float(np.median(sliding_window_view(samples, min(_STRETCH, len(samples))), axis=1).min())


def _thinned(passes: Passes, most: int) -> Passes:
    return passes[:: -(-len(passes) // most)]


def _bell(gaps: NDArray[np.float64]) -> NDArray[np.float64]:
    return np.exp(-(gaps**2) / 2)
