"""Measures a small space in full, unless its builds turn out to be slow."""

from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING

import numpy as np

from tunekit.plugin import Ordered, Rows, Search, Trial

from .clock import Clock

if TYPE_CHECKING:
    from .bayesian import Bayesian

_SLOW_S = 0.6
"""Rows that cost less than this on average fit into the time that a guided search would spend in any case."""
_STRAGGLER_S = 3.0


class Listed(Ordered):
    """Goes through `rows` in order, with no model. If they prove slow, what `guided` makes takes over."""

    def __init__(self, rows: Rows, guided: Callable[[], "Bayesian"]) -> None:
        self._listed, self._guided = rows, guided

    def order(self) -> Rows:
        return self._listed

    def start(self, search: Search) -> None:
        super().start(search)
        self._clock = Clock(search)
        self._successor: Bayesian | None = None
        self._told: list[tuple[int, Trial]] = []

    def ask(self, count: int) -> Rows:
        if successor := self._handed_over():
            return np.array(successor.ask(count), np.intp)
        rows = super().ask(count)
        for row in rows.tolist():
            self._clock.start(row)
        return rows

    def tell(self, row: int, trial: Trial) -> None:
        if self._successor:
            self._successor.tell(row, trial)
        else:
            self._clock.stop(row)
            self._told.append((row, trial))

    def abandon(self) -> Sequence[int]:
        return successor.abandon() if (successor := self._handed_over()) else ()

    def finish(self) -> None:
        if self._successor:
            self._successor.finish()

    def _handed_over(self) -> "Bayesian | None":
        if self._successor is None and not self.search.spend_all and self._is_slow():
            self._successor = self._guided()
            self._successor.start(self.search, self._clock)
            for row, trial in self._told:
                self._successor.tell(row, trial)
        return self._successor

    def _is_slow(self) -> bool:
        spent_s = sum(trial.cost_s for _, trial in self._told)
        oldest_s = max(self._clock.ages().values(), default=0)
        return spent_s > _SLOW_S * len(self._told) + _STRAGGLER_S or oldest_s > _STRAGGLER_S
