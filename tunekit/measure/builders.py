"""Builder processes, which compile ahead of the device."""

import os
import queue
import re
import threading
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar

from tunekit.errors import DeviceError
from tunekit.measure.process import Role, Worker
from tunekit.measure.requests import Compile
from tunekit.opencl import quirks
from tunekit.opencl.outcomes import Compiled, Failure, Lost
from tunekit.records import DeviceInfo, Status
from tunekit.source.packing import can_pack
from tunekit.space.plan import Build

_DIAGNOSIS = re.compile(r":\d+:\d+: |too much")

Built = tuple[Build, Compiled | Failure]
Compiler = Callable[[Sequence[Build]], list[Compiled]]


core_sharers = ContextVar("core_sharers", default=1)
"""How many searches divide the cores among them: one per device of a campaign."""


def usable_cores() -> int:
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    return max(cores // core_sharers.get(), 1)


def compile_surely(compile_: Compiler, build: Build) -> Compiled | Failure:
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

    def __init__(self, device: DeviceInfo, timeout_s: float) -> None:
        self.count, self.started, self.pack = 0, 0, 1
        self._device, self._timeout_s = device.selector, timeout_s
        self._gate = threading.Lock() if quirks.opens_contexts_in_turn(device.platform) else None
        self._jobs: deque[Build] = deque()
        self._done: queue.SimpleQueue[Built | BaseException] = queue.SimpleQueue()
        self._changed, self._closed = threading.Condition(), False
        self._busy: set[Worker] = set()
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
            self._jobs.extend(builds)
            self._changed.notify_all()

    def finished(self, wait: bool) -> list[Built]:
        done = [self._done.get()] if wait else []
        done += [self._done.get() for _ in range(self._done.qsize())]
        if self._closed:  # The builds that were killed have not failed.
            raise DeviceError("the search was stopped")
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
        self._done.put(DeviceError("the search was stopped"))

    def _serve(self) -> None:
        worker: Worker | None = None
        builds: list[Build] = []

        def compile_(builds: Sequence[Build]) -> list[Compiled]:
            nonlocal worker
            if self._closed:
                raise Failure(Status.timeout, "the search was stopped")
            worker = worker or Worker.acquire(self._device, Role.builder)
            try:
                with self._using(worker):
                    worker.ready(self._gate)
                    return worker.call(Compile(builds, keep=False), self._timeout_s) if builds else []
            except (Lost, DeviceError):
                worker = None
                raise

        try:
            try:
                compile_([])
            finally:
                with self._changed:
                    self.started += 1
                    self._changed.notify_all()
            while builds := self._take():
                self._build(compile_, builds)
        except Exception as error:
            with self._changed:
                self._serving -= 1
                # A device may have memory for only some of the contexts; the builders that started carry on.
                if not (isinstance(error, DeviceError) and self._serving and not builds):
                    self._done.put(error)
        if worker:
            worker.release()

    @contextmanager
    def _using(self, worker: Worker) -> Iterator[None]:
        """Meanwhile, `close` kills it."""
        with self._changed:
            self._busy.add(worker)
            if self._closed:
                worker.kill()
        try:
            yield
        finally:
            with self._changed:
                self._busy.discard(worker)

    def _take(self) -> list[Build]:
        with self._changed:
            self._changed.wait_for(lambda: self._closed or self._jobs)
            # A pack fails as a whole, so packing stops where that is common.
            most = self.pack if self._packs_failed <= 2 + self._packs_built else 1
            builds = [] if self._closed else [self._jobs.popleft()]
            while builds and self._jobs and len(builds) < min(most, 1 + len(self._jobs) // self.count):
                # A rewritten source is checked exactly as the user's program will build it.
                if any(build.rewritten or not can_pack(build.code) for build in (builds[0], self._jobs[0])):
                    break
                builds.append(self._jobs.popleft())
            return builds

    def _build(self, compile_: Compiler, builds: list[Build]) -> None:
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
