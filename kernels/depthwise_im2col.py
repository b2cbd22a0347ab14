"""Depthwise im2col, which turns a depthwise convolution into a batch of matrix-vector products."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np

from tunekit.problem.problem import Problem

from .operation import Floats, Shape
from .window import Unfolding, window_problem


@dataclass(frozen=True)
class DepthwiseIm2col(Unfolding):
    """One matrix per channel, with a row per position of the window and a column per tap."""

    @property
    def output(self) -> Shape:
        return self.window.channels, math.prod(self.window.positions), self.window.taps

    def compute(self, *inputs: Floats) -> Floats:
        views = self.window.views(self.window.pad(inputs[0]))
        return np.stack([np.moveaxis(view, -1, 0) for view in views], axis=-1).reshape(self.output)

    def describe(self, out: Any, *tensors: Any) -> Problem:
        global_size = (f"ceil_div({math.prod(self.output[1:])}, RUN)", "ceil_div(channels, 4 * QUADS)")
        params = {"QUADS": [4, 2, 1], "RUN": [1, 4]}
        return self._windowed("depthwise_im2col", "depthwise_im2col.cl", [out, *tensors], global_size, params)


problem = window_problem(DepthwiseIm2col, "Depthwise im2col of channels-last images.")
