"""A problem built under one configuration in the caller's context, with the scratch buffers that it owns."""

from collections.abc import Collection
from typing import Any

import numpy as np
import pyopencl as cl

from tunekit.errors import DeviceError
from tunekit.measure.binaries import binaries
from tunekit.opencl.launcher import Launcher
from tunekit.opencl.program_cache import programs_of
from tunekit.problem.arguments import Scratch
from tunekit.runtime.request import Request
from tunekit.space.plan import Plan

_ZERO = np.zeros(1, np.uint8)


class Runner:
    """Raises `Failure` if the configuration cannot be built or launched. One thread at a time may use it."""

    def __init__(self, request: Request, plan: Plan) -> None:
        queue, args = request.queue, request.problem.args
        # The binary that the trials ran, if it is still at hand.
        identity, programs = request.subject.device.identity, programs_of(queue.context, queue.device)
        if (compiled := binaries.saved(identity, plan.build)) is None and plan.build.rewritten:
            binaries.put(identity, plan.build, compiled := programs.compile([plan.build], keep=True)[0])
            binaries.save(identity, plan.build)
        self.launcher = Launcher(programs.load(plan.build, compiled), plan, args, queue.device)
        self.launcher.aim(plan)
        self.names = tuple(launch.kernel for launch in plan.launches)
        owned: dict[Scratch, cl.Buffer] = {}
        self._scratch: dict[int, cl.Buffer] = {}
        self._zeroed: list[tuple[str, cl.Buffer]] = []
        """The buffers that must start from zero, each with the first step that uses it."""
        for launch in plan.launches:
            for position in launch.args:
                if isinstance(scratch := args[position], Scratch):
                    if scratch not in owned:
                        owned[scratch] = _allocate(queue.context, scratch)
                        self._zeroed += [(launch.kernel, owned[scratch])] * scratch.zeroed
                    self._scratch[position] = owned[scratch]
        self._last: tuple[cl.CommandQueue, cl.Event] | None = None

    def enqueue(
        self, queue: cl.CommandQueue, values: list[Any], wait_for: Any, only: Collection[str] | None
    ) -> cl.Event:
        """`values` are by position, and get the scratch buffers put in."""
        launcher = self.launcher
        if not self._scratch:
            launcher.bind(values, only)
            events = launcher.enqueue(queue, wait_for, only)
            return events[-1] if events else cl.enqueue_marker(queue, wait_for)
        for position, buffer in self._scratch.items():
            values[position] = buffer
        launcher.bind(values, only)  # First, so that a bad argument launches nothing.
        if self._last:  # Launches share the scratch buffers, so they must not overlap.
            if self._last[0] is not queue:
                self._last[0].flush()
            wait_for = [*(wait_for or ()), self._last[1]]
            cleared = [buffer for name, buffer in self._zeroed if only is None or name in only]
        else:
            cleared = list(self._scratch.values())
        for buffer in cleared:
            wait_for = [cl.enqueue_fill_buffer(queue, buffer, _ZERO, 0, buffer.size, wait_for)]
        events = launcher.enqueue(queue, wait_for, only)
        self._last = queue, events[-1] if events else cl.enqueue_marker(queue, wait_for)
        return self._last[1]


def _allocate(context: cl.Context, scratch: Scratch) -> cl.Buffer:
    try:
        return cl.Buffer(context, cl.mem_flags.READ_WRITE, scratch.nbytes)
    except cl.Error as error:
        raise DeviceError(f"the device cannot hold {scratch.nbytes:,} bytes of scratch: {error}") from None
