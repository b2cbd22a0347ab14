"""The binaries that this process has had built."""

import threading

from cachetools import LRUCache

from tunekit.opencl.outcomes import Compiled
from tunekit.space.plan import Build

_CACHE_BYTES, _ENTRY_BYTES = 256 << 20, 1000


class BinaryCache:
    """The most recent binaries, so that problems which differ only in their data share their builds."""

    def __init__(self) -> None:
        self._kept = LRUCache[tuple[str, str], Compiled](_CACHE_BYTES, lambda each: len(each.binary) + _ENTRY_BYTES)
        self._lock = threading.Lock()

    def get(self, device: str, build: Build) -> Compiled | None:
        with self._lock:
            return self._kept.get((device, build.id))

    def put(self, device: str, build: Build, compiled: Compiled) -> None:
        with self._lock:
            self._kept[device, build.id] = compiled


binaries = BinaryCache()
