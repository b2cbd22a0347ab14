"""The binaries that this process has had built."""

import threading

from cachetools import LRUCache

from tunekit.opencl.outcomes import Compiled
from tunekit.source import disk_cache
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

    def save(self, device: str, build: Build) -> None:
        """Keep a winner's for later processes too."""
        if (compiled := self.get(device, build)) and compiled.binary:
            disk_cache.write(("binary", device, build.id), compiled)

    def saved(self, device: str, build: Build) -> Compiled | None:
        return self.get(device, build) or (disk_cache.read(("binary", device, build.id)) if build.rewritten else None)


binaries = BinaryCache()
