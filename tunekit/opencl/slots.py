"""Scratch copies of a problem's buffers and images. Kernels only ever see these, never the caller's data."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pyopencl as cl
from numpy.typing import NDArray

from tunekit.errors import InputError
from tunekit.opencl.chain import Chain
from tunekit.opencl.outcomes import Staged, memory_order
from tunekit.problem.arguments import Image, Sampler, Scratch, kind_of

GUARD_BYTES = 1 << 17
_GUARD = np.uint8(0xA5)
_READ_WRITE = cl.mem_flags.READ_WRITE
_CHANNEL_TYPES = {"f": "{half}FLOAT", "i": "SIGNED_INT{bits}", "u": "UNSIGNED_INT{bits}"}
_NORMALIZED_TYPES = {"i": "SNORM_INT{bits}", "u": "UNORM_INT{bits}"}


@dataclass(eq=False)
class Slot:
    """One piece of memory: `work` holds `nbytes` of data, then a guard zone that no kernel should touch."""

    position: int
    nbytes: int
    work: cl.Buffer
    start: Any
    """What the data is restored from: a buffer, or a NumPy scalar to fill it with."""
    start_offset: int = 0
    like: NDArray[Any] | None = None
    """An array with the data's dtype and shape, and no memory. None for raw bytes, which must match exactly."""
    order: Any = "C"
    image: cl.Image | None = None
    """For an image: what kernels get. `work` is its shadow."""
    compared: bool = True
    reference: NDArray[Any] | None = None
    written: bool = False
    """Whether launches change it. The others are restored and verified once per batch."""
    read: bool = True
    """False once it is known that the result does not depend on its contents."""
    verdicts: dict[int, str | None] = field(default_factory=dict)
    """What is wrong with each digest seen so far; None for a right one."""

    @property
    def capacity(self) -> int:
        return _capacity(self.nbytes)

    def restore(self, chain: Chain, guard: bool = False) -> None:
        if guard:
            chain.then(cl.enqueue_fill_buffer, self.work, _GUARD, self.nbytes, self.capacity - self.nbytes)
        if isinstance(self.start, np.generic):
            # Some drivers fill a byte at a time, so the pattern is repeated as far as the size allows.
            pattern = np.full(math.gcd(self.nbytes, 16) // self.start.nbytes, self.start)
            chain.then(cl.enqueue_fill_buffer, self.work, pattern, 0, self.nbytes)
        else:
            chain.then(cl.enqueue_copy, self.work, self.start, byte_count=self.nbytes, src_offset=self.start_offset)
        if self.image:
            chain.then(cl.enqueue_copy, self.image, self.work, **_whole(self.image))

    def shadow(self, chain: Chain) -> None:
        if self.image:
            chain.then(cl.enqueue_copy, self.work, self.image, **_whole(self.image))

    def guard_is_intact(self, chain: Chain) -> bool:
        guard = np.empty(self.capacity - self.nbytes, np.uint8)
        chain.wait((guard, self.work, self.nbytes))
        return bool((guard == _GUARD).all())

    def is_zero(self, chain: Chain) -> bool:
        """Reads in growing pieces, as the first one nearly always settles it."""
        done = 0
        while done < self.nbytes:
            piece = np.empty(min(max(done, 4096), 1 << 24, self.nbytes - done), np.uint8)
            chain.wait((piece, self.work, done))
            if piece.any():
                return False
            done += len(piece)
        return True

    def fetch(self, chain: Chain) -> NDArray[Any]:
        assert self.like is not None
        data = np.empty(self.like.shape, self.like.dtype, self.order)
        chain.wait((data, self.work, 0))
        return data


def _capacity(nbytes: int) -> int:
    return -(-nbytes // 16) * 16 + GUARD_BYTES


def _whole(image: Any) -> dict[str, Any]:
    return {"offset": 0, "origin": (0,) * len(image.shape), "region": image.shape}


def _like(array: Any) -> NDArray[Any]:
    return np.broadcast_to(np.zeros((), array.dtype.newbyteorder("=")), array.shape)


class Slots:
    """`values` holds what each argument position passes to a kernel."""

    def __init__(self, chain: Chain, args: Sequence[Any], expected: Mapping[int, Any]) -> None:
        self._chain, self._context = chain, chain.context
        self.all: list[Slot] = []
        self.values = list(args)
        self._at: dict[int, Slot] = {}
        seen: dict[int, int] = {}
        regions: dict[int, list[tuple[int, int, int, Any]]] = {}
        for position, argument in enumerate(args):
            first, kind = seen.setdefault(id(argument), position), kind_of(argument)
            if isinstance(argument, Sampler):
                self.values[position] = self._sampler(argument)
            elif argument is None or kind not in ("buffer", "image"):
                continue
            elif kind == "buffer" and not isinstance(argument, Scratch):
                root, offset, size = _region(position, argument)
                regions.setdefault(root.int_ptr, []).append((offset, offset + size, position, root))
            elif first != position:
                self.values[position], self._at[position] = self.values[first], self._at[first]
            else:
                self._add_host(position, argument)
        for pieces in regions.values():
            self._add_regions(sorted(pieces, key=lambda piece: piece[:3]), args)
        for position, wanted in expected.items():
            slot = self._at[position]
            if slot.like is None:
                raise InputError(f"argument {position} overlaps another, so it cannot have an expected output")
            slot.reference = np.asarray(np.reshape(wanted, slot.like.shape), slot.like.dtype, slot.order)

    def write(self, position: int, offset: int, data: Any) -> None:
        """Take a piece of a `Staged` array."""
        self._chain.then(cl.enqueue_copy, self._at[position].start, data, dst_offset=offset, is_blocking=True)

    def _add(self, position: int, nbytes: int, start: Any, **details: Any) -> Slot:
        slot = Slot(position, nbytes, cl.Buffer(self._context, _READ_WRITE, _capacity(nbytes)), start, **details)
        self.all.append(slot)
        self._at[position], self.values[position] = slot, slot.image or slot.work
        return slot

    def _add_host(self, position: int, argument: Any) -> None:
        if isinstance(argument, Staged):
            start = np.uint8(0) if argument.zero else cl.Buffer(self._context, _READ_WRITE, argument.nbytes)
            self._add(position, argument.nbytes, start, like=_like(argument), order=argument.order)
        elif isinstance(argument, Scratch):
            self._add(position, argument.nbytes, np.uint8(0), compared=False)
        elif isinstance(argument, cl.Image):
            shape = _whole(argument)["region"]
            image = cl.create_image(self._context, _READ_WRITE, argument.format, shape)
            start = cl.Buffer(self._context, _READ_WRITE, math.prod(shape) * argument.element_size)
            self._chain.then(cl.enqueue_copy, start, argument, **_whole(argument))
            self._add(position, start.size, start, image=image)
        else:
            like = _like(argument.data)
            start = cl.Buffer(self._context, _READ_WRITE, like.nbytes)
            self._chain.then(cl.enqueue_copy, start, np.ascontiguousarray(argument.data, like.dtype), is_blocking=True)
            self._add(position, like.nbytes, start, like=like, image=self._image(position, argument))

    def _add_regions(self, pieces: list[tuple[int, int, int, Any]], args: Sequence[Any]) -> None:
        """Pieces of one buffer that overlap share a slot, so that they alias as they do for the caller."""
        while pieces:
            (low, high, first, root), count = pieces[0], 1
            while count < len(pieces) and pieces[count][0] < high:
                high, count = max(high, pieces[count][1]), count + 1
            group, pieces = pieces[:count], pieces[count:]
            slot = self._add(first, high - low, root, start_offset=low)
            if getattr(args[first], "nbytes", None) == slot.nbytes:
                slot.like, slot.order = _like(args[first]), memory_order(args[first])
            for begin, end, position, _ in group:
                self._at[position] = slot
                self.values[position] = slot.work.get_sub_region(begin - low, end - begin) if begin > low else slot.work

    def _image(self, position: int, image: Image) -> cl.Image:
        dtype = image.data.dtype
        name = (_NORMALIZED_TYPES if image.normalized else _CHANNEL_TYPES).get(dtype.kind, "")
        name = name.format(bits=8 * dtype.itemsize, half="HALF_" if dtype.itemsize == 2 else "")
        shape = image.data.shape[: image.data.ndim - (image.channels > 1)][::-1]
        refusal = InputError(
            f"argument {position}: the device has no {image.channels}-channel {dtype} image of {shape}"
        )
        if not hasattr(cl.channel_type, name) or dtype.itemsize > 4:
            raise refusal
        order = {1: cl.channel_order.R, 2: cl.channel_order.RG, 4: cl.channel_order.RGBA}[image.channels]
        try:
            return cl.create_image(
                self._context, _READ_WRITE, cl.ImageFormat(order, getattr(cl.channel_type, name)), shape
            )
        except (cl.LogicError, cl.RuntimeError):
            raise refusal from None

    def _sampler(self, sampler: Sampler) -> cl.Sampler:
        addressing = getattr(cl.addressing_mode, sampler.addressing.upper(), None)
        filtering = getattr(cl.filter_mode, sampler.filter.upper(), None)
        if addressing is None or filtering is None:
            raise InputError(f"{sampler} names an addressing or filter mode that OpenCL does not have")
        return cl.Sampler(self._context, sampler.normalized_coords, addressing, filtering)


def _region(position: int, argument: Any) -> tuple[Any, int, int]:
    """The buffer that a pyopencl buffer, sub-buffer or array lies in, with its offset and size there."""
    if getattr(argument, "offset", 0) and hasattr(argument, "base_data"):
        raise InputError(f"argument {position} starts inside its buffer, which a kernel cannot be given; copy it first")
    buffer = getattr(argument, "base_data", argument)
    size = argument.nbytes if buffer is not argument and argument.flags.forc else buffer.get_info(cl.mem_info.SIZE)
    parent = buffer.get_info(cl.mem_info.ASSOCIATED_MEMOBJECT)
    return (buffer, 0, size) if parent is None else (parent, buffer.get_info(cl.mem_info.OFFSET), size)
