"""Starts, calls and kills worker processes, and keeps idle ones for the next search."""

import atexit
import os
import queue
import signal
import subprocess
import sys
import tempfile
import threading
from contextlib import AbstractContextManager, nullcontext, suppress
from enum import StrEnum
from typing import TYPE_CHECKING, Any

from tunekit.errors import DeviceError
from tunekit.measure import wire
from tunekit.measure.window import Window
from tunekit.opencl.outcomes import Lost
from tunekit.records import DeviceInfo, Status
from tunekit.source.isolation import search_path

if TYPE_CHECKING:
    from tunekit.measure.requests import BenchRequest, Reply

IDLE_S = 30.0
"""How long an unused worker, and the device memory of its context, is kept."""
START_S = 120.0
STOPPED = "the search was stopped"
_ANY_DEVICE = "?"
_PIPE_BYTES = 1 << 20
_LAST_WORDS_BYTES = 1000
"""How much of a dead worker's standard error is shown."""
_DRIVER_VARIABLES = ("PYOPENCL_", "OCL_", "POCL_", "CL_", "CUDA_", "GPU_", "HIP_", "ROCR_")


class Role(StrEnum):
    bench = "bench"
    builder = "builder"


_lock = threading.Lock()
_idle: dict["Worker", threading.Timer] = {}
_alive: set["Worker"] = set()


def _key(device: str, role: Role) -> object:
    """Equal where an idle worker can serve in place of a new one."""
    return device, role, sorted(item for item in os.environ.items() if item[0].startswith(_DRIVER_VARIABLES))


def can_reach(device: DeviceInfo) -> bool:
    """Another process cannot reach a sub-device, and a frozen application has no interpreter to start."""
    return bool(device.address and sys.executable) and not getattr(sys, "frozen", False)


class Worker:
    """A fresh interpreter that runs only tunekit's own module, so the user's script needs no `__main__` guard."""

    def __init__(self, device: str, role: Role) -> None:
        self.key, self._device = _key(device, role), device
        self._info: DeviceInfo | None = None
        self.owes_reply = self.is_killed = False
        self._errors = tempfile.TemporaryFile()  # noqa: SIM115 - closed with the process
        self._role = role
        window = Window() if role is Role.bench else None
        if window:
            self.window = window.data
        environment = {
            **os.environ,
            "PYTHONPATH": os.pathsep.join(search_path()),
            "PYOPENCL_NO_CACHE": "1",  # Its lock file would make builders queue, and outlive a killed one.
            "OPENBLAS_NUM_THREADS": "1",
            "TUNEKIT_RUN": "",  # It is no child of a program that is being run.
        }
        address, inherited = (window.address, window.descriptors) if window else ("", ())
        try:
            self._process = subprocess.Popen(
                [sys.executable, "-P", "-W", "ignore", "-m", "tunekit.measure.worker", device, address],
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=self._errors,
                env=environment,
                start_new_session=True,
                pass_fds=inherited,
            )
        except OSError as error:
            raise DeviceError(f"the worker process did not start: {error}") from None
        finally:
            if window:
                window.handed_over()
        if sys.platform == "linux":
            import fcntl

            with suppress(OSError):  # A user's allowance of large pipes can be used up.
                fcntl.fcntl(self._process.stdin, fcntl.F_SETPIPE_SZ, _PIPE_BYTES)  # type: ignore[arg-type]
        self._replies: queue.SimpleQueue[tuple[bool, Any]] = queue.SimpleQueue()
        _alive.add(self)
        threading.Thread(target=self._listen, name="tunekit-worker", daemon=True).start()

    @classmethod
    def acquire(cls, device: str, role: Role) -> "Worker":
        """An idle worker if there is one, or else a new one, which starts in the background."""
        keys = _key(device, role), _key(_ANY_DEVICE, role)
        with _lock:
            worker = next((w for key in keys for w in _idle if w.key == key and w in _alive), None)
            if worker:
                _idle.pop(worker).cancel()
                worker.key, worker._device = keys[0], device
        return worker or cls(device, role)

    @classmethod
    def start_early(cls, device: str) -> None:
        """Have a bench on its way for the next search."""
        if cls.idle(device, Role.bench):
            return
        with suppress(DeviceError, OSError):  # That search will meet the fault again, and tell of it.
            cls.acquire(device, Role.bench).release()

    @classmethod
    def start_builders_early(cls, count: int) -> None:
        """They load their modules while the bench starts, and are told their device once they are acquired."""
        with _lock:
            count -= sum(worker._role is Role.builder for worker in _idle)
        with suppress(DeviceError, OSError):
            for _ in range(count):
                cls(_ANY_DEVICE, Role.builder).release()

    @staticmethod
    def idle(device: str, role: Role) -> int:
        key = _key(device, role)
        with _lock:
            return sum(worker.key == key for worker in _idle)

    def release(self) -> None:
        """Hand back a worker that has no call in progress."""
        timer = threading.Timer(IDLE_S, self._retire)
        timer.daemon = True
        with _lock:
            _idle[self] = timer
        timer.start()

    @property
    def started(self) -> bool:
        return self._info is not None

    def ready(self, gate: AbstractContextManager[Any] | None = None) -> DeviceInfo:
        """Wait until it has reached its device. A builder opens it only once it holds `gate`."""
        if self._info is None:
            try:
                self.owes_reply = True
                if self._role is Role.bench:
                    self._info = self._reply(START_S)
                else:
                    self._reply(START_S)
                    with gate or nullcontext():
                        self._send(self._device)
                        self._info = self._reply(START_S)
            except Lost as lost:
                raise DeviceError(f"the worker process did not start: {lost.message}") from None
            except DeviceError as error:
                self._replies.put((False, error))
                raise
        return self._info

    def call(self, request: "BenchRequest[Reply]", timeout_s: float) -> "Reply":
        """After `Lost`, the worker is dead."""
        self._send(request)
        reply: Reply = self._reply(timeout_s)
        return reply

    def _send(self, message: object) -> None:
        assert self._process.stdin
        self.owes_reply = True
        with suppress(OSError, ValueError):  # If it has died, the listener says how.
            wire.send(self._process.stdin, message)

    def _reply(self, timeout_s: float) -> Any:
        try:
            done, value = self._replies.get(timeout=min(timeout_s, threading.TIMEOUT_MAX / 2))
        except queue.Empty:
            done, value = False, Lost(Status.timeout, f"not finished after {timeout_s:g} s")
        self.owes_reply = False
        if done:
            return value
        if isinstance(value, Lost):
            self.kill()
            self._process.wait()  # Until then, its kernel may still hold the device.
            self._replies.put((False, value))
        raise value

    def kill(self) -> None:
        self.is_killed = True
        if self._process.poll() is None:
            with suppress(OSError):
                if sys.platform == "win32":
                    self._process.kill()
                else:
                    os.killpg(self._process.pid, signal.SIGKILL)  # with any compiler that the driver started

    def _retire(self) -> None:
        with _lock:
            if _idle.pop(self, None):
                self.kill()

    def _listen(self) -> None:
        assert self._process.stdout and self._process.stdin
        with suppress(EOFError):
            while True:
                self._replies.put(wire.receive(self._process.stdout))
        _alive.discard(self)
        code = self._process.wait()
        self._errors.seek(max(self._errors.seek(0, os.SEEK_END) - _LAST_WORDS_BYTES, 0))
        last_words = self._errors.read().decode(errors="replace").strip()
        cause = signal.strsignal(-code) if code < 0 else f"exit status {code}"
        self._replies.put((False, Lost(Status.crashed, f"the process died ({cause})\n{last_words}".strip())))
        for stream in (self._errors, self._process.stdout, self._process.stdin):
            with suppress(OSError):
                stream.close()


@atexit.register
def _kill_all() -> None:
    for worker in list(_alive):
        worker.kill()


def _disown() -> None:
    """A forked child must leave its parent's workers alone."""
    global _lock
    _lock = threading.Lock()
    _idle.clear()
    _alive.clear()


if sys.platform != "win32":
    os.register_at_fork(after_in_child=_disown)
