"""col2im, the adjoint of im2col."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from tunekit.problem.problem import Problem

from .operation import Floats, Shape
from .window import Window, Windowed


@dataclass(frozen=True)
class Col2im(Windowed):
    """Adds each element of an im2col matrix to the pixel that it stands for."""

    @property
    def inputs(self) -> tuple[Shape, ...]:
        return (self.window.matrix,)

    @property
    def output(self) -> Shape:
        return self.window.images

    def compute(self, *inputs: Floats) -> Floats:
        window, edge = self.window, self.window.padding
        taps = inputs[0].reshape(*window.positions, window.taps, window.channels)
        padded = window.pad(np.zeros(window.images, np.float32))
        for tap, view in enumerate(window.views(padded)):
            view += taps[..., tap, :]
        return np.ascontiguousarray(padded[:, edge : edge + window.height, edge : edge + window.width])

    def describe(self, out: Any, *tensors: Any) -> Problem:
        global_size = ("ceil_div(channels, 4)", "width", "batch * height")
        return self._problem("col2im", "col2im.cl", [out, *tensors], global_size, {})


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
    """col2im into channels-last images of this shape."""
    window = Window(height, width, channels, batch, kernel_height, kernel_width, stride, padding)
    return Col2im(window, dtype=dtype).sample()
