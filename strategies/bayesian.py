"""Bayesian search: an Optuna study, driven by ask and tell."""

from functools import cache
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import ArrayLike
from threadpoolctl import ThreadpoolController

from tunekit.plugin import InputError, Rows, Search, Space, Strategy, Trial

from .guide import Guide

if TYPE_CHECKING:
    from optuna import Study
    from optuna.samplers import BaseSampler
    from optuna.storages import BaseStorage

    from .study import RowStudy


class Bayesian(Strategy):
    """Measures the rows that a model of the trials so far finds most promising.

    Args:
        sampler: An Optuna sampler, or `tpe`, `gp` or `cmaes`, in place of tunekit's own. Each of its proposals moves to
            the nearest legal row that is not taken. Only tunekit's sampler uses a warm start.
        storage: An Optuna storage or database URL. Each search adds a study to it. By default the study is in memory.
        rows: Propose only these rows; and then the others, if the user's budget is larger.
    """

    def __init__(
        self,
        sampler: "BaseSampler | str | None" = None,
        storage: "BaseStorage | str | None" = None,
        *,
        rows: ArrayLike | None = None,
    ) -> None:
        self._sampler, self._storage, self._rows = sampler, storage, rows

    def default_budget(self, space: Space) -> int:
        return 200

    def start(self, search: Search) -> None:
        super().start(search)
        self._free = np.full(len(search.space), self._rows is None)
        if self._rows is not None:
            self._free[np.asarray(self._rows, np.intp)] = True
        self._untold: list[tuple[int, Trial]] = []
        self._study: RowStudy | None = None
        self._guide = Guide(search, self._free) if self._sampler is None and search.space.axes else None
        if self._sampler is not None or self._storage is not None:
            self._opened()

    @property
    def study(self) -> "Study":
        """The Optuna study of the current or last search."""
        if not hasattr(self, "search"):
            raise InputError("this strategy has no study until it has been given a search")
        return self._opened().study

    def ask(self, count: int) -> list[int]:
        self._free &= ~self.search.taken
        if self.search.spend_all and not self._free.any():
            self._free |= ~self.search.taken
        count = min(count, int(np.count_nonzero(self._free)))
        # The matrices are small, and the other cores are busy with builds or timed launches.
        with _thread_pools().limit(limits=1, user_api="blas"):
            return [self._propose() for _ in range(count)]

    def tell(self, row: int, trial: Trial) -> None:
        if self._guide:
            self._guide.note(row)
        if self._study:
            self._study.tell(row, trial)
        else:
            self._untold.append((row, trial))

    def finish(self) -> None:
        if self._study:
            self._study.abandon_pending()

    def _propose(self) -> int:
        if not self.search.space.axes:
            row = self._choose()
        elif self._study is None and self._guide and self._guide.starting:
            row = self._choose()  # The builders get their first work before Optuna is imported.
        else:
            row = self._opened().ask()
        self._free[row] = False
        return row

    def _choose(self) -> int:
        return self._guide.propose() if self._guide else int(self._free_rows()[0])

    def _free_rows(self) -> Rows:
        return np.flatnonzero(self._free)

    def _opened(self) -> "RowStudy":
        if self._study is None:
            from .study import RowSampler, RowStudy, SnappedSampler

            if self._sampler is None:
                sampler = RowSampler(self.search, self._choose)
            else:
                sampler = SnappedSampler(self.search, self._sampler, self._free_rows)
            self._study = RowStudy(self.search, sampler, self._storage)
            for row, trial in self._untold:
                self._study.tell(row, trial)
        return self._study


@cache
def _thread_pools() -> Any:
    return ThreadpoolController()
