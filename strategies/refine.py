"""Refines a local size around the leaders, with a model small enough to cost less than the launches it saves."""

import numpy as np
from numpy.typing import NDArray
from tunekit.strategies.acl import AclNormal, AclRapid
from tunekit.strategies.shapes import handicaps

from tunekit.plugin import Rows, Search, Strategy, target_of

_POOL = 600
SETTINGS = dict(
    scale=2.5, size_scale=2.5, amp=0.35, fine=0.03, noise=0.01, kappa=1.5, clip=0.7, first=6, step=3, stop=0.0
)


class Refine(Strategy):
    """Kriging on the logarithms of the extents, with each shape's handicap as the starting guess."""

    def __init__(self, thorough: bool) -> None:
        self._thorough = thorough

    def start(self, search: Search) -> None:
        super().start(search)
        space, handicap = search.space, handicaps(search)
        self._opening = np.empty(0, np.intp)
        if target_of(search.device).is_mali:
            self._opening = (AclNormal() if self._thorough else AclRapid()).rows(space)
            self._opening = self._opening[np.argsort(handicap[self._opening], kind="stable")][: search.budget * 3 // 4]
        # Arm's rule: powers of two and divisors. Other extents come last, as do hopeless shapes.
        local = space.local.clip(min=1)
        whole = local if space.global_size is None else space.global_size
        regular = ((local & (local - 1) == 0) | (whole % local == 0) | (local % space.preferred_multiple == 0)).all(
            axis=1
        )
        order = np.argsort(handicap + 10 * ~regular, kind="stable")
        order = order[space.local[order].any(axis=1)]
        self._pool = np.union1d(
            order[: max(_POOL, search.budget)], self._opening[space.local[self._opening].any(axis=1)]
        )
        self._guess = handicap[self._pool] + 0.1 * ~regular[self._pool]
        logs = np.log2(space.local[self._pool].astype(float))
        self._places = np.c_[logs / SETTINGS["scale"], logs.sum(axis=1) / SETTINGS["size_scale"]]

    def ask(self, count: int) -> Rows:
        search, S = self.search, SETTINGS
        if len(opening := self._opening[~search.taken[self._opening]]):
            return opening[:count]
        taken, times = search.taken[self._pool], search.time_ms[self._pool]
        if taken.all() or np.isnan(times[taken]).any():
            return self._pool[:0]
        known = np.flatnonzero(np.isfinite(times))
        count = min(count, S["first"] if not len(known) else S["step"] * (2 if self._thorough else 1))
        mean, best = self._guess.copy(), np.inf
        variance = np.full(len(mean), S["amp"] ** 2 + S["fine"] ** 2)
        factors = np.empty((0, len(mean)))
        if len(known):
            seen = np.log(times[known] / times[known].min())
            seen, best = S["clip"] * np.log1p(seen / S["clip"]), 0.0  # How slow the slow ones are matters little.
            mean = S["clip"] * np.log1p(mean / S["clip"])
            mean += np.mean(seen - mean[known])
            across = self._covariance(known)
            noise = 0.08 if search.device.kind == "cpu" else S["noise"]
            whiten = np.linalg.inv(np.linalg.cholesky(across[:, known] + np.diag((noise + 0.1 * seen) ** 2)))
            factors = whiten @ across
            mean += (whiten @ (seen - mean[known])) @ factors
            variance -= (factors**2).sum(axis=0)
        chosen = []
        for _ in range(min(count, int((~taken).sum()))):
            hope = np.where(taken, np.inf, mean - S["kappa"] * np.sqrt(variance.clip(min=0)))
            pick = int(hope.argmin())
            if hope[pick] > best + S["stop"] and not search.spend_all:
                break
            chosen.append(pick)
            taken[pick] = True
            # Measuring it will settle its neighbourhood, so the next pick looks elsewhere.
            factor = (self._covariance(np.array([pick]))[0] - factors[:, pick] @ factors) / np.sqrt(
                variance[pick] + 1e-4
            )
            factors, variance = np.vstack([factors, factor]), variance - factor**2
        return self._pool[chosen]

    def _covariance(self, members: Rows) -> NDArray[np.float64]:
        apart = np.sqrt(3 * ((self._places[members, None] - self._places) ** 2).sum(axis=2))
        return SETTINGS["amp"] ** 2 * (1 + apart) * np.exp(-apart) + SETTINGS["fine"] ** 2 * (apart == 0)  # type: ignore[no-any-return]
