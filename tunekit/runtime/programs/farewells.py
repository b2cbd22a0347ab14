"""Has a process report before it ends, however it ends."""

import atexit
import os
import sys
import threading
import time
from collections.abc import Callable
from typing import Any

_REPORT_EVERY_S = 0.25


def before_any_exit(action: Callable[[int], None]) -> None:
    """For `os._exit`, which runs no exit handler. multiprocessing ends its forked children with it."""
    exit_now = os._exit

    def exiting(status: int) -> Any:
        try:
            action(status)
        finally:
            exit_now(status)

    os._exit = exiting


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
