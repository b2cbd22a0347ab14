"""Decides where each build happens: nowhere if its binary is at hand, on the bench, or in builder processes."""

from collections.abc import Sequence

from tunekit.measure.binaries import binaries
from tunekit.measure.builders import Builders, Built, Compiler, compile_surely, usable_cores
from tunekit.measure.process import Role, Worker, can_reach
from tunekit.opencl import quirks
from tunekit.opencl.outcomes import Compiled, Failure
from tunekit.records import DeviceInfo
from tunekit.space.plan import Build

MAX_PACK = 4
_BUILDER_START_S = 1.0


class Pipeline:
    """The builds of one search. `on_bench` compiles in the measuring process."""

    def __init__(self, device: DeviceInfo, on_bench: Compiler, timeout_s: float) -> None:
        self._device, self._on_bench = device, on_bench
        self._builders = Builders(device, timeout_s)
        self._take_turns = device.kind == "cpu"  # A build would take cores from the kernel being timed.
        self._failed: dict[str, Failure] = {}
        self._waiting: list[Build] = []
        self._running, self._build_s = 0, 0.0

    def outcome(self, build: Build) -> Compiled | Failure | None:
        return self._failed.get(build.id) or binaries.get(self._device.identity, build)

    def record(self, build: Build, outcome: Compiled | Failure) -> None:
        if isinstance(outcome, Failure):
            self._failed[build.id] = outcome
        else:
            binaries.put(self._device.identity, build, outcome)
            self.expect(outcome.seconds)

    def expect(self, build_s: float) -> None:
        self._build_s = max(build_s, (self._build_s + build_s) / 2)

    def room(self, builds: int, pending: int, left_s: float) -> int:
        """How many more configurations to take on, when up to `builds` builds may still come.

        Builders start only as far as those builds would take longer than starting them.
        """
        builders, cores = self._builders, usable_cores()
        if not can_reach(self._device):
            return 1 - pending
        cores -= not self._take_turns and cores > 2  # One core feeds the device.
        repaid = int(min(builds * self._build_s, cores * (left_s - _BUILDER_START_S)) / _BUILDER_START_S)
        count = min(cores, builds, max(repaid, Worker.idle(self._device.selector, Role.builder)))
        # Where giving a binary costs a second compile, two builders do not win that back.
        if count > max(builders.count, 2 if quirks.compiles_late(self._device.platform) else 1):
            builders.grow(count, pack=min(max(builds // (8 * count), 1), MAX_PACK))
        if not builders.count:
            return 1 - pending
        if self._take_turns:  # Longer turns leave the cores idle less often.
            turn = min(max(4, 3 * builders.pack), left_s / (2 * self._build_s or 1))
            return 0 if pending else builders.count * max(int(turn), 1)
        # Few pending rows keep a model well informed, so short searches get only what keeps the builders busy.
        wanted = 2 * builders.count * builders.pack if builders.pack > 1 else builders.started + 2
        return wanted - self._running

    def submit(self, builds: Sequence[Build]) -> None:
        if self._builders.count:
            self._running += len(builds)
            self._builders.submit(builds)
        else:
            self._waiting += builds

    def finished(self, wait: bool) -> list[Built]:
        """At least one if `wait` is set and any is under way. On a CPU device, all of them."""
        done = [(build, compile_surely(self._on_bench, build)) for build in self._waiting]
        self._waiting = []
        while self._running:
            arrived = self._builders.finished(wait=self._take_turns or (wait and not done))
            self._running -= len(arrived)
            done += arrived
            if not self._take_turns:
                break
        if self._take_turns:
            self._builders.wait_until_started()
        for built in done:
            self.record(*built)
        return done

    def close(self) -> None:
        self._builders.close()
