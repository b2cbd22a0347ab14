"""Max and average pooling."""

from dataclasses import dataclass
from functools import reduce
from typing import Any, Self

import numpy as np

from tunekit.errors import InputError
from tunekit.problem.problem import Problem

from .operation import Floats, Shape
from .window import Sliding, Window, WindowSize, window_problem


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

    @classmethod
    def for_arrays(
        cls, images: Shape, mode: str, size: WindowSize, stride: int = 1, padding: int = 0, **common: Any
    ) -> tuple[Self, Shape]:
        operation = cls(Window.over(images, size, stride, padding), mode, **common)
        return operation, operation.output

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


problem = window_problem(
    Pooling, "Pooling of channels-last images. `mode` is `max` or `average`.", stride=2, mode="max"
)
