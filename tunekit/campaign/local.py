"""The devices of this machine."""

from collections.abc import Mapping, Sequence
from contextlib import closing
from typing import Any

from anyio import to_thread

from tunekit.api import atune, host_of
from tunekit.campaign.pool import Pool, PoolDevice, this_machine
from tunekit.measure.builders import core_sharers
from tunekit.problem.problem import Problem
from tunekit.search.result import Result

ALL = "all"


class LocalPool(Pool):
    def __init__(self, devices: Sequence[Any]) -> None:
        self._wanted = devices
        self._members: list[PoolDevice] = []

    async def members(self) -> list[PoolDevice]:
        self._members = self._members or await to_thread.run_sync(self._find, abandon_on_cancel=True)
        return self._members

    async def tune(self, member: PoolDevice, problem: Problem, settings: Mapping[str, Any], sharers: int) -> Result:
        return await tune_here(member, problem, settings, sharers)

    def _find(self) -> list[PoolDevice]:
        members = []
        for wanted in self._wanted:
            if wanted == ALL:
                from tunekit.devices import list_devices, select

                select()  # It says what to install if there is none.
                found = [(device, device) for device in list_devices()]
            else:
                with closing(host_of(wanted)) as host:  # Its worker stays, for the first problem.
                    found = [(host.ready(), wanted)]
            members += [PoolDevice(info, this_machine(), info.address, handle=handle) for info, handle in found]
        return list(dict.fromkeys(members))


async def tune_here(member: PoolDevice, problem: Problem, settings: Mapping[str, Any], sharers: int) -> Result:
    token = core_sharers.set(sharers)
    try:
        return await atune(problem, device=member.handle, **settings)
    finally:
        core_sharers.reset(token)
