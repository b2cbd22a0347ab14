"""Builder processes, which compile ahead of the device. A *pack* is several variants that are built as one program."""

import os
import queue
import re
import threading
import time
from collections import deque
from collections.abc import Callable, Collection, Iterator, Sequence
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from dataclasses import dataclass

from tunekit.errors import DeviceError
from tunekit.measure.process import STOPPED, Role, Worker
from tunekit.measure.requests import Compile
from tunekit.measure.timeouts import TIMEOUTS_PER_BUILD, build_timeout, explained
from tunekit.opencl import quirks
from tunekit.opencl.outcomes import Compiled, Failure, Lost
from tunekit.records import DeviceInfo, Status
from tunekit.source.packing import can_pack
from tunekit.space.plan import Build

_DIAGNOSIS = re.compile(r":\d+:\d+: |too much")
_PACK_S = 4.0
"""A pack that takes longer holds a slow build. It is stopped, and its variants go to builders of their own."""
_FORGIVEN_PACKS = 2

Built = tuple[Build, Compiled | Failure]
Compiler = Callable[[Sequence[Build]], list[Compiled]]


core_sharers = ContextVar("core_sharers", default=1)
"""How many searches divide the cores among them: one per device of a campaign."""


def usable_cores() -> int:
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    return max(cores // core_sharers.get(), 1)


def compile_surely(compile_: Compiler, build: Build) -> Compiled | Failure:
    """A failure with no diagnosis is tried again: parallel builds can race in a driver's cache."""
    began = time.perf_counter()
    for _ in range(2):
        try:
            return compile_([build])[0]
        except Failure as error:
            failure, is_diagnosed = error, error.status is Status.build_failed and _DIAGNOSIS.search(error.message)
            if is_diagnosed or failure.status is Status.timeout:
                break
    failure.seconds = time.perf_counter() - began
    return failure


@dataclass(eq=False)
class _Job:
    build: Build
    is_alone: bool = False
    """It was in a pack that failed or took too long."""
    is_abandoned: bool = False

    @property
    def can_pack(self) -> bool:
        """A rewritten source is checked exactly as the user's program will build it."""
        return not (self.is_alone or self.build.rewritten) and can_pack(self.build.code)


class Builders:
    """One thread per process takes builds from a common queue. A process that dies is replaced."""

    def __init__(self, device: DeviceInfo, timeout_s: float) -> None:
        self.count, self.started, self.pack = 0, 0, 1
        self._device, self._timeout_s = device.selector, timeout_s
        self._gate = threading.Lock() if quirks.opens_contexts_in_turn(device.platform) else None
        self._jobs: deque[_Job] = deque()
        self._unfinished: dict[str, _Job] = {}
        self._done: queue.SimpleQueue[Built | BaseException] = queue.SimpleQueue()
        self._changed, self._closed = threading.Condition(), False
        self._busy: dict[Worker, Sequence[_Job]] = {}
        self._packs_failed = self._packs_built = self._serving = 0

    def grow(self, count: int, pack: int) -> None:
        """Have this many processes, each of which may pack this many variants into a program."""
        added, self.count, self.pack = count - self.count, count, pack
        with self._changed:
            self._serving += added
        for _ in range(added):
            threading.Thread(target=self._serve, name="tunekit-builder", daemon=True).start()

    def submit(self, builds: Sequence[Build]) -> None:
        with self._changed:
            jobs = {build.id: _Job(build) for build in builds}
            self._unfinished |= jobs
            self._jobs.extend(jobs.values())
            self._changed.notify_all()

    def abandon(self, ids: Collection[str]) -> None:
        """A process that builds nothing else is killed."""
        with self._changed:
            for id_ in self._unfinished.keys() & ids:
                self._unfinished.pop(id_).is_abandoned = True
            self._jobs = deque(job for job in self._jobs if not job.is_abandoned)
            for worker, jobs in self._busy.items():
                if _all_abandoned(jobs):
                    worker.kill()

    def finished(self, wait_s: float) -> list[Built]:
        """It waits so long for the first."""
        done = []
        with suppress(queue.Empty):
            done.append(self._done.get(timeout=min(wait_s, threading.TIMEOUT_MAX / 2)))
        done += [self._done.get() for _ in range(self._done.qsize())]
        if self._closed:  # The builds that were killed have not failed.
            raise DeviceError(STOPPED)
        for item in done:
            if isinstance(item, BaseException):
                raise item
        return done  # type: ignore[return-value]

    def wait_until_started(self) -> None:
        with self._changed:
            self._changed.wait_for(lambda: self._closed or self.started == self.count)

    def close(self) -> None:
        with self._changed:
            self._closed = True
            for worker in self._busy:
                worker.kill()
            self._changed.notify_all()
        self._done.put(DeviceError(STOPPED))

    def _serve(self) -> None:
        worker: Worker | None = None
        jobs: list[_Job] = []

        def compile_(builds: Sequence[Build]) -> list[Compiled]:
            nonlocal worker
            if self._closed or _all_abandoned(jobs):
                raise Failure(Status.timeout, "it is no longer wanted")
            worker = worker or Worker.acquire(self._device, Role.builder)
            most_s = _PACK_S if len(builds) > 1 else TIMEOUTS_PER_BUILD * self._timeout_s
            try:
                with self._using(worker, ()):  # One that is starting is worth keeping for other builds.
                    worker.ready(self._gate)
                with self._using(worker, jobs), explained(build_timeout(self._timeout_s)):
                    return worker.call(Compile(builds, keep=False), most_s) if builds else []
            except (Lost, DeviceError):
                worker = None
                raise
            finally:
                if worker and worker.is_killed:  # Its reply had come just before.
                    worker = None

        try:
            try:
                compile_([])
            finally:
                with self._changed:
                    self.started += 1
                    self._changed.notify_all()
            while jobs := self._take():
                self._build(compile_, jobs)
        except Exception as error:
            with self._changed:
                self._serving -= 1
                # A device may have memory for only some of the contexts; the builders that started carry on.
                if not (isinstance(error, DeviceError) and self._serving and not jobs):
                    self._done.put(error)
        if worker:
            worker.release()

    @contextmanager
    def _using(self, worker: Worker, jobs: Sequence[_Job]) -> Iterator[None]:
        """Meanwhile, `close` kills it, as does abandoning all of these jobs."""
        with self._changed:
            self._busy[worker] = jobs
            if self._closed or _all_abandoned(jobs):
                worker.kill()
        try:
            yield
        finally:
            with self._changed:
                del self._busy[worker]

    def _take(self) -> list[_Job]:
        with self._changed:
            self._changed.wait_for(lambda: self._closed or self._jobs)
            # A pack fails as a whole, so packing stops where that is common.
            most = self.pack if self._packs_failed <= _FORGIVEN_PACKS + self._packs_built else 1
            jobs = [] if self._closed else [self._jobs.popleft()]
            while jobs and self._jobs and len(jobs) < min(most, 1 + len(self._jobs) // self.count):
                if not (jobs[0].can_pack and self._jobs[0].can_pack):
                    break
                jobs.append(self._jobs.popleft())
            return jobs

    def _build(self, compile_: Compiler, jobs: list[_Job]) -> None:
        builds = [job.build for job in jobs]
        try:
            outcomes = compile_(builds) if len(jobs) > 1 else [compile_surely(compile_, builds[0])]
        except Failure:
            with self._changed:
                self._packs_failed += 1
                for job in reversed(jobs):
                    job.is_alone = True
                    self._jobs.extendleft([] if job.is_abandoned else [job])
                self._changed.notify_all()
            return
        with self._changed:
            self._packs_built += len(jobs) > 1
            for job, outcome in zip(jobs, outcomes, strict=True):
                if not job.is_abandoned:
                    del self._unfinished[job.build.id]
                    self._done.put((job.build, outcome))


def _all_abandoned(jobs: Sequence[_Job]) -> bool:
    return bool(jobs) and all(job.is_abandoned for job in jobs)
