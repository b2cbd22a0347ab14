"""A profiled queue whose commands run one at a time, though they are submitted in batches."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import lru_cache
from typing import Any

import pyopencl as cl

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


class Chain:
    """Each command waits for the one before it. Unchained, launches overlap and PoCL's times read 20× too long."""

    def __init__(self, context: cl.Context, device: cl.Device) -> None:
        self.context, self.device, self.queue = context, device, _queue_of(context, device)
        self._last: list[cl.Event] = []

    def then(self, enqueue: Callable[..., cl.Event], *args: Any, **options: Any) -> cl.Event:
        event = enqueue(self.queue, *args, wait_for=self._last, **options)
        self._last = [event]
        return event

    def launch(self, launcher: Launcher, plan: Plan) -> list[cl.Event]:
        """Raises `Failure` if the launch is refused."""
        launcher.aim(plan)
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
