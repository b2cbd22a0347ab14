"""Bayesian search: an Optuna study, driven by ask and tell."""

from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import ArrayLike

from tunekit.plugin import Rows, Search, Space, Strategy, Trial

from .clock import Clock
from .gaussian import one_thread
from .guide import Guide
from .thrift import ALLOWANCE_S, Thrift

if TYPE_CHECKING:
    from optuna import Study
    from optuna.samplers import BaseSampler
    from optuna.storages import BaseStorage

    from .study import RowStudy


class Bayesian(Strategy):
    """Measures the rows from which a model of the trials so far expects the most gain per second.

    Args:
        sampler: An Optuna sampler, or `tpe`, `gp` or `cmaes`, in place of tunekit's own. Each of its proposals moves to
            the nearest legal row that is not taken. Only tunekit's sampler uses a warm start and weighs costs.
        storage: An Optuna storage or database URL. Each search adds a study to it. By default the study is in memory.
        rows: Propose only these rows; and then the others, if the user's budget is larger.
    """

    allowance_s = ALLOWANCE_S

    def __init__(
        self,
        sampler: "BaseSampler | str | None" = None,
        storage: "BaseStorage | str | None" = None,
        *,
        rows: ArrayLike | None = None,
    ) -> None:
        self._sampler, self._storage, self._rows = sampler, storage, rows
        self._prepared: Study | None = None

    def default_budget(self, space: Space) -> int:
        return 200

    def start(self, search: Search, clock: Clock | None = None) -> None:
        """`clock` holds the rows that are pending already, if this takes over a search from another strategy."""
        super().start(search)
        self._clock = clock or Clock(search)
        self._early: dict[int, Trial | None] = dict.fromkeys(self._clock.pending)
        """The rows from before there was a study, with their trials once those have come."""
        self._study: RowStudy | None = None
        self._guide: Guide | None = None
        self._thrift: Thrift | None = None
        self._free = np.ones(len(search.space), bool)
        self._abandoned: set[int] = set()
        if self._is_guided() and search.space.axes:
            self._guide = Guide(search.space, search.rng, search.priors())
            self._free = self._guide.free
        if self._rows is not None:
            self._free &= np.isin(np.arange(len(search.space)), self._rows)
        if self._guide:
            self._thrift = Thrift(search, self._guide, self._clock, self.allowance_s)
            for row in self._early:
                self._guide.note(row)
        if self._sampler is not None or self._storage is not None or self._prepared:
            self._opened()

    @property
    def study(self) -> "Study":
        """The Optuna study of the current or last search. Before any search, it is the one that the first will use."""
        if hasattr(self, "search"):
            return self._opened().study
        from .study import new_study

        self._prepared = self._prepared or new_study("tunekit", self._storage)
        return self._prepared

    def ask(self, count: int) -> list[int]:
        self._free &= ~self.search.taken
        rows: list[int] = []
        with one_thread():
            while len(rows) < count and (row := self._propose(rows)) is not None:
                rows.append(row)
                self._free[row] = False
                if self._thrift:
                    self._thrift.start(row)
        return rows

    def tell(self, row: int, trial: Trial) -> None:
        self._free[row] = False
        self._abandoned.discard(row)
        if self._thrift:
            self._thrift.tell(row, trial)
        if self._study:
            self._study.tell(row, trial)
        else:
            self._early[row] = trial
            if self._guide:
                self._guide.note(row, self.search.time_ms[row])

    def abandon(self) -> list[int]:
        if not (self._thrift and self._guide) or self._guide.starting:
            return []
        search, study = self.search, self._opened()
        is_full = int(np.count_nonzero(search.taken)) - len(self._abandoned) >= search.budget
        with one_thread():
            study.catch_up()
            rows = self._thrift.stragglers(is_full or not self._free.any())
        self._abandoned.update(rows)
        study.abandon(rows)
        return rows

    def finish(self) -> None:
        if self._study:
            self._study.abandon_pending()

    def _is_guided(self) -> bool:
        if self._sampler is None:
            return True
        from .sampler import GuidedSampler

        return isinstance(self._sampler, GuidedSampler)

    def _propose(self, proposed: list[int]) -> int | None:
        if self._study is None and self._guide and self._guide.starting and self._free.any():
            row = self._guide.propose()  # The builders get their first work before Optuna is imported.
            self._early[row] = None
            return row
        if not self.search.space.axes:
            return 0 if self._free[0] else None
        study = self._opened()

        def is_new(row: int) -> bool:
            return row not in proposed and not self.search.taken[row]

        while study.has_queue():
            if (enqueued := study.ask(is_new)) is not None:
                return enqueued
        study.catch_up()
        if self.search.spend_all and not self._free.any():
            self._free |= ~self.search.taken
            self._free[proposed] = False
        if not self._free.any() or (self._thrift and not self._thrift.wants_more()):
            return None
        return study.ask(is_new)

    def _free_rows(self) -> Rows:
        return np.flatnonzero(self._free)

    def _opened(self) -> "RowStudy":
        if self._study is None:
            from .study import RowStudy, new_study

            search = self.search
            study = self._prepared or new_study(f"{search.subject.kernel} on {search.device.name}", self._storage)
            self._prepared = None
            self._study = RowStudy(search, study, self._sampler, self._guide, self._free_rows)
            for row, trial in self._early.items():
                if trial:
                    self._study.tell(row, trial)
                else:
                    self._study.add_pending(row)
        return self._study
