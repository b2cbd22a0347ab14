"""Builder processes, which compile ahead of the device."""

import os
import queue
import re
import threading
from collections import OrderedDict, deque
from collections.abc import Callable, Sequence
from contextvars import ContextVar

from tunekit.measure.outcomes import Compiled, Failure, Lost
from tunekit.measure.packing import can_pack
from tunekit.measure.process import Worker
from tunekit.plan import Build
from tunekit.records import Status

ROLE = "builder"
_CACHE_BYTES = 256 << 20
_DIAGNOSIS = re.compile(r":\d+:\d+: |too much|has no kernel")

Built = tuple[Build, Compiled | Failure]


core_sharers = ContextVar("core_sharers", default=1)
"""How many searches divide the cores among them: one per device of a campaign."""


def usable_cores() -> int:
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    return max(cores // core_sharers.get(), 1)


class Binaries:
    """The most recent binaries, so that problems which differ only in their data share their builds."""

    def __init__(self) -> None:
        self._kept: OrderedDict[tuple[str, str], Compiled] = OrderedDict()
        self._bytes, self._lock = 0, threading.Lock()

    def get(self, device: str, build: Build) -> Compiled | None:
        return self._kept.get((device, build.id))

    def put(self, device: str, build: Build, compiled: Compiled) -> None:
        with self._lock:
            if self._kept.setdefault((device, build.id), compiled) is compiled:
                self._bytes += len(compiled.binary) + 1000
            while self._bytes > _CACHE_BYTES:
                self._bytes -= len(self._kept.popitem(last=False)[1].binary) + 1000


binaries = Binaries()


def compile_surely(compile_: Callable[[Sequence[Build]], list[Compiled]], build: Build) -> Compiled | Failure:
    """A failure with no diagnosis is tried again: parallel builds can race in a driver's cache."""
    try:
        return compile_([build])[0]
    except Failure as failure:
        if failure.status is Status.timeout or (
            failure.status is Status.build_failed and _DIAGNOSIS.search(failure.message)
        ):
            return failure
    try:
        return compile_([build])[0]
    except Failure as failure:
        return failure


class Builders:
    """One thread per process takes builds from a common queue. A process that dies is replaced."""

    def __init__(self, device: str, count: int, pack: int, timeout_s: float) -> None:
        self.count, self.pack = count, pack
        self._device, self._timeout_s = device, timeout_s
        self._jobs: deque[Build] = deque()
        self._done: queue.SimpleQueue[Built | BaseException] = queue.SimpleQueue()
        self._changed, self._closed = threading.Condition(), False
        self._busy: set[Worker] = set()
        self._starting = count
        self._packs_failed = self._packs_built = 0
        for _ in range(count):
            threading.Thread(target=self._serve, name="tunekit-builder", daemon=True).start()

    def submit(self, builds: Sequence[Build]) -> None:
        with self._changed:
            self._jobs.extend(builds)
            self._changed.notify_all()

    def finished(self, wait: bool) -> list[Built]:
        done = [self._done.get()] if wait else []
        done += [self._done.get() for _ in range(self._done.qsize())]
        for item in done:
            if isinstance(item, BaseException):
                raise item
        return done  # type: ignore[return-value]

    def wait_until_started(self) -> None:
        with self._changed:
            self._changed.wait_for(lambda: self._closed or not self._starting)

    def close(self) -> None:
        with self._changed:
            self._closed = True
            for worker in self._busy:
                worker.kill()
            self._changed.notify_all()
        self._done.put(Lost(Status.crashed, "the search was stopped"))

    def _serve(self) -> None:
        worker: Worker | None = Worker.acquire(self._device, ROLE)

        def compile_(builds: Sequence[Build]) -> list[Compiled]:
            nonlocal worker
            with self._changed:
                if self._closed:
                    raise Failure(Status.timeout, "the search was stopped")
                current = worker = worker or Worker.acquire(self._device, ROLE)
                self._busy.add(current)
            try:
                current.ready()
                return current.call("compile", builds, False, timeout_s=self._timeout_s)  # type: ignore[no-any-return]
            except Lost:
                worker = None
                raise
            finally:
                with self._changed:
                    self._busy.discard(current)

        try:
            assert worker
            try:
                worker.ready()
            finally:
                with self._changed:
                    self._starting -= 1
                    self._changed.notify_all()
            while builds := self._take():
                self._build(compile_, builds)
        except Exception as error:
            self._done.put(error)
        if worker:
            worker.release()

    def _take(self) -> list[Build]:
        with self._changed:
            self._changed.wait_for(lambda: self._closed or self._jobs)
            # A pack fails as a whole, so packing stops where that is common.
            most = self.pack if self._packs_failed <= 2 + self._packs_built else 1
            builds = [] if self._closed else [self._jobs.popleft()]
            while builds and self._jobs and len(builds) < min(most, 1 + len(self._jobs) // self.count):
                if not (can_pack(builds[0]) and can_pack(self._jobs[0])):
                    break
                builds.append(self._jobs.popleft())
            return builds

    def _build(self, compile_: Callable[[Sequence[Build]], list[Compiled]], builds: list[Build]) -> None:
        if len(builds) > 1:
            try:
                packed = compile_(builds)
            except Failure:
                self._packs_failed += 1
            else:
                self._packs_built += 1
                for built in zip(builds, packed, strict=True):
                    self._done.put(built)
                return
        for build in builds:
            self._done.put((build, compile_surely(compile_, build)))
