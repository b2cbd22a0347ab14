"""Decides where each build happens: nowhere if its binary is at hand, on the bench, or in builder processes."""

import math
import time
from collections.abc import Collection, Sequence
from functools import partial

from tunekit.measure.binaries import binaries
from tunekit.measure.builders import Builders, Built, compile_surely, usable_cores
from tunekit.measure.process import Role, Worker, can_reach
from tunekit.measure.session import Session
from tunekit.opencl import quirks
from tunekit.opencl.outcomes import Compiled, Failure
from tunekit.records import DeviceInfo, Status
from tunekit.space.plan import Build

MAX_PACK = 4
_PACKED_BELOW_S = 1.0
"""Packing saves only a build's fixed cost, so it stops once any build has taken this long."""
_PACKS_PER_BUILDER = 8
"""Packs are kept small enough for each builder to get this many."""
_BUILDER_START_S = 1.0
_SLOW_BUILD = 2.0
"""A build on the bench is given up for a time limit only after this many times the usual."""


class Pipeline:
    """The builds of one search. The bench has built `first` from source, and so gives its binary soonest."""

    def __init__(self, device: DeviceInfo, session: Session, first: Build) -> None:
        self._device, self._session, self._first = device, session, first.id
        self._builders = Builders(device, session.timeout_s)
        self._take_turns = device.kind == "cpu"  # A build would take cores from the kernel being timed.
        self._failed: dict[str, Failure] = {}
        self._waiting: dict[str, Build] = {}
        """For the bench."""
        self._running: set[str] = set()
        self._has_slow_builds = False
        self._build_s = 0.0
        """What a build is expected to take."""
        self.is_out_of_time = False
        """Whether a build on the bench was stopped for the time limit."""

    @property
    def builders(self) -> int:
        return self._builders.count or 1

    @property
    def disturbs_timing(self) -> bool:
        return self._take_turns and bool(self._running)

    def outcome(self, build: Build) -> Compiled | Failure | None:
        return self._failed.get(build.id) or binaries.get(self._device.identity, build)

    def record(self, build: Build, outcome: Compiled | Failure) -> None:
        if isinstance(outcome, Failure):
            self._failed[build.id] = outcome
        else:
            binaries.put(self._device.identity, build, outcome)
            self.expect(outcome.seconds)
            self._has_slow_builds |= outcome.seconds > _PACKED_BELOW_S
            if self._has_slow_builds:
                self._builders.pack = 1

    def expect(self, build_s: float) -> None:
        self._build_s = max(build_s, (self._build_s + build_s) / 2)

    def room(self, builds: int, pending: int, unmeasured: int, left_s: float) -> int:
        """How many more configurations to take on, when up to `builds` builds may still come.

        `unmeasured` builds are finished and wait for the device.
        """
        self._start_builders(builds, left_s)
        builders = self._builders
        if not builders.count:
            return 1 - pending
        if self._take_turns:  # Longer turns leave the cores idle less often.
            turn = min(max(2 if self._has_slow_builds else 4, 3 * builders.pack), self._builds_in_time(left_s))
            return 0 if pending else builders.count * max(int(turn), 1)
        # A row is chosen only once a builder is about to be free, so that a model has seen all that it can by then.
        wanted = 2 * builders.count * builders.pack if builders.pack > 1 else builders.started + 1
        return wanted - len(self._running) - unmeasured

    def submit(self, builds: Sequence[Build]) -> None:
        shared = [build for build in builds if self._builders.count and build.id != self._first]
        self._running.update(build.id for build in shared)
        self._builders.submit(shared)
        self._waiting |= {build.id: build for build in builds if build.id not in self._running}

    def abandon(self, ids: Collection[str]) -> None:
        self._builders.abandon(ids)
        self._running.difference_update(ids)
        for id_ in ids:
            self._waiting.pop(id_, None)

    def finished(self, wait_s: float, deadline: float) -> list[Built]:
        """It waits so long for one if any is under way, and on a CPU device for all of them.

        A build on the bench cannot be left for later. It is stopped at `deadline`, and stays pending.
        """
        done, until = self._built_on_bench(deadline), time.perf_counter() + wait_s
        while self._running:
            left_s = max(until - time.perf_counter(), 0) if self._take_turns or not done else 0
            arrived = [built for built in self._builders.finished(left_s) if built[0].id in self._running]
            self._running.difference_update(build.id for build, _ in arrived)
            done += arrived
            if not left_s:
                break
        if self._take_turns:
            self._builders.wait_until_started()
        for built in done:
            self.record(*built)
        return done

    def close(self) -> None:
        self._builders.close()

    def _built_on_bench(self, deadline: float) -> list[Built]:
        done: list[Built] = []
        for build in list(self._waiting.values()):
            # Stopping it costs a new bench, which must be ready for the race in time.
            restart_s = self._session.restart_s + _BUILDER_START_S
            most_s = max(deadline - time.perf_counter() - restart_s, _SLOW_BUILD * self._build_s, restart_s)
            outcome = compile_surely(partial(self._session.compile, most_s=most_s), build)
            if isinstance(outcome, Failure) and outcome.status is Status.timeout and most_s < self._session.build_s:
                self.is_out_of_time = True
                break
            done.append((self._waiting.pop(build.id), outcome))
        return done

    def _builds_in_time(self, left_s: float) -> float:
        """How many each builder can make in half of this time."""
        return left_s / (2 * self._build_s) if self._build_s else math.inf

    def _start_builders(self, builds: int, left_s: float) -> None:
        """Only as far as the builds to come would take longer than starting them."""
        if not can_reach(self._device):
            return
        cores = usable_cores()
        cores -= not self._take_turns and cores > 2  # One core feeds the device.
        repaid = int(min(builds * self._build_s, cores * (left_s - _BUILDER_START_S)) / _BUILDER_START_S)
        count = min(cores, builds, max(repaid, Worker.idle(self._device.selector, Role.builder)))
        # Where giving a binary costs a second compile, two builders do not win that back.
        if count > max(self._builders.count, 2 if quirks.compiles_late(self._device.platform) else 1):
            pack = 1 if self._has_slow_builds else min(max(builds // (_PACKS_PER_BUILDER * count), 1), MAX_PACK)
            self._builders.grow(count, pack)
