"""Makes a problem's arguments from the bytes of a program's buffers and images."""

import math
from collections.abc import Mapping, Sequence

import numpy as np
from numpy.typing import NDArray

from tunekit.errors import DeviceError
from tunekit.formats.arrays import Array
from tunekit.opencl.workload import ImageForm
from tunekit.problem.arguments import CHANNEL_ORDERS, Image, SubBuffer

# OpenCL's own numbers, which spare loading pyopencl.
IMAGE_2D, IMAGE_3D = 0x10F1, 0x10F2
_ORDERS = {0x10B0: "r", 0x10B1: "a", 0x10B2: "rg", 0x10B3: "ra", 0x10B5: "rgba", 0x10B6: "bgra", 0x10B7: "argb"}
_ORDERS |= {0x10B8: "intensity", 0x10B9: "luminance"}
_NORMALIZED_TYPES = {0x10D0: "i1", 0x10D1: "i2", 0x10D2: "u1", 0x10D3: "u2"}
_TYPES = {0x10D7: "i1", 0x10D8: "i2", 0x10D9: "i4", 0x10DA: "u1", 0x10DB: "u2", 0x10DC: "u4", 0x10DD: "f2"}
_TYPES |= {0x10DE: "f4", **_NORMALIZED_TYPES}


def arguments_in(
    raw: NDArray[np.uint8], bounds: Mapping[int, tuple[int, int]], dtypes: Sequence[str | None]
) -> dict[int, Array | SubBuffer]:
    """The arguments that lie in one buffer, given the bytes at which each starts and stops.

    `dtypes` holds, by position, what the kernel takes each for. Where those differ or do not fit, they stay bytes.
    """
    wanted = {dtypes[position] for position in bounds}
    dtype = np.dtype((wanted.pop() if len(wanted) == 1 else None) or np.uint8)
    if raw.size % dtype.itemsize and set(bounds.values()) == {(0, raw.size)}:
        # A memory pool hands out odd sizes, and as bytes its numbers would be compared without a tolerance.
        return dict.fromkeys(bounds, np.pad(raw, (0, -raw.size % dtype.itemsize)).view(dtype))
    fits = not any(at % dtype.itemsize for pair in (*bounds.values(), [raw.size]) for at in pair)
    array = raw.view(dtype) if fits else raw
    step = array.itemsize
    return {
        position: array if stop - start == raw.size else SubBuffer(array, start // step, stop // step)
        for position, (start, stop) in bounds.items()
    }


def image_of(position: int, raw: NDArray[np.uint8], form: ImageForm) -> Image:
    """From pixels without padding. Raises `DeviceError` for a form that `Image` does not have."""
    if form.image_type not in (IMAGE_2D, IMAGE_3D):
        raise DeviceError(f"argument {position} is a 1-D image or an array of images, which cannot be copied")
    if form.channel_order not in _ORDERS or form.channel_type not in _TYPES:
        raise DeviceError(f"argument {position} is an image in a rare format, which cannot be copied")
    order, dtype = _ORDERS[form.channel_order], np.dtype(_TYPES[form.channel_type])
    channels = next(count for count, orders in CHANNEL_ORDERS.items() if order in orders)
    shape = (*form.shape[::-1], channels) if channels > 1 else form.shape[::-1]
    if raw.size != (wanted := math.prod(shape) * dtype.itemsize):
        raise DeviceError(f"argument {position} is an image of {wanted:,} bytes, but {raw.size:,} were recorded")
    return Image(raw.view(dtype).reshape(shape), channels, form.channel_type in _NORMALIZED_TYPES, order=order)
