"""Tells what a kernel wrote from what was there before, by starting its outputs from a value of our own."""

import math
from typing import Any

import numpy as np
import pyopencl as cl

from tunekit.opencl import unpatched
from tunekit.opencl.chain import Chain
from tunekit.opencl.compare import telling
from tunekit.opencl.programs import check_kernels
from tunekit.opencl.slots import Slot

# Mild values: if the kernel does read them, they make neither a wild index nor an endless loop.
_FLOAT_POISON, _INTEGER_POISON = 0.8137, 107
_FIRST_PIECE_BYTES, _LARGEST_PIECE_BYTES = 1 << 12, 1 << 24


def lane_of(dtype: np.dtype[Any]) -> np.dtype[Any]:
    """The type of the first number in an element."""
    while dtype.names or dtype.subdtype:
        dtype = dtype[0] if dtype.names else dtype.base
    return dtype if dtype.kind in "iufc" else np.dtype(np.uint8)


def value_for(slot: Slot) -> np.generic:
    lane = slot.lane if slot.nbytes % slot.lane.itemsize == 0 else np.dtype(np.uint8)
    return lane.type(_FLOAT_POISON if lane.kind in "fc" else _INTEGER_POISON)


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
    if slot.expected:
        assert slot.reference is not None
        wanted = slot.reference.ravel("K")
        return wanted.dtype.kind in "fc" and not (np.isfinite(wanted[0]) or np.isfinite(wanted).any())
    element = slot.layout.dtype if slot.layout else slot.lane
    done, total, step = 0, slot.nbytes - slot.nbytes % element.itemsize, element.itemsize * slot.lane.itemsize
    while done < total:  # The pieces grow, as the first one nearly always settles it.
        count = min(math.ceil(min(max(done, _FIRST_PIECE_BYTES), _LARGEST_PIECE_BYTES) / step) * step, total - done)
        now, before = slot.bytes_now(chain, done, count), slot.bytes_at_start(chain, done, count)
        if (telling(now.view(element)) & (now != before).reshape(-1, element.itemsize).any(axis=1)).any():
            return False
        done += count
    return True
