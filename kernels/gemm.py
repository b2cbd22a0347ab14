"""Matrix multiplication: one problem whose `KIND` parameter chooses among five kernels."""

import math
from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from tunekit.errors import InputError, suggest
from tunekit.problem.arguments import Scalar, Scratch
from tunekit.problem.problem import Problem, Step
from tunekit.records import Value

from . import gemm_space as space
from .epilogue import Epilogue
from .gemm_defaults import defaults, desktop_kinds
from .operation import Floats, Operation, Shape, ceil_div, check_shape, ints


@dataclass(frozen=True)
class Gemm(Operation):
    """`out = a @ b`, for `a` of m×k and `b` of k×n. With a batch, all three have it as their first axis."""

    input_count = 2
    fuses = True

    m: int
    n: int
    k: int
    batch: int = 1
    rhs_constant: bool = False
    """Whether `b` is also given packed, so that packing it is no part of a launch."""
    kinds: tuple[str, ...] = ()
    """The kinds to choose among, the baseline's first. By default, all that suit the shape."""

    def __post_init__(self) -> None:
        super().__post_init__()
        for shape in (self._packed_lhs, self._packed_rhs):
            check_shape(shape)
        for kind in self.kinds:
            if kind not in self.possible_kinds:
                hint = suggest(kind, self.possible_kinds)
                raise InputError(f"{kind!r} is no kind of GEMM for a matrix of {self.m} rows; {hint}")

    @classmethod
    def for_arrays(cls, a: Shape, b: Shape, constant: bool = False, **common: Any) -> tuple[Self, Shape]:
        if len(a) < 2 or len(b) < 2 or a[-1] != b[-2] or b[:-2] not in ((), a[:-2]):
            raise InputError(f"cannot multiply {a} by {b}: they must be (..., m, k), and (k, n) or (..., k, n)")
        rows = a[-2] if b[:-2] else math.prod(a[:-1])
        return cls(rows, b[-1], a[-1], math.prod(b[:-2]), constant, **common), (*a[:-1], b[-1])

    @property
    def possible_kinds(self) -> tuple[str, ...]:
        """The kinds that can run this shape, beginning with the likeliest to win on a desktop GPU."""
        return *desktop_kinds(self.m, self.n, self.batch), *space.ARM_KINDS

    @property
    def sizes(self) -> dict[str, Value]:
        return {name: getattr(self, name) for name in ("m", "n", "k", "batch", "dtype", "rhs_constant")}

    @property
    def inputs(self) -> tuple[Shape, ...]:
        return self._batched(self.m, self.k), self._batched(self.k, self.n)

    @property
    def output(self) -> Shape:
        return self._batched(self.m, self.n)

    @property
    def packed(self) -> tuple[Shape, ...]:
        return (self._packed_rhs,) * self.rhs_constant

    def compute(self, *inputs: Floats) -> Floats:
        product: Floats = inputs[0] @ inputs[1]
        return product

    def describe(self, out: Any, *tensors: Any) -> Problem:
        """With a constant `b`, the result of `pack_rhs` follows the tensors. For NumPy arrays it may be left out."""
        count = len(self.tensors)
        if len(tensors) == count:
            tensors = *tensors, self._pack(tensors[1])
        sums = self.batch * self.m * ceil_div(self.n, 4) * 4
        parts = max(split for split in space.SPLITS if split == 1 or split * sums <= space.MAX_PARTIAL_SUMS)
        partial = Scratch(4 * parts * sums if parts > 1 else 16, zeroed=False)
        scalars = [*ints(self.m, self.n, self.k), Scalar("SPLIT")]
        kinds = self.kinds or self.possible_kinds
        return self._problem(
            self._source("gemm.cl"),
            self._steps(count + 1),
            [out, *tensors, self._scratch(self._packed_lhs), partial, None, *scalars],
            params={**space.PARAMS, "KIND": [kind for kind in space.KINDS if kind in kinds or not self.kinds]},
            defaults=defaults(kinds[0], self.m, self.n, self.k, self.batch, self.rhs_constant),
            constraints=space.CONSTRAINTS,
            sizes=self.sizes,
            metrics={"GFLOP/s": "2e-6 * batch * m * n * k / time_ms"},
            operation="gemm",
            config_id=self._config_id("gemm", *["constant"] * self.rhs_constant),
        )

    def _steps(self, first: int) -> list[Step]:
        c, a, b, *operands = range(first)
        packed_b, packed_a, partial, null, m, n, k, parts = range(first, first + 8)
        tiles, group = (f"{space.TILES} * {space.GROUP}", "SPLIT", "batch"), (space.GROUP, 1, 1)
        # Ranges are rounded up here, so that a few good local sizes divide them; declaring the bounds checks would
        # bury the other kinds under thousands. Multiples of 7 stay, for the local size that Mali prefers on them.
        across, down = "ceil_div(n, N0)", "ceil_div(m, M0)"
        return [
            Step(
                "gemm_pack_lhs",
                [a, packed_a, m, k],
                ("round_up(k, 32)", "ceil_div(m, M0 * V0)", "batch"),
                "driver",
                when="KIND == 'reshaped'",
            ),
            Step(
                "gemm_pack_rhs",
                [b, packed_b, n, k],
                (f"round_up(n, {space.WIDEST_PANEL}) // 4", "round_up(k, 8)", "batch"),
                "driver",
                when=f"{space.PACKS_RHS} and not rhs_constant",
            ),
            Step(
                "gemm_blocks",
                [a, b, packed_a, packed_b, c, m, n, k, *operands],
                (
                    f"round_up({across}, min({across}, 16))",
                    f"round_up({down}, min({down}, 8 if {down} % 7 else 7))",
                    "batch",
                ),
                when=space.IS_ARM,
            ),
            *(
                Step(
                    f"gemm_{kind}",
                    [a, b, c, sums, m, n, k, *operands],
                    tiles,
                    group,
                    when=f"KIND == '{kind}' {and_}",
                    local_memory=space.LOCAL_BYTES[kind],
                )
                for kind in ("tiled", "skinny")
                # Unsplit, a launch needs no memory for partial sums.
                for sums, and_ in ((null, "and SPLIT == 1"), (partial, "and SPLIT > 1"))
            ),
            Step(
                "gemm_reduce",
                [partial, c, m, n, parts, *operands],
                (f"round_up(m * ceil_div(n, 4), {space.GROUP})", 1, "batch"),
                group,
                when="SPLIT > 1",
            ),
        ]

    def _batched(self, *shape: int) -> Shape:
        return shape if self.batch == 1 else (self.batch, *shape)

    @property
    def _packed_lhs(self) -> Shape:
        return self.batch, ceil_div(self.m, space.TALLEST_PANEL), self.k, space.TALLEST_PANEL

    @property
    def _packed_rhs(self) -> Shape:
        return self.batch, ceil_div(self.n, space.WIDEST_PANEL), self.k, space.WIDEST_PANEL

    def _pack(self, b: Floats) -> Floats | Scratch:
        return pack_rhs(b).reshape(self._packed_rhs) if self.rhs_constant else self._scratch(self._packed_rhs)

    def _scratch(self, shape: Shape) -> Scratch:
        return Scratch(math.prod(shape) * np.dtype(self.dtype).itemsize, zeroed=False)


def pack_rhs(b: Floats) -> Floats:
    """A constant right-hand side, cut into the panels that the reshaped kinds read."""
    padded = np.pad(b, [(0, 0)] * (b.ndim - 1) + [(0, -b.shape[-1] % space.WIDEST_PANEL)])
    return np.ascontiguousarray(padded.reshape(*b.shape[:-1], -1, space.WIDEST_PANEL).swapaxes(-2, -3))


def problem(
    m: int = 512,
    n: int = 512,
    k: int = 512,
    batch: int = 1,
    dtype: str = "float32",
    rhs_constant: bool = False,
    kind: str = "",
    epilogue: str = "",
) -> Problem:
    """Matrix multiplication. `kind` narrows the search (`tiled+skinny`); `epilogue` fuses components (`bias+relu`)."""
    kinds = tuple(kind.split("+")) if kind else ()
    return Gemm(m, n, k, batch, bool(rhs_constant), kinds, dtype=dtype, epilogue=Epilogue.parse(epilogue)).sample()
