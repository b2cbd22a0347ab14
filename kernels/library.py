"""The bundled kernels as calls on pyopencl arrays."""

import threading
from collections.abc import Hashable, Iterator, Sequence
from dataclasses import replace

import pyopencl as cl
from cachetools import FIFOCache
from pyopencl.array import Array, to_device

from tunekit.devices import describe
from tunekit.errors import InputError
from tunekit.problem.problem import Problem
from tunekit.runtime import Answer, Tuner

from .bound import BoundOperation, check_arrays
from .col2im import Col2im
from .depthwise import Depthwise
from .depthwise_im2col import DepthwiseIm2col
from .elementwise import Elementwise
from .epilogue import Epilogue
from .gemm import Gemm, pack_rhs
from .gemv import Gemv
from .im2col import Im2col
from .operation import Operation, Shape
from .pooling import Pooling
from .selection import Selector, suited_kinds
from .window import WindowSize

MAX_BOUND = 1024
"""How many operations, each at one shape, a library keeps ready to launch."""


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
        # Reading does not reorder this kind of cache, so a hit needs no lock.
        self._bound: FIFOCache[Hashable, BoundOperation] = FIFOCache(MAX_BOUND)
        self._lock = threading.Lock()

    @property
    def answers(self) -> dict[str, Answer]:
        """By config id, the configuration of each kernel launched so far, and where it came from."""
        return {bound.config_id: bound.launch.answer for bound in self._kept() if bound.launch}

    def problems(self) -> Iterator[Problem]:
        """Each kernel launched so far, on sample data: `tune` on these leaves winners that a tuner will find."""
        return (operation.sample() for operation in dict.fromkeys(bound.operation for bound in self._kept()))

    def run(
        self, kind: type[Operation], *arrays: Array, epilogue: str = "", out: Array | None = None, **options: Hashable
    ) -> Array:
        """Any operation, on its inputs and then the epilogue's operands. `options` go to its `for_arrays`."""
        if not (isinstance(kind, type) and issubclass(kind, Operation)):
            raise InputError(f"run takes a subclass of Operation, not {kind!r}")
        if len(arrays) < (count := kind.input_count):
            raise InputError(f"{kind.__name__} takes {count} input array(s), but got {len(arrays)}")
        return self._run(kind, (), arrays[:count], out, epilogue, arrays[count:], named=tuple(options.items()))

    def gemm(
        self, a: Array, b: Array | Constant, *operands: Array, epilogue: str = "", out: Array | None = None
    ) -> Array:
        """`a @ b`, for `a` of (..., m, k), and `b` of (k, n) or (..., k, n)."""
        if isinstance(b, Constant):
            return self._run(Gemm, (True,), (a, b._plain), out, epilogue, operands, (b._packed,))
        return self._run(Gemm, (), (a, b), out, epilogue, operands)

    def gemv(self, a: Array, x: Array, *, out: Array | None = None) -> Array:
        """Matrices of (..., m, k) times vectors of (..., k)."""
        return self._run(Gemv, (), (a, x), out)

    def elementwise(self, x: Array, *operands: Array, epilogue: str, out: Array | None = None) -> Array:
        """The epilogue alone, as one kernel."""
        return self._run(Elementwise, (), (x,), out, epilogue, operands)

    def im2col(
        self, images: Array, size: WindowSize, *, stride: int = 1, padding: int = 0, out: Array | None = None
    ) -> Array:
        """A matrix of (window positions, taps × channels)."""
        return self._run(Im2col, (size, stride, padding), (images,), out)

    def col2im(
        self,
        columns: Array,
        shape: Sequence[int],
        size: WindowSize,
        *,
        stride: int = 1,
        padding: int = 0,
        out: Array | None = None,
    ) -> Array:
        """Images of this shape, each pixel the sum of the elements that `im2col` would copy from it."""
        return self._run(Col2im, (tuple(shape), size, stride, padding), (columns,), out)

    def depthwise_im2col(
        self, images: Array, size: WindowSize, *, stride: int = 1, padding: int = 0, out: Array | None = None
    ) -> Array:
        """Matrices of (channels, window positions, taps), ready for `gemv`."""
        return self._run(DepthwiseIm2col, (size, stride, padding), (images,), out)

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
        return self._run(Depthwise, (stride, padding), (images, weights), out, epilogue, operands)

    def pooling(
        self, images: Array, mode: str, size: WindowSize, *, stride: int = 1, padding: int = 0, out: Array | None = None
    ) -> Array:
        """`max` or `average` pooling. Padding counts towards neither."""
        return self._run(Pooling, (mode, size, stride, padding), (images,), out)

    def _run(
        self,
        kind: type[Operation],
        options: tuple[Hashable, ...],
        inputs: tuple[Array, ...],
        out: Array | None,
        epilogue: str = "",
        operands: tuple[Array, ...] = (),
        packed: tuple[Array, ...] = (),
        named: tuple[tuple[str, Hashable], ...] = (),
    ) -> Array:
        tensors = inputs + operands + packed
        arrays = tensors if out is None else (*tensors, out)
        try:
            # The key holds all that the checks read, so they run once.
            forms = [(array.shape, array.strides, array.dtype, array.context) for array in arrays]
            key = (kind, options, named, epilogue, out is None, inputs[0].queue, *forms)
            bound = self._bound[key]
        except KeyError:
            bound = None
        except (AttributeError, TypeError):
            check_arrays(arrays)
            raise InputError(f"sizes must be whole numbers or tuples of them, not {options or dict(named)!r}") from None
        if bound is None:
            queue = check_arrays(arrays)
            keywords = {**dict(named), "dtype": inputs[0].dtype.name, "epilogue": Epilogue.parse(epilogue)}
            found = kind.for_arrays(*(x.shape for x in inputs), *options, **keywords)
            bound = self._keep(key, self._bind(queue, *found, operands, out))
        return bound(tensors, out)

    def _bind(
        self,
        queue: cl.CommandQueue,
        operation: Operation,
        result: Shape,
        operands: Sequence[Array],
        out: Array | None,
    ) -> BoundOperation:
        wanted, given = operation.epilogue.shapes(result), [operand.shape for operand in operands]
        if given != wanted:
            raise InputError(f"the epilogue takes operands of shapes {wanted}, but got {given}")
        if out is not None and out.shape != result:
            raise InputError(f"out must have the shape {result}, not {out.shape}")
        device = describe(queue.device)
        operation = operation.for_device(device)
        if isinstance(operation, Gemm):
            kinds = (self._selector.select(operation, device),) if self._selector else suited_kinds(operation, device)
            operation = replace(operation, kinds=kinds)
        return BoundOperation(self._tuner, queue, operation, result)

    def _keep(self, key: Hashable, bound: BoundOperation) -> BoundOperation:
        with self._lock:
            return self._bound.setdefault(key, bound)

    def _kept(self) -> list[BoundOperation]:
        with self._lock:
            return list(self._bound.values())
