"""Keeps a GPU from overtaking the host while a batch of short launches is submitted.

A GPU that has run dry stamps a launch's start and then waits for the rest of it to arrive, which adds microseconds of
the host's jitter. A user event could hold the queue instead, but releasing any object meanwhile is undefined.
"""

import time

import numpy as np
import pyopencl as cl

from tunekit.opencl import unpatched
from tunekit.opencl.chain import Chain, elapsed_ms
from tunekit.opencl.programs import check_kernels

SHORT_MS = 0.1
_LONGEST_S = 0.02


class HeadStart:
    def __init__(self, chain: Chain) -> None:
        self._chain, self._needed = chain, False
        self._kernel = check_kernels(chain.context, chain.device).linger
        self._sink = cl.Buffer(chain.context, cl.mem_flags.WRITE_ONLY, 4)
        self._step_s = self._began = 0.0
        self._command_s, self._commands = 1.5e-5, 1

    def expect(self, time_ms: float) -> None:
        """Launches will take about this long."""
        self._needed = time_ms < SHORT_MS and not self._chain.device.type & cl.device_type.CPU
        if self._needed and not self._step_s:
            began, event = time.perf_counter(), self._linger(20_000)
            self._chain.wait()
            self._step_s = elapsed_ms([event], time.perf_counter() - began) / 1e3 / 20_000
        self._needed &= self._step_s > 1e-10  # False with a broken timer

    def cover(self, commands: int) -> None:
        """Hold the device for as long as submitting this many commands should take."""
        if self._needed:
            self._linger(int(min((commands + 8) * self._command_s, _LONGEST_S) / self._step_s))
            self._chain.queue.flush()
        self._began, self._commands = time.perf_counter(), commands

    def submitted(self) -> None:
        self._command_s += ((time.perf_counter() - self._began) / (self._commands + 1) - self._command_s) / 2

    def _linger(self, steps: int) -> cl.Event:
        unpatched.set_args(self._kernel, self._sink, np.uint32(steps))
        return self._chain.then(unpatched.enqueue_kernel, self._kernel, (1,), (1,))
