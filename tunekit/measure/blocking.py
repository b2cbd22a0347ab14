"""Lets one async loop serve both async and blocking callers."""

from collections.abc import Awaitable, Callable, Coroutine
from contextvars import ContextVar
from typing import Any, TypeVar

T = TypeVar("T")
_inline = ContextVar("inline", default=False)


async def off_loop(function: Callable[..., T], *args: Any, abandon: bool = False) -> T:
    """Call something that blocks. With `abandon`, a cancellation leaves it running instead of waiting for it."""
    if _inline.get():
        return function(*args)
    from anyio import to_thread

    return await to_thread.run_sync(function, *args, abandon_on_cancel=abandon)


def run_inline(coroutine: Coroutine[Any, Any, T]) -> T:
    """Run a coroutine that waits only through `off_loop`, on this thread and with no event loop.

    A blocking caller has nothing else to run, and changing threads at each step would cost a short search a third
    of its time.
    """
    token = _inline.set(True)
    try:
        coroutine.send(None)
    except StopIteration as stop:
        return stop.value  # type: ignore[no-any-return]
    finally:
        coroutine.close()
        _inline.reset(token)
    raise RuntimeError("a coroutine that was run inline waited for an event loop")


def run_on_loop(function: Callable[[], Awaitable[T]]) -> T:
    """Run concurrent tasks on an event loop in another thread, so that it works where a loop is already running."""
    from anyio.from_thread import start_blocking_portal

    token = _inline.set(False)
    try:
        with start_blocking_portal() as portal:
            return portal.call(function)
    finally:
        _inline.reset(token)
