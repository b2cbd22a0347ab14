"""Learns how many seconds a row takes to build, check and time."""

import math

import numpy as np

from tunekit.plugin import Rows, Search, Status, Trial

from .clock import Clock
from .features import Features, Floats

_LEAST_S = 0.02
_NOISE = 0.03
"""The variance of a cost's logarithm about the model."""
_GROWTH = 0.5
"""Larger values tend to mean more code, so before any trial a size's largest is expected to cost `e` to this more."""
_OVERRUN = 1.5
"""A build that has outlasted its prediction is expected to take this many times as long as it has so far."""
_REFIT_GROWTH = 1.1
_MAX_POINTS = 256


class Costs:
    """Ridge regression of the logarithm of a cost on the features and their squares.

    Rows that differ only in a searched local size share a build, so only the first of them pays for it.
    """

    def __init__(self, search: Search, features: Features, clock: Clock) -> None:
        self._search, self._features, self._clock = search, features, clock
        self._penalty = np.diag(_NOISE / np.r_[100, np.tile(np.exp(features.log_weights), 2)])
        self._paid: dict[int, float] = {}
        """By row: its cost, build included."""
        self._abandoned: dict[int, float] = {}
        """By row: its age at the time."""
        self._built = np.zeros(len(search.space), bool)
        self._launch_s = _LEAST_S
        self._told_s = 0.0
        self._refit_at = (-1.0, 0.0)
        self._weights: Floats = np.zeros(len(self._penalty))
        self._last: tuple[Rows, Floats] | None = None

    @property
    def spent_s(self) -> float:
        """On all the rows so far, by all the builders together. Resumed trials count."""
        return self._told_s + sum(self._abandoned.values()) + sum(self._clock.ages().values())

    def tell(self, row: int, trial: Trial) -> None:
        age = self._clock.stop(row)
        cost_s = max(trial.cost_s, age if trial.status is Status.timeout else 0)
        self._abandoned.pop(row, None)
        self._told_s += cost_s
        space = self._search.space
        if self._built[row]:
            self._launch_s += (cost_s - self._launch_s) / 4
        elif cost_s > 0:  # A failed build may come without a cost.
            self._paid[row] = cost_s
        if space.searches_local and not self._built[row]:
            self._built |= (space.codes == space.codes[row]).all(axis=1)

    def abandon(self, row: int) -> None:
        self._abandoned[row] = self._clock.stop(row)

    def predict(self, rows: Rows) -> Floats:
        """In seconds."""
        if len(self._paid) > self._refit_at[0] or self._search.elapsed_s > self._refit_at[1]:
            self._refit()
        if self._last is None or self._last[0] is not rows:
            self._last = rows, np.exp(self._terms(rows) @ self._weights.astype(np.float32))
        return np.where(self._built[rows], self._launch_s, self._last[1])

    def remaining(self, rows: Rows) -> Floats:
        """The seconds that each of these pending rows still needs."""
        known = self._clock.ages()
        ages = np.array([known.get(row, 0.0) for row in rows.tolist()])
        left: Floats = np.maximum(self.predict(rows), _OVERRUN * ages) - ages
        return left

    def _terms(self, rows: Rows) -> Floats:
        features = self._features(rows)
        return np.hstack([np.ones((len(rows), 1), np.float32), features, features**2])

    def _refit(self) -> None:
        self._refit_at, self._last = (len(self._paid) * _REFIT_GROWTH, self._search.elapsed_s * _REFIT_GROWTH), None
        paid = dict(list(self._paid.items())[-_MAX_POINTS:])
        bounds = {row: _OVERRUN * age for row, age in (self._abandoned | self._clock.ages()).items()}
        terms = self._terms(np.array([*paid, *bounds], np.intp)).astype(np.float64)
        logs = np.log(np.maximum([*paid.values(), *bounds.values()], _LEAST_S)) - math.log(_LEAST_S)
        expected = np.r_[0, _GROWTH * self._features.is_size, np.zeros(len(self._features.is_size))]
        logs -= terms @ expected
        used = np.arange(len(logs)) < len(paid)
        for _ in range(2):  # An unfinished row says something only once it has outlasted its prediction.
            self._weights = np.linalg.solve(terms[used].T @ terms[used] + self._penalty, logs[used] @ terms[used])
            late = ~used & (logs > terms @ self._weights)
            if not late.any():
                break
            used |= late
        self._weights += expected
        self._weights[0] += math.log(_LEAST_S)
