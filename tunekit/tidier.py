"""Tidies up after a process that is killed outright, and so can run nothing of its own.

The process notes in a nameless file what would have to be done. A shell in a session of its own waits for a pipe from
the process to close, and starts Python only if a note is then left. So it costs one shell for each process, and no
wake-up for a note.
"""

import json
import os
import sys
import threading
from collections.abc import Callable
from contextlib import AbstractContextManager, ExitStack, suppress
from importlib import import_module
from pathlib import Path

_WAIT = """
trap '' HUP INT TERM
exec 3<&0 4<&1 >/dev/null
{ read -r nothing <&3; read -r notes <&4 && [ "$notes" != "[]" ] && exec "$TIDY_WITH" -SPc "$TIDY_BY" "$notes"; } &
"""
"""It runs in the background, so a program that waits for all its children does not wait for it. Its command line names
neither Python nor tunekit, so a kill by either name spares it."""
_TIDY = "import os, sys; sys.path.append(os.environ['TIDY_FROM']); from tunekit.tidier import tidy; tidy(sys.argv[1])"
_STANDARD_STREAMS = 3


class _Tidier:
    def __init__(self) -> None:
        self._lock = threading.RLock()  # A finalizer can withdraw a note at any moment.
        self._notes: dict[object, tuple[str, str, str]] = {}
        self._held: dict[int, os.stat_result] = {}
        """The file of notes, and then the pipe."""
        self.has_begun = False

    def note(self, key: object, note: tuple[str, str, str]) -> None:
        with self._lock:
            self._notes[key] = note
            if not self.has_begun:
                self.has_begun = True
                with suppress(OSError, RuntimeError, ImportError):  # There may be no shell, or Python may be exiting.
                    self._start()
            self._write()

    def withdraw(self, key: object) -> None:
        with self._lock:
            if self._notes.pop(key, None):
                self._write()

    def disown(self) -> None:
        """In a forked child, which must neither write its parent's notes nor keep the shell waiting."""
        for descriptor in filter(self._is_ours, self._held):
            os.close(descriptor)
        self._lock, self._notes, self._held, self.has_begun = threading.RLock(), {}, {}, False

    def _start(self) -> None:
        if sys.platform == "win32" or not sys.executable or getattr(sys, "frozen", False):
            return
        import fcntl
        import subprocess
        import tempfile

        told = {"TIDY_WITH": sys.executable, "TIDY_BY": _TIDY, "TIDY_FROM": str(Path(__file__).absolute().parents[1])}
        with ExitStack() as stack:
            notes, (waiting, alive) = stack.enter_context(tempfile.TemporaryFile()), os.pipe()
            stack.callback(os.close, waiting)
            stack.callback(os.close, alive)
            for descriptor in (notes.fileno(), alive):  # A program that has closed its streams must not print to these.
                kept = fcntl.fcntl(descriptor, fcntl.F_DUPFD_CLOEXEC, _STANDARD_STREAMS)
                self._held[kept] = os.fstat(kept)
            subprocess.call(
                ["/bin/sh", "-c", _WAIT],
                stdin=waiting,
                stdout=notes,
                stderr=subprocess.DEVNULL,
                cwd="/",
                env=os.environ | told,
                start_new_session=True,
            )

    def _write(self) -> None:
        """Only the first line counts, so one call replaces all the notes."""
        if self._held and self._is_ours(file := next(iter(self._held))):
            with suppress(OSError):
                os.pwrite(file, f"{json.dumps(list(self._notes.values()))}\n".encode(), 0)

    def _is_ours(self, descriptor: int) -> bool:
        """A program may close every descriptor, and get the same numbers for files of its own."""
        try:
            return os.path.samestat(os.fstat(descriptor), self._held[descriptor])
        except OSError:
            return False


_tidier = _Tidier()
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_tidier.disown)


def if_killed(action: Callable[[Path], object], path: Path) -> AbstractContextManager[object]:
    """If this process dies within the block, another calls `action(path)`.

    The action is a module's function, and its module needs only the standard library.
    """
    block = ExitStack()
    block.callback(_tidier.withdraw, block)
    _tidier.note(block, (action.__module__, action.__name__, str(path.absolute())))
    return block


def tidy(notes: str) -> None:
    """In the order of the notes, as a lock that was taken first would keep the later actions out."""
    _tidier.has_begun = True  # An action that crashed would otherwise be tried again for ever.
    for module, name, path in json.loads(notes):
        with suppress(Exception):  # There is nobody to tell, and the other notes still count.
            getattr(import_module(module), name)(Path(path))
