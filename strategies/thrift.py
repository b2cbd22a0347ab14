"""Weighs what rows may gain against the seconds that they cost: which to prefer, when to stop, and what to abandon."""

import math

import numpy as np

from tunekit.plugin import Rows, Search, Trial

from .clock import Clock
from .costs import Costs
from .features import Floats
from .guide import Guide

ALLOWANCE_S = 130.0
"""The seconds of all builders together that a search spends without asking whether they will repay."""
_SMALL_SPACE = 400
"""A space with more rows hides more from the model, so its allowance grows with the root of its size."""
_REPAYS = 0.35
"""After the allowance, a row must promise this gain for each further allowance that it costs. The model's promises are
generous.
"""
_REOPENING_GAIN = 0.01
"""Once stragglers have been abandoned to end the search, only a new leader by this margin reopens it."""
_LEAP, _LEAP_BUILDS = 0.15, 2.5
"""After a leader that gains this share, the search goes on for this many times its cost, whatever the model promises.
A model expects little beyond its best, but where larger tiles keep gaining, the next costs about twice as much.
"""
_ROW_S = 0.6
"""A row's place in the budget is worth this much, so a row that costs nothing is not preferred without limit."""
_MOST_BUILDERS = 15
"""More builders than these do not shorten the time for which any build is waited for."""
_RESTART_S = 1.0
"""What it costs to replace a builder that was stopped."""
_REVIEW_S = 0.2
_AVERSION = 3.0
"""A gain is divided by this power of its cost, as a quick result also comes in time to guide more choices."""
_CLOGGING = 3.0
"""While better rows wait for a builder, a straggler must repay this many times over."""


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
        self._review_at = 0.0
        self._has_prospects, self._waits_until = True, 0.0
        self._leap_until = 0.0
        self._prospects: set[int] = set()
        """The rows that were asked for while some would repay. The others only fill the time that is spent on these."""
        guide.prices = self

    def start(self, row: int) -> None:
        self._clock.start(row)
        if self._has_prospects:
            self._prospects.add(row)

    def tell(self, row: int, trial: Trial) -> None:
        self._costs.tell(row, trial)
        if (time_ms := self._search.time_ms[row]) < self._best_ms:
            self._is_closed &= time_ms > self._best_ms * (1 - _REOPENING_GAIN)
            if time_ms < self._best_ms * (1 - _LEAP) < np.inf and not trial.reused:
                self._leap_until = max(self._leap_until, self._search.elapsed_s + _LEAP_BUILDS * trial.cost_s)
            self._best_ms = time_ms

    def wants_more(self) -> bool:
        return self._search.spend_all or self._guide.has_choice()

    def opening_costs(self, rows: Rows) -> Floats:
        """Cheap first rows cover the space less well. That pays in seconds, but not in a budget of rows."""
        return np.zeros(len(rows)) if self._search.spend_all else self._log_costs(rows)

    def merits(self, rows: Rows, gains: Floats) -> Floats:
        log_costs = self._log_costs(rows)
        if self._search.spend_all:
            return gains - log_costs
        repays = (gains >= np.log(self._price) + log_costs) & (not self._is_closed)
        self._has_prospects = bool((repays & self._guide.free[rows]).any())
        return np.where(repays | (self._costs.predict(rows) <= self._free_s()), gains - _AVERSION * log_costs, -np.inf)

    def stragglers(self, is_full: bool) -> list[int]:
        """The pending rows that will not repay the wait. `is_full` says that no more rows can be asked for."""
        search, now = self._search, self._search.elapsed_s
        if search.spend_all or now < self._review_at:
            return []
        rows = np.array([row for row, asked in self._clock.pending.items() if asked < now], np.intp)
        self._review_at, builders = now + _REVIEW_S, max(search.builders, 1)
        left, free_s = self._costs.remaining(rows), self._free_s()
        if is_full:
            free_s = max(self._grace_s / min(builders, _MOST_BUILDERS), self._leap_until) - now
        if not (overdue := left > max(free_s, 0) + _RESTART_S).any():
            return []
        gains = np.exp(self._guide.gains(rows))
        if is_full or not self._has_prospects:  # Every builder waits for the last row.
            order = np.argsort(left)
            waited = np.where(overdue, left - max(free_s, 0), 0)[order]
            profits = np.r_[0, gains[order].cumsum() - self._price * builders * waited]
            kept = len(rows) - int(profits[::-1].argmax())
            dropped = rows[order[kept:]]
            awaited = [left[place] for place in order[:kept] if rows[place] in self._prospects]
            self._waits_until = now + max(awaited, default=0)
            self._is_closed |= bool(len(dropped)) and free_s <= 0
        else:
            dropped = rows[overdue & (gains < _CLOGGING * self._price * left)]
        for row in dropped.tolist():
            self._costs.abandon(row)
        return [int(row) for row in dropped]

    def _log_costs(self, rows: Rows) -> Floats:
        logs: Floats = np.log(self._costs.predict(rows) + _ROW_S)
        return logs

    def _free_s(self) -> float:
        """For how long the search will go on in any case."""
        left_s = (self._allowance_s - self._costs.spent_s) / min(max(self._search.builders, 1), _MOST_BUILDERS)
        return max(left_s, max(self._waits_until, self._leap_until) - self._search.elapsed_s)
