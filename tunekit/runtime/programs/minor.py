"""Remembers the launches that were too short to tune, so that later runs spend nothing on copying them."""

from itertools import islice

from tunekit.runtime.programs.profile import Profile
from tunekit.source import disk_cache

_MOST_REMEMBERED = 4096
_GROWTH = 3.0
"""Such a launch is considered again once it has taken this many times as long as it did then."""


class MinorLaunches:
    def __init__(self, table: str | None) -> None:
        self._key = "minor launches", table
        self._device_ms: dict[str, float] = disk_cache.read(self._key) or {}

    def holds(self, name: str, device_ms: float) -> bool:
        return name in self._device_ms and device_ms <= _GROWTH * self._device_ms[name]

    def note(self, profile: Profile) -> None:
        uses = {use.name: use for _, use in profile.launches}
        minor = {name: use.device_ms for name, use in uses.items() if not (use.matters(profile) or use.speedup)}
        minor |= {name: device_ms for name, device_ms in self._device_ms.items() if name not in uses}
        if minor.keys() != self._device_ms.keys() or not all(self.holds(*pair) for pair in minor.items()):
            disk_cache.write(self._key, dict(islice(minor.items(), _MOST_REMEMBERED)))
