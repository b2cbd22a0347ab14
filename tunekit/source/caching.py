"""Locks and bounded caches that several threads may share, and that a forked child finds usable."""

import os
import threading
from collections.abc import Callable
from typing import Any, TypeVar

import cachetools

_Function = TypeVar("_Function", bound=Callable[..., Any])


def fork_safe_lock() -> "threading.RLock":
    """A lock that a fork waits for, so that the child never inherits it from a thread that it does not have."""
    lock = threading.RLock()
    if hasattr(os, "register_at_fork"):
        os.register_at_fork(before=lock.acquire, after_in_parent=lock.release, after_in_child=lock.release)
    return lock


_LOCK = fork_safe_lock()


def remember(count: int) -> Callable[[_Function], _Function]:
    """Keeps the function's `count` most recently used results. The lock is not held while the function runs."""
    cache: cachetools.LRUCache[Any, Any] = cachetools.LRUCache(count)
    return cachetools.cached(cache, lock=_LOCK)  # type: ignore[return-value]
