"""Kernel arguments other than NumPy arrays and numbers, and how outputs are compared."""

import numbers
import sys
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, ClassVar

import numpy as np
from numpy.typing import NDArray

from tunekit.errors import InputError, suggest
from tunekit.problem.formulas import Spec

CHANNEL_ORDERS = {
    1: ("r", "a", "intensity", "luminance"),
    2: ("rg", "ra"),
    4: ("rgba", "bgra", "argb"),
}
"""The names in pyopencl's `channel_order` for each count of channels. The first is the usual one."""
_CHANNEL_TYPES = {"f": "{half}FLOAT", "i": "SIGNED_INT{bits}", "u": "UNSIGNED_INT{bits}"}
_NORMALIZED_TYPES = {"i": "SNORM_INT{bits}", "u": "UNORM_INT{bits}"}


@dataclass(frozen=True)
class Local:
    """Local memory. `nbytes` may use the parameters and `local_x`, `local_y`, `local_z`."""

    nbytes: Spec


@dataclass(frozen=True)
class Scalar:
    """A number that depends on the parameters. Its type comes from the kernel's signature."""

    value: Spec


@dataclass(frozen=True, eq=False)
class Scratch:
    """A zeroed buffer whose contents may differ between configurations, such as partial sums. It is not compared."""

    nbytes: int
    zeroed: bool = field(default=True, kw_only=True)
    """False if the kernels write it before they read it, which spares the run-time tuner a fill on each launch."""

    def __post_init__(self) -> None:
        if not isinstance(self.nbytes, int | np.integer) or self.nbytes < 1:
            raise InputError(f"Scratch takes the most bytes that any configuration needs, not {self.nbytes!r}")


@dataclass(frozen=True, eq=False)
class SubBuffer:
    """The elements of `array` from `start` up to `stop`. Arguments made of one array share its memory."""

    array: NDArray[Any]
    start: int
    stop: int

    def __post_init__(self) -> None:
        array = self.array
        if not (isinstance(array, np.ndarray) and array.ndim and array.flags.c_contiguous) or array.dtype.hasobject:
            raise InputError("a SubBuffer is part of a NumPy array of numbers that is contiguous, in C order")
        whole = all(isinstance(bound, int | np.integer) for bound in (self.start, self.stop))
        if not (whole and 0 <= self.start < self.stop <= array.size):
            raise InputError(f"an array of {array.size:,} elements has no part from {self.start!r} up to {self.stop!r}")

    @property
    def dtype(self) -> np.dtype[Any]:
        return self.array.dtype

    @property
    def size(self) -> int:
        return int(self.stop - self.start)

    @property
    def shape(self) -> tuple[int]:
        return (self.size,)

    @property
    def nbytes(self) -> int:
        return self.size * self.array.itemsize

    @property
    def byte_offset(self) -> int:
        return int(self.start) * self.array.itemsize


@dataclass(frozen=True, eq=False)
class Image:
    """An image of `data`, shaped ([depth,] height, width), with a last axis of `channels` if that is 2 or 4."""

    data: NDArray[Any]
    channels: int = 1
    normalized: bool = False
    """Whether `read_imagef` scales 8- and 16-bit integers to [0, 1] or [-1, 1]."""
    order: str | None = field(default=None, kw_only=True)
    """The channel order, such as "bgra" or "intensity". It is "r", "rg" or "rgba" if left out."""

    def __post_init__(self) -> None:
        if not isinstance(self.data, np.ndarray):
            raise InputError(f"an image's data must be a NumPy array, not {type(self.data).__name__}")
        if self.channels not in (1, 2, 4) or (self.channels > 1 and self.data.shape[-1] != self.channels):
            raise InputError("an image has 1, 2 or 4 channels; with 2 or 4 they are the last axis of its data")
        if self.data.ndim - (self.channels > 1) not in (2, 3):
            raise InputError(f"data of shape {self.data.shape} is no 2-D or 3-D image of {self.channels} channel(s)")
        orders = CHANNEL_ORDERS[self.channels]
        if self.order is not None and self.order not in orders:
            advice = suggest(str(self.order), orders)
            raise InputError(f"an image of {self.channels} channel(s) has no order {self.order!r}; {advice}")
        if self.order == orders[0]:  # One image has one key, however it is spelled.
            object.__setattr__(self, "order", None)

    @property
    def extents(self) -> tuple[int, ...]:
        """Its width, its height and any depth."""
        return self.data.shape[: self.data.ndim - (self.channels > 1)][::-1]

    @property
    def format_names(self) -> tuple[str, str]:
        """Its names in pyopencl's `channel_order` and `channel_type`, which has none for some types."""
        dtype = self.data.dtype
        name = (_NORMALIZED_TYPES if self.normalized else _CHANNEL_TYPES).get(dtype.kind, "")
        name = name.format(bits=8 * dtype.itemsize, half="HALF_" if dtype.itemsize == 2 else "")
        return (self.order or CHANNEL_ORDERS[self.channels][0]).upper(), name


@dataclass(frozen=True)
class Sampler:
    """A `sampler_t`. `addressing` and `filter` are names from pyopencl's `addressing_mode` and `filter_mode`."""

    normalized_coords: bool = False
    addressing: str = "clamp_to_edge"
    filter: str = "nearest"

    def __post_init__(self) -> None:
        if not (isinstance(self.addressing, str) and isinstance(self.filter, str)):
            raise InputError(f"a sampler takes its modes by name, such as 'clamp' and 'linear': {self}")


@dataclass(frozen=True)
class Tolerance:
    """An element passes when `|got - want| <= atol + rtol * |want|`.

    `rtol` defaults to 1e-2, 1e-4 and 1e-9 for half, float and double, and to 0 for integers. `atol` defaults to
    `rtol` times the median magnitude of the non-zero elements in the reference's column or field.
    """

    rtol: float | None = None
    atol: float | None = None

    def __post_init__(self) -> None:
        bounds = [bound for bound in (self.rtol, self.atol) if bound is not None]
        if not all(isinstance(bound, numbers.Real) and float(bound) >= 0 for bound in bounds):
            raise InputError(f"a tolerance is a number, and cannot be negative: {self}")


Check = Tolerance | Callable[[NDArray[Any], NDArray[Any]], bool]
"""A function is given one output and its reference, in that order, and says whether the output is right."""


class Copy:
    """Stands on a bench for the caller's memory."""

    kind: ClassVar[str]


def kind_of(argument: object) -> str | None:
    """`buffer`, `image`, `local`, `sampler` or `scalar`; None for what no kernel takes."""
    if isinstance(argument, np.ndarray):
        return "buffer" if argument.ndim else "scalar"
    if isinstance(argument, Copy):
        return argument.kind
    kinds: list[tuple[Any, str]] = [
        ((Scratch, SubBuffer, type(None)), "buffer"),
        (Image, "image"),
        (Local, "local"),
        (Sampler, "sampler"),
        ((int, float, bytes, np.generic, Scalar), "scalar"),
    ]
    # Only a caller who has loaded pyopencl can hold its objects, and the others need not pay for loading it.
    if cl := sys.modules.get("pyopencl"):
        kinds += [(cl.Image, "image"), (cl.MemoryObjectHolder, "buffer"), (cl.LocalMemory, "local")]
        kinds += [(cl.Sampler, "sampler")]
    if array := sys.modules.get("pyopencl.array"):
        kinds += [(array.Array, "buffer")]
    return next((kind for types, kind in kinds if isinstance(argument, types)), None)
