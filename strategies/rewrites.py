"""Searches a space that has rewrites: the likely combinations first, and then those next to the leaders.

A build costs far more than a launch, so each build is tried in several local sizes, and only the leaders in all.
"""

from collections.abc import Iterator
from dataclasses import replace
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from tunekit.plugin import Prior, Rows, Search, Strategy, Trial

from .shapes import guessed_slowdowns


class Effort(NamedTuple):
    builds_per_round: int
    builds: int
    """The most in all, unless the user's budget asks for more."""
    sizes_per_build: int
    leaders: int
    """How many builds are tried in further local sizes in each round."""
    leader_sizes: int


_TIE = 1.015
"""The search ends once a build this near the fastest has no untried neighbour."""
_PLAUSIBLE = 0.7
"""A new build is tried in local sizes whose guessed slowdown is within this of the best guess."""


class Rewrites(Strategy):
    """`plain` searches the rows without rewrites, with a budget of `plain_budget`. They come first in the space.

    It works in rounds, each planned from the trials so far, so that a resumed search stops where the first did.
    """

    def __init__(self, plain: Strategy, plain_budget: int, effort: Effort) -> None:
        self._plain, self._plain_budget, self._effort = plain, plain_budget, effort

    def start(self, search: Search) -> None:
        super().start(search)
        space = search.space
        assert space.rewrite_ranks is not None and space.pinned is not None
        self._plain_rows = count = len(original := space.without_rewrites())
        self._plain_search = Search(
            original, search.subject, min(self._plain_budget, count), search.rng, priors=self._plain_priors
        )
        self._plain_search.taken, self._plain_search.time_ms = search.taken[:count], search.time_ms[:count]
        self._plain.start(self._plain_search)
        self._has_params = any(len(values) > 1 for values in original.values.values())
        # A variant is one set of parameters and rewrites. Its rows differ in local size alone.
        keys = space.rewrite_ranks.astype(np.int64)
        for column in space.codes.T[: len(original.values)]:
            keys = np.unique(keys * (int(column.max()) + 1) + column, return_inverse=True)[1]
        self._order = np.argsort(keys, kind="stable")
        is_first = np.r_[True, np.diff(keys[self._order]) != 0]
        self._starts = np.r_[np.flatnonzero(is_first), len(space)]
        self._variant_of = np.empty(len(space), np.intp)
        self._variant_of[self._order] = is_first.cumsum() - 1
        firsts = self._order[is_first]
        self._codes, self._ranks = space.codes[firsts].astype(np.int32), space.rewrite_ranks[firsts]
        self._pinned, self._own_columns = space.pinned[firsts], len(original.values)
        self._round: list[int] = []
        self._abandoned: set[int] = set()

    def ask(self, count: int) -> list[int]:
        search, plain = self.search, self._current_plain()
        pending = np.count_nonzero(search.taken & np.isnan(search.time_ms)) > len(self._abandoned)
        room = min(count, plain.budget - int(plain.taken.sum()) + len(self._abandoned))
        rows = [int(row) for row in self._plain.ask(room)] if room > 0 and not self._round else []
        # With parameters, the rewrites wait for the best of them. Without, the first builds start at once.
        opening = not (self._has_params or search.taken[self._plain_rows :].any())
        if not self._round and (opening or not (rows or pending)):
            self._round = list(dict.fromkeys(row for row in self._plan() if not search.taken[row] and row not in rows))
        rows, self._round = rows + self._round[: count - len(rows)], self._round[count - len(rows) :]
        return rows

    def tell(self, row: int, trial: Trial) -> None:
        if row < self._plain_rows:
            self._abandoned.discard(row)
            self._current_plain()
            self._plain.tell(row, trial)

    def abandon(self) -> list[int]:
        self._current_plain()
        rows = [] if self.search.spend_all else [int(row) for row in self._plain.abandon()]
        self._abandoned.update(rows)
        return rows

    def finish(self) -> None:
        self._plain.finish()

    def _current_plain(self) -> Search:
        plain = self._plain_search
        plain.elapsed_s, plain.builders = self.search.elapsed_s, self.search.builders
        return plain

    def _plain_priors(self) -> list[Prior]:
        kept = ((prior, prior.rows < self._plain_rows) for prior in self.search.priors())
        return [
            replace(p, rows=p.rows[own], time_ms=p.time_ms[own]) for p, own in kept if np.isfinite(p.time_ms[own]).any()
        ]

    def _plan(self) -> Iterator[int]:
        """The next round. The first row of each new build comes early, so that all the builders have work."""
        search, effort = self.search, self._effort
        measured = np.flatnonzero(search.taken)
        times = np.full(len(self._codes), np.inf)
        np.fmin.at(times, self._variant_of[measured], search.time_ms[measured])
        tried = np.zeros(len(times), bool)
        tried[self._variant_of[measured]] = True
        leaders = [int(v) for v in np.argsort(times, kind="stable")[: effort.leaders + 1] if times[v] < np.inf]
        best_row = int(measured[np.argmin(np.nan_to_num(search.time_ms[measured], nan=np.inf))])
        room = min(effort.builds_per_round, effort.builds - int((tried & (self._ranks > 0)).sum()))
        new = self._next_variants(leaders or [int(self._variant_of[best_row])], times, tried)[: max(room, 0)]
        sized = [self._first_sizes(variant, best_row) for variant in new]
        rows = [rows[at] for at in range(effort.sizes_per_build) for rows in sized if at < len(rows)]
        if not (tried & (self._ranks > 0)).any():
            rows = [int(prior.rows[prior.time_ms.argmin()]) for prior in search.priors()[: effort.leaders]] + rows
        rows += [row for v in leaders[: effort.leaders] if self._ranks[v] for row in self._further_sizes(v)]
        yield from rows
        if search.spend_all and search.taken[rows].all():
            free = np.flatnonzero(~search.taken)
            nearness = (self._codes != self._codes[self._variant_of[best_row]]).sum(axis=1)[self._variant_of[free]]
            yield from free[
                np.argsort(nearness, kind="stable")[: effort.builds_per_round * effort.sizes_per_build]
            ].tolist()

    def _next_variants(self, leaders: list[int], times: NDArray[np.float64], tried: NDArray[np.bool_]) -> list[int]:
        own = slice(self._own_columns)
        if not (tried & (self._ranks > 0)).any():
            # A pinned build serves one local size, so it comes once that size is known.
            same = (self._codes[:, own] == self._codes[leaders[0], own]).all(axis=1)
            opening = np.flatnonzero(same & (self._ranks > 0))
            late = self._pinned[opening] & self.search.space.searches_local
            return [int(variant) for variant in opening[np.lexsort([self._ranks[opening], late])]]
        near = [self._neighbours(leader, tried) for leader in leaders]
        if any(
            not found and times[leader] <= _TIE * times[leaders[0]] for leader, found in zip(leaders, near, strict=True)
        ):
            return []
        return list(dict.fromkeys(variant for found in near[:2] for variant in found))

    def _neighbours(self, variant: int, tried: NDArray[np.bool_]) -> list[int]:
        """The untried variants that differ in one column: the smallest steps first, and of those the likeliest."""
        steps = np.abs(self._codes - self._codes[variant])
        near = np.flatnonzero((np.count_nonzero(steps, axis=1) == 1) & ~tried & (self._ranks > 0))
        return [int(each) for each in near[np.lexsort([self._ranks[near], steps[near].sum(axis=1)])]]

    def _rows_of(self, variant: int) -> Rows:
        return self._order[self._starts[variant] : self._starts[variant + 1]]

    def _places(self, rows: Rows | int) -> NDArray[np.float64]:
        """Logarithms of the extents and of their product."""
        logs = np.log2(self.search.space.local[np.atleast_1d(rows)].clip(min=1).astype(float))
        return np.column_stack([logs, logs.sum(axis=1)])

    def _first_sizes(self, variant: int, best_row: int) -> list[int]:
        """The size nearest the leader's, the best guess, and then plausible ones far from those."""
        search, rows = self.search, self._rows_of(variant)
        sized = rows[search.space.local[rows].any(axis=1)]
        if len(sized) < 2:
            return [int(row) for row in rows]
        places, guessed = self._places(sized), guessed_slowdowns(search, sized)
        chosen = [int(guessed.argmin())]
        if search.space.local[best_row].any():
            chosen.insert(0, int(np.abs(places - self._places(best_row)).sum(axis=1).argmin()))
        count = 1 if self._pinned[variant] else self._effort.sizes_per_build
        while len(chosen) < count:
            apart = np.abs(places[:, None] - places[chosen]).sum(axis=2).min(axis=1)
            chosen.append(int(np.argmax(apart * np.where(guessed <= guessed.min() + _PLAUSIBLE, 1, 0.25))))
        return [int(sized[index]) for index in dict.fromkeys(chosen[:count])]

    def _further_sizes(self, variant: int) -> list[int]:
        """Those nearest its best one."""
        rows = self._rows_of(variant)
        if self._pinned[variant]:
            return []
        best = rows[np.argmin(np.nan_to_num(self.search.time_ms[rows], nan=np.inf))]
        apart = (
            np.abs(self._places(rows) - self._places(int(best))).sum(axis=1)
            if self.search.space.local[best].any()
            else guessed_slowdowns(self.search, rows)
        )
        return [int(row) for row in rows[np.argsort(apart, kind="stable")[: self._effort.leader_sizes]]]
