"""Times trials. Every time that a search, a check or a race uses comes from here."""

import math
import time
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import numpy as np
import pyopencl as cl

from tunekit.opencl import unpatched
from tunekit.opencl.chain import Chain, Timed, device_faults
from tunekit.opencl.outcomes import Failure
from tunekit.opencl.programs import check_kernels

Enqueue = Callable[[], list[cl.Event]]
"""Submits one configuration's kernels to the chain, or raises `Failure`."""

_SHORT_MS = 0.1
"""A GPU finishes shorter launches than this sooner than the host can submit them."""
_LONGEST_HOLD_S = 0.02
_GAUGE_STEPS = 20_000
_SPARE_COMMANDS = 8
_FIRST_COMMAND_S = 1.5e-5
"""What submitting one command is taken to cost, until that has been measured."""
_LEAST_STEP_S = 1e-10
"""A timer that says less for one step of the holding kernel is broken."""


def _nothing() -> None:
    pass


class Timer:
    """Gives the host a head start on batches of short launches, with a kernel that holds the GPU meanwhile.

    A GPU that has run dry stamps a launch's start and then waits for the rest of it to arrive, which adds
    microseconds of the host's jitter. A user event could hold the queue instead, but releasing any object meanwhile
    is undefined.
    """

    def __init__(self, chain: Chain) -> None:
        self._chain, self._holds = chain, False
        self.evict: Callable[[], None] | None = None
        """If set, it comes last before each timed launch."""
        self._linger = check_kernels(chain.context, chain.device).linger
        self._sink = cl.Buffer(chain.context, cl.mem_flags.WRITE_ONLY, 4)
        self._step_s, self._command_s = 0.0, _FIRST_COMMAND_S

    def expect(self, time_ms: float) -> None:
        """Launches will take about this long."""
        self._holds = False
        if time_ms < _SHORT_MS and self._chain.tick_ns and not self._chain.device.type & cl.device_type.CPU:
            gauge = partial(self._chain.timed, lambda: [self._hold(_GAUGE_STEPS)])
            self._step_s = self._step_s or self.time_one(gauge) / 1e3 / _GAUGE_STEPS
            self._holds = self._step_s > _LEAST_STEP_S

    def time(
        self,
        batch: Sequence[Enqueue],
        before_each: Callable[[], object] = _nothing,
        after_each: Callable[[], object] = _nothing,
        after_all: Callable[[], object] = _nothing,
        commands_each: int = 1,
    ) -> list[float | Failure]:
        """Submit the batch, wait once, and give each launch's milliseconds. The callbacks submit untimed commands."""
        began, commands = time.perf_counter(), len(batch) * commands_each
        if self._holds:
            self._hold(int(min((commands + _SPARE_COMMANDS) * self._command_s, _LONGEST_HOLD_S) / self._step_s))
            self._chain.queue.flush()
        submitting, submitted = time.perf_counter(), list[list[cl.Event] | Failure]()
        for enqueue in batch:
            before_each()
            if self.evict:
                self.evict()
            try:
                submitted.append(enqueue())
            except Failure as failure:
                submitted.append(failure)
            after_each()
        if self._holds:  # Before `after_all`, which may wait for the hold itself.
            self._command_s += ((time.perf_counter() - submitting) / (commands + 1) - self._command_s) / 2
        after_all()
        self._chain.wait()
        wall_s = time.perf_counter() - began
        return [each if isinstance(each, Failure) else elapsed_ms(each, wall_s) for each in submitted]

    def time_one(self, enqueue: Enqueue, after: Callable[[], object] = _nothing) -> float:
        (outcome,) = self.time([enqueue], after_all=after)
        if isinstance(outcome, Failure):
            raise outcome
        return outcome

    def _hold(self, steps: int) -> cl.Event:
        unpatched.set_args(self._linger, self._sink, np.uint32(steps))
        return self._chain.then(unpatched.enqueue_kernel, self._linger, (1,), (1,))


def elapsed_ms(events: Sequence[Any], wall_s: float) -> float:
    """The time that these launches ran, or NaN if the timer claims more than the wall clock allows."""
    assert isinstance(events, Timed)
    if events.wall_ms is not None:
        return events.wall_ms
    start, end = cl.profiling_info.START, cl.profiling_info.END
    with device_faults():
        spans: list[int] = [event.get_profiling_info(end) - event.get_profiling_info(start) for event in events]
    time_ms = sum(spans) * events.tick_ns / 1e6
    return time_ms if min(spans) >= 0 and time_ms / 1e3 <= 2 * wall_s + 1e-3 else math.nan
