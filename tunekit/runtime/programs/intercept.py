"""Patches pyopencl, so that every launch, transfer and build of an unmodified program passes through here."""

import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial, wraps
from typing import Any, Protocol

import pyopencl as cl
from pyopencl import CommandQueue

from tunekit.opencl import unpatched
from tunekit.runtime import introspection
from tunekit.runtime.builds import KernelBuild
from tunekit.runtime.kernel_call import KernelLaunch, Ranges
from tunekit.runtime.programs import queues
from tunekit.runtime.programs.recorder import KernelRecord, Recorder, SizeRecord
from tunekit.runtime.wrapped import call_tuned, described_call, in_work_items, known_decision

_KNOWN, _GIVEN = "_tunekit_known", "_tunekit_arguments"
"""What is noted on a kernel, and so lives and dies with it."""
_UNKNOWN = (None, None, None, None)
_TRANSFERS = ("enqueue_copy", "enqueue_fill_buffer", "enqueue_fill_image", "enqueue_map_buffer", "enqueue_map_image")
_ALL_TIMED, _THEN_EVERY = 64, 13
"""Unless every launch is timed: the first so many of a size are, and then one in so many."""


class LaunchHandler(Protocol):
    """What a run does with the launches that the interception meets."""

    recorder: Recorder
    times_every_launch: bool

    def meet(self, kernel: cl.Kernel, queue: cl.CommandQueue) -> tuple[KernelRecord, KernelBuild | None]:
        """The kernel's record, and its answers unless it is left as it is."""

    def look(
        self, record: KernelRecord, size: SizeRecord, launch: KernelLaunch, run: Callable[[], cl.Event]
    ) -> cl.Event:
        """Make a launch whose turn for a closer look has come."""

    def size_of(self, record: KernelRecord, launch: KernelLaunch) -> SizeRecord:
        """The record of this launch's global and local size."""


class Interception:
    def __init__(self, handler: LaunchHandler) -> None:
        self._handler, self._own = handler, threading.local()
        self._originals: list[tuple[Any, str, Any]] = []
        self._token, self._notes = object(), object()
        """They mark what this object has noted on a kernel: its record, and its arguments."""

    def install(self) -> None:
        introspection.keep_programs()
        self._patch(cl.Kernel, "__call__", self._calling())
        self._patch(cl, "enqueue_nd_range_kernel", self._enqueueing())
        self._patch(cl.Kernel, "set_arg", self._setting_one())
        self._patch(cl.Kernel, "set_args", self._setting_all())
        self._patch(cl, "CommandQueue", queues.CommandQueue)
        self._patch(cl.Program, "build", self._building(cl.Program.build))
        for name in _TRANSFERS:
            self._patch(cl, name, self._transferring(getattr(cl, name)))

    def uninstall(self) -> None:
        """A module that imported one of the patched functions by name keeps it, and it then only passes calls on."""
        while self._originals:
            setattr(*self._originals.pop())

    def forget(self) -> None:
        """Have every kernel met anew, as in a forked child."""
        self._token = object()

    @contextmanager
    def own_work(self) -> Iterator[None]:
        """Meanwhile, this thread's transfers are tunekit's and not the program's."""
        self._own.depth = getattr(self._own, "depth", 0) + 1
        try:
            yield
        finally:
            self._own.depth -= 1

    def _patch(self, owner: Any, name: str, replacement: Any) -> None:
        self._originals.append((owner, name, getattr(owner, name)))
        setattr(owner, name, replacement)

    def _known(self, kernel: Any, queue: Any) -> tuple[Any, Any, KernelRecord, KernelBuild | None]:
        kernel.__dict__[_KNOWN] = known = self._token, queue, *self._handler.meet(kernel, queue)
        return known

    def _given(self, kernel: Any) -> dict[int, Any]:
        """The arguments that have been set, by index. Those that an earlier run noted may be out of date."""
        owner, given = kernel.__dict__.get(_GIVEN, (None, None))
        if owner is not self._notes:
            kernel.__dict__[_GIVEN] = self._notes, (given := {})
        return given  # type: ignore[no-any-return]

    def _sample(self, size: SizeRecord, event: cl.Event) -> None:
        handler = self._handler
        if handler.times_every_launch or size.count <= _ALL_TIMED:
            handler.recorder.time(size, event)
        elif not size.count % _THEN_EVERY:
            handler.recorder.time(size, event, _THEN_EVERY)

    def _setting_one(self) -> Callable[..., None]:
        def set_arg(kernel: Any, index: int, value: Any) -> None:
            unpatched.set_arg(kernel, index, value)
            self._given(kernel)[index] = introspection.plain(value)

        return set_arg

    def _setting_all(self) -> Callable[..., None]:
        def set_args(kernel: Any, *args: Any) -> None:
            kernel.__dict__.pop(_GIVEN, None)
            kernel.__dict__[_GIVEN] = self._notes, introspection.set_arguments(kernel, args)

        return set_args

    def _calling(self) -> Callable[..., Any]:
        handler, plain = self._handler, unpatched.call

        def call(kernel: Any, queue: Any, global_size: Any, local_size: Any, *args: Any, **options: Any) -> Any:
            notes = kernel.__dict__
            notes.pop(_GIVEN, None)  # This call replaces them.
            token, last, record, build = notes.get(_KNOWN, _UNKNOWN)
            if queue is not last or token is not self._token:
                if not isinstance(queue, CommandQueue):
                    return plain(kernel, queue, global_size, local_size, *args, **options)
                _, _, record, build = self._known(kernel, queue)
            if options:
                global_size, local_size = in_work_items(global_size, local_size, options)
            try:
                size = record.by_ranges[global_size, local_size]
            except (KeyError, TypeError):
                size = handler.size_of(record, described_call(kernel, queue, global_size, local_size, args, options))
            size.count += 1
            if size.count >= size.next_look:
                given = kernel, queue, global_size, local_size
                run = (
                    partial(call_tuned, build, *given, args, options)
                    if build
                    else partial(plain, *given, *args, **options)
                )
                return handler.look(record, size, described_call(*given, args, options), run)
            if build:
                event = call_tuned(build, kernel, queue, global_size, local_size, args, options)
            else:
                event = plain(kernel, queue, global_size, local_size, *args, **options)
            self._sample(size, event)
            return event

        return call

    def _enqueueing(self) -> Callable[..., Any]:
        handler, plain = self._handler, unpatched.enqueue_kernel

        def enqueue_nd_range_kernel(
            queue: Any,
            kernel: Any,
            global_work_size: Any,
            local_work_size: Any,
            global_work_offset: Any = None,
            wait_for: Any = None,
            g_times_l: bool = False,
            allow_empty_ndrange: bool = False,
        ) -> Any:
            whole, local, offset = global_work_size, local_work_size, global_work_offset
            if not (self._originals and isinstance(kernel, cl.Kernel) and isinstance(queue, CommandQueue)):
                return plain(queue, kernel, whole, local, offset, wait_for, g_times_l, allow_empty_ndrange)
            token, last, record, build = kernel.__dict__.get(_KNOWN, _UNKNOWN)
            if queue is not last or token is not self._token:
                _, _, record, build = self._known(kernel, queue)
            options = {"global_offset": offset, "g_times_l": g_times_l}
            (whole, local), offset = in_work_items(whole, local, options), options["global_offset"]
            events, given = list(wait_for or ()), self._given(kernel)

            def with_sizes(whole: Any, local: Any) -> Any:
                return plain(queue, kernel, whole, local, offset, events, False, allow_empty_ndrange)

            def run() -> Any:
                if build and (ranges := build.hit(whole, local)):
                    return with_sizes(*ranges)
                if not build or len(given) != record.built.argument_count:  # Some were set where it could not see them.
                    return with_sizes(whole, local)
                if (decision := known_decision(build, whole, local, given, offset)) is None:
                    return build.launch(launch)
                if type(decision.runner) is Ranges:
                    return with_sizes(*decision.runner)
                return decision.runner.launch(queue, given, offset, events)

            launch = KernelLaunch(kernel, queue, whole, local, offset, events, given.copy, with_sizes)
            try:
                size = record.by_ranges[whole, local]
            except (KeyError, TypeError):
                size = handler.size_of(record, launch)
            size.count += 1
            if size.count >= size.next_look:
                return handler.look(record, size, launch, run)
            event = run()
            self._sample(size, event)
            return event

        return enqueue_nd_range_kernel

    def _building(self, build: Callable[..., Any]) -> Callable[..., Any]:
        @wraps(build)
        def timed(*args: Any, **options: Any) -> Any:
            self._handler.recorder.collect()  # Events keep their context alive, and this may be the next one.
            began, tally = time.perf_counter_ns(), self._handler.recorder.builds
            try:
                return build(*args, **options)
            finally:
                tally.count, tally.timed = tally.count + 1, tally.timed + 1
                tally.ns += time.perf_counter_ns() - began

        return timed

    def _transferring(self, transfer: Callable[..., Any]) -> Callable[..., Any]:
        @wraps(transfer)
        def timed(*args: Any, **options: Any) -> Any:
            result, recorder = transfer(*args, **options), self._handler.recorder
            event = result[1] if isinstance(result, tuple) else result
            if self._originals and isinstance(event, cl.Event) and not getattr(self._own, "depth", 0):
                recorder.transfers.count += 1
                # A second handle, as dropping the program's own waits for the copy, which the program may count on.
                recorder.time(recorder.transfers, cl.Event.from_int_ptr(event.int_ptr))
            return result

        return timed
