"""Lets a process fork while it has tables open.

A child has only the thread that forked, so whatever another thread held at that moment would stay held for ever: a
table's lock, a lock file, or one of SQLite's mutexes. A fork therefore waits until no other thread is using a table.
"""

import os
import threading
from contextlib import AbstractContextManager, ExitStack, suppress
from typing import Protocol
from weakref import WeakSet


class HoldsConnection(Protocol):
    def disconnect(self) -> None:
        """Let go of what a child must not inherit. The next use opens it again."""

    def close(self) -> None:
        """The same, while other threads may be using the table. It waits for them."""


_RELEASE_AFTER_S = 0.5

_registry = threading.RLock()
_turns: WeakSet[threading.RLock] = WeakSet()
"""A lock for each thread, which it holds while it uses a table. Threads therefore wait only for a fork."""
_connected: WeakSet[HoldsConnection] = WeakSet()
_held: list[ExitStack] = []
_release: threading.Timer | None = None


class _ThisThread(threading.local):
    def __init__(self) -> None:
        self.turn = threading.RLock()
        with _registry:
            _turns.add(self.turn)


_this_thread = _ThisThread()


def between_forks() -> AbstractContextManager[bool]:
    """No other thread forks during this block. Enter it before taking any of a table's locks."""
    return _this_thread.turn


def disconnect_before_forks(table: HoldsConnection) -> None:
    with _registry:
        _connected.add(table)


def disconnect_soon() -> None:
    """In a moment each table lets go of its file, and so of the log beside it, until its next use."""
    global _release
    with _registry, suppress(RuntimeError):  # Python may be too far into its exit to start a thread.
        if _connected and not (_release and _release.is_alive()):  # In a forked child, the parent's is not.
            _release = threading.Timer(_RELEASE_AFTER_S, _disconnect_all)
            _release.name, _release.daemon = "tunekit-release", True
            _release.start()


def _disconnect_all() -> None:
    global _release
    with _registry:
        tables, _release = list(_connected), None
    for table in tables:
        table.close()


def _pause() -> None:
    _registry.acquire()
    _held.append(stack := ExitStack())
    stack.callback(_registry.release)
    for turn in list(_turns):
        stack.enter_context(turn)
    for table in list(_connected):
        table.disconnect()


def _resume() -> None:
    if _held:  # Ctrl-C can end `_pause` before it holds anything, and the fork still goes ahead.
        _held.pop().close()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(before=_pause, after_in_parent=_resume, after_in_child=_resume)
