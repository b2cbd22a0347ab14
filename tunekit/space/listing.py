"""Lists the combinations of parameters that meet their constraints, without forming the full product."""

import math
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from tunekit.errors import InputError
from tunekit.problem.expressions import truth
from tunekit.records import Value
from tunekit.space.space import Integers, Rows, as_column

MAX_ROWS = 5_000_000
"""The most rows that are listed. A larger legal set is sampled."""
SAMPLE_ROWS = 200_000
_MAX_TESTS = 1_500_000_000
_CHUNK = 1 << 16  # Candidates tested at once; their temporaries stay in the processor's cache.


class Filter(NamedTuple):
    """A test on columns of the parameters that it names."""

    names: frozenset[str]
    test: Callable[[Mapping[str, Any]], Any]


class Listing(NamedTuple):
    codes: Integers
    """(rows, parameters): indices into each parameter's values."""
    complete: bool


def list_params(values: Mapping[str, Sequence[Value]], filters: Sequence[Filter]) -> Listing:
    """Add one parameter at a time, applying each filter as soon as its parameters are there."""
    if not all(truth(test({})) for names, test in filters if not names):
        return Listing(np.empty((0, len(values)), np.uint8), True)
    lister, waiting = _Lister(values), [each for each in filters if each.names]
    for name in _order(values, waiting):
        present = {*lister.codes, name}
        lister.add(name, [each for each in waiting if each.names <= present])
        waiting = [each for each in waiting if not each.names <= present]
    columns = np.array([lister.codes[name] for name in values], lister.dtype).reshape(len(values), lister.rows)
    return Listing(columns.T, lister.complete)


def _order(values: Mapping[str, Sequence[Value]], filters: Sequence[Filter]) -> list[str]:
    """First whatever completes a filter most cheaply, and last the parameters that no filter names."""
    order = [name for name in values if len(values[name]) == 1]
    while missing := [names for each in filters if (names := each.names.difference(order))]:
        cheapest = min(missing, key=lambda names: math.prod(len(values[name]) for name in names))
        order += sorted((name for name in values if name in cheapest), key=lambda name: len(values[name]))
    return order + [name for name in values if name not in order]


class _Lister:
    def __init__(self, values: Mapping[str, Sequence[Value]]) -> None:
        self.values = {name: as_column(listed) for name, listed in values.items()}
        self.dtype = np.min_scalar_type(max(map(len, values.values()), default=1))
        self.codes: dict[str, Integers] = {}
        self.rows, self.complete = 1, True
        self.rng = np.random.default_rng(0)  # The same sample every time, so that a search can resume.

    def add(self, name: str, filters: Sequence[Filter]) -> None:
        width = len(self.values[name])
        total, share = self.rows * width, 1.0
        if total > (MAX_ROWS if self.complete else SAMPLE_ROWS):
            share = max(len(self._draw(name, filters, _CHUNK)[0]), 1) / min(_CHUNK, total)
            self.complete &= total * share <= MAX_ROWS and total <= _MAX_TESTS
        if not self.complete and total > (draws := min(int(SAMPLE_ROWS / share), MAX_ROWS)):
            parents, added = self._draw(name, filters, draws)
        elif filters:
            parents, added = self._all(name, filters)
        else:
            self.codes = {known: np.tile(codes, width) for known, codes in self.codes.items()}
            self.codes[name], self.rows = np.arange(width, dtype=self.dtype).repeat(self.rows), total
            return
        self.codes = {known: codes.take(parents) for known, codes in self.codes.items()}
        self.codes[name], self.rows = added.astype(self.dtype), len(parents)

    def _all(self, name: str, filters: Sequence[Filter]) -> tuple[Rows, Rows]:
        width = len(self.values[name])
        step, found = max(_CHUNK // width, 1), [np.empty(0, np.intp)]
        for start in range(0, self.rows, step):
            parents = np.arange(start, min(start + step, self.rows))
            # NumPy is quickest with the longer axis innermost.
            if width >= len(parents):
                passed = self._test(name, filters, parents[:, None], np.arange(width))
            else:
                passed = self._test(name, filters, parents, np.arange(width)[:, None]).T
            found.append(np.flatnonzero(passed) + start * width)
        return np.divmod(np.concatenate(found), width)

    def _draw(self, name: str, filters: Sequence[Filter], count: int) -> tuple[Rows, Rows]:
        width = len(self.values[name])
        total = self.rows * width
        parents, added = np.divmod(self.rng.choice(total, min(count, total), replace=False, shuffle=False), width)
        passed = self._test(name, filters, parents, added)
        return parents[passed], added[passed]

    def _test(self, name: str, filters: Sequence[Filter], parents: Rows, added: Rows) -> NDArray[np.bool_]:
        needed = {known for each in filters for known in each.names} - {name}
        scope = {known: self.values[known].take(self.codes[known].take(parents)) for known in needed}
        scope[name] = self.values[name].take(added)
        passed = np.ones(np.broadcast_shapes(parents.shape, added.shape), bool)
        for index, each in enumerate(filters):
            if not index or np.count_nonzero(passed) * 4 >= passed.size:
                try:
                    passed &= truth(each.test(scope))
                    continue
                except InputError:  # An earlier filter may guard this one, as `A > 0` does a division by A.
                    if passed.all():
                        raise
            # The other filters need see only what is left.
            left = (np.broadcast_to(rows, passed.shape)[passed] for rows in (parents, added))
            passed[passed] = self._test(name, filters[index:], *left) if passed.any() else False
            break
        return passed
