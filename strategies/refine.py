"""Refines a local size around the leaders, with a model small enough to cost less than the launches it saves."""

import numpy as np
from numpy.typing import NDArray

from tunekit.plugin import Rows, Search, Strategy, target_of

from .acl import AclNormal, AclRapid
from .shapes import guessed_slowdowns

Floats = NDArray[np.float64]

_POOL = 600
_EXTENT_SCALE, _SIZE_SCALE = 2.5, 2.0  # Doublings of one extent, and of the group's size, over which times decouple.
_SPREAD, _OWN_SPREAD = 0.35, 0.04  # How far a time strays from its guess: with its neighbours, and alone.
_CPU_NOISE, _GPU_NOISE = 0.08, 0.01
_OPTIMISM = 1.75  # A size is judged by its mean less this many deviations.
_CPU_LANES, _APART = 8, 1.0  # The floats in a vector, and how far narrower groups lie from the others, in scales.
_PLATEAU, _NEAR_TIE = 10, 1.03
"""This many times within this factor of the lead mean that there is nothing more to find."""


def _squash(slowdown: Floats) -> Floats:
    """How slow the slow ones are matters little."""
    return 0.7 * np.log1p(slowdown / 0.7)


class Refine(Strategy):
    """Kriging on the logarithms of the extents, with each shape's guessed slowdown as the first guess.

    It works in rounds and keeps no state of its own, so a resumed search goes on, or stops, where the first would have.
    """

    def __init__(self, thorough: bool) -> None:
        self._thorough = thorough

    def start(self, search: Search) -> None:
        super().start(search)
        space, guessed = search.space, guessed_slowdowns(search)
        sized = np.asarray(space.local.any(axis=1))
        self._opening = np.empty(0, np.intp)
        if target_of(search.device).is_mali:
            listed = (AclNormal() if self._thorough else AclRapid()).rows(space)
            listed = listed[sized[listed]]
            self._opening = listed[np.argsort(guessed[listed], kind="stable")][: search.budget * 3 // 4]
        # Arm's rule, powers of two and divisors, with the device's own multiple added. Other extents come last.
        local = space.local.clip(min=1)
        whole = local if space.global_size is None else space.global_size
        regular = (local & (local - 1) == 0) | (whole % local == 0) | (local % max(space.preferred_multiple, 16) == 0)
        irregular = np.asarray(~regular.all(axis=1))
        order = np.argsort(guessed + 0.5 * irregular, kind="stable")
        self._pool = np.union1d(order[sized[order]][: max(_POOL, search.budget)], self._opening)
        self._guess = _squash(guessed[self._pool] + 0.1 * irregular[self._pool])
        logs = np.log2(space.local[self._pool].astype(float))
        self._places = np.c_[logs / _EXTENT_SCALE, logs.sum(axis=1) / _SIZE_SCALE]
        if search.device.kind == "cpu" and not len(self._opening):
            self._open_with_scalar_code(space.local[self._pool, 0] < _CPU_LANES)
        self._covariances: dict[int, Floats] = {}
        self._noise = _CPU_NOISE if search.device.kind == "cpu" else _GPU_NOISE

    def _open_with_scalar_code(self, narrow: NDArray[np.bool_]) -> None:
        """Wide groups tell nothing of narrow ones, which are not vectorised, and so win where vectors would gather."""
        self._places = np.c_[self._places, narrow * _APART]
        self._opening = self._pool[narrow][np.argsort(self._guess[narrow], kind="stable")[:1]]

    def ask(self, count: int) -> Rows:
        search = self.search
        if len(opening := self._opening[~search.taken[self._opening]]):
            return opening[:count]
        taken, times = search.taken[self._pool], search.time_ms[self._pool]
        if np.isnan(times[taken]).any():
            return self._pool[:0]
        known, best = np.flatnonzero(taken), times[taken].min(initial=np.inf)
        mean, variance, factors = self._predict(known, times[known])
        enough = np.inf
        if np.isfinite(best) and not search.spend_all:
            enough = -np.inf if (times[known] < _NEAR_TIE * best).sum() >= _PLATEAU else 2 * (self._noise - _GPU_NOISE)
        chosen = []
        for _ in range(min(count, 6 if self._thorough else 4 if len(known) else 7, len(taken) - len(known))):
            hope = np.where(taken, np.inf, mean - _OPTIMISM * np.sqrt(variance.clip(min=0)))
            pick = int(hope.argmin())
            if hope[pick] > enough:
                break
            chosen.append(pick)
            taken[pick] = True
            # Measuring it will settle its neighbourhood, so the next pick looks elsewhere.
            factor = self._covariance(pick) - factors[:, pick] @ factors
            factor /= np.sqrt(variance[pick] + self._noise**2)
            factors, variance = np.vstack([factors, factor]), variance - factor**2
        return self._pool[chosen]

    def _predict(self, known: Rows, times: Floats) -> tuple[Floats, Floats, Floats]:
        """Each size's slowdown against the leader: its mean, its variance, and what the trials explain of that."""
        variance = np.full(len(self._pool), _SPREAD**2 + _OWN_SPREAD**2)
        if not len(known):
            return self._guess, variance, np.empty((0, len(self._pool)))
        working, seen = np.isfinite(times), np.ones(len(known))  # A failure counts as very slow.
        seen[working] = _squash(np.log(times[working] / times.min()))
        mean = self._guess + np.mean((seen - self._guess[known])[working]) if working.any() else self._guess
        across = np.array([self._covariance(member) for member in known.tolist()])
        whiten = np.linalg.inv(np.linalg.cholesky(across[:, known] + np.diag((self._noise + 0.1 * seen) ** 2)))
        factors = whiten @ across
        return mean + whiten @ (seen - mean[known]) @ factors, variance - (factors**2).sum(axis=0), factors

    def _covariance(self, member: int) -> Floats:
        """Of one size with each in the pool."""
        if member not in self._covariances:
            apart = np.sqrt(3 * np.square(self._places - self._places[member]).sum(axis=1))
            self._covariances[member] = _SPREAD**2 * (1 + apart) * np.exp(-apart) + (apart == 0) * _OWN_SPREAD**2
        return self._covariances[member]
