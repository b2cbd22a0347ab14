"""A pyopencl kernel whose local size, and source, the tuner chooses."""

import threading
from collections.abc import Sequence
from operator import mul
from typing import Any

import pyopencl as cl

from tunekit.errors import InputError
from tunekit.opencl import unpatched
from tunekit.runtime import capture
from tunekit.runtime.answers import Answer
from tunekit.runtime.builds import KernelBuild, KernelBuilds
from tunekit.runtime.choices import events_of
from tunekit.runtime.kernel_call import KernelLaunch, Ranges, WrapOptions, key_of, moves

_PLAIN_TYPES = "_tunekit_plain_types"
"""On a kernel: the lists of types in which its arguments reach the driver unconverted."""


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
            if local_size is not None and not self._told.rewrite:
                return self._call(queue, global_size, local_size, *args, **options)  # type: ignore[no-any-return]
            last, build = self._current
            if queue is not last:
                build = self._builds.of(self.kernel, queue, self._told, self._on_device)
                self._current = queue, build
            if (
                local_size is None
                and not options
                and type(global_size) is tuple
                and (ranges := build.settled.get(global_size))
            ):
                return self._call(queue, *ranges, *args)  # type: ignore[no-any-return]
            return call_tuned(build, self.kernel, queue, global_size, local_size, args, options)

    def answer(self, global_size: Sequence[int]) -> Answer | None:
        """What this size got at its latest call on the device last used, and why. None until it has been launched."""
        build: KernelBuild | None = self._current[1]
        return build.answer(tuple(global_size)) if build else None

    def __getattr__(self, name: str) -> Any:
        return getattr(object.__getattribute__(self, "kernel"), name)


def call_tuned(
    build: KernelBuild,
    kernel: cl.Kernel,
    queue: Any,
    global_size: Any,
    local_size: Any,
    args: Sequence[Any],
    options: dict[str, Any],
) -> cl.Event:
    """`kernel(queue, global_size, local_size, *args, **options)`, under the build's answer."""
    if options:
        if options.pop("g_times_l", False) and local_size is not None:  # Without a local size it means nothing.
            for_groups = (global_size, options.get("global_offset"))
            global_size, options["global_offset"] = (each and tuple(map(mul, each, local_size)) for each in for_groups)
        if options.get("wait_for") is not None:
            options["wait_for"] = list(options["wait_for"])
    if event := _guarded_hit(build, kernel, queue, global_size, local_size, args, options):
        return event
    if ranges := build.hit(global_size, local_size):
        return unpatched.call(kernel, queue, *ranges, *args, **options)  # type: ignore[no-any-return]

    def enqueue(whole: Any, local: Any) -> cl.Event:
        return unpatched.call(kernel, queue, whole, local, *args, **options)  # type: ignore[no-any-return]

    def arguments() -> dict[int, Any]:
        given = capture.set_arguments(kernel, args)
        if capture.passes_as_is(args, given):
            vars(kernel).setdefault(_PLAIN_TYPES, set()).add(tuple(map(type, args)))
        return given

    offset, events = options.get("global_offset"), events_of(args, options.get("wait_for"))
    return build.launch(KernelLaunch(kernel, queue, global_size, local_size, offset, events, arguments, enqueue))


def _guarded_hit(
    build: KernelBuild,
    kernel: cl.Kernel,
    queue: Any,
    global_size: Any,
    local_size: Any,
    args: Sequence[Any],
    options: dict[str, Any],
) -> cl.Event | None:
    """Launches it if its answer depends on its arguments, and these have been seen. They are read as they come."""
    if not build.watched or tuple(map(type, args)) not in kernel.__dict__.get(_PLAIN_TYPES, ()):
        return None
    offset = options.get("global_offset")
    try:
        choices = build.watched[global_size if local_size is None else (global_size, local_size)]
        decision = choices.latest = choices.settled[key_of(choices.watch, args, offset)]
    except (KeyError, TypeError):
        return None
    if type(runner := decision.runner) is Ranges:
        return unpatched.call(kernel, queue, *runner, *args, **options)  # type: ignore[no-any-return]
    unpatched.set_args(kernel, *args)  # The program may enqueue its own kernel later, counting on these.
    try:
        return runner.launch(queue, args, offset, options.get("wait_for"), moves(decision))  # type: ignore[no-any-return]
    except InputError:  # A number that pyopencl would have wrapped around.
        return None
