"""Ends a command with one line, and no traceback, whatever its paths or its output's encoding may do."""

import io
import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from typing import NoReturn

from tunekit.errors import TunekitError
from tunekit.spelling import SPELLING

_PATHLIB_FAULTS = ("Could not determine home directory", "Symlink loop")
"""pathlib raises these as plain RuntimeErrors."""


@contextmanager
def any_output() -> Iterator[None]:
    """What an output cannot hold is spelled in ASCII, as `x` for `×`."""
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(errors=SPELLING)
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
