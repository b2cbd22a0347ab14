"""im2col, which turns a convolution into a GEMM."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from tunekit.problem.problem import Problem

from .operation import Floats, Shape
from .window import Window, Windowed


@dataclass(frozen=True)
class Im2col(Windowed):
    """One row per position of the window, holding its taps in turn and each tap's channels."""

    @property
    def inputs(self) -> tuple[Shape, ...]:
        return (self.window.images,)

    @property
    def output(self) -> Shape:
        return self.window.matrix

    def compute(self, *inputs: Floats) -> Floats:
        return np.stack(list(self.window.views(self.window.pad(inputs[0]))), axis=-2).reshape(self.output)

    def describe(self, out: Any, *tensors: Any) -> Problem:
        global_size = ("ceil_div(channels, 4)", "convolved_width", "batch * convolved_height")
        return self._problem("im2col", "im2col.cl", [out, *tensors], global_size, {})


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
) -> Problem:
    """im2col of channels-last images."""
    window = Window(height, width, channels, batch, kernel_height, kernel_width, stride, padding)
    return Im2col(window, dtype=dtype).sample()
