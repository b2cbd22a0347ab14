"""Lets tunekit tidy up when it is told to end."""

import signal
import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from typing import NoReturn

_SIGNALLED = 128
"""A shell adds this to the number of the signal that ended a command."""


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
    if threading.current_thread() is not threading.main_thread():  # Only that one may set a handler.
        numbers = []
    for number in numbers:
        signal.signal(number, interrupt)
    try:
        yield
    finally:
        for number in numbers:
            signal.signal(number, signal.SIG_DFL)
        if received:
            sys.exit(_SIGNALLED + received[0])
