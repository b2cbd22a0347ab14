"""A profiled queue whose commands run one at a time, though they are submitted in batches."""

import math
from collections.abc import Callable, Sequence
from functools import lru_cache
from typing import Any

import pyopencl as cl

from tunekit.opencl.outcomes import Lost
from tunekit.records import Status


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

    def wait(self, read: tuple[Any, cl.Buffer, int] | None = None) -> None:
        """Finish all that was submitted, and with it fill the array in `read` from a buffer at an offset."""
        try:
            if read:
                self.then(cl.enqueue_copy, read[0], read[1], src_offset=read[2], is_blocking=True)
            elif self._last:
                cl.wait_for_events(self._last)
        except cl.Error as error:
            raise Lost(Status.crashed, f"the device reported a fault: {error}") from None


def elapsed_ms(events: Sequence[Any], wall_s: float) -> float:
    """The time that these launches ran, or NaN if the timer claims more than the wall clock allows."""
    start, end = cl.profiling_info.START, cl.profiling_info.END
    try:
        spans: list[int] = [event.get_profiling_info(end) - event.get_profiling_info(start) for event in events]
    except cl.Error as error:
        raise Lost(Status.crashed, f"the device reported a fault: {error}") from None
    return sum(spans) / 1e6 if min(spans) >= 0 and sum(spans) / 1e9 <= 2 * wall_s + 1e-3 else math.nan
