"""Ends a command with one line, and no traceback, whatever its paths, its output's encoding or a signal may do."""

import codecs
import io
import os
import signal
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from typing import NoReturn

from tunekit.errors import TunekitError

_SPELLED = {
    "×": "x",
    "±": "+/-",
    "…": "...",
    "\N{EN DASH}": "-",
    "—": "-",
    "≈": "~",
    "≤": "<=",
    "≥": ">=",
    "µ": "u",
    "→": "->",
}
_SPELLING = "tunekit-spelling"
_PATHLIB_FAULTS = ("Could not determine home directory", "Symlink loop")
"""pathlib raises these as plain RuntimeErrors."""
_SIGNALLED = 128
"""A shell adds this to the number of the signal that ended a command."""


def _spell(error: UnicodeError) -> tuple[str, int]:
    assert isinstance(error, UnicodeEncodeError)
    missing = error.object[error.start : error.end]
    return "".join(_SPELLED.get(each) or ascii(each)[1:-1] for each in missing), error.end


@contextmanager
def any_output() -> Iterator[None]:
    """What an output cannot hold is spelled in ASCII, as `x` for `×`."""
    codecs.register_error(_SPELLING, _spell)
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(errors=_SPELLING)
    try:
        yield
    finally:
        print(end="", flush=True)  # A full disk or a closed pipe shows here, where it can still be explained.


@contextmanager
def explained_faults() -> Iterator[None]:
    try:
        yield
    except TunekitError as error:
        _fail(str(error))
    except BrokenPipeError:  # The reader has seen enough, as `head` has.
        _drop_output()
        sys.exit(1)
    except OSError as error:
        _fail(f"{error.filename}: {error.strerror}" if error.filename else str(error))
    except UnicodeEncodeError as error:
        _fail(f"{error.object!r:.200} cannot be written as {error.encoding}; choose another name")
    except RuntimeError as error:
        if not str(error).startswith(_PATHLIB_FAULTS):
            raise
        _fail(f"a path cannot be followed: {error}")


@contextmanager
def orderly_kills() -> Iterator[None]:
    """A `kill` or a closed terminal acts as Ctrl-C does, so that tables are closed and leave no journal behind."""
    received: list[int] = []

    def interrupt(number: int, _: object) -> NoReturn:
        received.append(number)
        signal.signal(number, signal.SIG_DFL)  # A second one does not wait.
        raise KeyboardInterrupt

    known = (getattr(signal, name) for name in ("SIGTERM", "SIGHUP") if hasattr(signal, name))
    numbers = [number for number in known if signal.getsignal(number) is signal.SIG_DFL]  # `nohup` ignores one.
    for number in numbers:
        signal.signal(number, interrupt)
    try:
        yield
    finally:
        for number in numbers:
            signal.signal(number, signal.SIG_DFL)
        if received:
            sys.exit(_SIGNALLED + received[0])


def _fail(message: str) -> NoReturn:
    print(f"tunekit: {message}", file=sys.stderr)
    try:
        print(end="", flush=True)
    except ValueError:  # The program has closed it.
        pass
    except OSError:
        _drop_output()
    sys.exit(1)


def _drop_output() -> None:
    """Python would try once more to write it as it exits, and complain."""
    os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
