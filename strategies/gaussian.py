"""A small Gaussian process in NumPy alone: importing SciPy would take longer than a whole search's choosing."""

from contextlib import AbstractContextManager
from dataclasses import dataclass
from functools import cache
from typing import Any, Self

import numpy as np
from threadpoolctl import ThreadpoolController

from .features import Floats

_LOG_AMPLITUDE = 0.0
_LOG_NOISE = -6.0
_NOISE_FLOOR = 1e-3
_LINEAR = 0.3
_SPREAD = 0.75


def one_thread() -> AbstractContextManager[Any]:
    """The matrices are small, and the other cores are busy with builds or timed launches."""
    limit: AbstractContextManager[Any] = _thread_pools().limit(limits=1, user_api="blas")
    return limit


@cache
def _thread_pools() -> Any:
    return ThreadpoolController()


@dataclass(frozen=True)
class Covariance:
    """Matérn 5/2 plus a linear trend and a constant, with one weight per feature, for targets of unit variance."""

    expected: Floats
    """The centres of the log-normal priors: the features' weights, the amplitude, the noise."""
    logs: Floats

    @classmethod
    def expecting(cls, log_weights: Floats) -> Self:
        expected = np.r_[log_weights, _LOG_AMPLITUDE, _LOG_NOISE]
        return cls(expected, expected)

    @property
    def noise(self) -> float:
        return float(np.exp(self.logs[-1])) + _NOISE_FLOOR

    @property
    def amplitude(self) -> float:
        return float(np.exp(self.logs[-2]))

    def scaled(self, features: Floats) -> Floats:
        """The points that the other methods take."""
        return features * np.exp(self.logs[:-2] / 2).astype(features.dtype)

    def between(self, a: Floats, b: Floats) -> Floats:
        dots, radius = _geometry(a, b)
        covariance: Floats = self.amplitude * (1 + radius * (1 + radius / 3)) * np.exp(-radius) + _LINEAR * dots + 1
        return covariance

    def variance(self, points: Floats) -> Floats:
        variance: Floats = self.amplitude + _LINEAR * np.einsum("ij,ij->i", points, points) + 1
        return variance

    def among(self, points: Floats) -> Floats:
        """Of noisy observations, in double precision so that it can be inverted."""
        points = points.astype(np.float64)
        return self.between(points, points) + self.noise * np.eye(len(points))

    def fitted(self, features: Floats, targets: Floats, steps: int) -> Self:
        """Climb the marginal likelihood from here, by resilient propagation: it needs no line search."""
        current, sizes, previous = self, np.full(len(self.logs), 0.3), np.zeros(len(self.logs))
        for _ in range(steps):
            slope = current._slope(features.astype(np.float64), targets)
            sizes *= np.where(slope * previous < 0, 0.5, 1.2)
            current, previous[:] = type(self)(self.expected, current.logs + sizes * np.sign(slope)), slope
        return current

    def _slope(self, features: Floats, targets: Floats) -> Floats:
        points = self.scaled(features)
        inverse = np.linalg.inv(self.among(points))
        pull = inverse @ targets
        misfit = np.outer(pull, pull) - inverse
        radius = _geometry(points, points)[1]
        decay = misfit * self.amplitude * np.exp(-radius)
        by_distance = -5 / 6 * (1 + radius) * decay
        mixed = (_LINEAR / 2 * misfit - by_distance) @ points
        weights = by_distance.sum(axis=1) @ points**2 + (mixed * points).sum(axis=0)
        amplitude = (decay * (1 + radius * (1 + radius / 3))).sum() / 2
        noise = np.exp(self.logs[-1]) * np.trace(misfit) / 2
        slope: Floats = np.r_[weights, amplitude, noise] - (self.logs - self.expected) / _SPREAD**2
        return slope


def _geometry(a: Floats, b: Floats) -> tuple[Floats, Floats]:
    """All dot products, and all distances times the root of five."""
    dots = a @ b.T
    squares = np.einsum("ij,ij->i", a, a)[:, None] - 2 * dots + np.einsum("ij,ij->i", b, b)
    return dots, np.sqrt(5 * np.maximum(squares, 0))


class Posterior:
    """Predictions for fixed candidates. Taking one into the model costs a vector product, not a factorisation."""

    def __init__(self, covariance: Covariance, known: Floats, candidates: Floats, spare: int) -> None:
        self._covariance, self._candidates = covariance, covariance.scaled(candidates)
        points = covariance.scaled(known)
        self._count = count = len(points)
        self._whiten = np.zeros((count + spare, count + spare))
        self._whiten[:count, :count] = np.linalg.inv(np.linalg.cholesky(covariance.among(points)))
        self._loadings = np.empty((count + spare, len(candidates)), np.float32)
        whiten = self._whiten[:count, :count].astype(np.float32)
        loadings = np.matmul(whiten, covariance.between(points, self._candidates), out=self._loadings[:count])
        self._variance = covariance.variance(self._candidates) - np.einsum("ij,ij->j", loadings, loadings)

    @property
    def full(self) -> bool:
        return self._count == len(self._loadings)

    def take(self, candidate: int) -> None:
        """Add a candidate to the known points. Uncertainty does not depend on the outcome, which may come later."""
        count, covariance = self._count, self._covariance
        own = self._loadings[:count, candidate].copy()
        pivot = float(np.sqrt(max(self._variance[candidate], 0) + covariance.noise))
        shared = covariance.between(self._candidates[candidate, None], self._candidates)[0]
        self._loadings[count] = (shared - own @ self._loadings[:count]) / pivot
        self._whiten[count, : count + 1] = np.r_[-own @ self._whiten[:count, :count], 1] / pivot
        self._variance -= self._loadings[count] ** 2
        self._count += 1

    def predict(self, targets: Floats) -> tuple[Floats, Floats]:
        """Each candidate's mean and deviation. A known point whose target is NaN is believed to do as predicted."""
        whiten, pending = self._whiten[: self._count, : self._count], np.isnan(targets)
        white = whiten @ np.where(pending, 0, targets)
        if pending.any():
            free = whiten[:, pending]
            white -= free @ np.linalg.solve(free.T @ free, free.T @ white)
        return white.astype(np.float32) @ self._loadings[: self._count], np.sqrt(np.maximum(self._variance, 1e-6))
