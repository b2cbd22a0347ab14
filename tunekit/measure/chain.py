"""A profiled queue whose commands run one at a time, though they are submitted in batches."""

import math
from collections.abc import Callable, Sequence
from functools import lru_cache
from pathlib import Path
from typing import Any

import numpy as np
import pyopencl as cl

from tunekit.measure.outcomes import Lost
from tunekit.records import Status


class Chain:
    """Each command waits for the one before it. Unchained, launches overlap and PoCL's times read 20× too long."""

    def __init__(self, context: cl.Context, device: cl.Device) -> None:
        flags = cl.command_queue_properties
        unordered = device.queue_properties & flags.OUT_OF_ORDER_EXEC_MODE_ENABLE
        self.context, self.device = context, device
        self.queue = cl.CommandQueue(context, device, flags.PROFILING_ENABLE | unordered)  # type: ignore[arg-type]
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


def elapsed_ms(events: Sequence[cl.Event], wall_s: float) -> float:
    """The time that these launches ran, or NaN if the timer claims more than the wall clock allows."""
    start, end = cl.profiling_info.START, cl.profiling_info.END
    try:
        spans = [event.get_profiling_info(end) - event.get_profiling_info(start) for event in events]
    except cl.Error as error:
        raise Lost(Status.crashed, f"the device reported a fault: {error}") from None
    return sum(spans) / 1e6 if min(spans) >= 0 and sum(spans) / 1e9 <= 2 * wall_s + 1e-3 else math.nan


@lru_cache(maxsize=4)
def check_program(context: cl.Context, device: cl.Device) -> cl.Program:
    """The kernels of digest.cl. A caller who knows the context early can have them built in advance."""
    options = ["-DCONTIGUOUS"] if device.type & cl.device_type.CPU else []
    source = Path(__file__).with_name("digest.cl").read_text(encoding="utf-8")
    return cl.Program(context, source).build(options, [device], cache_dir=False)  # type: ignore[arg-type]


class Digests:
    """Digests buffers on the device, so that an output seen before is recognised without reading it back."""

    def __init__(self, chain: Chain) -> None:
        self._chain, device = chain, chain.device
        program = check_program(chain.context, device)
        self._kernel, self.unpoison = cl.Kernel(program, "digest"), cl.Kernel(program, "unpoison")
        limit: Any = self._kernel.get_work_group_info(cl.kernel_work_group_info.WORK_GROUP_SIZE, device)
        self._group = 1 if device.type & cl.device_type.CPU else min(256, limit)
        self._groups = device.max_compute_units * 8
        self._sums: cl.Buffer | None = None
        self._count = 0
        self._masks = [np.void(b"\0" * skipped + b"\xff" * (16 - skipped)) for skipped in range(16)]

    def begin(self, most: int) -> None:
        """Make room for this many digests."""
        if self._sums is None or self._sums.size < 8 * most + 8:
            self._sums = cl.Buffer(self._chain.context, cl.mem_flags.READ_WRITE, max(16 * most, 4096))
        self._chain.then(cl.enqueue_fill_buffer, self._sums, np.uint64(0), 0, 8 * most + 8)
        self._count = 0

    def add(self, buffer: cl.Buffer, start: int, stop: int) -> int:
        """Enqueue a digest of these bytes; `stop` is a multiple of 16. Returns its index in `finish`'s list."""
        first, last, mask = np.uint64(start // 16), np.uint64(stop // 16), self._masks[start % 16]
        self._kernel.set_args(buffer, first, last, mask, self._sums, np.uint32(self._count))  # type: ignore[arg-type]
        self._chain.then(cl.enqueue_nd_range_kernel, self._kernel, (self._groups * self._group,), (self._group,))
        self._count += 1
        return self._count - 1

    def finish(self) -> list[int]:
        """Wait for everything in the chain."""
        assert self._sums is not None
        sums = np.empty(self._count + 1, np.uint64)
        self._chain.wait((sums, self._sums, 0))
        return sums.tolist()  # type: ignore[no-any-return]
