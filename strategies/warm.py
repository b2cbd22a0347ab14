"""Turns trials from other sizes and devices into a guess at each row's speed."""

from collections.abc import Sequence
from functools import cached_property

import numpy as np

from tunekit.plugin import Prior, Rows

from .features import Features, Floats
from .gaussian import Covariance

_MAX_PRIORS = 8
_MAX_POINTS = 128
_LEADERS = 32
_REACH = 4
"""Priors come nearest first. This many places down, one counts for half."""


class _Source:
    """One prior's speeds relative to its best: as measured where it has a trial, and modelled elsewhere."""

    def __init__(self, prior: Prior, features: Features, rng: np.random.Generator) -> None:
        self._features, self._rng = features, rng
        self._rows, first = np.unique(prior.rows, return_index=True)
        self._speeds = prior.time_ms.min() / prior.time_ms[first]
        self._ranking = np.argsort(-self._speeds, kind="stable")
        self.leaders = self._rows[self._ranking[:_LEADERS]]

    def __call__(self, rows: Rows) -> Floats:
        places = np.searchsorted(self._rows, rows).clip(max=len(self._rows) - 1)
        speeds: Floats = self._speeds[places]
        unseen = self._rows[places] != rows
        if unseen.any():
            covariance, points, pull, floor = self._model
            guesses = floor + pull @ covariance.between(points, covariance.scaled(self._features(rows[unseen])))
            speeds[unseen] = guesses.clip(0, 1)
        return speeds

    @cached_property
    def _model(self) -> tuple[Covariance, Floats, Floats, float]:
        half = _MAX_POINTS // 2
        kept = np.r_[self._ranking[:half], self._rng.permutation(self._ranking[half:])[:half]]
        features, speeds = self._features(self._rows[kept]), self._speeds[kept]
        # A search dwells on good rows, so those that it passed over are likely to be slower than its average.
        floor, scale = float(np.quantile(speeds, 0.25)), max(float(speeds.std()), 0.05)
        covariance = Covariance.expecting(self._features.log_weights).fitted(features, (speeds - floor) / scale, 8)
        points = covariance.scaled(features)
        return covariance, points, np.linalg.solve(covariance.among(points), speeds - floor).astype(np.float32), floor


class PriorSpeeds:
    """The nearest priors. With none, it has no columns and suggests no rows."""

    def __init__(self, priors: Sequence[Prior], features: Features, rows: int, rng: np.random.Generator) -> None:
        working = [prior for prior in priors if np.isfinite(prior.time_ms).any()]
        self._sources = [_Source(prior, features, rng) for prior in working[:_MAX_PRIORS]]
        nearness = 1 / (np.arange(len(self)) + _REACH)
        self.shares: Floats = nearness / nearness.sum()
        """Per prior: how far to follow it before there are trials to judge it by."""
        self.leaders: Rows = np.unique([row for source in self._sources for row in source.leaders]).astype(np.intp)
        self._speeds = np.empty((rows, len(self)), np.float32)
        self._known = np.zeros(rows, bool)

    def __len__(self) -> int:
        return len(self._sources)

    def speeds(self, rows: Rows) -> Floats:
        """(rows, priors): from 0 to 1."""
        new = rows[~self._known[rows]]
        for column, source in enumerate(self._sources):
            self._speeds[new, column] = source(new)
        self._known[new] = True
        return self._speeds[rows]
