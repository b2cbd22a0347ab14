"""Where a bench runs: in a worker process that may be lost and replaced, or in the caller's context."""

import threading
from abc import ABC, abstractmethod
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Any

import numpy as np

from tunekit.errors import DeviceError
from tunekit.measure.process import STOPPED, Role, Worker
from tunekit.measure.requests import BenchRequest, Reply, Unload, Write
from tunekit.measure.staging import Reader
from tunekit.measure.window import WINDOW_BYTES
from tunekit.opencl.outcomes import Failure, Lost
from tunekit.records import DeviceInfo

_UNLOAD_S, _WRITE_S = 5.0, 120.0


class Host(ABC):
    @abstractmethod
    def ready(self) -> DeviceInfo:
        """Reach the device, again if the bench was lost."""

    @abstractmethod
    def call(self, request: BenchRequest[Reply], timeout_s: float) -> Reply:
        """Raises `Lost` if the bench, and all that was loaded into it, is gone."""

    @abstractmethod
    def write(self, block: int, nbytes: int, read: Reader) -> None:
        """Send the bytes of one of the loaded workload's blocks."""

    @abstractmethod
    def close(self) -> None:
        """Return promptly, even while another thread is in `call`."""


class WorkerHost(Host):
    def __init__(self, device: str) -> None:
        self._device, self._lock = device, threading.Lock()
        self._worker: Worker | None = Worker.acquire(device, Role.bench)
        self._busy = self._closed = False

    def ready(self) -> DeviceInfo:
        with self._using() as worker:
            return worker.ready()

    def call(self, request: BenchRequest[Reply], timeout_s: float) -> Reply:
        with self._using() as worker:
            worker.ready()
            return worker.call(request, timeout_s)

    def write(self, block: int, nbytes: int, read: Reader) -> None:
        with self._using() as worker:
            for offset, count in _pieces(nbytes):
                read(worker.window[:count], offset)
                worker.call(Write(block, offset, count), _WRITE_S)

    def close(self) -> None:
        with self._lock:
            worker, self._worker, self._closed = self._worker, None, True
            busy = self._busy
        if worker and (busy or not worker.started):
            worker.kill()
        elif worker:
            try:
                worker.call(Unload(), _UNLOAD_S)
            except Lost:
                return
            worker.release()

    @contextmanager
    def _using(self) -> Iterator[Worker]:
        with self._lock:
            if self._closed:
                raise DeviceError(STOPPED)
            worker = self._worker = self._worker or Worker.acquire(self._device, Role.bench)
            self._busy = True
        try:
            yield worker
        except Lost:
            self._worker = None
            if self._closed:  # The kernel under way is not to blame.
                raise DeviceError(STOPPED) from None
            raise
        except BaseException:
            if worker.owes_reply:  # As after Ctrl-C. Its reply would be taken for the next call's.
                self._worker = None
                worker.kill()
            raise
        finally:
            self._busy = False


class ContextHost(Host):
    """In the caller's process and context. Nothing here survives a crash or a hang."""

    def __init__(self, queue: Any) -> None:
        from tunekit.opencl.bench import Bench

        self._queue = queue
        self._bench: Bench | None = Bench(queue.context, queue.device)

    def ready(self) -> DeviceInfo:
        from tunekit.devices import describe

        return describe(self._queue.device)

    def call(self, request: BenchRequest[Reply], timeout_s: float) -> Reply:
        if (bench := self._bench) is None:
            raise DeviceError(STOPPED)
        try:
            return request.serve(bench)
        except Lost as lost:
            raise DeviceError(f"tuning stopped: {lost.message}") from None

    def write(self, block: int, nbytes: int, read: Reader) -> None:
        for offset, count in _pieces(nbytes):
            read(piece := np.empty(count, np.uint8), offset)
            self.call(Write(block, offset, count, piece), _WRITE_S)

    def close(self) -> None:
        bench, self._bench = self._bench, None
        with suppress(Failure):  # After a cancellation, its thread may still be launching.
            if bench:
                bench.stop_repeating()


def _pieces(nbytes: int) -> Iterator[tuple[int, int]]:
    return ((offset, min(WINDOW_BYTES, nbytes - offset)) for offset in range(0, nbytes, WINDOW_BYTES))
