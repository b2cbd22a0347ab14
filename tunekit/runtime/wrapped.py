"""A pyopencl kernel whose local size, and source, the tuner chooses."""

import threading
from collections.abc import Sequence
from itertools import zip_longest
from operator import index
from typing import Any

import pyopencl as cl

from tunekit.errors import InputError
from tunekit.opencl import unpatched
from tunekit.runtime import introspection
from tunekit.runtime.answers import Answer, Decision
from tunekit.runtime.builds import KernelBuild, KernelBuilds
from tunekit.runtime.choices import events_of
from tunekit.runtime.kernel_call import KernelLaunch, Ranges, WrapOptions, key_of

_PLAIN_TYPES = "_tunekit_plain_types"
"""On a kernel: the lists of types in which its arguments reach the driver unconverted."""


class TunedKernel:
    """Called like a pyopencl kernel, from any thread. Other attributes are the kernel's own."""

    __slots__ = ("_builds", "_declared", "_on_device", "_program", "_state", "kernel")

    def __init__(self, kernel: cl.Kernel, builds: KernelBuilds, declared: WrapOptions) -> None:
        self.kernel, self._builds, self._declared = kernel, builds, declared
        self._program = introspection.program_of(kernel)  # Keeps it alive.
        self._on_device: dict[object, KernelBuild] = {}
        self._state: tuple[Any, ...] = threading.Lock(), None, None, unpatched.call.__get__(kernel), kernel
        """The lock, the last queue, its build, pyopencl's call and the kernel. A hit reads them as one attribute, as
        attributes are slow in a class with `__getattr__`.
        """

    def __call__(
        self, queue: cl.CommandQueue, global_size: Sequence[int], local_size: Any, *args: Any, **options: Any
    ) -> cl.Event:
        lock, last, build, call, kernel = self._state
        with lock:
            if queue is not last:
                if local_size is not None and not self._declared.rewrite:
                    return call(queue, global_size, local_size, *args, **options)  # type: ignore[no-any-return]
                build = self._move_to(queue)
            if local_size is not None:
                if not build.declared.rewrite:
                    return call(queue, global_size, local_size, *args, **options)  # type: ignore[no-any-return]
            elif not options and type(global_size) is tuple and (ranges := build.settled.get(global_size)):
                return call(queue, *ranges, *args)  # type: ignore[no-any-return]
            if options:
                global_size, local_size = in_work_items(global_size, local_size, options)
            return call_tuned(build, kernel, queue, global_size, local_size, args, options)

    def _move_to(self, queue: cl.CommandQueue) -> KernelBuild:
        if (place := (queue.context, queue.device)) not in self._on_device:
            built = introspection.describe_kernel(self.kernel, queue.device)
            self._on_device[place] = self._builds.of(built, queue, self._declared)
        lock, _, _, call, kernel = self._state
        self._state = lock, queue, self._on_device[place], call, kernel
        return self._on_device[place]

    def answer(self, global_size: Sequence[int]) -> Answer | None:
        """What this size got at its latest call on the device last used, and why. None until it has been launched."""
        build: KernelBuild | None = self._state[2]
        return build.answer(tuple(global_size)) if build else None

    def __getattr__(self, name: str) -> Any:
        return getattr(object.__getattribute__(self, "kernel"), name)


def in_work_items(global_size: Any, local_size: Any, options: dict[str, Any]) -> tuple[Any, Any]:
    """Both sizes in work-items, where pyopencl's `g_times_l` gives the global size in groups.

    It takes that flag out of `options`, and makes their `wait_for` a list, which can be read twice.
    """
    if options.pop("g_times_l", False) and local_size is not None:  # Without a local size it means nothing.
        # With it, either size may have fewer axes than the other.
        axes = list(zip_longest(map(index, global_size), map(index, local_size), fillvalue=1))
        global_size, local_size = tuple(groups * items for groups, items in axes), tuple(items for _, items in axes)
        if (offset := options.get("global_offset")) is not None and len(offset) == len(axes):
            options["global_offset"] = tuple(index(at) * items for at, items in zip(offset, local_size, strict=True))
    if options.get("wait_for") is not None:
        options["wait_for"] = list(options["wait_for"])
    return global_size, local_size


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
    if build.watched and (*map(type, args),) in kernel.__dict__.get(_PLAIN_TYPES, ()):
        offset, events = (options.get("global_offset"), options.get("wait_for")) if options else (None, None)
        if decision := known_decision(build, global_size, local_size, args, offset):
            if type(runner := decision.runner) is Ranges:
                return unpatched.call(kernel, queue, *runner, *args, **options)  # type: ignore[no-any-return]
            unpatched.set_args(kernel, *args)  # The program may enqueue its own kernel later, counting on these.
            try:
                return runner.launch(queue, args, offset, events)  # type: ignore[no-any-return]
            except InputError:  # A number that pyopencl would have wrapped around.
                pass
    if ranges := build.hit(global_size, local_size):
        return unpatched.call(kernel, queue, *ranges, *args, **options)  # type: ignore[no-any-return]
    return build.launch(described_call(kernel, queue, global_size, local_size, args, options))


def described_call(
    kernel: cl.Kernel, queue: Any, global_size: Any, local_size: Any, args: Sequence[Any], options: dict[str, Any]
) -> KernelLaunch:
    def enqueue(whole: Any, local: Any) -> cl.Event:
        return unpatched.call(kernel, queue, whole, local, *args, **options)  # type: ignore[no-any-return]

    def arguments() -> dict[int, Any]:
        given = introspection.set_arguments(kernel, args)
        if introspection.passes_as_is(args, given):
            vars(kernel).setdefault(_PLAIN_TYPES, set()).add(tuple(map(type, args)))
        return given

    offset, events = options.get("global_offset"), events_of(args, options.get("wait_for"))
    return KernelLaunch(kernel, queue, global_size, local_size, offset, events, arguments, enqueue)


def known_decision(build: KernelBuild, global_size: Any, local_size: Any, values: Any, offset: Any) -> Decision | None:
    """Where the answer depends on the arguments, and these have been seen. `values` are what the indices are given."""
    try:
        choices = build.watched[global_size if local_size is None else (global_size, local_size)]
        decision: Decision = choices.settled[
            choices.watch.key(values) if offset is None else key_of(choices.watch, values, offset)
        ]
    except (KeyError, TypeError):
        return None
    choices.latest = decision
    return decision
