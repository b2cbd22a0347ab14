"""What the bundled kernels share: one description gives a problem on sample data, or on the caller's arrays."""

import math
from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, ClassVar, Self

import numpy as np
from numpy.typing import NDArray

from tunekit.errors import InputError
from tunekit.problem.problem import Problem, Range, Step
from tunekit.records import DeviceInfo
from tunekit.source.text import expand

from .epilogue import Epilogue

Shape = tuple[int, ...]
Floats = NDArray[np.floating[Any]]

MAX_ELEMENTS = 2**31 - 2**20
"""The kernels index with 32-bit integers, and look a little past an edge before they test it."""


@dataclass(frozen=True, kw_only=True)
class Operation(ABC):
    """A bundled kernel at one shape."""

    input_count: ClassVar[int] = 1
    """How many of a call's arrays are the kernel's own inputs. The others are the epilogue's operands."""
    fuses: ClassVar[bool] = False
    """Whether the kernel applies an epilogue."""

    dtype: str = "float32"
    epilogue: Epilogue = field(default_factory=Epilogue)

    def __post_init__(self) -> None:
        use_plain_ints(self)
        if self.dtype not in ("float32", "float16"):
            raise InputError(f"the bundled kernels take float32 or float16, not {self.dtype}")
        if self.epilogue.components and not self.fuses:
            raise InputError(f"{type(self).__name__} takes no epilogue; apply it with elementwise")
        for shape in (*self.inputs, self.output):
            check_shape(shape)

    @classmethod
    @abstractmethod
    def for_arrays(cls, *shapes_and_options: Any, **common: Any) -> tuple[Self, Shape]:
        """The operation for a caller's arrays, and the shape in which the caller gets the result.

        It takes the inputs' shapes, then the call's options. `common` holds `dtype` and `epilogue`, to pass on.
        """

    def for_device(self, device: DeviceInfo) -> Self:
        """The same operation, with a baseline that suits the device."""
        return self

    @property
    @abstractmethod
    def inputs(self) -> tuple[Shape, ...]:
        """The shapes of the kernel's own inputs."""

    @property
    @abstractmethod
    def output(self) -> Shape:
        """The shape of the result."""

    @abstractmethod
    def compute(self, *inputs: Floats) -> Floats:
        """The result in NumPy, before the epilogue."""

    @abstractmethod
    def describe(self, out: Any, *tensors: Any) -> Problem:
        """The problem on NumPy or pyopencl arrays. Its arguments begin with these, in this order."""

    @property
    def tensors(self) -> tuple[Shape, ...]:
        """The shapes of the inputs, then of the epilogue's operands."""
        return (*self.inputs, *self.epilogue.shapes(self.output))

    @property
    def packed(self) -> tuple[Shape, ...]:
        """The shapes of constant inputs in the form that the kernel reads. They follow the tensors."""
        return ()

    def reference(self, *tensors: Floats) -> Floats:
        """What the kernel should give for these tensors."""
        wide, own = [tensor.astype(np.float32, copy=False) for tensor in tensors], len(self.inputs)
        return self.epilogue.apply(self.compute(*wide[:own]), wide[own:]).astype(self.dtype, copy=False)

    def sample(self, seed: int = 0) -> Problem:
        """The problem on random data, with the reference as its expected output."""
        rng = np.random.default_rng(seed)
        tensors = [(rng.random(shape, np.float32) * 2 - 1).astype(self.dtype, copy=False) for shape in self.tensors]
        problem = self.describe(np.zeros(self.output, self.dtype), *tensors)
        return replace(problem, expected={0: self.reference(*tensors)})

    def _problem(
        self, source: str, kernel: str | Sequence[Step], args: Sequence[Any], size: Range | None = None, **fields: Any
    ) -> Problem:
        """The tuner takes this declaration on trust, so the constraints must rule out whatever a shape cannot run."""
        return Problem(source, kernel, args, size, right_at_every_size=True, **fields)

    def _source(self, file: str | Path, **constants: int) -> str:
        """The file's text after its macros. A relative path starts at this folder."""
        macros = {"HALF": self.dtype == "float16", **constants}
        lines = [f"#define {name} {int(value)}" for name, value in macros.items()]
        return "\n".join([*lines, *self.epilogue.defines(), expand(Path(__file__).parent / file)])

    def _config_id(self, name: str, *details: object) -> str:
        """Equal for equal components, dtypes and shapes, and for no others."""
        shapes = ["x".join(map(str, shape)) for shape in self.inputs]
        return "--".join([name, *self.epilogue.components, "_".join([self.dtype, *shapes, *map(str, details)])])

    def _bandwidth(self) -> Mapping[str, str]:
        """The rate at which the kernel would move each tensor once."""
        moved = sum(map(math.prod, (*self.tensors, self.output))) * np.dtype(self.dtype).itemsize
        return {"GB/s": f"{moved} / time_ms / 1e6"}


def use_plain_ints(record: object) -> None:
    """Turns a frozen record's NumPy integers into Python's, whose products cannot overflow."""

    def plain(value: object) -> object:
        if isinstance(value, tuple):
            return tuple(map(plain, value))
        return int(value) if isinstance(value, np.integer) else value

    vars(record).update({name: plain(value) for name, value in vars(record).items()})


def check_shape(shape: Sequence[int]) -> None:
    if not all(isinstance(extent, int) and extent >= 1 for extent in shape):
        raise InputError(f"sizes must be whole numbers of at least 1, but they give an array of shape {shape}")
    if math.prod(shape) > MAX_ELEMENTS:
        raise InputError(f"an array of shape {shape} exceeds the kernels' limit of {MAX_ELEMENTS:,} elements; split it")


def ceil_div(a: int, b: int) -> int:
    return -(-a // b)


def ints(*values: int) -> list[np.int32]:
    return [np.int32(value) for value in values]
