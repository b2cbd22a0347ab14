"""Messages between the tuner and its worker processes. Arrays go out of band, straight from their own memory."""

import pickle
import struct
from typing import IO, Any

import numpy as np


def send(stream: IO[bytes], message: object) -> None:
    buffers: list[pickle.PickleBuffer] = []
    parts = [memoryview(pickle.dumps(message, protocol=5, buffer_callback=buffers.append))]
    parts += [buffer.raw() for buffer in buffers]
    stream.write(struct.pack(f"<{len(parts) + 1}Q", len(parts), *(part.nbytes for part in parts)))
    stream.writelines(parts)
    stream.flush()


def receive(stream: IO[bytes]) -> Any:
    """The next message. Raises EOFError once the other side has gone."""
    (count,) = _read(stream, 8).view("<u8").tolist()
    head, *buffers = (_read(stream, size) for size in _read(stream, 8 * count).view("<u8").tolist())
    return pickle.loads(head, buffers=buffers)


def _read(stream: Any, size: int) -> Any:
    data = np.empty(size, np.uint8)  # Unlike a bytearray it is not cleared first, and large ones get huge pages.
    if stream.readinto(data) != size:
        raise EOFError
    return data
