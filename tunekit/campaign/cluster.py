"""The devices of a Dask cluster's workers."""

import math
import pickle
import uuid
import warnings
from collections.abc import AsyncIterator, Callable, Mapping, Sequence
from concurrent.futures import CancelledError
from contextlib import asynccontextmanager, suppress
from dataclasses import replace
from functools import partial
from typing import Any, TypeVar

import anyio
import cloudpickle
import distributed
from anyio import to_thread

from tunekit.campaign import remote
from tunekit.campaign.local import ALL
from tunekit.campaign.pool import DeviceLost, Pool, PoolDevice
from tunekit.errors import DeviceError, InputError, TunekitWarning, TuningError
from tunekit.problem.problem import Problem
from tunekit.search.result import Result

T = TypeVar("T")
_GONE = (OSError, CancelledError, distributed.KilledWorker)
_NOTICING_S = 0.5
"""The scheduler gets this long to notice a lost worker, which it would otherwise offer again."""
_CLEARING_S = 5.0


@asynccontextmanager
async def cluster_pool(scheduler: Any, devices: Sequence[Any]) -> AsyncIterator[Pool]:
    """A client that the caller made is left open."""
    if not all(isinstance(device, str) for device in devices):
        raise InputError("on a cluster, give devices by name, such as 'gpu' or 'H100'")
    if isinstance(scheduler, distributed.Client):
        if scheduler.asynchronous:
            raise InputError("the Dask client must not be asynchronous; give the scheduler's address instead")
        yield ClusterPool(scheduler, devices)
        return
    if not (isinstance(scheduler, str) and scheduler.strip()):  # Given no address, Dask would start a cluster.
        raise InputError(f"scheduler must be an address or a distributed.Client, not {scheduler!r}")
    try:
        client = await _wait(distributed.Client, scheduler.strip(), set_as_default=False)
    except (OSError, ValueError, TypeError, RuntimeError) as error:
        raise DeviceError(f"cannot reach the Dask scheduler at {scheduler}: {error}") from None
    try:
        yield ClusterPool(client, devices)
    finally:
        with anyio.CancelScope(shield=True):
            await _wait(client.close)


class ClusterPool(Pool):
    """Each problem is one task, pinned to a worker that has the device."""

    def __init__(self, client: distributed.Client, devices: Sequence[str]) -> None:
        self._client, self._wanted = client, list(devices) or [ALL]
        self._workers: dict[str, list[PoolDevice]] = {}
        self._running: dict[anyio.CancelScope, str] = {}

    async def members(self) -> list[PoolDevice]:
        try:
            present = await _wait(self._client.nthreads)
            new = [address for address in present if address not in self._workers]
            ask = partial(self._client.run, remote.find_devices, self._wanted, workers=new, on_error="return")
            answers = await _wait(ask) if new else {}
        except Exception as error:  # A client that has lost its scheduler fails in many ways.
            raise DeviceError(f"the Dask scheduler stopped answering: {error}") from None
        refused = {address: answer for address, answer in answers.items() if isinstance(answer, BaseException)}
        for address, answer in answers.items():
            found = [] if address in refused else answer
            self._workers[address] = [replace(member, worker=address) for member in found]
        for address, answer in refused.items():
            reason = f"{address}: {answer if isinstance(answer, DeviceError) else repr(answer)}"
            if not any(self._workers.values()):
                raise DeviceError(f"no worker can tune; each needs tunekit and a matching device. {reason}")
            warnings.warn(f"a worker is left out. {reason}", TunekitWarning, stacklevel=1)
        for scope, address in self._running.items():
            if address not in present:
                scope.cancel()
        return [member for address in present for member in self._workers.get(address, ())]

    async def tune(self, member: PoolDevice, problem: Problem, settings: Mapping[str, Any], sharers: int) -> Result:
        try:
            payload = await _wait(_pack, problem, settings)
        except Exception as error:
            raise InputError(f"it cannot be sent to a worker: {error}") from None
        with anyio.CancelScope() as scope, suppress(*_GONE):
            self._running[scope] = member.worker
            try:
                ending = await self._run(member, payload, settings, sharers)
                if isinstance(ending, str):
                    raise TuningError(ending)
                if ending:
                    return replace(ending, figures=problem.figures)
            finally:
                del self._running[scope]
        await anyio.sleep(_NOTICING_S)
        raise DeviceLost(member.worker)

    async def _run(
        self, member: PoolDevice, payload: bytes, settings: Mapping[str, Any], sharers: int
    ) -> Result | str | None:
        client, channel, held = self._client, f"tunekit-{uuid.uuid4().hex}", []
        ending: Result | str | None = None
        calls, replies = await _wait(lambda: [distributed.Queue(name, client) for name in remote.queue_names(channel)])
        try:
            held.append(await _wait(client.scatter, payload, workers=[member.worker], hash=False, direct=False))
            future = client.submit(
                remote.tune_there, channel, member, *held, sharers, key=channel, workers=[member.worker]
            )
            held.append(future)
            future.add_done_callback(lambda _: None if ending else _end(calls))
            while call := await _wait(calls.get):
                method, args, keywords = pickle.loads(call)
                if method == "end":
                    ending = args[0]
                    break
                if method == "progress":
                    settings["progress"](*args)
                elif method == "store":
                    settings["table"].store(*args)
                else:
                    await _wait(_answer, replies, partial(getattr(settings["table"], method), *args, **keywords))
            else:
                await _wait(future.result)  # It raises what the task did.
            return ending
        finally:
            with anyio.move_on_after(_CLEARING_S, shield=True):
                await _wait(_clear_up, held, calls, replies, bool(ending))


def _pack(problem: Problem, settings: Mapping[str, Any]) -> bytes:
    sent = {**settings, "table": None, "progress": "progress" in settings}
    sent["winners_only"] = settings["table"].winners_only
    return cloudpickle.dumps((problem, sent))  # type: ignore[no-any-return]


def _answer(replies: distributed.Queue, read: Callable[[], object]) -> None:
    replies.put(pickle.dumps(read()))


def _end(calls: distributed.Queue) -> None:
    with suppress(Exception):  # With the scheduler gone, so is the wait that this would end.
        calls.put(None)


def _clear_up(
    futures: Sequence[distributed.Future[Any]], calls: distributed.Queue, replies: distributed.Queue, ended: bool
) -> None:
    with suppress(Exception):  # The scheduler may have gone.
        for future in futures:
            future.release()  # This cancels a task that still runs.
        if not ended:  # Either side may be waiting for the other.
            replies.put(pickle.dumps([]))
            calls.put(None)
        calls.close()
        replies.close()


async def _wait(function: Callable[..., T], *args: object, **keywords: object) -> T:
    """On a thread outside anyio's allowance of 40, since each device of the cluster keeps one waiting."""
    call = partial(function, *args, **keywords)
    return await to_thread.run_sync(call, abandon_on_cancel=True, limiter=anyio.CapacityLimiter(math.inf))
