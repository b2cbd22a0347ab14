"""The interface of the devices that a campaign can use."""

import socket
from abc import ABC, abstractmethod
from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cache
from pathlib import Path
from typing import Any

from tunekit.problem.problem import Problem
from tunekit.records import DeviceInfo
from tunekit.search.result import Result


@dataclass(frozen=True)
class PoolDevice:
    """A member of a pool: one device, and the way to reach it."""

    device: DeviceInfo
    machine: str
    place: str
    """Equal, on one machine, for pool members that may be the same hardware."""
    worker: str = ""
    handle: Any = field(default=None, compare=False)
    """What `tune` takes as `device` there."""

    @property
    def is_cpu(self) -> bool:
        return self.device.kind == "cpu"

    def disturbs(self, other: "PoolDevice") -> bool:
        """A CPU device needs its machine to itself, as every search builds on the cores that it times."""
        return self.machine == other.machine and (self.place == other.place or self.is_cpu or other.is_cpu)


class DeviceLost(Exception):
    """The device went away under a problem, which another may take up."""


class Pool(ABC):
    @abstractmethod
    async def members(self) -> list[PoolDevice]:
        """The devices that are in the pool now."""

    @abstractmethod
    async def tune(self, member: PoolDevice, problem: Problem, settings: Mapping[str, Any], sharers: int) -> Result:
        """`atune` with these keywords, as one of `sharers` searches that divide the machine's cores."""


@cache
def this_machine() -> str:
    """Boards flashed from one image share a host name, and containers on one machine do not; the boot id tells."""
    try:
        return Path("/proc/sys/kernel/random/boot_id").read_text().strip()
    except OSError:
        return socket.gethostname()
