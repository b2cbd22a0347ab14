"""im2col, which turns a convolution into a GEMM."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from tunekit.problem.problem import Problem

from .operation import Floats, Shape
from .window import Unfolding, window_problem


@dataclass(frozen=True)
class Im2col(Unfolding):
    """One row per position of the window, holding its taps in turn and each tap's channels."""

    @property
    def output(self) -> Shape:
        return self.window.matrix

    def compute(self, *inputs: Floats) -> Floats:
        return np.stack(list(self.window.views(self.window.pad(inputs[0]))), axis=-2).reshape(self.output)

    def describe(self, out: Any, *tensors: Any) -> Problem:
        global_size = ("ceil_div(channels, 4)", "convolved_width", "batch * convolved_height")
        return self._windowed("im2col", "im2col.cl", [out, *tensors], global_size, {})


problem = window_problem(Im2col, "im2col of channels-last images.")
