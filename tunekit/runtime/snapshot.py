"""Describes a launch's pyopencl arguments so that another process can make its own copies of them."""

import math
from collections import defaultdict
from collections.abc import Sequence
from functools import cached_property
from typing import Any

import numpy as np
import pyopencl as cl
from numpy.typing import NDArray

from tunekit.errors import DeviceError, InputError
from tunekit.measure.staging import Snapshot
from tunekit.opencl import images
from tunekit.opencl.workload import Block, BufferCopy, ImageCopy, Layout
from tunekit.problem.overlap import Extent, extent_of, overlaps

_HIDDEN_FROM_HOST = cl.mem_flags.HOST_NO_ACCESS | cl.mem_flags.HOST_WRITE_ONLY


def take_snapshot(args: Sequence[Any], queue: cl.CommandQueue, *, in_process: bool) -> Snapshot:
    """The work that produces the arguments must be complete.

    Their bytes are read piece by piece as they are sent, so the host needs no room for them. They must therefore
    stay as they are while the snapshot is in use.
    """
    return _SnapshotMaker(queue, in_process).take(args)


def check_view(position: int, array: Any, order: str) -> None:
    """A kernel gets an array's buffer, and knows nothing of its strides or offset."""
    if array.offset:
        raise InputError(f"argument {position} starts inside its buffer, where no kernel can start; copy it first")
    if not (array.flags.f_contiguous if order == "F" else array.flags.c_contiguous):
        raise InputError(
            f"argument {position} is a view with strides {array.strides}, but the kernel would read its memory as a "
            f"{order}-ordered array; copy it into one first"
        )


class _SnapshotMaker:
    def __init__(self, queue: cl.CommandQueue, in_process: bool) -> None:
        self._context, self._device, self._in_process = queue.context, queue.device, in_process
        self._snapshot = Snapshot()

    def take(self, args: Sequence[Any]) -> Snapshot:
        by_root: dict[int, list[tuple[Extent, int]]] = defaultdict(list)
        pictures: dict[int, ImageCopy] = {}
        for first, second, _ in overlaps(args):
            if isinstance(args[first], cl.Image) != isinstance(args[second], cl.Image):
                raise DeviceError(f"arguments {first} and {second} are an image and the buffer under it")
        for position, argument in enumerate(args):
            if isinstance(argument, cl.Sampler):
                self._snapshot.args[position] = images.modes_of(argument)
            elif isinstance(argument, cl.Image):
                if argument.int_ptr not in pictures:
                    pictures[argument.int_ptr] = self._image(argument)
                self._snapshot.args[position] = pictures[argument.int_ptr]
            elif extent := extent_of(argument):
                by_root[extent.root.int_ptr].append((extent, position))
            elif hasattr(argument, "base_data"):
                raise DeviceError(
                    f"argument {position} is an array that is not held in a buffer, so it cannot be copied"
                )
        for pieces in by_root.values():
            self._buffers(sorted(pieces, key=lambda piece: (piece[0].start, piece[1])), args)
        return self._snapshot

    @cached_property
    def _queue(self) -> cl.CommandQueue:
        """One of our own, which no other thread of the program can hold up."""
        return cl.CommandQueue(self._context, self._device)

    def _buffers(self, pieces: list[tuple[Extent, int]], args: Sequence[Any]) -> None:
        """Pieces of one buffer that overlap share a block."""
        while pieces:
            (root, low, high), count = pieces[0][0], 1
            while count < len(pieces) and pieces[count][0].start < high:
                high, count = max(high, pieces[count][0].stop), count + 1
            block = self._block(root, low, high - low)
            for (_, start, stop), position in pieces[:count]:
                layout = Layout.of(args[position]) if hasattr(args[position], "base_data") else None
                if layout:
                    check_view(position, args[position], layout.order)
                self._snapshot.args[position] = BufferCopy(block, start - low, stop - start, layout)
            pieces = pieces[count:]

    def _image(self, image: Any) -> ImageCopy:
        form = images.form_of(image)
        pixels = cl.Buffer(self._context, cl.mem_flags.READ_WRITE, math.prod(form.shape) * image.element_size)
        images.copy_to_buffer(self._queue, pixels, image, form).wait()
        return ImageCopy(self._block(pixels, 0, pixels.size), form)

    def _block(self, buffer: Any, start: int, nbytes: int) -> Block:
        if self._in_process:
            return Block(nbytes, resident=(buffer, start))
        queue, context, hidden = self._queue, self._context, buffer.flags & _HIDDEN_FROM_HOST

        def read(piece: NDArray[np.uint8], offset: int) -> None:
            source, at = buffer, start + offset
            if hidden:
                source, at = cl.Buffer(context, cl.mem_flags.READ_WRITE, len(piece)), 0
                cl.enqueue_copy(queue, source, buffer, byte_count=len(piece), src_offset=start + offset)
            cl.enqueue_copy(queue, piece, source, src_offset=at, is_blocking=True)

        block = Block(nbytes)
        self._snapshot.readers[block] = read
        return block
