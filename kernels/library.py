"""The bundled kernels as calls on pyopencl arrays."""

import threading
from collections.abc import Callable, Hashable, Iterator, Sequence
from dataclasses import replace

import pyopencl as cl
from pyopencl.array import Array, to_device

from tunekit.devices import describe
from tunekit.errors import InputError
from tunekit.problem.problem import Problem
from tunekit.runtime import Answer, Tuner
from tunekit.targets import target_of

from . import shapes
from .epilogue import Epilogue
from .gemm import Gemm, pack_rhs
from .gemv import Gemv
from .operation import Operation, Shape
from .plan import Plan, check_arrays
from .selection import Selector, suited_kinds

MAX_PLANS = 1024
Size = int | tuple[int, int]


class Constant:
    """A right-hand side for `Library.gemm` that is packed once. It is a copy: later writes to `b` miss it."""

    def __init__(self, b: Array) -> None:
        queue = check_arrays([b])
        if b.ndim < 2:
            raise InputError(f"a right-hand side must be (k, n) or (..., k, n), not {b.shape}")
        values = b.get()
        self._plain, self._packed = to_device(queue, values), to_device(queue, pack_rhs(values))


class Library:
    """Runs the bundled kernels with the configurations that `tuner` gives.

    Arrays are C-contiguous, and all float32 or all float16. Images are (batch, height, width, channels). A call is
    queued on the queue of its first array, after the `events` of all of them, and returns `out` or a new array.
    `epilogue` names components to fuse onto the kernel, such as `bias+relu`; their operands follow the inputs.

    Args:
        tuner: By default, one that tunes each new shape in `rapid` mode, into the per-user table.
        selector: Fixes GEMM's kind. By default the kind is one more parameter for the tuner.
    """

    def __init__(self, tuner: Tuner | None = None, selector: Selector | None = None) -> None:
        self._tuner, self._selector = tuner or Tuner(strategy="rapid"), selector
        self._plans: dict[Hashable, Plan] = {}
        self._lock = threading.Lock()

    @property
    def answers(self) -> dict[str, Answer]:
        """By config id, the configuration of each kernel launched so far, and where it came from."""
        return {plan.config_id: plan.launch.answer for plan in list(self._plans.values()) if plan.launch}

    def problems(self) -> Iterator[Problem]:
        """Each kernel launched so far, on sample data: `tune` on these leaves winners that a tuner will find."""
        return (operation.sample() for operation in dict.fromkeys(p.operation for p in list(self._plans.values())))

    def gemm(
        self, a: Array, b: Array | Constant, *operands: Array, epilogue: str = "", out: Array | None = None
    ) -> Array:
        """`a @ b`, for `a` of (..., m, k), and `b` of (k, n) or (..., k, n)."""
        if isinstance(b, Constant):
            return self._run(shapes.gemm, True, (a, b._plain), out, epilogue, operands, (b._packed,))
        return self._run(shapes.gemm, False, (a, b), out, epilogue, operands)

    def gemv(self, a: Array, x: Array, *, out: Array | None = None) -> Array:
        """Matrices of (..., m, k) times vectors of (..., k)."""
        return self._run(shapes.gemv, None, (a, x), out)

    def elementwise(self, x: Array, *operands: Array, epilogue: str, out: Array | None = None) -> Array:
        """The epilogue alone, as one kernel."""
        return self._run(shapes.elementwise, None, (x,), out, epilogue, operands)

    def im2col(
        self, images: Array, size: Size, *, stride: int = 1, padding: int = 0, out: Array | None = None
    ) -> Array:
        """A matrix of (window positions, taps × channels)."""
        return self._run(shapes.im2col, (size, stride, padding), (images,), out)

    def col2im(
        self,
        columns: Array,
        shape: Sequence[int],
        size: Size,
        *,
        stride: int = 1,
        padding: int = 0,
        out: Array | None = None,
    ) -> Array:
        """Images of this shape, each pixel the sum of the elements that `im2col` would copy from it."""
        return self._run(shapes.col2im, (tuple(shape), (size, stride, padding)), (columns,), out)

    def depthwise_im2col(
        self, images: Array, size: Size, *, stride: int = 1, padding: int = 0, out: Array | None = None
    ) -> Array:
        """Matrices of (channels, window positions, taps), ready for `gemv`."""
        return self._run(shapes.depthwise_im2col, (size, stride, padding), (images,), out)

    def depthwise(
        self,
        images: Array,
        weights: Array,
        *operands: Array,
        stride: int = 1,
        padding: int = 0,
        epilogue: str = "",
        out: Array | None = None,
    ) -> Array:
        """Depthwise convolution with weights of (height, width, channels)."""
        return self._run(shapes.depthwise, (stride, padding), (images, weights), out, epilogue, operands)

    def pooling(
        self, images: Array, mode: str, size: Size, *, stride: int = 1, padding: int = 0, out: Array | None = None
    ) -> Array:
        """`max` or `average` pooling. Padding counts towards neither."""
        return self._run(shapes.pooling, (mode, (size, stride, padding)), (images,), out)

    def _run(
        self,
        read: Callable[..., shapes.Found],
        options: Hashable,
        inputs: tuple[Array, ...],
        out: Array | None,
        epilogue: str = "",
        operands: tuple[Array, ...] = (),
        packed: tuple[Array, ...] = (),
    ) -> Array:
        tensors = inputs + operands + packed
        arrays = tensors if out is None else (*tensors, out)
        try:
            # The key holds all that the checks read, so they run once.
            forms = [(array.shape, array.strides, array.dtype, array.context) for array in arrays]
            key = (read, options, epilogue, out is None, inputs[0].queue, *forms)
            plan = self._plans.get(key)
        except (AttributeError, TypeError):
            check_arrays(arrays)
            raise InputError(f"sizes must be whole numbers or tuples of them, not {options!r}") from None
        if plan is None:
            queue = check_arrays(arrays)
            common = {"dtype": inputs[0].dtype.name, "epilogue": Epilogue.parse(epilogue)}
            found = read(options, *(x.shape for x in inputs), **common)
            plan = self._keep(key, self._plan(queue, *found, operands, out))
        return plan(tensors, out)

    def _plan(
        self,
        queue: cl.CommandQueue,
        operation: Operation,
        result: Shape,
        operands: Sequence[Array],
        out: Array | None,
    ) -> Plan:
        wanted, given = operation.epilogue.shapes(result), [operand.shape for operand in operands]
        if given != wanted:
            raise InputError(f"the epilogue takes operands of shapes {wanted}, but got {given}")
        if out is not None and out.shape != result:
            raise InputError(f"out must have the shape {result}, not {out.shape}")
        device = describe(queue.device)
        if isinstance(operation, Gemv):
            operation = replace(operation, whole_rows=device.kind == "cpu" or target_of(device).is_mali)
        elif isinstance(operation, Gemm):
            kinds = (self._selector.select(operation, device),) if self._selector else suited_kinds(operation, device)
            operation = replace(operation, kinds=kinds)
        return Plan(self._tuner, queue, operation, result)

    def _keep(self, key: Hashable, plan: Plan) -> Plan:
        with self._lock:
            if len(self._plans) >= MAX_PLANS:
                del self._plans[next(iter(self._plans))]
            return self._plans.setdefault(key, plan)
