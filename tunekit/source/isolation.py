"""Runs the parser in a helper process, where no source can crash or stall the caller.

libclang overflows its stack on a long enough expression, and expands a macro bomb until memory runs out. Neither can
be foreseen from the text, nor interrupted in a thread. The helper starts on first use and leaves when it is idle.
"""

import atexit
import faulthandler
import os
import pickle
import signal
import sys
import threading
from collections.abc import Callable
from contextlib import suppress
from typing import TYPE_CHECKING, Any, TypeVar

from tunekit.source.code import NotUnderstood

if TYPE_CHECKING:
    from subprocess import Popen

CPU_SECONDS = 2.0
"""For one request. The largest real programs need a tenth of it."""
_WALL_SECONDS = 10.0
"""The only limit on Windows, and elsewhere one that a busy machine does not reach."""
_IDLE_SECONDS = 20.0
_MEMORY_BYTES = 2 << 30
_RECURSION_LIMIT = 3000
_ACCEPTED = b"+"
_MAIN = "import sys; sys.path += sys.argv[1:]; from tunekit.source import facts, isolation; isolation.serve()"
"""The analysis is loaded at once, while the caller may still be busy."""

_Result = TypeVar("_Result")


class _Helper:
    def __init__(self) -> None:
        self.lock = threading.Lock()
        self.process: Popen[bytes] | None = None

    def start(self) -> "Popen[bytes]":
        import subprocess  # The helper itself imports this module, and starts sooner without.

        if self.process and self.process.poll() is not None:  # Writing to it could end a caller that heeds SIGPIPE.
            self.stop()
        if getattr(sys, "frozen", False):  # Its executable is the application itself.
            raise NotUnderstood("a frozen application has no Python to run the parser in")
        if self.process is None:
            home = __file__.rsplit(os.sep, __name__.count(".") + 1)[0]
            # -S saves time, and keeps the hooks of the caller's site out of the helper.
            command = [sys.executable or "", "-S", "-P", "-c", _MAIN, home, *search_path()]
            pipe, quiet = subprocess.PIPE, subprocess.DEVNULL
            try:  # Unbuffered, so that a forked child holds no half-sent request to flush.
                self.process = subprocess.Popen(command, bufsize=0, stdin=pipe, stdout=pipe, stderr=quiet)
            except OSError as error:
                raise NotUnderstood(f"the parser's process cannot start: {error}") from None
        return self.process

    def ask(self, request: bytes) -> Any:
        for _ in range(2):  # The helper may be leaving just now, for being idle.
            process, accepted = self.start(), False
            assert process.stdin and process.stdout
            try:
                _send(process.stdin.fileno(), request)
                accepted = _read(process.stdout.fileno(), 1) == _ACCEPTED
                return pickle.loads(_receive(process.stdout.fileno()))
            except (OSError, EOFError):
                self.stop()
            except BaseException:  # Its late answer would be taken for that of the next request.
                self.stop()
                raise
            if accepted:
                raise NotUnderstood("it is too large or too deeply nested for the parser")
        raise NotUnderstood("the parser's process cannot start")

    def stop(self) -> None:
        process, self.process = self.process, None
        if process:
            with process:
                process.kill()

    def disown(self) -> None:
        """In a forked child, which must neither talk to its parent's helper nor end it."""
        process, self.process, self.lock = self.process, None, threading.Lock()
        if process:
            process.returncode = 0
            process.__exit__(None, None, None)


_helper = _Helper()
atexit.register(_helper.stop)
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_helper.disown)


def search_path() -> list[str]:
    """For a process of tunekit's own. The script's folder goes last, as it may hold a `queue.py` of its own."""
    return [str(folder) for folder in (*sys.path[1:], *sys.path[:1])]


def isolated(function: Callable[..., _Result], *arguments: object) -> _Result:
    """Calls a module's function in the helper. Raises `NotUnderstood` if that raises, crashes or takes too long."""
    request = pickle.dumps((function, arguments))
    with _helper.lock:
        answer: _Result | NotUnderstood = _helper.ask(request)
    if isinstance(answer, NotUnderstood):
        raise answer
    return answer


def start_parser() -> None:
    """Lets the helper start while the caller does other work. It returns at once."""
    with _helper.lock, suppress(NotUnderstood):
        _helper.start()


def serve() -> None:
    """The helper's main loop."""
    from tunekit.source import libclang

    signal.signal(signal.SIGINT, signal.SIG_IGN)
    sys.setrecursionlimit(_RECURSION_LIMIT)
    if sys.platform != "win32":
        import resource

        resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
        signal.signal(signal.SIGPROF, signal.SIG_DFL)
        with suppress(ValueError, OSError):  # macOS refuses it, as does a process with a lower limit.
            resource.setrlimit(resource.RLIMIT_AS, (_MEMORY_BYTES, _MEMORY_BYTES))
    with suppress(NotUnderstood):
        _ = libclang.clang.index
    requests, answers = sys.stdin.fileno(), os.dup(sys.stdout.fileno())
    os.dup2(sys.stderr.fileno(), sys.stdout.fileno())
    with suppress(EOFError, OSError):
        while True:
            _exit_after(_IDLE_SECONDS, 0)
            request = _receive(requests)
            _exit_after(_WALL_SECONDS, CPU_SECONDS)
            os.write(answers, _ACCEPTED)
            _send(answers, _answer(request))


def _exit_after(wall_seconds: float, cpu_seconds: float) -> None:
    """Neither clock needs the interpreter, which may be waiting for libclang."""
    faulthandler.dump_traceback_later(wall_seconds, exit=True)
    if sys.platform != "win32":
        signal.setitimer(signal.ITIMER_PROF, cpu_seconds)


def _answer(request: bytes) -> bytes:
    try:
        function, arguments = pickle.loads(request)
        return pickle.dumps(function(*arguments))
    except NotUnderstood as doubt:
        return pickle.dumps(doubt)
    except (RecursionError, MemoryError):
        return pickle.dumps(NotUnderstood("it is too large or too deeply nested for the parser"))
    except Exception as error:  # A construct that the analysis did not expect must not end the user's program.
        return pickle.dumps(NotUnderstood(f"the parser failed with {error!r}"))


def _send(descriptor: int, message: bytes) -> None:
    rest = memoryview(len(message).to_bytes(8) + message)
    while rest:
        rest = rest[os.write(descriptor, rest) :]


def _receive(descriptor: int) -> bytes:
    return _read(descriptor, int.from_bytes(_read(descriptor, 8)))


def _read(descriptor: int, count: int) -> bytes:
    data = bytearray()
    while len(data) < count:
        if not (more := os.read(descriptor, count - len(data))):
            raise EOFError
        data += more
    return bytes(data)
