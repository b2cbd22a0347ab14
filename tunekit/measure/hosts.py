"""Where a bench runs: in a worker process that may be lost and replaced, or in the caller's context."""

import threading
from abc import ABC, abstractmethod
from typing import Any

from tunekit.errors import DeviceError
from tunekit.measure.process import Worker
from tunekit.opencl.outcomes import Lost
from tunekit.records import DeviceInfo


class Host(ABC):
    isolated: bool

    @abstractmethod
    def ready(self) -> DeviceInfo:
        """Reach the device, again if the bench was lost."""

    @abstractmethod
    def call(self, method: str, *args: object, timeout_s: float) -> Any:
        """Call a method of the `Bench`. Raises `Lost` if the bench, and all that was loaded into it, is gone."""

    def write(self, position: int, data: Any) -> None:
        """Send the bytes of a `Staged` argument."""
        self.call("write", position, 0, data, timeout_s=0)

    @abstractmethod
    def close(self) -> None:
        """Return promptly, even while another thread is in `call`."""


class WorkerHost(Host):
    isolated = True

    def __init__(self, device: str) -> None:
        self._device, self._lock = device, threading.Lock()
        self._worker: Worker | None = Worker.acquire(device, "bench")
        self._busy = self._closed = False

    def ready(self) -> DeviceInfo:
        return self._use(Worker.ready)  # type: ignore[no-any-return]

    def call(self, method: str, *args: object, timeout_s: float) -> Any:
        return self._use(lambda worker: worker.ready() and worker.call(method, *args, timeout_s=timeout_s))

    def write(self, position: int, data: Any) -> None:
        self._use(lambda worker: worker.write(position, data))

    def close(self) -> None:
        with self._lock:
            worker, self._worker, self._closed = self._worker, None, True
            busy = self._busy
        if worker and (busy or not worker.started):
            worker.kill()
        elif worker:
            try:
                worker.call("unload", timeout_s=5)
            except Lost:
                return
            worker.release()

    def _use(self, action: Any) -> Any:
        with self._lock:
            if self._closed:
                raise DeviceError("the search was stopped")
            worker = self._worker = self._worker or Worker.acquire(self._device, "bench")
            self._busy = True
        try:
            return action(worker)
        except Lost:
            self._worker = None
            raise
        except KeyboardInterrupt:  # It is still at work, and its reply would be taken for the next call's.
            self._worker = None
            worker.kill()
            raise
        finally:
            self._busy = False


class ContextHost(Host):
    """In the caller's process, so that it can read the caller's buffers. Nothing here survives a crash or a hang."""

    isolated = False

    def __init__(self, queue: Any, program: Any = None) -> None:
        from tunekit.opencl.bench import Bench

        self._queue = queue
        self._bench: Bench | None = Bench(queue.context, queue.device, program)

    def ready(self) -> DeviceInfo:
        self._queue.finish()  # Pending work may still be producing the inputs, and would disturb the timings.
        return self.call("describe", timeout_s=0)  # type: ignore[no-any-return]

    def call(self, method: str, *args: object, timeout_s: float) -> Any:
        if (bench := self._bench) is None:
            raise DeviceError("the search was stopped")
        try:
            return getattr(bench, method)(*args)
        except Lost as lost:
            raise DeviceError(f"tuning stopped: {lost.message}") from None

    def close(self) -> None:
        self._bench = None
