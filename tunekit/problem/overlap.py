"""Tells where an argument lies in memory, and which arguments overlap."""

from collections.abc import Sequence
from itertools import combinations
from typing import Any, NamedTuple

from tunekit.problem.arguments import SubBuffer, kind_of

# OpenCL's own numbers for CL_MEM_SIZE, CL_MEM_ASSOCIATED_MEMOBJECT and CL_MEM_OFFSET, which spare loading pyopencl.
_SIZE, PARENT, _OFFSET = 0x1102, 0x1107, 0x1108


class Extent(NamedTuple):
    """Bytes of a pyopencl buffer that is no sub-buffer."""

    root: Any
    start: int
    stop: int


def extent_of(argument: Any) -> Extent | None:
    """Of a pyopencl buffer, sub-buffer or array; None for anything else."""
    buffer = getattr(argument, "base_data", argument)
    if kind_of(argument) != "buffer" or not hasattr(buffer, "get_info"):
        return None
    size = buffer.get_info(_SIZE) if buffer is argument else argument.nbytes
    parent = buffer.get_info(PARENT)
    start = 0 if parent is None else buffer.get_info(_OFFSET)
    return Extent(parent or buffer, start, start + size)


def overlaps(args: Sequence[Any]) -> tuple[tuple[int, int, int], ...]:
    """The positions of each two arguments that share memory, and how far after the first the second starts."""
    places = {position: place for position, argument in enumerate(args) if (place := _place(argument))}
    return tuple(
        (first, second, b[1] - a[1])
        for (first, a), (second, b) in combinations(places.items(), 2)
        if a[0] == b[0] and a[1] < b[2] and b[1] < a[2]
    )


def _place(argument: Any) -> tuple[object, int, int] | None:
    if extent := extent_of(argument):
        return extent.root.int_ptr, extent.start, extent.stop
    if argument is None or kind_of(argument) not in ("buffer", "image"):
        return None
    if isinstance(argument, SubBuffer):
        return id(argument.array), argument.byte_offset, argument.byte_offset + argument.nbytes
    if hasattr(argument, "int_ptr"):  # An image may have been made over a buffer.
        under = extent_of(argument.get_info(PARENT))
        return (under.root.int_ptr, under.start, under.stop) if under else (argument.int_ptr, 0, 1)
    return id(argument), 0, getattr(argument, "nbytes", 1)
