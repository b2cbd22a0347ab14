"""Depthwise convolution."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from tunekit.errors import InputError
from tunekit.problem.problem import Problem

from .operation import Floats, Shape
from .window import Sliding, Window, window_problem


@dataclass(frozen=True)
class Depthwise(Sliding):
    """Correlates each channel with its own filter. The weights are kernel_height×kernel_width×channels."""

    input_count = 2
    fuses = True

    @classmethod
    def for_arrays(
        cls, images: Shape, weights: Shape, stride: int = 1, padding: int = 0, **common: Any
    ) -> tuple[Self, Shape]:
        if len(weights) != 3 or weights[-1:] != images[-1:]:
            raise InputError(f"weights for images of shape {images} must be (height, width, channels), not {weights}")
        operation = cls(Window.over(images, (weights[0], weights[1]), stride, padding), **common)
        return operation, operation.output

    @property
    def inputs(self) -> tuple[Shape, ...]:
        window = self.window
        return window.images, (window.kernel_height, window.kernel_width, window.channels)

    def compute(self, *inputs: Floats) -> Floats:
        result, weights = np.zeros(self.output, np.float32), inputs[1].reshape(self.window.taps, -1)
        for view, weight in zip(self.window.views(self.window.pad(inputs[0])), weights, strict=True):
            result += view * weight
        return result

    def describe(self, out: Any, *tensors: Any) -> Problem:
        return self._sliding("depthwise", [out, *tensors])


problem = window_problem(
    Depthwise,
    "Depthwise convolution of channels-last images. `epilogue` fuses components, such as `bias+relu6`.",
    epilogue="",
)
