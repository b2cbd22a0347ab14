"""The memory through which arrays pass to a worker: a pipe is several times slower, and needs a whole copy there.

It is never a file with a name, so it goes with the last process that uses it, however that process ends.
"""

import mmap
import os
import sys
import tempfile
import uuid

import numpy as np
from numpy.typing import NDArray

WINDOW_BYTES = 4 << 20
_STANDARD_STREAMS = 3


class Window:
    """The tuner's side. A worker that inherits `descriptors` passes `address` to `attach`."""

    def __init__(self) -> None:
        self.descriptors: tuple[int, ...] = ()
        if sys.platform == "win32":
            self.address = f"tunekit-{uuid.uuid4()}"
            memory = mmap.mmap(-1, WINDOW_BYTES, self.address)
        else:
            import fcntl

            with tempfile.TemporaryFile(dir="/dev/shm" if os.access("/dev/shm", os.W_OK) else None) as file:
                file.write(bytes(WINDOW_BYTES))  # A full disk is an error now, and would be a SIGBUS later.
                file.flush()
                memory = mmap.mmap(file.fileno(), WINDOW_BYTES)
                # In a program that has closed its own streams, it must not take the number of one of the worker's.
                self.descriptors = (fcntl.fcntl(file, fcntl.F_DUPFD_CLOEXEC, _STANDARD_STREAMS),)
            self.address = str(*self.descriptors)
        self.data = np.frombuffer(memory, np.uint8)

    def handed_over(self) -> None:
        """Call it once the worker has started, or failed to."""
        for descriptor in self.descriptors:
            os.close(descriptor)


def attach(address: str) -> NDArray[np.uint8]:
    """The worker's side, which only reads."""
    if sys.platform == "win32":
        memory = mmap.mmap(-1, WINDOW_BYTES, address, mmap.ACCESS_READ)
    else:
        memory = mmap.mmap(int(address), WINDOW_BYTES, access=mmap.ACCESS_READ)
        os.close(int(address))
    return np.frombuffer(memory, np.uint8)
