"""Depthwise convolution."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from tunekit.problem.problem import Problem

from .epilogue import Epilogue
from .operation import Floats, Shape
from .window import Sliding, Window


@dataclass(frozen=True)
class Depthwise(Sliding):
    """Correlates each channel with its own filter. The weights are kernel_height×kernel_width×channels."""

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


def problem(
    height: int = 56,
    width: int = 56,
    channels: int = 64,
    batch: int = 1,
    kernel_height: int = 3,
    kernel_width: int = 3,
    stride: int = 1,
    padding: int = 1,
    dtype: str = "float32",
    epilogue: str = "",
) -> Problem:
    """Depthwise convolution of channels-last images. `epilogue` fuses components, such as `bias+relu6`."""
    window = Window(height, width, channels, batch, kernel_height, kernel_width, stride, padding)
    return Depthwise(window, dtype=dtype, epilogue=Epilogue.parse(epilogue)).sample()
