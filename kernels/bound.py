"""One operation on one queue, safe to launch on any pyopencl arrays of its shapes."""

import threading
from collections.abc import Sequence
from typing import Any

import pyopencl as cl
from pyopencl.array import Array

from tunekit.errors import InputError
from tunekit.runtime import PreparedLaunch, Tuner

from .operation import Operation, Shape

_PARENT = cl.mem_info.ASSOCIATED_MEMOBJECT


class BoundOperation:
    """Binds tensors at each launch. The first launch asks the tuner for a configuration."""

    def __init__(self, tuner: Tuner, queue: cl.CommandQueue, operation: Operation, result: Shape) -> None:
        self._tuner, self._queue, self.operation, self._result = tuner, queue, operation, result
        self._lock = threading.Lock()
        self._rest: Sequence[Any] = ()
        self.launch: PreparedLaunch | None = None
        self.config_id = ""

    def __call__(self, tensors: Sequence[Array], out: Array | None) -> Array:
        if out is None:
            out = Array(self._queue, self._result, tensors[0].dtype, allocator=tensors[0].allocator)
        # A kernel takes arrays at the start of their buffers, and must not write where it has yet to read.
        elif out.offset:
            return self._copy(self(tensors, None), out)
        owner, buffers, pending = _owner(out.base_data), [out.base_data], out.events[:]
        for tensor in tensors:
            if tensor.offset or _owner(tensor.base_data) == owner:
                tensor = self._copy(tensor, Array(self._queue, tensor.shape, tensor.dtype))
            buffers.append(tensor.base_data)
            pending += tensor.events
        launch = self.launch or self._prepare(buffers, pending)
        # The launch waits for the array's earlier events, so it stands for them.
        out.events[:] = [launch(self._queue, *buffers, *self._rest, wait_for=pending)]
        return out

    def _prepare(self, buffers: Sequence[Any], pending: Sequence[cl.Event]) -> PreparedLaunch:
        operation = self.operation
        with self._lock:
            if self.launch is None:
                shapes = zip(buffers, (operation.output, *operation.tensors, *operation.packed), strict=True)
                problem = operation.describe(*(Array(self._queue, s, operation.dtype, data=b) for b, s in shapes))
                self._rest, self.config_id = problem.args[len(buffers) :], problem.config_id or ""
                self.launch = self._tuner.prepare(self._queue, problem, wait_for=pending)
            return self.launch

    def _copy(self, source: Array, target: Array) -> Array:
        ends: Any = (target.base_data, source.base_data)
        offsets: Any = {"dst_offset": target.offset, "src_offset": source.offset}
        pending = [*source.events, *target.events]
        target.add_event(cl.enqueue_copy(self._queue, *ends, byte_count=source.nbytes, wait_for=pending, **offsets))
        return target


def check_arrays(arrays: Sequence[Array]) -> cl.CommandQueue:
    """Refuses what the kernels cannot take, and returns the first array's queue."""
    for array in arrays:
        if not isinstance(array, Array):
            raise InputError(f"expected a pyopencl array, not {type(array).__name__}; use pyopencl.array.to_device")
        if not array.flags.c_contiguous:
            raise InputError(f"an array of shape {array.shape} and strides {array.strides} is not C-contiguous")
        if array.dtype != arrays[0].dtype or not array.dtype.isnative:
            raise InputError(f"the arrays must share one native dtype, but have {arrays[0].dtype} and {array.dtype}")
        if array.context != arrays[0].context:
            raise InputError("the arrays belong to different contexts")
    if arrays[0].queue is None:
        raise InputError("the first array has no queue; give it one with with_queue")
    return arrays[0].queue


def _owner(buffer: Any) -> int:
    """The handle of a buffer, or of its parent if it is a sub-buffer."""
    try:
        return int((buffer.get_info(_PARENT) or buffer).int_ptr)
    except AttributeError:
        raise InputError(f"the arrays must be held in buffers, not in {type(buffer).__name__}") from None
