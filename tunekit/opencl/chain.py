"""A profiled queue whose commands run one at a time, though they are submitted in batches."""

import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cached_property, lru_cache, partial
from typing import Any

import pyopencl as cl

from tunekit.opencl import clock
from tunekit.opencl.launcher import Launcher
from tunekit.opencl.outcomes import Failure, Lost
from tunekit.records import Status
from tunekit.space.plan import Plan


@lru_cache(maxsize=4)
def _queue_of(context: cl.Context, device: cl.Device) -> cl.CommandQueue:
    """It outlives its search. Intel's CPU runtime can deadlock if an out-of-order queue goes just as its work ends."""
    flags = cl.command_queue_properties
    unordered = device.queue_properties & flags.OUT_OF_ORDER_EXEC_MODE_ENABLE
    return cl.CommandQueue(context, device, flags.PROFILING_ENABLE | unordered)  # type: ignore[arg-type]


class Timed(list[Any]):
    """The events of commands that are timed together."""

    tick_ns = 1.0
    wall_ms: float | None = None
    """Their time by the wall clock, on a device whose timer does not work."""


class Chain:
    """Each command waits for the one before it. Unchained, launches overlap and PoCL's times read 20× too long."""

    def __init__(self, context: cl.Context, device: cl.Device) -> None:
        self.context, self.device, self.queue = context, device, _queue_of(context, device)
        self._last: list[cl.Event] = []

    def then(self, enqueue: Callable[..., cl.Event], *args: Any, **options: Any) -> cl.Event:
        event = enqueue(self.queue, *args, wait_for=self._last, **options)
        self._last = [event]
        return event

    @cached_property
    def tick_ns(self) -> float | None:
        self.wait()
        with device_faults():
            return clock.tick_ns(self.context, self.device)

    def timed(self, submit: Callable[[], list[cl.Event]]) -> Timed:
        """Without a timer, the host waits before and after these commands, and so times them itself."""
        if tick_ns := self.tick_ns:
            events = Timed(submit())
            events.tick_ns = tick_ns
            return events
        self.wait()
        began, events = time.perf_counter(), Timed(submit())
        self.wait()
        events.wall_ms = (time.perf_counter() - began) * 1e3
        return events

    def launch(self, launcher: Launcher, plan: Plan) -> Timed:
        """Raises `Failure` if the launch is refused."""
        launcher.aim(plan)
        return self.timed(partial(self._enqueue, launcher))

    def _enqueue(self, launcher: Launcher) -> list[cl.Event]:
        try:
            events = launcher.enqueue(self.queue, self._last)
        except cl.Error as error:
            self._last = [cl.enqueue_marker(self.queue)]  # Earlier steps may be under way.
            raise Failure(Status.launch_failed, str(error)) from None
        self._last = events[-1:]
        return events

    def wait(self, read: tuple[Any, cl.Buffer, int] | None = None) -> None:
        """Finish all that was submitted, and with it fill the array in `read` from a buffer at an offset."""
        with device_faults():
            if read:
                self.then(cl.enqueue_copy, read[0], read[1], src_offset=read[2], is_blocking=True)
            elif self._last:
                cl.wait_for_events(self._last)


@contextmanager
def device_faults() -> Iterator[None]:
    """A command that failed while it ran may have spoilt its whole context."""
    try:
        yield
    except cl.Error as error:
        raise Lost(Status.crashed, f"the device reported a fault: {error}") from None
