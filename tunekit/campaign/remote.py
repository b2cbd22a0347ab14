"""What runs on a Dask worker. The table is the caller's, reached through two of Dask's queues."""

import os
import pickle
import threading
from collections.abc import AsyncIterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, asynccontextmanager, suppress
from dataclasses import replace
from functools import partial
from typing import Any, Unpack

import anyio
import distributed
import filelock
import platformdirs
from anyio import to_thread
from cachetools import LRUCache

from tunekit.campaign.local import ALL, tune_here
from tunekit.campaign.outcomes import explain
from tunekit.campaign.pool import PoolDevice, this_machine
from tunekit.devices import describe, list_devices, select
from tunekit.errors import DeviceError
from tunekit.problem.problem import Problem
from tunekit.records import Config, Entry, Subject, Trial, Winner
from tunekit.search.result import Result
from tunekit.source.text import digest
from tunekit.tables.base import Table, Where

_POLL_S = 0.1
_REPLY_S = 300.0
_KEPT_SUBJECTS, _KEPT_TRIALS = 64, 1000

_finished: LRUCache[object, list[Trial]] = LRUCache(_KEPT_SUBJECTS)
"""Trials of finished searches, which each later problem's warm start would otherwise fetch again."""
_finished_lock = threading.Lock()  # A worker runs a search on each of its devices at once.


async def find_devices(wanted: Sequence[str]) -> list[PoolDevice]:
    """The devices of each kind that is named. Off the worker's event loop, as drivers are slow to start."""
    return await to_thread.run_sync(_find_devices, wanted)


def _find_devices(wanted: Sequence[str]) -> list[PoolDevice]:
    kinds, errors = set(), []
    for name in wanted:
        try:
            kinds.add(describe(select("" if name == ALL else name)).identity)
        except DeviceError as error:
            errors.append(error)
    if not kinds:
        raise errors[0]
    # A batch system gives each worker its own GPU, which each then calls its first.
    masks = sorted(item for item in os.environ.items() if item[0].endswith("_VISIBLE_DEVICES"))
    return [
        PoolDevice(
            device, this_machine(), "cpu" if device.kind == "cpu" else digest(device.address, masks), handle=device
        )
        for device in list_devices()
        if ALL in wanted or device.identity in kinds
    ]


def queue_names(channel: str) -> tuple[str, str]:
    """For calls to the caller, and for its replies."""
    return f"{channel}-calls", f"{channel}-replies"


def tune_there(channel: str, member: PoolDevice, payload: bytes, sharers: int) -> None:
    """The Dask task. It ends early if it is cancelled or its caller has gone.

    Its ending follows the trials through the queue, which is quicker than Dask's report that a task has ended.
    """
    problem, settings = pickle.loads(payload)
    task = distributed.get_worker().state.tasks[channel]
    client = distributed.get_client()
    distributed.secede()  # A worker with one thread may have several devices.
    kind = CallersWinners if settings.pop("winners_only") else CallersTable
    with kind(client, channel) as table:
        settings |= {"table": table, "progress": partial(table.send, "progress") if settings["progress"] else None}
        if ending := anyio.run(_tune, task, member, problem, settings, sharers):
            table.send("end", ending)


async def _tune(
    task: Any, member: PoolDevice, problem: Problem, settings: Mapping[str, Any], sharers: int
) -> Result | str | None:
    """The result, or why there is none."""

    async def stop_if_cancelled() -> None:
        while task.state != "cancelled":  # Dask marks a running task, but cannot interrupt it.
            await anyio.sleep(_POLL_S)
        group.cancel_scope.cancel()

    ending: Result | str | None = None
    async with anyio.create_task_group() as group:
        group.start_soon(stop_if_cancelled)
        try:
            async with _alone_on(member):
                result = await tune_here(member, problem, settings, sharers)
            ending = replace(result, figures={})  # The caller has them, and they may be its own functions.
        except Exception as error:
            ending = explain(error)
        group.cancel_scope.cancel()
    return ending


@asynccontextmanager
async def _alone_on(member: PoolDevice) -> AsyncIterator[None]:
    """Keeps out the tasks of other campaigns, and those of a worker that was cut off but still runs."""
    folder = platformdirs.user_cache_path("tunekit", appauthor=False)
    lock = filelock.FileLock(folder / f"{digest(member.machine, member.place)}.lock")
    with ExitStack() as stack:
        with suppress(OSError):  # With no folder to write to, the campaign's own order still holds.
            while not lock.is_locked:
                try:
                    stack.enter_context(lock.acquire(blocking=False))
                except filelock.Timeout:
                    await anyio.sleep(_POLL_S)
        yield


class CallersTable(Table):
    """Forwards each call, in order. Only reads wait for the network."""

    def __init__(self, client: distributed.Client, channel: str) -> None:
        self._calls, self._replies = (distributed.Queue(name, client) for name in queue_names(channel))
        self._sender = ThreadPoolExecutor(1, "tunekit-send")
        self._failure: BaseException | None = None
        self._winners: dict[str, Trial] = {}

    def send(self, method: str, *args: object, **keywords: object) -> None:
        if self._failure:
            raise self._failure
        self._sender.submit(self._put, (method, args, keywords))

    def store(self, subject: Subject, trials: Sequence[Trial] = (), winner: Winner | None = None) -> None:
        self._winners.pop(subject.id, None)
        self.send("store", subject, tuple(trials), winner)

    def trials(self, subject: Subject) -> list[Trial]:
        winner = self._winners.get(subject.id)  # Its samples tell one finished search from another.
        with _finished_lock:
            trials = _finished.get((subject.id, winner))
        if trials is None:
            self.send("trials", subject)
            trials = self._reply()
            if winner and len(trials) <= _KEPT_TRIALS:
                with _finished_lock:
                    _finished[subject.id, winner] = trials
        return trials

    def trial(self, subject: Subject, config: Config) -> Trial | None:
        """Never from the cache: a winner's trial may have failed since."""
        self.send("trial", subject, config)
        trial: Trial | None = self._reply() or None  # A caller that has gone answers every read with an empty list.
        return trial

    def entries(self, **where: Unpack[Where]) -> list[Entry]:
        self.send("entries", **where)
        entries: list[Entry] = self._reply()
        # Only a warm start selects by kernel. A search must see its own subject's latest verdicts.
        priors = entries if "kernel" in where else []
        self._winners = {entry.subject.id: entry.winner.best for entry in priors if entry.winner}
        return entries

    def close(self) -> None:
        self._sender.shutdown()
        self._calls.close()
        self._replies.close()
        if self._failure:
            raise self._failure

    def _put(self, call: object) -> None:
        try:
            self._calls.put(pickle.dumps(call))
        except Exception as error:
            self._failure = error

    def _reply(self) -> Any:
        return pickle.loads(self._replies.get(timeout=_REPLY_S))


class CallersWinners(CallersTable):
    """Stands for a caller's table that keeps winners only."""

    winners_only = True
