"""A window that slides over a batch of channels-last (NHWC) images: what im2col, depthwise and pooling share."""

import inspect
import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import asdict, dataclass, fields
from typing import Any, Self

import numpy as np

from tunekit.errors import InputError
from tunekit.problem.problem import Problem, Range
from tunekit.records import Value

from .epilogue import Epilogue
from .operation import Floats, Operation, Shape, check_shape, ints, use_plain_ints

WindowSize = int | tuple[int, int]
"""A square window's side, or a window's height and width."""

_SAMPLE_SIZES: dict[str, Value] = {
    "height": 56,
    "width": 56,
    "channels": 64,
    "batch": 1,
    "kernel_height": 3,
    "kernel_width": 3,
    "stride": 1,
    "padding": 1,
    "dtype": "float32",
}
"""The sizes of every window problem, in the order in which `--size` takes them."""


@dataclass(frozen=True)
class Window:
    """The images' shape and the window's. `padding` is added on all four sides."""

    height: int
    width: int
    channels: int
    batch: int
    kernel_height: int
    kernel_width: int
    stride: int
    padding: int

    def __post_init__(self) -> None:
        use_plain_ints(self)
        check_shape(self.images)
        steps = (self.kernel_height, self.kernel_width, self.stride)
        if not all(isinstance(n, int) for n in (*steps, self.padding)) or min(steps) < 1 or self.padding < 0:
            raise InputError(f"a window and its stride must be whole and at least 1, and padding at least 0: {self}")
        if min(self.positions) < 1:
            raise InputError(f"the window is larger than the padded image: {self}")
        check_shape((self.height + 2 * self.padding + 4 * self.stride, self.width + 2 * self.padding + 4 * self.stride))

    @classmethod
    def over(cls, images: Shape, size: WindowSize, stride: int, padding: int) -> Self:
        if len(images) != 4:
            raise InputError(f"images must be (batch, height, width, channels), not {images}")
        if isinstance(size, tuple) and len(size) != 2:
            raise InputError(f"a window's size is a number or (height, width), not {size}")
        batch, height, width, channels = images
        tall, wide = size if isinstance(size, tuple) else (size, size)
        return cls(height, width, channels, batch, tall, wide, stride, padding)

    @property
    def images(self) -> Shape:
        return self.batch, self.height, self.width, self.channels

    @property
    def positions(self) -> tuple[int, int, int]:
        """The batch, and how many places the window takes down and across."""
        down, across = self.height - self.kernel_height, self.width - self.kernel_width
        return self.batch, (down + 2 * self.padding) // self.stride + 1, (across + 2 * self.padding) // self.stride + 1

    @property
    def taps(self) -> int:
        return self.kernel_height * self.kernel_width

    @property
    def matrix(self) -> Shape:
        """The shape that im2col gives."""
        return math.prod(self.positions), self.taps * self.channels

    def pad(self, images: Floats, fill: float = 0) -> Floats:
        return np.pad(images, [(0, 0), (self.padding,) * 2, (self.padding,) * 2, (0, 0)], constant_values=fill)

    def views(self, padded: Floats) -> Iterator[Floats]:
        """For each tap in turn, a view of what it covers in every position."""
        _, down, across = self.positions
        for y, x in np.ndindex(self.kernel_height, self.kernel_width):
            yield padded[:, y :: self.stride, x :: self.stride][:, :down, :across]


@dataclass(frozen=True)
class Windowed(Operation):
    """An operation whose kernel includes window.h."""

    window: Window

    def _windowed(
        self,
        operation: str,
        file: str,
        arrays: Sequence[Any],
        global_size: Range,
        params: Mapping[str, Sequence[int]],
        variant: str = "",
        constraints: Sequence[str] = (),
    ) -> Problem:
        window = self.window
        batch, down, across = window.positions
        constants = {
            "KERNEL_HEIGHT": window.kernel_height,
            "KERNEL_WIDTH": window.kernel_width,
            "STRIDE": window.stride,
            "PADDING": window.padding,
            "WHOLE": window.channels % 4 == 0,
            **({variant.upper(): 1} if variant else {}),
        }
        sizes: dict[str, Value] = {**asdict(window), "convolved_height": down, "convolved_width": across}
        return self._problem(
            self._source(file, **constants),
            operation,
            [*arrays, *ints(batch, window.height, window.width, window.channels, down, across)],
            global_size,
            bounds_checked=True,
            params=params,
            constraints=constraints,
            sizes={**sizes, "dtype": self.dtype, "layout": "NHWC"},
            metrics=self._bandwidth(),
            operation=operation,
            config_id=self._config_id(variant or operation, *asdict(window).values()),
        )


@dataclass(frozen=True)
class Unfolding(Windowed):
    """An operation that copies what the window covers out of the images, which are its only input."""

    @classmethod
    def for_arrays(
        cls, images: Shape, size: WindowSize, stride: int = 1, padding: int = 0, **common: Any
    ) -> tuple[Self, Shape]:
        operation = cls(Window.over(images, size, stride, padding), **common)
        return operation, operation.output

    @property
    def inputs(self) -> tuple[Shape, ...]:
        return (self.window.images,)


@dataclass(frozen=True)
class Sliding(Windowed):
    """An operation of sliding.cl, which gives one pixel per position of the window."""

    @property
    def output(self) -> Shape:
        return *self.window.positions, self.window.channels

    def _sliding(self, operation: str, arrays: Sequence[Any], variant: str = "") -> Problem:
        global_size = (
            "ceil_div(channels, 4)",
            "ceil_div(convolved_width, OUT_X)",
            "batch * ceil_div(convolved_height, OUT_Y)",
        )
        # A block of outputs pays only where their windows overlap, and only an unrolled one can be compiled well.
        constraints = [
            "OUT_X == 1 or (OUT_X <= convolved_width and stride < kernel_width)",
            "OUT_Y == 1 or (OUT_Y <= convolved_height and stride < kernel_height)",
            "OUT_X * OUT_Y == 1 or OUT_X * OUT_Y * kernel_width * kernel_height <= 98",
        ]
        blocks = [2, 1, 4] if self.window.stride == 1 else [1, 2, 4]  # The first legal value is the baseline's.
        params = {"OUT_X": blocks, "OUT_Y": blocks}
        return self._windowed(operation, "sliding.cl", arrays, global_size, params, variant, constraints)


def window_problem(kind: type[Windowed], summary: str, **defaults: Value) -> Callable[..., Problem]:
    """The `problem` function of an operation's module. `defaults` changes the usual sizes' values, or adds sizes."""
    either = inspect.Parameter.POSITIONAL_OR_KEYWORD
    listed = (_SAMPLE_SIZES | defaults).items()
    signature = inspect.Signature([inspect.Parameter(name, either, default=value) for name, value in listed])

    def problem(*args: Value, **keywords: Value) -> Problem:
        sizes: dict[str, Any] = dict(listed) | signature.bind(*args, **keywords).arguments
        window = Window(**{field.name: sizes.pop(field.name) for field in fields(Window)})
        epilogue = Epilogue.parse(sizes.pop("epilogue", ""))
        return kind(window, epilogue=epilogue, **sizes).sample()

    vars(problem)["__signature__"] = signature
    problem.__module__, problem.__qualname__, problem.__doc__ = kind.__module__, "problem", summary  # For pickle.
    return problem
