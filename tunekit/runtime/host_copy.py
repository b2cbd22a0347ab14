"""Copies the arguments of a program's launch to the host, so that its problem outlives the program's buffers."""

import math
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, Any

import numpy as np
import pyopencl as cl
from numpy.typing import NDArray

from tunekit.errors import DeviceError
from tunekit.formats.raw_memory import arguments_in, image_of
from tunekit.measure.staging import Reader
from tunekit.opencl import images
from tunekit.opencl.workload import Block, BufferCopy, ImageCopy
from tunekit.problem.arguments import Local
from tunekit.problem.overlap import extent_of, overlaps
from tunekit.problem.problem import Problem
from tunekit.runtime.snapshot import take_snapshot

if TYPE_CHECKING:
    from tunekit.source.facts import ArgumentFacts

_PIECE_BYTES = 256 << 20
"""A buffer that is hidden from the host is read through a second one of this size."""


def host_copy(problem: Problem, queue: cl.CommandQueue, arguments: "Sequence[ArgumentFacts]") -> Problem:
    """The work that produces the problem's arguments must be complete. Raises `DeviceError` if one cannot be copied.

    A buffer becomes a flat array of the numbers that `arguments` says it holds, or else of bytes.
    """
    args = [Local(each.size) if isinstance(each, cl.LocalMemory) else each for each in problem.args]
    dtypes = [each.dtype for each in arguments] if len(arguments) == len(args) else [None] * len(args)
    try:
        snapshot = take_snapshot(problem.args, queue, in_process=False)
        blocks: dict[Block, dict[int, Any]] = defaultdict(dict)
        for position, taken in sorted(snapshot.args.items()):
            if isinstance(taken, BufferCopy | ImageCopy):
                blocks[taken.block][position] = taken
            else:
                args[position] = taken
        for block, copies in blocks.items():
            for position, argument in _arguments(_read(block, snapshot.readers[block]), copies, dtypes).items():
                args[position] = argument
    except (cl.Error, MemoryError) as error:
        raise DeviceError(f"its arguments cannot be read: {str(error) or 'there is not enough memory'}") from None
    if overlaps(args) != overlaps(problem.args):
        raise DeviceError("two of its images share memory")
    return replace(problem, args=args)


def copied_bytes(problem: Problem) -> int:
    """The size of the arrays and images in its `host_copy`. Memory that arguments share counts once."""
    pictures = {each.int_ptr: each for each in problem.args if isinstance(each, cl.Image)}
    total = sum(math.prod(images.form_of(image).shape) * image.element_size for image in pictures.values())
    counted_to: dict[int, int] = defaultdict(int)
    for root, start, stop in sorted(filter(None, map(extent_of, problem.args)), key=lambda extent: extent.start):
        total += max(stop - max(start, counted_to[root.int_ptr]), 0)
        counted_to[root.int_ptr] = max(stop, counted_to[root.int_ptr])
    return total


def _read(block: Block, reader: Reader) -> NDArray[np.uint8]:
    raw = np.empty(block.nbytes, np.uint8)
    for offset in range(0, block.nbytes, _PIECE_BYTES):
        reader(raw[offset : offset + _PIECE_BYTES], offset)
    return raw


def _arguments(raw: NDArray[np.uint8], copies: dict[int, Any], dtypes: Sequence[str | None]) -> dict[int, Any]:
    """For the positions that lie in one block."""
    position, first = next(iter(copies.items()))
    if isinstance(first, ImageCopy):
        return dict.fromkeys(copies, image_of(position, raw, first.form))
    return arguments_in(raw, {i: (copy.offset, copy.offset + copy.nbytes) for i, copy in copies.items()}, dtypes)
