"""Remembers the searches that added no trial in the time they had, so that later runs do not waste it again."""

from tunekit.source import disk_cache

_STALLS, _GROWTH = 2, 1.5
"""After so many runs in a row have added no trial, a search waits for this many times as long a slice."""


class Stalls:
    """Of one launch in one table."""

    def __init__(self, table: str | None, launch: str) -> None:
        self._key = "stalls", table, launch
        self._slices_s: list[float] = disk_cache.read(self._key) or []

    def foresees_one(self, slice_s: float) -> bool:
        return len(self._slices_s) >= _STALLS and slice_s < _GROWTH * max(self._slices_s)

    def note(self, slice_s: float, has_stalled: bool) -> None:
        if has_stalled or self._slices_s:
            disk_cache.write(self._key, [*self._slices_s[1 - _STALLS :], slice_s] if has_stalled else [])
