"""Scratch copies of a problem's buffers and images. Trials only ever see these, never the caller's data."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pyopencl as cl
from numpy.typing import NDArray

from tunekit.errors import InputError
from tunekit.opencl import images
from tunekit.opencl.chain import Chain
from tunekit.opencl.compare import Difference, compare
from tunekit.opencl.digests import READ_BYTES
from tunekit.opencl.workload import Block, BufferCopy, ImageCopy, ImageForm, Layout, Wanted, Workload
from tunekit.problem.arguments import Check, Image, Sampler, Scratch

GUARD_BYTES = 1 << 17
_FIRST_PIECE_BYTES, _LARGEST_PIECE_BYTES = 1 << 12, 1 << 24
_GUARD = np.uint8(0xA5)
_ZERO = np.uint8(0)
_READ_WRITE = cl.mem_flags.READ_WRITE


@dataclass(eq=False)
class Slot:
    """One piece of memory: `work` holds `nbytes` of data, then a guard zone that no kernel should touch."""

    positions: list[int]
    """The arguments that lie in it."""
    nbytes: int
    work: cl.Buffer
    start: Any
    """What the data is restored from: a buffer, or a NumPy scalar to fill it with."""
    start_offset: int = 0
    layout: Layout | None = None
    """None for raw bytes, which must match exactly."""
    image: tuple[cl.Image, ImageForm] | None = None
    """For an image: what kernels get. `work` is its shadow."""
    compared: bool = True
    lane: np.dtype[Any] = field(default_factory=lambda: np.dtype(np.uint8))
    """The type of the numbers in it, as far as the array or the kernel's signature tells."""
    lanes: int = 1
    """How many of those the kernel takes as one vector."""
    expected: bool = False
    """Whether the user gave `reference`. If not, it is read from the baseline when it is first needed."""
    reference: NDArray[Any] | None = None
    stated: bool = False
    """Whether `reference` was given as values, which count as a result even if they are zeros."""
    stays: bool = False
    """Whether a reference function or kernel leaves it as it is."""
    written: bool = False
    """Whether launches change it. The others are restored and verified once per batch."""
    read: bool = True
    """False once it is known that the result does not depend on its contents."""
    verdicts: dict[int, Difference] = field(default_factory=dict)
    """How each digest seen so far compares with the reference."""

    @property
    def capacity(self) -> int:
        return self.work.size

    def expect(self, wanted: Wanted) -> None:
        assert self.layout is not None
        (dtype, shape, order), values = self.layout, wanted.values
        is_whole = values is not None and values.size == math.prod(shape)
        self.reference = np.asarray(np.reshape(values, shape), dtype, order) if is_whole else values  # type: ignore[arg-type]
        self.expected, self.stated = True, not wanted.computed and values is not None and values.size > 0

    def compare(self, output: NDArray[Any], check: Check) -> Difference:
        return compare(output, self.reference, check, self.lanes)

    def restore(self, chain: Chain, guard: bool = False) -> None:
        if guard and self.capacity > self.nbytes:
            chain.then(cl.enqueue_fill_buffer, self.work, _GUARD, self.nbytes, self.capacity - self.nbytes)
        if isinstance(self.start, np.generic):
            # Some drivers fill a byte at a time, so the pattern is repeated as far as the size allows.
            pattern = np.full(math.gcd(self.nbytes, 16) // self.start.nbytes, self.start)
            chain.then(cl.enqueue_fill_buffer, self.work, pattern, 0, self.nbytes)
        else:
            chain.then(cl.enqueue_copy, self.work, self.start, byte_count=self.nbytes, src_offset=self.start_offset)
        if self.image:
            chain.then(images.copy_to_image, self.image[0], self.work, self.image[1])

    def shadow(self, chain: Chain) -> None:
        if self.image:
            chain.then(images.copy_to_buffer, self.work, *self.image)

    def guard_is_intact(self, chain: Chain) -> bool:
        count = self.capacity - self.nbytes
        return not count or bool((self.bytes_now(chain, self.nbytes, count) == _GUARD).all())

    def bytes_now(self, chain: Chain, offset: int, count: int) -> NDArray[np.uint8]:
        piece = np.empty(count, np.uint8)
        chain.wait((piece, self.work, offset))
        return piece

    def bytes_at_start(self, chain: Chain, offset: int, count: int) -> NDArray[np.uint8]:
        """`offset` is a multiple of `lane`'s size."""
        if isinstance(self.start, np.generic):
            return np.full(-(-count // self.start.nbytes), self.start).view(np.uint8)[:count]
        piece = np.empty(count, np.uint8)
        chain.wait((piece, self.start, self.start_offset + offset))
        return piece

    def pieces(self, element_bytes: int, step: int) -> Iterator[tuple[int, int]]:
        """Offsets and lengths that cover its whole elements, for a scan. Each offset is a multiple of `step`.

        The pieces grow, as the first one nearly always settles the question.
        """
        done, total = 0, self.nbytes - self.nbytes % element_bytes
        while done < total:
            wanted = min(max(done, _FIRST_PIECE_BYTES), _LARGEST_PIECE_BYTES)
            count = min(math.ceil(wanted / step) * step, total - done)
            yield done, count
            done += count

    def fetch(self, chain: Chain) -> NDArray[Any]:
        assert self.layout is not None
        data = np.empty(self.layout.shape, self.layout.dtype, self.layout.order)
        chain.wait((data, self.work, 0))
        return data


def read_resident(block: Block) -> NDArray[np.uint8]:
    """The bytes of a block that lies in the caller's context, whose buffer may be hidden from the host."""
    assert block.resident
    (buffer, offset), data = block.resident, np.empty(block.nbytes, np.uint8)
    context = buffer.context
    queue, visible = cl.CommandQueue(context), cl.Buffer(context, _READ_WRITE, block.nbytes)
    cl.enqueue_copy(queue, visible, buffer, byte_count=block.nbytes, src_offset=offset)
    cl.enqueue_copy(queue, data, visible)
    return data


class Slots:
    """`values` holds what each argument position passes to a kernel."""

    def __init__(self, chain: Chain, workload: Workload) -> None:
        self._chain, self._context, self._blocks = chain, chain.context, workload.blocks
        self._owned: dict[object, Slot] = {}
        self.values = list(workload.args)
        self.at: dict[int, Slot] = {}
        for position, argument in enumerate(workload.args):
            if isinstance(argument, Sampler):
                self.values[position] = images.make_sampler(self._context, argument)
            elif isinstance(argument, BufferCopy | ImageCopy | Image | Scratch):
                self._place(position, argument)
        self.all = list(self._owned.values())
        self._args = workload.args
        for position, wanted in workload.expected.items():
            self.typed(position).expect(wanted)
        for position in workload.unchanged:
            if (slot := self.at.get(position)) and slot.layout:
                slot.stays = True

    def typed(self, position: int) -> Slot:
        """The slot that this argument fills."""
        slot = self.at[position]
        if slot.layout is None or slot.layout != getattr(self._args[position], "layout", slot.layout):
            raise InputError(f"argument {position} overlaps another, so it cannot have an expected output")
        return slot

    def write(self, block: int, offset: int, data: Any) -> None:
        start = self._owned[self._blocks[block]].start
        self._chain.then(cl.enqueue_copy, start, data, dst_offset=offset, is_blocking=True)

    def restore(self) -> None:
        for slot in self.all:
            slot.restore(self._chain, guard=True)

    def _place(self, position: int, argument: BufferCopy | ImageCopy | Image | Scratch) -> None:
        """Arguments that share memory share a slot, so that they alias as they do for the caller."""
        owner = argument.block if isinstance(argument, BufferCopy | ImageCopy) else argument
        if owner not in self._owned:
            self._owned[owner] = self._slot(position, argument)
        self.at[position] = slot = self._owned[owner]
        slot.positions.append(position)
        self.values[position] = slot.image[0] if slot.image else slot.work
        if isinstance(argument, BufferCopy):
            if argument.offset:
                self.values[position] = slot.work.get_sub_region(argument.offset, argument.nbytes)
            elif argument.nbytes == slot.nbytes:
                slot.layout = slot.layout or argument.layout

    def _slot(self, position: int, argument: BufferCopy | ImageCopy | Image | Scratch) -> Slot:
        if isinstance(argument, Scratch):
            return Slot([], argument.nbytes, self._guarded(argument.nbytes), _ZERO, compared=False)
        form: ImageForm | None
        if isinstance(argument, Image):
            layout = Layout(argument.data.dtype.newbyteorder("="), argument.data.shape)
            form, slot = images.form_for(position, argument), self._for_block(Block(argument.data.nbytes))
            pixels, slot.layout = np.ascontiguousarray(argument.data, layout.dtype), layout
            self._chain.then(cl.enqueue_copy, slot.start, pixels, is_blocking=True)
        else:
            form, slot = getattr(argument, "form", None), self._for_block(argument.block)
        slot.image = form and (images.make_image(self._context, position, form), form)
        return slot

    def _for_block(self, block: Block) -> Slot:
        start, offset = block.resident or (_ZERO if block.zero else self._buffer(block.nbytes), 0)
        return Slot([], block.nbytes, self._guarded(block.nbytes), start, offset)

    def _guarded(self, nbytes: int) -> cl.Buffer:
        """Near the device's largest allocation, the guard zone shrinks to what is left."""
        room = self._chain.device.max_mem_alloc_size // READ_BYTES * READ_BYTES
        rounded = -(-nbytes // READ_BYTES) * READ_BYTES
        return self._buffer(max(rounded, min(rounded + GUARD_BYTES, room)))

    def _buffer(self, nbytes: int) -> cl.Buffer:
        return cl.Buffer(self._context, _READ_WRITE, nbytes)
