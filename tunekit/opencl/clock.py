"""Tests a device's timer against the wall clock, once in each process."""

import math
import time
from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import pyopencl as cl

from tunekit.opencl import unpatched
from tunekit.opencl.programs import check_kernels

_GLANCE, _CLOSE_LOOK = 1.25, 1.005
"""Commands are run until the length of a tick is known to within this factor."""
_MOST_S = 0.25
_FEWEST_COMMANDS = 4
_COARSEST_NS = 2_000_000
"""A timer that has not moved for so long could not time a launch."""
_SLACK = 1.1
"""A timer that may be this near to counting nanoseconds does count them."""
_LINGER_STEPS = 20_000
_tick_ns: dict[cl.Device, float | None] = {}


class _Reading(NamedTuple):
    """A command ended at `ticks` by the device's timer, and between the other two by the wall clock."""

    before_ns: int
    ticks: int
    after_ns: int


def tick_ns(context: cl.Context, device: cl.Device) -> float | None:
    """The nanoseconds in one tick of the device's timer, or None if that tells no time.

    The standard says 1. Apple silicon counts ticks of 125/3 ns (OpenMM's issue 2489), and rusticl 22.3 stamps every
    command 0, 1, 2 and 3.
    """
    if device not in _tick_ns:
        _tick_ns[device] = _calibrate(context, device)
    return _tick_ns[device]


def _calibrate(context: cl.Context, device: cl.Device) -> float | None:
    """A dozen tiny fills clear an honest timer, and need no build. Only kernels can convict one."""
    queue = cl.CommandQueue(context, device, cl.command_queue_properties.PROFILING_ENABLE)
    sink = cl.Buffer(context, cl.mem_flags.WRITE_ONLY, 4)
    bounds = _tick_bounds(partial(unpatched.fill_buffer, queue, sink, np.uint32(0), 0, 4), _GLANCE)
    if bounds and _allow_nanoseconds(*bounds):
        return 1.0
    linger = cl.Kernel(check_kernels(context, device).program, "linger")  # A search may be using the shared one.
    unpatched.set_args(linger, sink, np.uint32(_LINGER_STEPS))
    bounds = _tick_bounds(partial(unpatched.enqueue_kernel, queue, linger, (1,), (1,)), _CLOSE_LOOK)
    return bounds and (1.0 if _allow_nanoseconds(*bounds) else sum(bounds) / 2)


def _allow_nanoseconds(least: float, most: float) -> bool:
    return least / _SLACK <= 1 <= most * _SLACK


def _tick_bounds(submit: Callable[[], cl.Event], factor: float) -> tuple[float, float] | None:
    """The least and the most that a tick can last. None if the timer stands still."""
    submit().wait()  # The first may have to wake the device, or compile.
    if (anchor := _read(submit)) is None:
        return None
    least, most, count, deadline = 0.0, math.inf, 1, time.perf_counter() + _MOST_S
    while count < _FEWEST_COMMANDS or (most > factor * least and time.perf_counter() < deadline):
        if (reading := _read(submit)) is None:
            return None
        count += 1
        if (ticks := reading.ticks - anchor.ticks) > 0:
            least, most = (reading.before_ns - anchor.after_ns) / ticks, (reading.after_ns - anchor.before_ns) / ticks
        elif count >= _FEWEST_COMMANDS and reading.before_ns - anchor.after_ns > _COARSEST_NS:
            return None
        if 2 * (reading.after_ns - reading.before_ns) < anchor.after_ns - anchor.before_ns and most > _GLANCE * least:
            anchor = reading  # The host was held up during the old one, which blurs every bound.
    return (least, most) if least > 0 else None


def _read(submit: Callable[[], cl.Event]) -> _Reading | None:
    before_ns = time.perf_counter_ns()
    event: Any = submit()
    event.wait()
    after_ns = time.perf_counter_ns()
    try:
        start, end = (event.get_profiling_info(each) for each in (cl.profiling_info.START, cl.profiling_info.END))
    except cl.Error:
        return None
    return _Reading(before_ns, end, after_ns) if end >= start else None
