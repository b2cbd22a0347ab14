"""Launches one configuration again and again, on a thread of its own, while an observer watches the device."""

import math
import statistics
import threading
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from itertools import pairwise

import pyopencl as cl

from tunekit.opencl.chain import Chain, device_faults
from tunekit.opencl.timing import Enqueue, elapsed_ms

_BATCH_MS, _MOST_IN_A_BATCH = 6.0, 128
"""One batch is submitted while the one before it runs, so the device never waits and stops soon when told."""
_MOST_PAUSED = 0.04
_YIELD_EVERY_S, _YIELD_S = 0.02, 1e-4
"""With short kernels, the loop lets go of the GIL only for instants. A thread that waits for it then neither gets it
nor times out and demands it: the request to stop went unheard for 30 s on PoCL."""


class Repeater:
    """Nothing else may use the chain until `stop` has returned."""

    def __init__(self, chain: Chain, enqueue: Enqueue) -> None:
        """It returns once the first launch has ended."""
        self._chain, self._enqueue = chain, enqueue
        self._stopping, self._is_timed, self._times_ms = threading.Event(), threading.Event(), list[float]()
        self._ends_ns: list[int] = []
        began, first = time.perf_counter(), enqueue()
        chain.wait()
        first_ms = elapsed_ms(first, time.perf_counter() - began)
        count = min(math.ceil(_BATCH_MS / first_ms), _MOST_IN_A_BATCH) if first_ms > 0 else 1
        with_thread = ThreadPoolExecutor(1, "tunekit-repeat")
        self._running = with_thread.submit(self._repeat, count)
        self._running.add_done_callback(lambda _: self._is_timed.set())
        with_thread.shutdown(wait=False)

    def time_ms(self) -> float:
        """The median so far; NaN if the timer gave nothing valid."""
        self._is_timed.wait()
        if self._running.done():
            self._running.result()
        return statistics.median([time_ms for time_ms in self._times_ms if time_ms > 0] or [math.nan])

    def stop(self) -> bool:
        """Returns whether the load was steady, or raises the `Failure` of a launch.

        The device runs dry for a while when the host stalls, as it does while another process opens an NVIDIA context.
        """
        self._is_timed.wait()
        self._stopping.set()
        self._running.result()
        periods = [later - earlier for earlier, later in pairwise(self._ends_ns)]
        return not periods or len(periods) * statistics.median(periods) >= (1 - _MOST_PAUSED) * sum(periods)

    def _repeat(self, count: int) -> None:
        began, earlier = time.perf_counter(), list[cl.Event]()
        yielded = began
        try:
            while not self._stopping.is_set():
                last = [self._enqueue() for _ in range(count)][-1]
                with device_faults():
                    self._chain.queue.flush()
                    if earlier:
                        cl.wait_for_events(earlier)
                        self._times_ms.append(elapsed_ms(earlier, time.perf_counter() - began))
                        self._ends_ns.append(earlier[-1].profile.end if self._chain.tick_ns else time.monotonic_ns())
                        self._is_timed.set()
                earlier = last
                if time.perf_counter() - yielded > _YIELD_EVERY_S:
                    self._stopping.wait(_YIELD_S)
                    yielded = time.perf_counter()
        finally:
            self._chain.wait()


def after(prepare: Callable[[], object], enqueue: Enqueue) -> Enqueue:
    """The launch, with untimed commands before it."""

    def both() -> list[cl.Event]:
        prepare()
        return enqueue()

    return both
