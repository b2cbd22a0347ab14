"""Weighs what rows may gain against the seconds that they cost: which to prefer, when to stop, and what to abandon."""

import math

import numpy as np

from tunekit.plugin import Rows, Search, Trial

from .clock import Clock
from .costs import Costs
from .features import Floats
from .guide import Guide

ALLOWANCE_S = 120.0
"""The seconds of all builders together that a search spends without asking whether they will repay."""
_SMALL_SPACE = 400
"""A space with more rows hides more from the model, so its allowance grows with the root of its size."""
_REPAYS = 0.012
"""After the allowance, a row must promise this gain for each further `ALLOWANCE_S` that it costs."""
_ROW_S = 0.6
"""A row's place in the budget is worth this much, so a row that costs nothing is not preferred without limit."""
_MOST_BUILDERS = 15
"""More builders than these do not shorten the time for which any build is waited for."""
_RESTART_S = 1.0
"""What it costs to replace a builder that was stopped."""
_RESUME_SHARE, _RESUME_MARGIN = 0.25, 10.0
"""Slow stored trials that took this share of the allowance may be from a search that stopped, as the builds that it
abandoned are not stored. So a search goes on from them only for a row that repays this many times over.
"""
_REVIEW_S = 0.2


class Thrift:
    """Makes a guide choose by gain per second. With a budget that the user has set, it neither stops nor abandons."""

    def __init__(self, search: Search, guide: Guide, clock: Clock, allowance_s: float) -> None:
        self._search, self._guide, self._clock = search, guide, clock
        self._grace_s = allowance_s
        self._allowance_s = allowance_s * math.sqrt(max(np.count_nonzero(guide.free) / _SMALL_SPACE, 1))
        self._costs = Costs(search, guide.features, clock)
        self._price = _REPAYS / allowance_s
        """The gain that one second of one builder must promise."""
        self._best_ms = np.inf
        self._is_closed = False
        self._resumed = 0
        """How many stored trials there are, until the first row is asked for."""
        self._review_at = 0.0
        guide.weigh = self._merits

    def start(self, row: int) -> None:
        self._clock.start(row)
        self._resumed = 0

    def tell(self, row: int, trial: Trial) -> None:
        self._resumed += trial.reused and row not in self._clock.pending
        self._costs.tell(row, trial)
        if (time_ms := self._search.time_ms[row]) < self._best_ms:
            self._is_closed &= time_ms > self._best_ms * (1 - _REPAYS)
            self._best_ms = time_ms

    def wants_more(self) -> bool:
        return self._search.spend_all or (not self._is_closed and self._guide.has_choice())

    def stragglers(self, is_ending: bool) -> list[int]:
        """The pending rows that will not repay the wait. `is_ending` says that no more rows are being asked for."""
        search, now = self._search, self._search.elapsed_s
        builders = max(search.builders, 1)
        grace_s = self._grace_s / min(builders, _MOST_BUILDERS) - now
        if search.spend_all or now < self._review_at or not (is_ending or self._costs.spent_s > self._allowance_s):
            return []
        rows = np.array([row for row, asked in self._clock.pending.items() if asked < now], np.intp)
        if not len(rows):
            return []
        self._review_at = now + _REVIEW_S
        left, gains = self._costs.remaining(rows), np.exp(self._guide.gains(rows))
        if is_ending:  # Every builder waits for the last row, so the search ends where waiting has paid best.
            order = np.argsort(left)
            waited = (left[order] - max(grace_s, _RESTART_S)).clip(min=0)
            profits = np.r_[0, gains[order].cumsum() - self._price * builders * waited]
            dropped = rows[order[len(rows) - profits[::-1].argmax() :]]
            self._is_closed |= bool(len(dropped))
        else:
            dropped = rows[gains < self._price * (left - _RESTART_S)]
        for row in dropped.tolist():
            self._costs.abandon(row)
        return [int(row) for row in dropped]

    def _merits(self, rows: Rows, gains: Floats) -> Floats:
        seconds = self._costs.predict(rows)
        merits: Floats = gains - np.log(seconds + _ROW_S)
        if self._search.spend_all:
            return merits
        spent_s, price = self._costs.spent_s, self._price
        left_s = self._allowance_s - spent_s
        if self._resumed and spent_s > max(_ROW_S * self._resumed, _RESUME_SHARE * self._allowance_s):
            left_s, price = 0, price * _RESUME_MARGIN
        return np.where((seconds <= left_s) | (gains >= np.log(price * (seconds + _ROW_S))), merits, -np.inf)
