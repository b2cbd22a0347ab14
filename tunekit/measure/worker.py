"""A worker process: serves requests to one `Bench` until the tuner goes away."""

import gc
import os
import queue
import sys
import threading
import traceback
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from importlib import import_module
from typing import IO, Any

from tunekit.errors import TunekitError
from tunekit.measure import wire
from tunekit.measure.window import attach
from tunekit.opencl.outcomes import Failure


def _listen(requests: IO[bytes], inbox: queue.SimpleQueue[Any]) -> None:
    """On a thread of its own, so that the worker ends with the tuner even while a kernel hangs."""
    try:
        while True:
            inbox.put(wire.receive(requests))
    except EOFError:
        os._exit(0)
    except BaseException:
        traceback.print_exc()
        os._exit(1)


def _attempt(action: Callable[[], Any]) -> tuple[bool, Any]:
    try:
        return True, action()
    except (TunekitError, Failure) as error:
        return False, error.with_traceback(None)
    except Exception:
        return False, RuntimeError(f"in tunekit's worker process:\n{traceback.format_exc()}")


def main(device: str, window_address: str) -> None:
    requests, replies = os.fdopen(os.dup(0), "rb"), os.fdopen(os.dup(1), "wb")
    null = os.open(os.devnull, os.O_RDWR)
    os.dup2(null, 0)
    os.dup2(null, 1)  # A kernel's printf must reach neither the replies nor the user's output.
    if sys.platform != "win32":
        import resource

        resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    inbox: queue.SimpleQueue[Any] = queue.SimpleQueue()
    threading.Thread(target=_listen, args=(requests, inbox), daemon=True).start()

    gc.disable()  # Imports make no garbage, and looking for it takes a tenth of their time.
    from tunekit.devices import describe, open_context, select
    from tunekit.opencl.programs import start_check_kernels

    if window_address:
        window = attach(window_address)
    else:  # A builder is told its device when it is its turn to open it.
        import_module("tunekit.opencl.bench")
        wire.send(replies, (True, None))
        device = inbox.get()
    opened, context = _attempt(lambda: open_context(select(device)))
    wire.send(replies, _attempt(lambda: describe(context.devices[0])) if opened else (False, context))
    if opened and window_address:
        start_check_kernels(context, context.devices[0])  # The driver builds them while the rest is imported.
    from tunekit.measure.requests import Write
    from tunekit.opencl.bench import Bench

    gc.freeze()
    gc.enable()
    if opened:
        bench = Bench(context, context.devices[0])
    while opened:
        request = inbox.get()
        if isinstance(request, Write):
            request = replace(request, data=window[: request.nbytes])
        reply = _attempt(partial(request.serve, bench))
        del request
        wire.send(replies, reply)
    os._exit(1)


if __name__ == "__main__":
    main(*sys.argv[1:])
