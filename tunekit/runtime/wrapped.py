"""A pyopencl kernel whose local size the tuner chooses."""

import threading
from collections.abc import Sequence
from functools import partial
from typing import Any

import pyopencl as cl

from tunekit.opencl import unpatched
from tunekit.runtime import capture
from tunekit.runtime.answers import Answer
from tunekit.runtime.builds import KernelBuild, KernelBuilds, KernelLaunch, WrapOptions
from tunekit.runtime.choices import events_of


class TunedKernel:
    """Called like a pyopencl kernel, from any thread. Other attributes are the kernel's own."""

    __slots__ = ("_builds", "_call", "_current", "_lock", "_on_device", "_program", "_told", "kernel")

    def __init__(self, kernel: cl.Kernel, builds: KernelBuilds, told: WrapOptions) -> None:
        self.kernel, self._builds, self._told = kernel, builds, told
        self._call: Any = unpatched.call.__get__(kernel)
        self._program = capture.program_of(kernel)  # Keeps it alive.
        self._lock = threading.Lock()
        self._on_device: dict[int, KernelBuild] = {}
        self._current: tuple[Any, Any] = (None, None)
        """The last queue, and the build on its device."""

    def __call__(
        self, queue: cl.CommandQueue, global_size: Sequence[int], local_size: Any, *args: Any, **options: Any
    ) -> cl.Event:
        with self._lock:
            if local_size is not None:
                return self._call(queue, global_size, local_size, *args, **options)  # type: ignore[no-any-return]
            last, build = self._current
            if queue is not last:
                build = self._builds.of(self.kernel, queue.device, self._told, self._on_device)
                self._current = queue, build
            if not options:
                try:
                    whole, local_size = build.settled[global_size]
                except (KeyError, TypeError):
                    pass
                else:
                    return self._call(queue, whole, local_size, *args)  # type: ignore[no-any-return]
            return call_tuned(build, self.kernel, queue, global_size, args, options)

    def answer(self, global_size: Sequence[int]) -> Answer | None:
        """What this size got at its latest call on the device last used, and why. None until it has been launched."""
        build: KernelBuild | None = self._current[1]
        return build.answer(tuple(global_size)) if build else None

    def __getattr__(self, name: str) -> Any:
        return getattr(object.__getattribute__(self, "kernel"), name)


def call_tuned(
    build: KernelBuild, kernel: cl.Kernel, queue: Any, global_size: Any, args: Sequence[Any], options: dict[str, Any]
) -> cl.Event:
    """`kernel(queue, global_size, None, *args, **options)`, under the build's answer."""
    options.pop("g_times_l", None)  # It means nothing without a local size, and would scale the range by ours.
    if options.get("wait_for") is not None:
        options["wait_for"] = list(options["wait_for"])

    def enqueue(whole: Any, local_size: Any) -> cl.Event:
        return unpatched.call(kernel, queue, whole, local_size, *args, **options)  # type: ignore[no-any-return]

    if ranges := build.hit(global_size):
        return enqueue(*ranges)
    events, arguments = events_of(args, options.get("wait_for")), partial(capture.set_arguments, kernel, args)
    return build.launch(
        global_size, KernelLaunch(kernel, queue, options.get("global_offset"), events, arguments, enqueue)
    )
