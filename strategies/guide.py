"""Chooses rows one at a time, by their expected gain under a Gaussian process."""

from collections.abc import Sequence
from typing import Protocol

import numpy as np
from numpy.typing import NDArray

from tunekit.plugin import Prior, Rows, Space

from .candidates import UNEVEN_RARITY, Candidates, smallest
from .features import Features, Floats
from .gaussian import Covariance, Posterior
from .opening import Opening
from .scores import log_expected_gain, scores_of, speeds_of
from .warm import PriorSpeeds

Mask = NDArray[np.bool_]

_START_UP = 7
"""Trials that must have arrived before the model is worth asking."""
_OPENING_ROWS = 300
_DOUBT = 1.4
"""From cold, the model is surer than rugged kernels warrant, so its deviations are widened by this factor."""
_KEPT_CANDIDATES = 300
_LEADERS = 8
_TURNS = 4
"""Choices take turns in a cycle of this length: anywhere, near a leader, or with a switch flipped."""
_COVERED = 1000
"""In a space of up to this many rows, the first ones show the way, so most later ones stay near a leader."""
_MAX_POINTS = 256
"""The model sees no more trials than these, so the cost of a choice is bounded."""
_SPARE = 40
"""Choices before the candidates are drawn afresh, at the latest."""
_REFIT_GROWTH = 1.15
"""The model is fitted again once its trials have grown by this factor."""
_FIRST_FIT_STEPS, _REFIT_STEPS = 16, 8
_UNEVEN_PENALTY = 0.4
"""Hardware favours powers of two, so they are tried sooner. Trials overrule this, as they do a warm start."""
_WARM_SLOPE = 2.0
_WARM_LOG_WEIGHT = 1.5
_WARM_FLIPS = 4
_MIDDLE_SPEED = 0.7
"""About the middle of the speeds that get measured, as a share of the best."""
_WARM_UNPRICED = 12
"""A warm start opens with rows that are nearly alike, and their costs say little about any others. So until this many
rows are chosen, a predicted cost may rule a row out, but does not rank it.
"""
_LEAST_CHANCE = 0.05
"""That a row works, however many like it have failed."""
_LEAST_SPREAD = 0.05
"""Of the speeds in a space, however alike those measured so far are."""


class Prices(Protocol):
    """What a guide needs to choose by gain per second."""

    def opening_costs(self, rows: Rows) -> Floats:
        """What to take from the logarithm of each row's worth as one of the first."""

    def merits(self, rows: Rows, gains: Floats) -> Floats:
        """Higher is better, and minus infinity is not worth measuring."""


class Guide:
    """Proposes the rows that `free` marks, and learns from what it is told by `note`.

    A row's gain is the share by which it is expected to raise the best speed. Gains are kept as logarithms.
    """

    def __init__(self, space: Space, rng: np.random.Generator, priors: Sequence[Prior] = ()) -> None:
        self.space, self._rng = space, rng
        self.free = np.ones(len(space), bool)
        self.features = Features(space)
        self.prices: Prices | None = None
        self._warm = warm = PriorSpeeds(priors, self.features, len(space), rng)
        log_weights = self.features.log_weights
        if warm:
            log_weights = np.r_[log_weights, _WARM_LOG_WEIGHT, _WARM_LOG_WEIGHT + np.log(warm.shares)]
        self._covariance = Covariance.expecting(log_weights)
        self._pool = Candidates(space, self.features, self.free, rng)
        self._switches = [axis.codes for axis in space.axes if len(axis.values) == 2]
        self._doubt = 1.0 if warm else _DOUBT
        self._time_ms = np.full(len(space), np.nan)
        self._seen: dict[int, None] = {}
        self._opening: Opening | None = None
        self._hints: list[int] | None = None
        self._posterior: Posterior | None = None
        self._candidates: Rows = np.empty(0, np.intp)
        self._merits: Floats = np.empty(0)
        self._is_current = False
        self._hunches: Floats = np.empty(0)
        self._points: Rows = np.empty(0, np.intp)
        self._point_hunches: Floats = np.empty(0)
        self._refit_at = 0.0
        self._leader = -1

    @property
    def starting(self) -> bool:
        """Whether the next row is chosen without the model."""
        times = self._time_ms[self._seen_rows()]
        if not np.isfinite(times).any():
            return True
        if self._refit_at:
            return False
        return bool(self._free_hints()) if self._warm else bool((~np.isnan(times)).sum() < _START_UP)

    def note(self, row: int, time_ms: float = np.nan) -> None:
        """A row is pending, or has this time: infinite for a failure."""
        if row not in self._seen:
            self._seen[row], self._posterior = None, None
        self.free[row], self._time_ms[row], self._is_current = False, time_ms, False

    def forget(self, row: int) -> None:
        """A pending row will have no result. It is not proposed again."""
        self.free[row] = False
        if np.isnan(self._time_ms[row]):
            self._seen.pop(row, None)
            self._posterior = None

    def has_choice(self) -> bool:
        """Whether a free row is worth measuring."""
        if not self.free.any():
            return False
        self._is_current = False
        return self.starting or bool(np.isfinite(self._assess()).any())

    def propose(self, among: Rows | None = None) -> int:
        """The next row, which is then pending. One must be free, and so must all of `among`."""
        if among is not None:
            among = self._rng.permutation(among)[:_KEPT_CANDIDATES]
            self.note(row := int(among[0 if self.starting else self.gains(among).argmax()]))
            return row
        row = self._open() if self.starting else self._improve()
        self.free[row], self._seen[row], self._is_current = False, None, False
        return row

    def gains(self, rows: Rows) -> Floats:
        """Of these rows, as if none were pending. It must not be `starting`."""
        points = self._ranked()[:_MAX_POINTS]
        (known, point_hunches), (features, hunches) = self._describe(points), self._describe(rows)
        return self._gains(Posterior(self._covariance, known, features, 0), points, point_hunches, hunches)

    def _seen_rows(self) -> Rows:
        return np.fromiter(self._seen, np.intp, len(self._seen))

    def _ranked(self) -> Rows:
        """The measured rows, the fastest first."""
        seen = self._seen_rows()
        times = self._time_ms[seen]
        return seen[np.argsort(times, kind="stable")[: (~np.isnan(times)).sum()]]

    def _free_hints(self) -> list[int]:
        self._hints = [row for row in (self._first_hints() if self._hints is None else self._hints) if self.free[row]]
        return self._hints

    def _first_hints(self) -> list[int]:
        """The priors' favourite, and it with one switch flipped: switches are what devices most often disagree on."""
        if not len(leaders := self._warm.leaders[self.free[self._warm.leaders]]):
            return []
        favourite = int(leaders[(self._warm.speeds(leaders) @ self._warm.shares).argmax()])
        near = self._pool.neighbours(favourite)[0]
        near = near[self.free[near]]
        flipped = [int(row) for codes in self._switches for row in near[codes[near] != codes[favourite]]]
        return [favourite, *flipped[:_WARM_FLIPS]]

    def _open(self) -> int:
        if hints := self._free_hints():
            return hints[0]
        if self._opening is None or not self.free[self._opening.rows].any():
            rows = self._pool.draw(_OPENING_ROWS, UNEVEN_RARITY)
            known = self._describe(self._seen_rows()[-_MAX_POINTS:])[0]
            self._opening = Opening(rows, self._describe(rows)[0], known, self._covariance)
        rows = self._opening.rows
        merits = self._opening.worth() - (self.prices.opening_costs(rows) if self.prices else 0)
        place = int(np.where(self.free[rows], merits, -np.inf).argmax())
        self._opening.take(place)
        return int(rows[place])

    def _improve(self) -> int:
        merits = self._assess()
        usable = np.isfinite(merits)
        if (narrowed := self._narrowed(usable)).any():
            merits = np.where(narrowed, merits, -np.inf)
        chosen = int(merits.argmax() if usable.any() else self.free[self._candidates].argmax())
        assert self._posterior
        self._posterior.take(chosen)
        self._points = np.append(self._points, self._candidates[chosen])
        self._point_hunches = np.append(self._point_hunches, self._hunches[chosen])
        return int(self._candidates[chosen])

    def _narrowed(self, usable: Mask) -> Mask:
        """The candidates whose turn it is."""
        turn = len(self._seen) % _TURNS
        if self._warm:
            return usable if turn else self._near_a_leader(usable, first=0)
        if len(self.space) <= _COVERED:
            return usable if turn == 1 else self._near_a_leader(usable, first=0)
        if turn == 0:
            return self._near_a_leader(usable, first=self._rng.geometric(0.5) - 1)
        if turn == _TURNS // 2:
            return usable & self._flipped() if self._switches else self._near_a_leader(usable, first=0)
        return usable

    def _near_a_leader(self, usable: Mask, first: int) -> Mask:
        """No smooth model foresees a cliff, so some choices go to a leader with just one value changed."""
        for leader in np.roll(self._ranked()[:_LEADERS], -first):
            if (near := np.isin(self._candidates, self._pool.neighbours(leader)[0]) & usable).any():
                return near
        return usable

    def _flipped(self) -> Mask:
        """A switch often selects other code with an optimum of its own, so some choices set one against the leader."""
        codes = self._switches[self._rng.integers(len(self._switches))]
        flipped: Mask = codes[self._candidates] != codes[self._leader]
        return flipped

    def _assess(self) -> Floats:
        """The candidates' merits."""
        posterior = self._posterior
        if posterior and self._is_current:
            return self._merits
        ranked = self._ranked()
        if (
            posterior is None
            or posterior.full
            or ranked[0] != self._leader
            or len(ranked) >= self._refit_at
            or not self.free[self._candidates].any()
        ):
            posterior = self._posterior = self._rebuild(ranked)
        gains = self._gains(posterior, self._points, self._point_hunches, self._hunches)
        merits = self.prices.merits(self._candidates, gains) if self.prices else gains
        if self._warm and len(self._seen) < _WARM_UNPRICED:
            merits = np.where(np.isfinite(merits), gains, -np.inf)
        self._merits, self._is_current = np.where(self.free[self._candidates], merits, -np.inf), True
        return self._merits

    def _gains(self, posterior: Posterior, points: Rows, point_hunches: Floats, hunches: Floats) -> Floats:
        times = self._time_ms[points]
        scores, measured = scores_of(times), ~np.isnan(times)
        level = point_hunches[measured].mean()
        mean, deviation = posterior.predict(scores - (point_hunches - level))
        gains = log_expected_gain(mean + hunches - level - np.nanmax(scores), self._doubt * deviation)
        if (failed := np.isinf(times)).any():
            rate = failed[measured].mean()
            risk = rate + posterior.predict(np.where(measured, failed - rate, np.nan))[0]
            gains += np.log((1 - risk).clip(_LEAST_CHANCE, 1))
        shares: Floats = gains + np.log(max(speeds_of(times[measured]).std(), _LEAST_SPREAD))
        return shares

    def _rebuild(self, ranked: Rows) -> Posterior:
        """Choose the trials to model and the rows to predict, and refit when enough trials have come since."""
        half, seen = _MAX_POINTS // 2, self._seen_rows()
        measured = np.r_[ranked[:half], self._rng.permutation(ranked[half:])[:half]]
        self._leader, self._points = int(ranked[0]), np.r_[measured, seen[np.isnan(self._time_ms[seen])][-half:]]
        known, self._point_hunches = self._describe(self._points)
        if len(ranked) >= self._refit_at:
            hunches = self._point_hunches[: len(measured)]
            targets = scores_of(self._time_ms[measured]) - (hunches - hunches.mean())
            steps = _REFIT_STEPS if self._refit_at else _FIRST_FIT_STEPS
            self._covariance = self._covariance.fitted(known[: len(measured)], targets, steps)
            self._refit_at = len(ranked) * _REFIT_GROWTH
        kept = np.r_[self._candidates[smallest(-self._merits, _KEPT_CANDIDATES)], self._warm.leaders]
        self._candidates = self._pool.around(ranked[:_LEADERS], kept)
        features, self._hunches = self._describe(self._candidates)
        return Posterior(self._covariance, known, features, _SPARE)

    def _describe(self, rows: Rows) -> tuple[Floats, Floats]:
        """The rows' features, and their scores as expected before any trial."""
        features, hunches = self.features(rows), -_UNEVEN_PENALTY * self.features.unevenness(rows)
        if not self._warm:
            return features, hunches
        speeds = self._warm.speeds(rows) - _MIDDLE_SPEED
        blend = speeds @ self._warm.shares
        return np.column_stack([features, blend, speeds]).astype(np.float32), hunches + _WARM_SLOPE * blend
