"""Adds up the device time of a process's launches and transfers, in memory that does not grow with their number."""

import threading
import time
from collections import deque
from collections.abc import Hashable
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any

import pyopencl as cl

from tunekit.runtime.introspection import BuiltKernel
from tunekit.runtime.kernel_call import Ranges

_START, _END = cl.profiling_info.START, cl.profiling_info.END
_BATCH = 64
"""Events are read in batches of about this many."""
_SIZES_PER_KERNEL = 256
_LAST_WAIT_S = 2.0
_KEPT_QUEUES = 4
NEVER = float("inf")


@dataclass(slots=True, eq=False)
class Tally:
    count: int = 0
    timed: int = 0
    """How many of them `ns` covers."""
    ns: float = 0
    tick_ns: float | None = 1.0
    """The length of a tick of its device's timer. None if that tells no time."""

    @property
    def each_ms(self) -> float:
        return self.ns / 1e6 / (self.timed or 1)

    @property
    def total_ms(self) -> float:
        return self.each_ms * self.count


@dataclass(slots=True, eq=False)
class SizeRecord(Tally):
    ranges: Ranges | None = None
    """None where it stands for all further sizes, and for those that are not valid."""
    next_look: float = NEVER
    """The launch at which it is next considered for a capture."""


@dataclass(eq=False)
class KernelRecord:
    built: BuiltKernel
    has_context: bool
    """Intel's CPU runtime forgets a context once only its queues hold it."""
    by_ranges: dict[Hashable, SizeRecord] = field(default_factory=dict)
    tick_ns: float | None = 1.0
    others: SizeRecord = field(default_factory=SizeRecord)
    obstacle: str | None = None
    """What its first launch showed to rule tuning out, if anything."""

    def __post_init__(self) -> None:
        self.others.tick_ns = self.tick_ns

    def size(self, ranges: Ranges | None, first_look: float) -> SizeRecord:
        if ranges is None or (ranges not in self.by_ranges and len(self.by_ranges) >= _SIZES_PER_KERNEL):
            return self.others
        return self.by_ranges.setdefault(ranges, SizeRecord(tick_ns=self.tick_ns, ranges=ranges, next_look=first_look))


class Recorder:
    def __init__(self) -> None:
        self.kernels: dict[BuiltKernel, KernelRecord] = {}
        self.transfers, self.builds = Tally(), Tally()
        self.contexts: dict[cl.Device, cl.Context] = {}
        """The latest of each device. Older ones are let go, as a program may make a new one for each job."""
        self._queues = deque[cl.CommandQueue](maxlen=_KEPT_QUEUES)
        self._events: deque[tuple[Tally, Any, int]] = deque()
        self._room, self._lock, self._told = _BATCH, threading.Lock(), 0

    def note_queue(self, queue: cl.CommandQueue) -> None:
        """So that its last launches can be timed."""
        handle = cl.CommandQueue.from_int_ptr(queue.int_ptr)  # The program's own warns once its `with` has ended.
        if handle not in list(self._queues):
            self._queues.append(handle)

    def has_news(self) -> bool:
        """Since it was last asked."""
        told, self._told = self._told, sum(size.count for size in self._sizes())
        return told != self._told or bool(self._events)

    def time(self, tally: Tally, event: cl.Event, weight: int = 1) -> None:
        """Its time is added once it has completed. It stands for `weight` launches."""
        if tally.tick_ns:
            self._events.append((tally, event, weight))
        if len(self._events) > self._room:
            self.collect()

    def collect(self) -> bool:
        """Read the events that have completed. Returns whether that was all of them."""
        with self._lock:
            events, running = self._events, []
            for _ in range(len(events)):
                tally, event, weight = pair = events.popleft()
                try:
                    if event.command_execution_status > 0:
                        running.append(pair)
                    else:
                        ticks = max(event.get_profiling_info(_END) - event.get_profiling_info(_START), 0)
                        tally.ns += weight * ticks * (tally.tick_ns or 0)
                        tally.timed += weight
                except cl.Error:  # It failed, or its queue was made before profiling began.
                    pass
            events.extend(running)
            self._room = 2 * len(running) + _BATCH  # So that a deep queue is not scanned again and again.
            return not running

    def drain(self) -> None:
        """At the end: give the last launches a moment to complete. One may wait for an event that is never set."""
        for queue in list(self._queues):
            with suppress(cl.Error):
                queue.flush()
        deadline = time.perf_counter() + _LAST_WAIT_S
        while not self.collect() and time.perf_counter() < deadline:
            time.sleep(0.001)

    @property
    def kernel_ms(self) -> float:
        return sum(size.total_ms for size in self._sizes())

    def _sizes(self) -> list[SizeRecord]:
        return [size for each in list(self.kernels.values()) for size in (*list(each.by_ranges.values()), each.others)]
