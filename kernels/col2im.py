"""col2im, the adjoint of im2col."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from tunekit.errors import InputError
from tunekit.problem.problem import Problem

from .operation import Floats, Shape
from .window import Window, Windowed, WindowSize, window_problem


@dataclass(frozen=True)
class Col2im(Windowed):
    """Adds each element of an im2col matrix to the pixel that it stands for."""

    @classmethod
    def for_arrays(
        cls, columns: Shape, shape: Shape, size: WindowSize, stride: int = 1, padding: int = 0, **common: Any
    ) -> tuple[Self, Shape]:
        window = Window.over(shape, size, stride, padding)
        if columns != window.matrix:
            raise InputError(f"images of shape {window.images} need columns of shape {window.matrix}, not {columns}")
        return cls(window, **common), window.images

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
        return self._windowed("col2im", "col2im.cl", [out, *tensors], global_size, {})


problem = window_problem(Col2im, "col2im into channels-last images of this shape.")
