"""The legal configurations of a problem, as NumPy columns."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import KW_ONLY, dataclass, replace
from functools import cached_property
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from tunekit.problem.formulas import LOCAL_NAMES
from tunekit.records import REWRITE, Config, Value

Rows = NDArray[np.intp]
Integers = NDArray[np.integer[Any]]
Floats = NDArray[np.float64]

_SMALL_GROUP = 16


def as_column(values: Sequence[Value]) -> NDArray[Any]:
    """A parameter's values as an array. Text is kept as objects, so that numbers beside it stay numbers."""
    return np.array(values, dtype=object if any(isinstance(value, str) for value in values) else None)


@dataclass(frozen=True)
class Axis:
    """One thing that varies: row `r` has the value `values[codes[r]]`."""

    name: str
    values: tuple[Value, ...]
    codes: Integers


@dataclass(frozen=True, eq=False, repr=False)
class Space:
    """One row per configuration. Strategies speak of configurations by row number."""

    values: Mapping[str, tuple[Value, ...]]
    """Each parameter's values, in the user's order. Then those of each rewrite's column, the first of which is off."""
    codes: Integers
    """(rows, parameters): indices into `values`."""
    local: Integers
    """(rows, dimensions): the local size; zeros for the driver's choice. No columns if it is unknown."""
    _: KW_ONLY
    baseline: int = 0
    searches_local: bool = False
    """False when the local size follows from the parameters."""
    global_size: Integers | None = None
    """(rows, dimensions), before any padding, where known."""
    preferred_multiple: int = 1
    """The group size that the kernel's work-items are scheduled in, such as a warp."""
    complete: bool = True
    """False when the legal set is too large to list, and the rows are a random sample of it."""
    rewrite_ranks: Integers | None = None
    """Per row, if there are rewrites: 0 without any, and else its combination's place among the likeliest, from 1."""
    pinned: NDArray[np.bool_] | None = None
    """Per row, if there are rewrites: whether its build serves only its own local size."""

    @classmethod
    def of(cls, configs: Sequence[Config], **options: Any) -> Self:
        """A space whose rows are these distinct configurations, which have the same parameters."""
        values = {name: tuple(dict.fromkeys(c.params[name] for c in configs)) for name in configs[0].own_params}
        for name, value in dict.fromkeys(pair for c in configs for pair in c.params.items() if pair[0] not in values):
            if name.startswith(REWRITE):
                values[name] = (*values.get(name, (type(value)(),)), value)
        rank = max(len(config.local_size or ()) for config in configs)
        encoded = _encode(values, rank, configs)
        codes, local = encoded[:, : len(values)], encoded[:, len(values) :]
        searched = bool(rank) and len(np.unique(np.c_[codes, np.zeros(len(codes))], axis=0)) < len(codes)
        return cls(values, codes, local, **{"searches_local": searched, **options})

    def __len__(self) -> int:
        return len(self.codes)

    def __repr__(self) -> str:
        return f"<Space of {len(self):,} rows over {[axis.name for axis in self.axes]}>"

    def config(self, row: int) -> Config:
        codes, local = self.codes[row].tolist(), tuple(self.local[row].tolist())
        pairs = zip(self.values.items(), codes, strict=True)
        params = {name: values[code] for (name, values), code in pairs if code or not name.startswith(REWRITE)}
        return Config(params, local if any(local) else None)

    def without_rewrites(self) -> "Space":
        """The rows that have no rewrite, which come first, without the rewrites' columns."""
        if self.rewrite_ranks is None:
            return self
        values = {name: listed for name, listed in self.values.items() if not name.startswith(REWRITE)}
        rows = slice(int(np.count_nonzero(self.rewrite_ranks == 0)))
        whole = None if self.global_size is None else self.global_size[rows]
        columns = {"codes": self.codes[rows, : len(values)], "local": self.local[rows], "global_size": whole}
        return replace(self, values=values, rewrite_ranks=None, pinned=None, **columns)  # type: ignore[arg-type]

    def references(self) -> Iterator[int]:
        """The baseline's row; then, should the driver's choice fail, a small group, as large ones overflow."""
        yield self.baseline
        if self.searches_local:
            sizes = self.local.prod(axis=1)
            rows = np.flatnonzero((self.codes == self.codes[self.baseline]).all(axis=1) & (sizes > 0))
            yield from (
                int(row) for row in rows[np.argsort(abs(np.log(sizes[rows] / _SMALL_GROUP)), kind="stable")[:1]]
            )

    def column(self, name: str) -> NDArray[Any]:
        """A parameter's value in every row."""
        return as_column(self.values[name])[self.codes[:, list(self.values).index(name)]]

    @cached_property
    def axes(self) -> tuple[Axis, ...]:
        """The parameters with more than one value, then a searched local size's extents (0 is the driver's)."""
        axes = [Axis(name, values, self.codes[:, i]) for i, (name, values) in enumerate(self.values.items())]
        for name, extents in zip(LOCAL_NAMES, self.local.T if self.searches_local else (), strict=False):
            values, codes = np.unique(extents, return_inverse=True)
            axes.append(Axis(name, tuple(values.tolist()), codes))
        return tuple(axis for axis in axes if len(axis.values) > 1)

    def find(self, configs: Iterable[Config]) -> Rows:
        """The row of each configuration, or -1 where it is not in the space."""
        wanted = _encode(self.values, self.local.shape[1], configs)
        if not len(wanted):
            return np.empty(0, np.intp)
        order, hashes = self._index
        rows = order[np.searchsorted(hashes, _hash(wanted.T, len(wanted))).clip(max=len(self) - 1)]
        return np.where((np.c_[self.codes[rows], self.local[rows]] == wanted).all(axis=1), rows, -1)

    @cached_property
    def _index(self) -> tuple[Rows, NDArray[np.uint64]]:
        hashes = _hash([*self.codes.T, *self.local.T], len(self))
        order = np.argsort(hashes)
        return order, hashes[order]


def _hash(columns: Iterable[Integers], rows: int) -> NDArray[np.uint64]:
    hashes = np.zeros(rows, np.uint64)
    for column in columns:
        hashes = (hashes ^ (hashes >> np.uint64(29))) * np.uint64(0x9E3779B97F4A7C15) + column.astype(np.uint64)
    return hashes


def _encode(values: Mapping[str, Sequence[Value]], rank: int, configs: Iterable[Config]) -> Integers:
    """Codes and local sizes side by side, with -1 for whatever does not belong."""
    lookups = [(name, {value: code for code, value in enumerate(listed)}) for name, listed in values.items()]
    rows, off = [], {name: listed[0] for name, listed in values.items() if name.startswith(REWRITE)}
    for config in configs:
        local, params = config.local_size or (0,) * rank, {**off, **config.params} if off else config.params
        if len(local) == rank and params.keys() == values.keys():
            rows.append([*(codes.get(params[name], -1) for name, codes in lookups), *local])
        else:
            rows.append([-1] * (len(values) + rank))
    return np.array(rows, np.int64).reshape(len(rows), len(values) + rank)
