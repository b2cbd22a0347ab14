"""A chain of element-wise components as one kernel."""

import math
from dataclasses import dataclass
from typing import Any, Self

from tunekit.problem.problem import Problem

from .epilogue import Epilogue
from .operation import Floats, Operation, Shape, ints


@dataclass(frozen=True)
class Elementwise(Operation):
    """`out = epilogue(x)`. The columns are the last axis."""

    fuses = True

    shape: Shape

    @classmethod
    def for_arrays(cls, x: Shape, **common: Any) -> tuple[Self, Shape]:
        return cls(x or (1,), **common), x

    @property
    def inputs(self) -> tuple[Shape, ...]:
        return (self.shape,)

    @property
    def output(self) -> Shape:
        return self.shape

    def compute(self, *inputs: Floats) -> Floats:
        return inputs[0]

    def describe(self, out: Any, *tensors: Any) -> Problem:
        # Unless an operand follows the columns, one long row does the same with whole quads.
        columns = self.shape[-1] if len(set(self.tensors)) > 1 else math.prod(self.shape)
        rows = math.prod(self.shape) // columns
        return self._problem(
            self._source("elementwise.cl"),
            "elementwise",
            [out, *tensors, *ints(rows, columns)],
            "round_up(rows * ceil_div(columns, 4), 64)",
            bounds_checked=True,
            sizes={"rows": rows, "columns": columns, "dtype": self.dtype},
            metrics=self._bandwidth(),
            operation="elementwise",
            config_id=self._config_id("elementwise"),
        )


def problem(rows: int = 1024, columns: int = 1024, dtype: str = "float32", epilogue: str = "bias+relu") -> Problem:
    """Element-wise components, joined by plus signs."""
    return Elementwise((rows, columns), dtype=dtype, epilogue=Epilogue.parse(epilogue)).sample()
