"""Waits for the work that produces a launch's inputs, without hanging on a user event that is set later."""

import time
from collections.abc import Sequence

import pyopencl as cl

_PATIENCE_S = 2.0
_LEAST_PATIENCE_S = 0.05
_LONGEST_POLL_S = 0.005


class Pending:
    """OpenCL cannot tell whether a queue waits for a user event. So a long wait is given up, and sooner each time."""

    def __init__(self) -> None:
        self._patience_s = _PATIENCE_S
        self._stuck: dict[int, cl.Event] = {}

    def finish(self, queue: cl.CommandQueue, wait_for: Sequence[cl.Event]) -> bool:
        """Whether everything on the queue, and each of these events, has completed."""
        self._stuck = {handle: event for handle, event in self._stuck.items() if _running(event)}
        if queue.int_ptr in self._stuck:
            return False
        for event in filter(_running, wait_for):
            if event.command_type == cl.command_type.USER:
                return False
            event.command_queue.flush()
        events, began = [cl.enqueue_marker(queue), *wait_for], time.perf_counter()
        queue.flush()
        while running := [event for event in events if _running(event)]:
            waited_s = time.perf_counter() - began
            if waited_s > self._patience_s:
                self._patience_s = max(self._patience_s / 4, _LEAST_PATIENCE_S)
                self._stuck[queue.int_ptr] = running[0]
                return False
            time.sleep(min(waited_s / 8, _LONGEST_POLL_S))
        if any(event.command_execution_status < 0 for event in events):
            return False
        for event in events:  # Polling does not make their writes visible.
            event.wait()
        return True


def _running(event: cl.Event) -> bool:
    return bool(event.command_execution_status > cl.command_execution_status.COMPLETE)
