"""A problem's data as a bench takes it: blocks of memory, and arguments that lie in them. It needs no pyopencl."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from tunekit.problem.arguments import Copy, Tolerance
from tunekit.space.plan import Plan


@dataclass(frozen=True, eq=False)
class Block:
    """Memory that one argument lies in, or several that overlap. Its bytes are sent apart, in pieces."""

    nbytes: int
    zero: bool = False
    """It holds nothing but zeros, so nothing is sent."""
    resident: tuple[Any, int] | None = None
    """For a bench in the caller's own context: the buffer that holds the bytes already, and their offset there."""


class Layout(NamedTuple):
    """How bytes read as an array."""

    dtype: np.dtype[Any]
    shape: tuple[int, ...]
    order: Any = "C"

    @classmethod
    def of(cls, array: Any) -> "Layout":
        """Memory is passed as it lies, as pyopencl does; only a strided view is gathered first."""
        order = "F" if array.flags.f_contiguous and not array.flags.c_contiguous else "C"
        return cls(array.dtype.newbyteorder("="), array.shape, order)


@dataclass(frozen=True)
class BufferCopy(Copy):
    kind = "buffer"

    block: Block
    offset: int
    nbytes: int
    layout: Layout | None = None
    """None for raw bytes, which must match exactly."""

    @property
    def dtype(self) -> np.dtype[Any] | None:
        return self.layout.dtype if self.layout else None


class ImageForm(NamedTuple):
    """OpenCL's own numbers for an image's format and type."""

    channel_order: int
    channel_type: int
    image_type: int
    shape: tuple[int, ...]
    """Its extents; those of an array of images end in their count."""


@dataclass(frozen=True)
class ImageCopy(Copy):
    kind = "image"

    block: Block
    form: ImageForm


class Wanted(NamedTuple):
    """An output's reference."""

    values: NDArray[Any] | None
    """With a check function, they may have any size, or be absent."""
    computed: bool
    """Whether they follow from the arguments. Then zeros may come from data that shows nothing."""


class ReferenceRun(NamedTuple):
    plan: Plan
    positions: tuple[int, ...]
    is_whole: bool
    """Whether `positions` are all the arrays, of which only those that it changes are outputs."""


@dataclass(frozen=True)
class Workload:
    args: tuple[Any, ...]
    """By position. A `tunekit.Image` brings its own bytes."""
    expected: Mapping[int, Wanted]
    check: Tolerance | bytes
    """A function comes pickled."""
    unchanged: Sequence[int] = ()
    """The positions of the arrays that a right launch leaves as they are."""
    references: Sequence[ReferenceRun] = ()

    @property
    def blocks(self) -> list[Block]:
        """In the order that `Bench.write` numbers them."""
        return list(dict.fromkeys(arg.block for arg in self.args if isinstance(arg, BufferCopy | ImageCopy)))
