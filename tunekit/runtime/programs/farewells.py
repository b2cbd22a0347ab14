"""Has a process report and leave its tables tidy before it ends, however it ends."""

import atexit
import os
import sys
import threading
import time
from collections.abc import Callable
from typing import Any

_REPORT_EVERY_S = 0.25
_RELEASE_EVERY_S = 0.5


def before_any_exit(action: Callable[[int], None]) -> None:
    """For `os._exit`, which runs no exit handler. multiprocessing ends its forked children with it."""
    exit_now = os._exit

    def exiting(status: int) -> Any:
        try:
            action(status)
        finally:
            exit_now(status)

    os._exit = exiting


def keep_releasing_tables(ended: threading.Event) -> None:
    """So that a kill finds no table open, unless one was used a moment before.

    A handler for the signal would not do: Python runs none while the program waits for a kernel, which may never end.
    """
    from tunekit.tables.forks import disconnect_all

    def now_and_then() -> None:
        while not ended.wait(_RELEASE_EVERY_S):
            disconnect_all()

    threading.Thread(target=now_and_then, name="tunekit-release", daemon=True).start()


def keep_reporting(report: Callable[[], None], leave: Callable[[], None]) -> None:
    """A pool kills its members as soon as it has their last result, and anyone may kill a child at any time."""

    def now_and_then() -> None:
        while True:
            time.sleep(_REPORT_EVERY_S)
            report()

    if pipes := sys.modules.get("multiprocessing.connection"):
        send = pipes.Connection.send_bytes

        def sending(*args: Any, **options: Any) -> None:
            report()
            send(*args, **options)

        pipes.Connection.send_bytes = sending
    threading.Thread(target=now_and_then, name="tunekit-report", daemon=True).start()
    atexit.register(leave)
    before_any_exit(lambda status: leave())
