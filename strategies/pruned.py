"""`normal` and `rapid`: prune the space, then look where the best is likely to be."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, ClassVar

import numpy as np

from tunekit.plugin import Rows, Search, Space, Strategy, Trial

from .listed import Listed
from .refine import Refine
from .rewrites import Effort, Rewrites
from .shapes import guessed_slowdowns

if TYPE_CHECKING:
    from .bayesian import Bayesian

_HOPELESS = 0.35
"""A local size whose guessed slowdown is above this is left out, unless the budget has room for it."""


class _Pruned(Strategy):
    sizes: ClassVar[int]
    """The budget when only the local size varies."""
    configurations: ClassVar[int]
    """The budget when parameters do."""
    rewritten: ClassVar[int]
    """What rewrites add to either."""
    efforts: ClassVar[tuple[Effort, Effort]]
    """For rewrites: on a GPU, and on a CPU, where launches are long and take turns with the builds."""

    def default_budget(self, space: Space) -> int:
        if space.rewrite_ranks is not None:
            return self.default_budget(space.without_rewrites()) + self.rewritten
        return self.sizes if _only_local(space) else self.configurations

    def start(self, search: Search) -> None:
        super().start(search)
        self._inner = self._choose(search)
        self._inner.start(search)

    def ask(self, count: int) -> Sequence[int] | Rows:
        return self._inner.ask(count)

    def tell(self, row: int, trial: Trial) -> None:
        self._inner.tell(row, trial)

    def abandon(self) -> Sequence[int] | Rows:
        return self._inner.abandon()

    def finish(self) -> None:
        self._inner.finish()

    def _choose(self, search: Search) -> Strategy:
        space = search.space
        if space.rewrite_ranks is not None:
            plain = self.default_budget(space.without_rewrites())
            share = max(search.budget * plain // (plain + self.rewritten), 1)
            return Rewrites(
                type(self)(), share if search.spend_all else plain, self.efforts[search.device.kind == "cpu"]
            )
        if _only_local(space) and not (search.spend_all and search.budget == len(space)):
            return Refine(thorough=self.sizes > Rapid.sizes)
        rows = np.arange(len(space))
        if space.searches_local and len(space) > search.budget:
            guessed = guessed_slowdowns(search)
            kept = max(int((guessed <= _HOPELESS).sum()), search.budget)
            rows = np.sort(np.argsort(guessed, kind="stable")[:kept])
        if len(rows) <= search.budget:
            return Listed(rows, lambda: self._guided(rows))
        return self._guided(rows)

    def _guided(self, rows: Rows) -> "Bayesian":
        from .bayesian import Bayesian

        guided = Bayesian(rows=rows if len(rows) < len(self.search.space) else None)
        guided.allowance_s *= self.configurations / Normal.configurations
        return guided


class Normal(_Pruned):
    sizes, configurations = 64, 200
    rewritten = 800
    efforts = (
        Effort(builds_per_round=28, builds=98, sizes_per_build=6, leaders=3, leader_sizes=32),
        Effort(builds_per_round=14, builds=56, sizes_per_build=2, leaders=2, leader_sizes=10),
    )


class Rapid(_Pruned):
    sizes, configurations = 16, 50
    rewritten = 150
    efforts = (
        Effort(builds_per_round=14, builds=28, sizes_per_build=4, leaders=1, leader_sizes=16),
        Effort(builds_per_round=6, builds=12, sizes_per_build=2, leaders=1, leader_sizes=6),
    )
    quick = True


def _only_local(space: Space) -> bool:
    return space.searches_local and all(len(values) == 1 for values in space.values.values())
