"""Max and average pooling."""

from dataclasses import dataclass
from functools import reduce
from typing import Any

import numpy as np

from tunekit.errors import InputError
from tunekit.problem.problem import Problem

from .operation import Floats, Shape
from .window import Sliding, Window


@dataclass(frozen=True)
class Pooling(Sliding):
    """The largest or the mean pixel in each window. Padding counts towards neither."""

    mode: str = "max"

    def __post_init__(self) -> None:
        if self.mode not in ("max", "average"):
            raise InputError(f"the mode of pooling is 'max' or 'average', not {self.mode!r}")
        if self.window.padding >= min(self.window.kernel_height, self.window.kernel_width):
            raise InputError("the padding must be smaller than the pooling window, or a window would hold no pixel")
        super().__post_init__()

    @property
    def inputs(self) -> tuple[Shape, ...]:
        return (self.window.images,)

    def compute(self, *inputs: Floats) -> Floats:
        window, images = self.window, inputs[0]
        if self.mode == "max":
            return np.array(reduce(np.maximum, window.views(window.pad(images, -np.inf))))
        total, count = (reduce(np.add, window.views(window.pad(x))) for x in (images, np.ones_like(images[..., :1])))
        return total / count

    def describe(self, out: Any, *tensors: Any) -> Problem:
        return self._sliding("pooling", [out, *tensors], f"{self.mode}_pooling")


def problem(
    height: int = 56,
    width: int = 56,
    channels: int = 64,
    batch: int = 1,
    kernel_height: int = 3,
    kernel_width: int = 3,
    stride: int = 2,
    padding: int = 1,
    dtype: str = "float32",
    mode: str = "max",
) -> Problem:
    """Pooling of channels-last images. `mode` is `max` or `average`."""
    window = Window(height, width, channels, batch, kernel_height, kernel_width, stride, padding)
    return Pooling(window, mode, dtype=dtype).sample()
