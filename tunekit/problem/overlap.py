"""Tells where an argument lies in memory, and which arguments overlap."""

from collections.abc import Sequence
from itertools import combinations
from typing import Any, NamedTuple

from tunekit.problem.arguments import SubBuffer, kind_of

# OpenCL's own numbers for CL_MEM_SIZE, CL_MEM_ASSOCIATED_MEMOBJECT and CL_MEM_OFFSET, which spare loading pyopencl.
_SIZE, PARENT, _OFFSET = 0x1102, 0x1107, 0x1108
_FLAGS, _USE_HOST_PTR = 0x1101, 1 << 3
HOST = 0
"""Stands for the host's memory, where other places have the address of an OpenCL object."""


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
    places = {position: place for position, argument in enumerate(args) if (place := place_of(argument))}
    pairs = combinations(places.items(), 2)
    return tuple(
        (first, second, other_start - start)
        for (first, (home, start, stop)), (second, (other_home, other_start, other_stop)) in pairs
        if home == other_home and start < other_stop and other_start < stop
    )


def host_overlaps(args: Sequence[Any]) -> list[tuple[int, int]]:
    """Those of `overlaps` that are separate OpenCL objects over the same host memory. Copies of them would be apart."""
    roots = {position: _root(argument) for position, argument in enumerate(args)}
    hosted = {position: root.int_ptr for position, root in roots.items() if root and is_hosted(root)}
    pairs = overlaps(args) if len(hosted) > 1 else ()
    return [(first, second) for first, second, _ in pairs if hosted.get(first) != hosted.get(second)]


def unguardable(args: Sequence[Any]) -> str | None:
    """Why no rewrite can be trusted with these arguments, if none can."""
    for position, argument in enumerate(args):
        if hasattr(getattr(argument, "base_data", None), "svm_ptr"):
            return f"argument {position} is in shared virtual memory, where overlaps cannot be seen"
    return next((f"arguments {a} and {b} use the same host memory" for a, b in host_overlaps(args)), None)


def place_of(argument: Any) -> tuple[int, int, int] | None:
    """What it lies in, its first byte there, and the byte after its last."""
    if extent := extent_of(argument):
        return _located(extent)
    if argument is None or kind_of(argument) not in ("buffer", "image"):
        return None
    if isinstance(argument, SubBuffer):
        return id(argument.array), argument.byte_offset, argument.byte_offset + argument.nbytes
    if hasattr(argument, "int_ptr"):  # An image may have been made over a buffer.
        return _located(extent_of(argument.get_info(PARENT)) or Extent(argument, 0, argument.get_info(_SIZE) or 1))
    return id(argument), 0, getattr(argument, "nbytes", 1)


def _located(extent: Extent) -> tuple[int, int, int]:
    root, start, stop = extent
    if not is_hosted(root):
        return root.int_ptr, start, stop
    address = root.get_host_array((1,), "u1").ctypes.data
    return HOST, address + start, address + stop


def _root(argument: Any) -> Any:
    memory = getattr(argument, "base_data", argument)
    is_memory = kind_of(argument) in ("buffer", "image") and hasattr(memory, "get_info")
    return (memory.get_info(PARENT) or memory) if is_memory else None


def is_hosted(root: Any) -> bool:
    return bool(root.get_info(_FLAGS) & _USE_HOST_PTR)
