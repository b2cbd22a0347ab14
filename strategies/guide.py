"""Chooses rows one at a time, by their expected improvement under a Gaussian process."""

import math
from functools import cache
from statistics import NormalDist

import numpy as np
from numpy.typing import NDArray

from tunekit.plugin import Rows, Search

from .features import Features, Floats
from .gaussian import Covariance, Posterior
from .warm import WarmStart

_START_UP = 5
"""Trials that must have arrived before the model is worth asking."""
_SAMPLE = 30_000
"""Rows drawn once from a larger space, to start from and to draw candidates from."""
_RANDOM_CANDIDATES = 1200
_NEAR_CANDIDATES = 600
_KEPT_CANDIDATES = 300
_LEADERS = 8
_LOCAL_EVERY = 4
_MAX_POINTS = 256
"""The model sees no more trials than these, so the cost of a choice is bounded."""
_SPARE = 40
"""Choices before the candidates are drawn afresh, at the latest."""
_REFIT_GROWTH = 1.15
# Hardware favours powers of two, so they are tried sooner. Trials overrule this, as they do a warm start.
_UNEVEN_RARITY = 3.5
_UNEVEN_PENALTY = 0.7
_WARM_SLOPE = 2.0
_WARM_LOG_WEIGHT = 1.5
_WARM_FLIPS = 4


class Guide:
    """Proposes the rows that `free` marks, and unmarks them. It reads their times from the search."""

    def __init__(self, search: Search, free: NDArray[np.bool_]) -> None:
        self._search, self._free, self._rng = search, free, search.rng
        self._features = Features(search.space)
        self._warm = warm = WarmStart(search, self._features)
        log_weights = self._features.log_weights
        if warm:
            log_weights = np.r_[log_weights, _WARM_LOG_WEIGHT, _WARM_LOG_WEIGHT + np.log(warm.shares)]
        self._covariance = Covariance.expecting(log_weights)
        self._codes = [axis.codes.astype(np.min_scalar_type(len(axis.values))) for axis in search.space.axes]
        self._near: dict[int, tuple[Rows, Rows]] = {}
        self._seen: dict[int, None] = {}
        self._opening: list[int] = []
        self._posterior: Posterior | None = None
        self._candidates: Rows = np.empty(0, np.intp)
        self._scores: Floats = np.empty(0)
        self._hunches: Floats = np.empty(0)
        self._points: Rows = np.empty(0, np.intp)
        self._point_hunches: Floats = np.empty(0)
        self._refit_at = 0.0
        self._drawn: Rows = np.empty(0, np.intp)
        self._leader = -1
        self._hints = self._first_hints()

    @property
    def starting(self) -> bool:
        """Whether the next row is chosen without the model."""
        if self._refit_at:
            return False
        self._hints = [row for row in self._hints if self._free[row]]
        times = self._times()
        enough = not self._hints if self._warm else (~np.isnan(times)).sum() >= _START_UP
        return not (enough and np.isfinite(times).any())

    def note(self, row: int) -> None:
        """Learn of a row that it may not have proposed."""
        self._free[row] = False
        if row not in self._seen:
            self._seen[row], self._posterior = None, None

    def propose(self) -> int:
        """At least one row must be free."""
        row = self._open() if self.starting else self._improve()
        self._free[row], self._seen[row] = False, None
        return row

    def _times(self) -> Floats:
        return self._search.time_ms[np.fromiter(self._seen, np.intp, len(self._seen))]

    def _draw(self, count: int, rarity: float) -> Rows:
        """Free rows at random, each uneven value making a row `e ** rarity` times rarer."""
        usable = self._free[self._drawn]
        if not usable.any():
            free = np.flatnonzero(self._free)
            self._drawn = self._rng.choice(free, min(len(free), _SAMPLE), replace=False)
            self._unevenness, usable = self._features.unevenness(self._drawn), self._free[self._drawn]
        waits = self._rng.standard_exponential(usable.sum(), np.float32) * np.exp(rarity * self._unevenness[usable])
        return self._drawn[usable][_smallest(waits, count)]

    def _first_hints(self) -> list[int]:
        """The priors' favourite, and it with one switch flipped: switches are what devices most often disagree on."""
        if not len(leaders := self._warm.leaders[self._free[self._warm.leaders]]):
            return []
        favourite = int(leaders[(self._warm.speeds(leaders) @ self._warm.shares).argmax()])
        near = self._neighbours(favourite)[0]
        switches = [axis.codes for axis in self._search.space.axes if len(axis.values) == 2]
        flipped = [int(row) for codes in switches for row in near[codes[near] != codes[favourite]] if self._free[row]]
        return [favourite, *flipped[:_WARM_FLIPS]]

    def _open(self) -> int:
        if self._hints:
            return self._hints.pop(0)
        self._opening = [row for row in self._opening if self._free[row]] or self._draw(32, _UNEVEN_RARITY).tolist()
        return self._opening.pop(0)

    def _improve(self) -> int:
        seen, times = np.fromiter(self._seen, np.intp, len(self._seen)), self._times()
        ranked = seen[np.argsort(times, kind="stable")[: (~np.isnan(times)).sum()]]
        posterior = self._posterior
        if (
            posterior is None
            or posterior.full
            or ranked[0] != self._leader
            or len(ranked) >= self._refit_at
            or not self._free[self._candidates].any()
        ):
            posterior = self._posterior = self._rebuild(ranked, seen[np.isnan(times)])
        scores = _scores(self._search.time_ms[self._points])
        level = self._point_hunches[~np.isnan(scores)].mean()
        mean, deviation = posterior.predict(scores - (self._point_hunches - level))
        gains = _log_expected_gain(mean + self._hunches - level - np.nanmax(scores), deviation)
        self._scores = gains = np.where(self._free[self._candidates], gains, -np.inf)
        chosen = int(gains.argmax())
        if len(seen) % _LOCAL_EVERY == 0:
            # No smooth model foresees a cliff, so some choices go to a leader with just one value changed.
            for leader in ranked[:_LEADERS]:
                near = np.flatnonzero(np.isin(self._candidates, self._neighbours(leader)[0]) & np.isfinite(gains))
                if len(near):
                    chosen = int(near[gains[near].argmax()])
                    break
        posterior.take(chosen)
        self._points = np.append(self._points, self._candidates[chosen])
        self._point_hunches = np.append(self._point_hunches, self._hunches[chosen])
        return int(self._candidates[chosen])

    def _rebuild(self, ranked: Rows, pending: Rows) -> Posterior:
        """Choose the trials to model and the rows to predict, and refit when enough trials have come since."""
        half = _MAX_POINTS // 2
        measured = np.r_[ranked[:half], self._rng.permutation(ranked[half:])[:half]]
        self._leader, self._points = int(ranked[0]), np.r_[measured, pending[-half:]]
        known, self._point_hunches = self._describe(self._points)
        if len(ranked) >= self._refit_at:
            hunches = self._point_hunches[: len(measured)]
            targets = _scores(self._search.time_ms[measured]) - (hunches - hunches.mean())
            self._covariance = self._covariance.fitted(known[: len(measured)], targets, 8 if self._refit_at else 16)
            self._refit_at = len(ranked) * _REFIT_GROWTH
        parts = [
            self._candidates[_smallest(-self._scores, _KEPT_CANDIDATES)],
            self._warm.leaders,
            self._draw(_RANDOM_CANDIDATES // 2, 0),
            self._draw(_RANDOM_CANDIDATES // 2, _UNEVEN_RARITY),
            self._rng.permutation(self._neighbours(ranked[0])[1])[:_NEAR_CANDIDATES],
            *(self._neighbours(leader)[0] for leader in ranked[:_LEADERS]),
        ]
        candidates = np.unique(np.concatenate(parts))
        self._candidates = candidates[self._free[candidates]]
        features, self._hunches = self._describe(self._candidates)
        return Posterior(self._covariance, known, features, _SPARE)

    def _describe(self, rows: Rows) -> tuple[Floats, Floats]:
        """The rows' features, and their scores as expected before any trial."""
        features, hunches = self._features(rows), -_UNEVEN_PENALTY * self._features.unevenness(rows)
        if not self._warm:
            return features, hunches
        speeds = self._warm.speeds(rows) - 0.7  # About the middle of those that get measured.
        blend = speeds @ self._warm.shares
        return np.column_stack([features, blend, speeds]).astype(np.float32), hunches + _WARM_SLOPE * blend

    def _neighbours(self, row: int) -> tuple[Rows, Rows]:
        """The rows that differ from this one in one value, and in two."""
        if row not in self._near:
            changes = np.zeros(len(self._free), np.uint8)
            for codes in self._codes:
                changes += codes != codes[row]
            near = np.flatnonzero(changes <= 2)
            one, two = (self._rng.permutation(near[changes[near] == count]) for count in (1, 2))
            self._near[row] = one[:_NEAR_CANDIDATES], two[: 8 * _NEAR_CANDIDATES]
        return self._near[row]


def _smallest(values: Floats, count: int) -> Rows:
    """The places of the `count` smallest values, in order."""
    places = np.argpartition(values, count)[:count] if count < len(values) else np.arange(len(values))
    return places[np.argsort(values[places])]


def _scores(times: Floats) -> Floats:
    """What the model learns: higher is faster, with unit variance; NaN while pending. A failure is the slowest.

    Speed says how much better a row is, and rank keeps the leaders apart once they are all close.
    """
    scores, measured = np.full(len(times), np.nan), ~np.isnan(times)
    speeds = times[measured].min() / times[measured]
    speeds = np.maximum(speeds, 0.9 * speeds[speeds > 0].min())
    ordered = np.sort(speeds)
    ranks = (ordered.searchsorted(speeds) + ordered.searchsorted(speeds, "right")) / 2
    scores[measured] = _standard(_standard(ranks) + _standard(speeds))
    return scores


def _standard(values: Floats) -> Floats:
    centred: Floats = values - values.mean()
    return centred / (math.sqrt(centred @ centred / len(values)) + 1e-9)


def _log_expected_gain(lead: Floats, deviation: Floats) -> Floats:
    """The logarithm of E[max(0, X)] for normal X with mean `lead`, interpolated from a table."""
    table, z = _gain_table(), lead / deviation
    place = (z.clip(-20, 19.99) + 20) * 10
    below = place.astype(np.intp)
    inside = table[below] + (place - below) * (table[below + 1] - table[below])
    gains: Floats = np.log(deviation) + inside + np.minimum(z + 20, 0) + np.log(np.maximum(z / 20, 1))
    return gains


@cache
def _gain_table() -> Floats:
    grid = np.linspace(-20, 20, 401)
    return np.log([z * math.erfc(-z / math.sqrt(2)) / 2 + NormalDist().pdf(z) for z in grid])
