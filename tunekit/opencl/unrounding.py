"""Gives round floats random low bits, and fills a field that is nearly all zeros, as a simulation's is at first.

Sums and products of such numbers are exact, and hide how a kernel rounds.
"""

import math
from dataclasses import dataclass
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
_SMALLEST_FIELD, _ZEROS_PER_NUMBER = 1024, 3
"""Fewer floats than this may be a list of settings. A field with more zeros than this for each number is sparse."""


def unrounded(chain: Chain, slot: Slot) -> cl.Buffer | None:
    """Another start for the slot, if launches read floats from it and those are all round or nearly all zeros."""
    element = _element(slot)
    if isinstance(slot.start, np.generic) or not slot.read or not _floats(np.zeros(1, element)):
        return None
    if (survey := _survey(chain, slot, element)).is_telling or not survey.numbers:
        return None
    data, chance = slot.bytes_at_start(chain, 0, slot.nbytes), np.random.default_rng(slot.positions[0])
    for numbers in _floats(data[: slot.nbytes - slot.nbytes % element.itemsize].view(element)):
        bits = _bits(numbers)
        bits |= chance.integers(0, _LOW_BITS[bits.itemsize] + 1, bits.shape, bits.dtype) * _counts(numbers)
        if survey.is_sparse:  # Half of the zeros stay, as they may mean something. As an index, the others are still 0.
            fractions = chance.random(numbers.shape, np.float32)
            np.copyto(numbers, fractions, "same_kind", where=(numbers == 0) & (fractions < 0.5))
    buffer = cl.Buffer(chain.context, cl.mem_flags.READ_WRITE, slot.nbytes)
    chain.then(cl.enqueue_copy, buffer, data, is_blocking=True)
    return buffer


def unrounded_scalar(value: Any) -> np.floating[Any] | None:
    """Another value for a float that is a power of two, as a product with such a factor is always exact."""
    if not isinstance(value, np.floating) or abs(math.frexp(value)[0]) != 0.5:
        return None
    number = np.array([value])
    _bits(number)[0] |= _LOW_BITS[number.itemsize]
    return number[0]  # type: ignore[no-any-return]


@dataclass
class _Survey:
    numbers: int = 0
    zeros: int = 0
    is_round: bool = True

    @property
    def is_sparse(self) -> bool:
        return self.zeros >= max(_SMALLEST_FIELD, _ZEROS_PER_NUMBER * self.numbers)

    @property
    def is_telling(self) -> bool:
        return not (self.is_round or self.is_sparse)


def _survey(chain: Chain, slot: Slot, element: np.dtype[Any]) -> _Survey:
    """It stops as soon as it has seen enough that is not round, which is nearly always in the first piece."""
    survey = _Survey()
    for done, count in slot.pieces(element.itemsize, element.itemsize):
        piece = slot.bytes_at_start(chain, done, count)
        is_blank = not piece.any()
        for numbers in _floats(piece.view(element)):
            survey.zeros += numbers.size - (0 if is_blank else int(np.count_nonzero(numbers)))
            if not is_blank:
                bits = _bits(numbers)[_counts(numbers)]
                survey.numbers += bits.size
                survey.is_round &= not (bits & _LOW_BITS[bits.itemsize]).any()
        if not survey.is_round and survey.zeros < _ZEROS_PER_NUMBER * survey.numbers:
            break
    return survey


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
