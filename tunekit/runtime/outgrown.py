"""Tells when a call has more data than the work-items of its prepared launch cover."""

import math
import re
from collections.abc import Callable, Collection, Iterable, Sequence
from contextlib import suppress
from typing import Any, NamedTuple

import numpy as np
from pyopencl.array import Array

from tunekit.errors import InputError
from tunekit.problem.problem import Problem, scope_of
from tunekit.records import Config
from tunekit.runtime.request import Request

_READS_GLOBAL_SIZE = re.compile(r"\bget_(global_size|num_groups)\b")


class _Habits(NamedTuple):
    """What the source tells. It is read only once a call looks too large."""

    outputs: set[int]
    loops: bool
    may_stride: bool


class Coverage:
    """A problem does not say which arguments its global size follows, so equal numbers stand for that.

    A *count* is an integer argument that equals a side of the global size, or a named size in its formulas. A *covered*
    array has such a length, in all or along an axis. Any other argument may grow, such as a table that is looked up.

    A side that equals nothing was rounded up or divided by the caller. A *likely count* is then an integer just below
    that side, or the length of an array. It counts only where the kernel could not loop over what is more.
    """

    def __init__(self, problem: Problem, baseline: Config, memory: Iterable[int]) -> None:
        self._name, args = problem.name, problem.args
        self._nbytes = {i: nbytes for i in memory if (nbytes := _nbytes(args[i]))}
        shapes = {i: args[i].shape for i in self._nbytes if isinstance(args[i], Array | np.ndarray)}
        extents = {i: {*shape, math.prod(shape)} for i, shape in shapes.items()}
        self._integers = {i: int(arg) for i, arg in enumerate(args) if isinstance(arg, int | np.integer)}
        self._given = {i: args[i] for i in self._integers}
        all_extents = set[int]().union(*extents.values())
        lengths, loose, dimensions = _lengths(problem, baseline, {*all_extents, *self._integers.values()})
        self._covered = {i for i in shapes if lengths & extents[i]}
        self._counts = {i: n for i, n in self._integers.items() if n in lengths}
        self._near = {i for i, n in self._integers.items() if any(side / 2 < n < side for side in loose)}
        self._limits = {
            i: min(-(-n // side) * side for side in loose)
            for i, n in self._integers.items()
            if loose and n > 1 and (i in self._near or n in all_extents)
        } | self._counts
        """How far each count, sure or likely, may be raised."""
        # With a square matrix and one work-item for each row, an integer may as well be the rows' length.
        is_ambiguous = any(shape.count(n) > dimensions for shape in shapes.values() for n in self._counts.values())
        self._has_no_count = is_ambiguous or not self._counts
        is_flat = dimensions == 1 and self._counts and not self._covered
        self._room = {i: math.prod(shape) for i, shape in shapes.items()} if is_flat else {}
        """The elements of arrays that were made for more than the count."""
        self._habits: _Habits | None = None

    def check_counts(self, args: Sequence[Any], request: Callable[[], Request]) -> None:
        """Raises `InputError` if a count says that there is more to do."""
        for position, limit in self._limits.items():
            if (value := args[position]) is self._given[position] or not _is_number(value):
                continue
            if value > limit and self._is_too_many(position, args, request):
                raise self._refusal(f"argument {position} is {value}, not {self._integers[position]}")

    def check_arrays(self, args: Sequence[Any], request: Callable[[], Request]) -> None:
        """Raises `InputError` if the arrays say so, where no count can."""
        # Where no array is covered, any integer may tell the work-items to do more.
        if not (self._has_no_count and (self._covered or not self._integers)):
            return
        # A bare buffer may come from a pool, and one array among several may have room to spare.
        grown = {i for i, nbytes in self._nbytes.items() if isinstance(args[i], Array) and args[i].nbytes > nbytes}
        if not grown or len(grown) < min(2, len(self._nbytes)):
            return
        outputs = self._read(request).outputs
        if self._tells(grown, outputs):
            position = min(grown & outputs or grown)
            cause = f"argument {position} has {args[position].nbytes:,} bytes, not {self._nbytes[position]:,}"
            raise self._refusal(cause, ", or pass the array's .data if only its start is meant")

    def _is_too_many(self, position: int, args: Sequence[Any], request: Callable[[], Request]) -> bool:
        grown = {i for i, nbytes in self._nbytes.items() if _nbytes(args[i]) > nbytes}
        roomy = {i for i, room in self._room.items() if room >= max(args[position], 2 * self._integers[position])}
        if not (grown or roomy):
            return False
        outputs, loops, may_stride = self._read(request)
        if position in self._counts:
            return self._tells(grown if loops else grown | roomy, outputs)
        return bool(grown & outputs) and (not loops or (position in self._near and not may_stride))

    def _tells(self, grown: set[int], outputs: set[int]) -> bool:
        """Where an output is covered it alone tells, since each work-item may read more, as in a sum along rows."""
        if written := (self._covered & outputs if self._covered else outputs):
            return bool(written & grown)
        return bool(grown) and self._covered <= grown

    def _read(self, make: Callable[[], Request]) -> _Habits:
        if self._habits is None:
            request = make()
            sees_size = _READS_GLOBAL_SIZE.search(request.problem.text(request.baseline.params))
            self._habits = _Habits(request.outputs or set(), request.has_loops, bool(sees_size))
        return self._habits

    def _refusal(self, cause: str, other: str = "") -> InputError:
        return InputError(
            f"{self._name} was prepared for less data, and its global size cannot grow: {cause}; "
            f"prepare another launch for this size{other}"
        )


def _lengths(problem: Problem, baseline: Config, given: Collection[int]) -> tuple[set[object], set[int], int]:
    """The lengths that the global sizes stand for, the sides that nothing given explains, and the most dimensions."""
    lengths, loose, scope = set[object](), set[int](), scope_of(baseline)
    for stage in problem.stages:
        named = [{problem.sizes[name] for name in formula.sizes_read} for formula in stage.global_size]
        lengths.update(*named)
        with suppress(InputError):  # The baseline may skip this step.
            sides = [formula.extent(scope) for formula in stage.global_size]
            lengths |= {*sides, math.prod(sides)}
            if math.prod(sides) not in given:
                loose |= {side for side, own in zip(sides, named, strict=True) if not {side, *own} & {1, *given}}
    return lengths - {1}, loose, max(len(stage.global_size) for stage in problem.stages)


def _is_number(value: object) -> bool:
    return isinstance(value[()] if isinstance(value, np.ndarray) else value, int | float | np.number)


def _nbytes(memory: Any) -> int:
    return int(memory.nbytes if isinstance(memory, Array | np.ndarray) else getattr(memory, "size", 0))
