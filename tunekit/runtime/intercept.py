"""Puts a tuner behind every launch that an unmodified pyopencl program makes."""

from typing import Any

import pyopencl as cl

from tunekit.opencl import unpatched
from tunekit.runtime import capture
from tunekit.runtime.builds import KernelBuild
from tunekit.runtime.kernel_call import KernelLaunch, WrapOptions
from tunekit.runtime.tuner import Tuner
from tunekit.runtime.wrapped import call_tuned

_UNTOLD = WrapOptions()
_BUILD, _BUILDS, _GIVEN, _EXPLICIT = "_tunekit_build", "_tunekit_builds", "_tunekit_arguments", "_tunekit_explicit"


class Interception:
    """Patches pyopencl for the rest of the process. What it knows of a kernel lives and dies with that kernel."""

    def __init__(self, tuner: Tuner) -> None:
        self._tuner = tuner
        self.explicit: set[str] = set()
        """The kernels that were launched with a local size of their own."""

    def install(self) -> None:
        kernel_type: Any = cl.Kernel
        call, set_arg, enqueue = unpatched.call, unpatched.set_arg, unpatched.enqueue_kernel

        def tuned_call(kernel: Any, queue: Any, global_size: Any, local_size: Any, *args: Any, **options: Any) -> Any:
            kernel.__dict__.pop(_GIVEN, None)  # This call replaces them.
            if build := self._build(kernel, queue, local_size):
                return call_tuned(build, kernel, queue, global_size, None, args, options)
            return call(kernel, queue, global_size, local_size, *args, **options)

        def tuned_enqueue(
            queue: Any,
            kernel: Any,
            global_work_size: Any,
            local_work_size: Any,
            global_work_offset: Any = None,
            wait_for: Any = None,
            g_times_l: bool = False,
            allow_empty_ndrange: bool = False,
        ) -> Any:
            size, offset = global_work_size, global_work_offset
            if (build := self._build(kernel, queue, local_work_size)) is None:
                return enqueue(queue, kernel, size, local_work_size, offset, wait_for, g_times_l, allow_empty_ndrange)
            events = list(wait_for or ())

            def with_sizes(whole: Any, local_size: Any) -> Any:
                return enqueue(queue, kernel, whole, local_size, offset, events, False, allow_empty_ndrange)

            if ranges := build.hit(size, None):
                return with_sizes(*ranges)
            given = vars(kernel).get(_GIVEN, {})
            return build.launch(KernelLaunch(kernel, queue, size, None, offset, events, given.copy, with_sizes))

        def noted_set_arg(kernel: Any, index: int, value: Any) -> None:
            set_arg(kernel, index, value)
            vars(kernel).setdefault(_GIVEN, {})[index] = capture.plain(value)

        def noted_set_args(kernel: Any, *args: Any) -> None:
            vars(kernel)[_GIVEN] = capture.set_arguments(kernel, args)

        kernel_type.__call__, kernel_type.set_arg, kernel_type.set_args = tuned_call, noted_set_arg, noted_set_args
        vars(cl)["enqueue_nd_range_kernel"] = tuned_enqueue

    def _build(self, kernel: Any, queue: Any, local_size: Any) -> KernelBuild | None:
        """None for a launch that is left as it is."""
        if not isinstance(kernel, cl.Kernel):
            return None
        notes = kernel.__dict__
        if local_size is not None:
            if _EXPLICIT not in notes:
                notes[_EXPLICIT] = True
                self.explicit.add(kernel.function_name)
            return None
        last, build = notes.get(_BUILD, (None, None))
        if queue is not last and isinstance(queue, cl.CommandQueue):
            _, build = notes[_BUILD] = (
                queue,
                self._tuner.builds.of(kernel, queue, _UNTOLD, notes.setdefault(_BUILDS, {})),
            )
        return build  # type: ignore[no-any-return]
