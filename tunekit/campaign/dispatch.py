"""Hands each problem to one device of each kind."""

import threading
import time
from collections import deque
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from copy import deepcopy
from dataclasses import dataclass, field
from typing import Any

import anyio
from anyio import to_thread
from anyio.abc import TaskGroup

from tunekit.campaign.jobs import Job
from tunekit.campaign.order import running_order
from tunekit.campaign.outcomes import Campaign, Outcome, explain
from tunekit.campaign.pool import DeviceLost, Pool, PoolDevice, this_machine
from tunekit.errors import DeviceError, InputError, TableError
from tunekit.problem.problem import Problem
from tunekit.records import DeviceInfo
from tunekit.search.result import Result

ATTEMPTS = 3
"""A problem that has lost this many workers is probably what kills them."""
WAIT_S = 60.0
"""How long to wait for a worker when no problem can run."""
_POLL_S = 1.0


@dataclass(eq=False)
class _Task:
    job: Job
    position: tuple[int, int]
    """Of its kind of device, and of its job."""
    device: DeviceInfo
    losses: int = 0
    _problem: Problem | None = None
    _lock: threading.Lock = field(default_factory=threading.Lock)

    def load(self) -> Problem:
        with self._lock:
            problem = self._problem = self._problem or self.job.load()
        if not isinstance(problem, Problem):
            raise InputError(f"the function must return a tunekit.Problem, not {type(problem).__name__}")
        return problem


class Dispatcher:
    def __init__(
        self, jobs: Sequence[Job], pool: Pool, settings: Mapping[str, Any], watch: Callable[[Campaign], None] | None
    ) -> None:
        """`settings` are keywords of `atune`, which override each job's own."""
        self._jobs, self._pool, self._settings, self._watch = jobs, pool, settings, watch
        self._order = running_order(jobs)
        self._queues: dict[str, deque[_Task]] = {}
        self._members: list[PoolDevice] = []
        self._busy: list[PoolDevice] = []
        self._outcomes: dict[tuple[int, int], Outcome] = {}
        self._total = 0
        self._began = time.perf_counter()

    async def run(self) -> Campaign:
        try:
            async with anyio.create_task_group() as self._group:
                await self._dispatch(self._group)
            return self._campaign([outcome for _, outcome in sorted(self._outcomes.items())])
        except BaseExceptionGroup as errors:
            first = errors.exceptions[0]
        raise first  # Callers expect a TunekitError, not a group of one.

    async def _dispatch(self, group: TaskGroup) -> None:
        deadline = time.monotonic() + WAIT_S
        while self._busy or not self._queues or any(self._queues.values()):
            self._changed = anyio.Event()
            self._members = await self._pool.members()
            for member in sorted(self._members, key=lambda member: member.is_cpu):
                if (queue := self._queue(member.device)) and not any(map(member.disturbs, self._busy)):
                    self._busy.append(member)
                    group.start_soon(self._serve, member, queue.popleft())
            if self._busy:
                deadline = time.monotonic() + _POLL_S + WAIT_S
            elif time.monotonic() > deadline:
                return self._give_up()
            with anyio.move_on_after(_POLL_S):
                await self._changed.wait()
        return None

    def _queue(self, device: DeviceInfo) -> deque[_Task]:
        if device.identity not in self._queues:
            kind = len(self._queues)
            meant = [i for i in self._order if (self._jobs[i].device or device).identity == device.identity]
            self._queues[device.identity] = deque(_Task(self._jobs[i], (kind, i), device) for i in meant)
            self._total += len(meant)
            self._announce()
        return self._queues[device.identity]

    async def _serve(self, member: PoolDevice, task: _Task) -> None:
        try:
            result = await self._tune(member, task)
        except DeviceLost as lost:
            task.losses += 1
            if task.losses < ATTEMPTS:
                self._queue(member.device).appendleft(task)
            else:
                self._end(task, error=f"{ATTEMPTS} workers were lost while they ran it; the last: {lost}")
        except TableError:
            raise  # The other problems could not be kept either.
        except Exception as error:
            self._end(task, error=explain(task.job.advised(error)), worker=member.worker)
        else:
            self._end(task, result=result, worker=member.worker)
        self._busy.remove(member)
        self._changed.set()

    async def _tune(self, member: PoolDevice, task: _Task) -> Result:
        problem = await to_thread.run_sync(task.load, abandon_on_cancel=True)
        queue = self._queue(member.device)
        if queue and not any(other.is_cpu and other.machine == this_machine() for other in self._busy):
            self._group.start_soon(_load_ahead, queue[0])
        settings = {**task.job.options, **self._settings}
        beside = {other.place for other in self._members if other.machine == member.machine and not other.is_cpu}
        sharers = 1 if member.is_cpu else max(len(beside), 1)
        if sharers > 1:  # An instance serves one search at a time.
            settings |= {name: deepcopy(settings[name]) for name in ("strategy", "observers") if name in settings}
        return await self._pool.tune(member, problem, settings, sharers)

    def _give_up(self) -> None:
        if not self._queues:
            raise DeviceError(f"no worker came within {WAIT_S:g} s; start one with 'dask worker ADDRESS'")
        for queue in self._queues.values():
            while queue:
                self._end(queue.popleft(), error=f"no worker with this kind of device came back within {WAIT_S:g} s")

    def _end(self, task: _Task, **outcome: Any) -> None:
        self._outcomes[task.position] = Outcome(task.job.name, task.device, **outcome)
        self._announce()

    def _announce(self) -> None:
        if self._watch:
            self._watch(self._campaign(list(self._outcomes.values())))

    def _campaign(self, outcomes: Sequence[Outcome]) -> Campaign:
        return Campaign(tuple(outcomes), self._total, time.perf_counter() - self._began)


async def _load_ahead(task: _Task) -> None:
    with suppress(Exception):  # It is raised again when the task's turn comes.
        await to_thread.run_sync(task.load, abandon_on_cancel=True)
