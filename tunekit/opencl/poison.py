"""Tells what a kernel wrote from what was there before, by starting its outputs from a value of our own."""

import math
from typing import Any

import numpy as np
import pyopencl as cl
from numpy.typing import NDArray
from pyopencl.cltypes import vec_type_to_scalar_and_count

from tunekit.opencl import unpatched
from tunekit.opencl.chain import Chain
from tunekit.opencl.compare import leaves, telling
from tunekit.opencl.outcomes import stored_lanes
from tunekit.opencl.programs import check_kernels
from tunekit.opencl.slots import Slot

# Mild values: if the kernel does read them, they make neither a wild index nor an endless loop.
FLOAT_POISON, _INTEGER_POISON = 0.8137, 107
_MOST_PLANES = 16
"""An axis up to this long may list quantities, each with code of its own. A longer one lists cases of the same."""
_FEWEST_IN_COLUMN = 8


def lane_of(dtype: np.dtype[Any]) -> np.dtype[Any]:
    """The type of the first number in an element."""
    while dtype.names or dtype.subdtype:
        dtype = dtype[0] if dtype.names else dtype.base
    return dtype if dtype.kind in "iufc" else np.dtype(np.uint8)


def value_for(slot: Slot) -> np.generic:
    lane = slot.lane if slot.nbytes % slot.lane.itemsize == 0 else np.dtype(np.uint8)
    value: Any = {"f": FLOAT_POISON, "c": FLOAT_POISON * (1 + 1j)}.get(lane.kind, _INTEGER_POISON)
    return lane.type(value)


def holds_structures(slot: Slot) -> bool:
    return bool(slot.layout and slot.layout.dtype.names and slot.layout.dtype not in vec_type_to_scalar_and_count)


def in_fields(
    chain: Chain, slot: Slot, original: NDArray[np.uint8], outputs: tuple[NDArray[np.uint8], ...] = ()
) -> cl.Buffer:
    """A buffer of structures in which each field holds the poison of its own type, as no one value suits them all.

    Given the `outputs` of a launch from the original and of one from poison, only fields in which they agree get it.
    """
    assert slot.layout
    mixed = original.copy()
    for field, *results in zip(*(leaves(data.view(slot.layout.dtype)) for data in (mixed, *outputs)), strict=True):
        if field.dtype.kind in "biuf":
            numbers = field.view(np.uint8) if field.dtype.kind == "b" else field
            value = numbers.dtype.type(FLOAT_POISON if field.dtype.kind == "f" else _INTEGER_POISON)
            bits = [result.view(f"u{field.itemsize}") for result in results]
            numbers[bits[0] == bits[1] if bits else ...] = value
    buffer = cl.Buffer(chain.context, cl.mem_flags.READ_WRITE, slot.nbytes)
    chain.then(cl.enqueue_copy, buffer, mixed, is_blocking=True)
    return buffer


def tracer_for(slot: Slot) -> np.generic | None:
    """The bits of a signalling NaN, which any arithmetic changes, even adding zero. None if it holds no floats."""
    if slot.lane.kind not in "fc" or holds_structures(slot) or slot.nbytes % slot.lane.itemsize:
        return None
    infinity = np.array([np.inf], np.finfo(slot.lane).dtype)
    tracer: np.generic = (infinity.view(f"u{infinity.itemsize}") + 1)[0]
    return tracer


def where_overwritten(chain: Chain, slot: Slot, poison: np.generic, original: Any, offset: int) -> cl.Buffer:
    """After a launch from poison: a buffer with poison where that launch wrote, and the original data elsewhere."""
    mixed = cl.Buffer(chain.context, cl.mem_flags.READ_WRITE, slot.nbytes)
    unpoison = check_kernels(chain.context, chain.device).unpoison
    chain.then(cl.enqueue_fill_buffer, mixed, poison, 0, slot.nbytes)
    source = None if isinstance(original, np.generic) else original
    unpatched.set_args(unpoison, mixed, slot.work, source, np.uint64(offset), np.uint32(poison.nbytes))
    chain.then(unpatched.enqueue_kernel, unpoison, (slot.nbytes // poison.nbytes,), None)
    return mixed


def shows_nothing(chain: Chain, slot: Slot) -> bool:
    """After a launch: whether all that it wrote is zero, NaN or infinite. Zeros count if the user expects them."""
    if slot.stated:
        assert slot.reference is not None
        wanted = slot.reference.ravel("K")
        return wanted.dtype.kind in "fc" and not (np.isfinite(wanted[0]) or np.isfinite(wanted).any())
    return is_blank(chain, slot, only_changes=True)


def is_blank(chain: Chain, slot: Slot, only_changes: bool = False) -> bool:
    """Whether all that it holds is zero, NaN or infinite."""
    element = slot.layout.dtype if slot.layout else slot.lane
    for done, count in slot.pieces(element.itemsize, element.itemsize * slot.lane.itemsize):
        now = slot.bytes_now(chain, done, count)
        shown = telling(now.view(element))
        if only_changes:
            shown &= (now != slot.bytes_at_start(chain, done, count)).reshape(-1, element.itemsize).any(axis=1)
        if shown.any():
            return False
    return True


def has_nan_part(chain: Chain, slot: Slot) -> bool:
    """After a launch: whether it filled a column, a plane, a lane or a field with NaNs."""
    element, shape, order = slot.layout or (slot.lane, (slot.nbytes // slot.lane.itemsize,), "C")
    shape = shape[::-1] if order == "F" else shape
    count, lanes = math.prod(shape), slot.lanes
    lanes = lanes if element.kind == "f" and count % stored_lanes(lanes) == 0 else 1
    if not (count and (element.names or element.kind in "fc")):
        return False
    axes = [axis for axis, extent in enumerate(shape) if 1 < extent <= _MOST_PLANES or axis == len(shape) - 1]
    axes = [axis for axis in axes if count // shape[axis] >= min(shape[axis], _FEWEST_IN_COLUMN) and len(shape) > 1]

    def holds_nan(at: int, run: int) -> bool:
        piece = slot.bytes_now(chain, at // run * run * element.itemsize, run * element.itemsize).view(element)
        return any(leaf.dtype.kind == "f" and np.isnan(leaf).any() for leaf in leaves(piece))

    # Each such part crosses a line through the middle of the array, so an ordinary output is never read whole.
    middle = int(np.ravel_multi_index([extent // 2 for extent in shape], shape)) if shape else 0
    runs = [(middle, math.lcm(shape[-1] if len(shape) - 1 in axes else 1, stored_lanes(lanes)))]
    for axis in set(axes) - {len(shape) - 1}:
        runs += [(middle + (i - shape[axis] // 2) * math.prod(shape[axis + 1 :]), 1) for i in range(shape[axis])]
    if not any(holds_nan(*run) for run in runs):
        return False
    whole = (read(chain, 0, count * element.itemsize) for read in (slot.bytes_now, slot.bytes_at_start))
    for now, before in zip(*(leaves(data.view(element).reshape(shape)) for data in whole), strict=True):
        if now.dtype.kind == "f":
            nans, numbers = np.isnan(now) & ~np.isnan(before), ~np.isnan(now) & (now != before)
            parts = zip(_parts(nans, axes, lanes), _parts(numbers, axes, lanes), strict=True)
            if any(((nan.mean(axis=1) > 0.5) & ~number.any(axis=1)).any() for nan, number in parts):
                return True
    return False


def _parts(values: NDArray[np.bool_], axes: list[int], lanes: int) -> list[NDArray[np.bool_]]:
    """The ways to split an array, each with a row for each part."""
    by_lane = values.reshape(-1, stored_lanes(lanes)).T[:lanes]
    return [by_lane, *(np.moveaxis(values, axis, 0).reshape(values.shape[axis], -1) for axis in axes)]
