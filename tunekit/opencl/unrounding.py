"""Gives round floats random low bits. Sums and products of round numbers are exact, and hide how a kernel rounds."""

from typing import Any

import numpy as np
import pyopencl as cl
from numpy.typing import NDArray

from tunekit.opencl import poison
from tunekit.opencl.chain import Chain
from tunekit.opencl.compare import leaves
from tunekit.opencl.slots import Slot

_LOW_BITS = {2: 0x3, 4: 0xFF, 8: 0xFF_FFFF}
"""By a float's bytes. They are few, so that a whole number that serves as an index keeps its whole part."""
_PIXELS = {int(cl.channel_type.FLOAT): np.float32, int(cl.channel_type.HALF_FLOAT): np.float16}


def unrounded(chain: Chain, slot: Slot) -> cl.Buffer | None:
    """Another start for the slot, if launches read floats from it and all of those are round."""
    element = _element(slot)
    if isinstance(slot.start, np.generic) or not slot.read or not _floats(np.zeros(1, element)):
        return None
    if not _is_round(chain, slot, element):
        return None
    data, chance = slot.bytes_at_start(chain, 0, slot.nbytes), np.random.default_rng(slot.positions[0])
    for numbers in _floats(data[: slot.nbytes - slot.nbytes % element.itemsize].view(element)):
        bits = _bits(numbers)
        bits |= chance.integers(0, _LOW_BITS[bits.itemsize] + 1, bits.shape, bits.dtype) * _counts(numbers)
    buffer = cl.Buffer(chain.context, cl.mem_flags.READ_WRITE, slot.nbytes)
    chain.then(cl.enqueue_copy, buffer, data, is_blocking=True)
    return buffer


def _is_round(chain: Chain, slot: Slot, element: np.dtype[Any]) -> bool:
    has_numbers = False
    for done, count in slot.pieces(element.itemsize, element.itemsize):
        piece = slot.bytes_at_start(chain, done, count)
        for numbers in _floats(piece.view(element)) if piece.any() else ():
            bits = _bits(numbers)[_counts(numbers)]
            if (bits & _LOW_BITS[bits.itemsize]).any():
                return False
            has_numbers |= bits.size > 0
    return has_numbers


def _element(slot: Slot) -> np.dtype[Any]:
    if slot.image:
        return np.dtype(_PIXELS.get(slot.image[1].channel_type, np.uint8))
    return slot.layout.dtype if slot.layout and poison.holds_structures(slot) else slot.lane


def _floats(elements: NDArray[Any]) -> list[NDArray[Any]]:
    """Views of the floats in them."""
    return [leaf for leaf in leaves(elements) if leaf.dtype.kind == "f" and leaf.itemsize in _LOW_BITS]


def _bits(numbers: NDArray[Any]) -> NDArray[Any]:
    return numbers.view(f"u{numbers.itemsize}")


def _counts(numbers: NDArray[Any]) -> NDArray[np.bool_]:
    """Zeros, infinities and NaNs may mean something of their own, and poison is not the user's."""
    with np.errstate(invalid="ignore"):
        counts: NDArray[np.bool_] = np.isfinite(numbers) & (numbers != 0)
        counts &= numbers != numbers.dtype.type(poison.FLOAT_POISON)
    return counts
