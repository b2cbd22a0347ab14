"""Tells when a call has more data than the work-items of its prepared launch cover."""

import math
from collections.abc import Callable, Collection, Sequence
from typing import Any

import numpy as np
from pyopencl.array import Array

from tunekit.errors import InputError
from tunekit.problem.problem import Problem, scope_of
from tunekit.records import Config

_NUMBERS = (int, float, np.number)


class Coverage:
    """A problem does not say which arguments its global size follows, so equal numbers stand for that.

    A *count* is an integer argument that equals a side of the global size, or a named size in its formulas. A *covered*
    array has such a length, in all or along an axis. Any other argument may grow, such as a table that is looked up.
    """

    def __init__(self, problem: Problem, arrays: Collection[int]) -> None:
        lengths, scope = set[object](), scope_of(Config(problem.first_params))
        for stage in problem.stages:
            sides = [formula(scope) for formula in stage.global_size]
            named = [problem.sizes[name] for formula in stage.global_size for name in formula.sizes_read]
            lengths |= {*sides, math.prod(sides), *named}
        lengths.discard(1)
        self._name, args = problem.name, problem.args
        self._counts = {i: arg for i, arg in enumerate(args) if isinstance(arg, int | np.integer) and arg in lengths}
        self._nbytes = {i: args[i].nbytes for i in arrays}
        self._covered = {i for i in arrays if lengths & {args[i].size, *args[i].shape}}
        self._outputs: Collection[int] | None = None

    def check(self, args: Sequence[Any], outputs: Callable[[], Collection[int] | None]) -> None:
        """Raises `InputError` for such a call. `outputs` gives the positions that are written, if they are known."""
        grown: set[int]
        if self._counts:
            more = [i for i, count in self._counts.items() if isinstance(args[i], _NUMBERS) and args[i] > count]
            grown = {i for i, nbytes in self._nbytes.items() if _nbytes(args[i]) > nbytes} if more else set()
        else:  # A bare buffer may come from a pool, and one array among several may just have room to spare.
            grown = {i for i, nbytes in self._nbytes.items() if getattr(args[i], "nbytes", 0) > nbytes}
            grown = grown & self._covered if len(grown) >= min(2, len(self._nbytes)) else set()
        if not grown:
            return
        if self._outputs is None:
            self._outputs = outputs() or ()
        # Where an output is covered it alone tells, since each work-item may read more, as in a sum along rows.
        written = self._covered.intersection(self._outputs)
        if not (written & grown if written else self._covered <= grown):
            return
        if self._counts:
            cause, other = f"argument {more[0]} is {args[more[0]]}, not {self._counts[more[0]]}", ""
        else:
            position = min(written & grown or grown)
            cause = f"argument {position} has {args[position].nbytes:,} bytes, not {self._nbytes[position]:,}"
            other = ", or pass the array's .data if only its start is meant"
        raise InputError(
            f"{self._name} was prepared for less data, and its global size cannot grow: {cause}; "
            f"prepare another launch for this size{other}"
        )


def _nbytes(memory: Any) -> int:
    return int(memory.nbytes if isinstance(memory, Array) else getattr(memory, "size", 0))
