"""Matrix-vector multiplication."""

import math
from dataclasses import dataclass, replace
from typing import Any, Self

from tunekit.errors import InputError
from tunekit.problem.problem import Problem, Step
from tunekit.records import DeviceInfo
from tunekit.targets import target_of

from .operation import Floats, Operation, Shape, ints


@dataclass(frozen=True)
class Gemv(Operation):
    """`out[i] = a[i] @ x[i]`, for a batch of m×k matrices and as many vectors."""

    input_count = 2

    m: int
    k: int
    batch: int = 1
    whole_rows: bool = False
    """Whether the baseline gives each work-item a whole row, as suits CPUs and Mali GPUs."""

    @classmethod
    def for_arrays(cls, a: Shape, x: Shape, **common: Any) -> tuple[Self, Shape]:
        if len(a) < 2 or x != (*a[:-2], a[-1]):
            raise InputError(f"cannot multiply {a} by {x}: they must be (..., m, k) and (..., k)")
        return cls(a[-2], a[-1], math.prod(a[:-2]), **common), a[:-1]

    def for_device(self, device: DeviceInfo) -> Self:
        return replace(self, whole_rows=device.kind == "cpu" or target_of(device).is_mali)

    @property
    def inputs(self) -> tuple[Shape, ...]:
        return (self.batch, self.m, self.k), (self.batch, self.k)

    @property
    def output(self) -> Shape:
        return self.batch, self.m

    def compute(self, *inputs: Floats) -> Floats:
        product: Floats = inputs[0] @ inputs[1][..., None]
        return product[..., 0]

    def describe(self, out: Any, *tensors: Any) -> Problem:
        lanes = 1 if self.whole_rows or self.k < 32 else min(1 << (self.k // 32).bit_length(), 128)
        shared = ("ceil_div(m, ROWS) * LANES * ROWS", "batch"), ("LANES * ROWS", 1)
        return self._problem(
            self._source("gemv.cl"),
            [
                Step("gemv_rows", range(6), ("m", "batch"), when="LANES == 1"),
                Step("gemv_shared", range(5), *shared, when="LANES > 1"),
            ],
            [out, *tensors, *ints(self.m, self.k, self.batch)],
            bounds_checked=True,
            params={"LANES": [2**i for i in range(9)], "ROWS": [2**i for i in range(8)], "STEPS": [1, 2, 4, 8]},
            defaults={"LANES": lanes, "ROWS": 128 // lanes if lanes > 1 else 1, "STEPS": 4 if lanes > 1 else 1},
            constraints=[
                "ROWS == 1 if LANES == 1 else 64 <= LANES * ROWS <= 512",
                "LANES <= k",
                "STEPS == 1 or 4 * STEPS * LANES <= k",
            ],
            sizes={"m": self.m, "k": self.k, "batch": self.batch, "dtype": self.dtype},
            metrics=self._bandwidth(),
            operation="gemv",
            config_id=self._config_id("gemv"),
        )


def problem(m: int = 2048, k: int = 2048, batch: int = 1, dtype: str = "float32") -> Problem:
    """Matrix-vector multiplication."""
    return Gemv(m, k, batch, dtype=dtype).sample()
