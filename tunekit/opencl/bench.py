"""Runs kernels on one device: in a worker process, or in the caller's own context."""

import pickle
import time
from collections.abc import Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from functools import cached_property, lru_cache, partial
from typing import Any, NoReturn, Self

import pyopencl as cl

from tunekit.devices import describe, select
from tunekit.errors import DeviceError, InputError
from tunekit.opencl.chain import Chain, elapsed_ms
from tunekit.opencl.checker import Checker, Enqueue
from tunekit.opencl.digests import Digests
from tunekit.opencl.head_start import HeadStart
from tunekit.opencl.launcher import Launcher
from tunekit.opencl.outcomes import Binaries, Calibration, Compiled, Failure, Workload
from tunekit.opencl.programs import Loaded, Programs, check_kernels
from tunekit.opencl.slots import Slots
from tunekit.records import DeviceInfo, Status
from tunekit.space.generator import KernelLimits
from tunekit.space.plan import Build, Plan


@lru_cache(maxsize=4)
def programs_of(context: cl.Context, device: cl.Device) -> Programs:
    """Searches in one context share their builds, with each other and with the run-time tuner."""
    return Programs(context, device)


class Bench:
    """Its methods are the calls that a measurer can make. Plans come with the binaries that were built for them."""

    def __init__(self, context: cl.Context, device: cl.Device, program: cl.Program | None = None) -> None:
        """`program`, if given, is the caller's own build of a problem without parameters."""
        self._chain = Chain(context, device)
        self._programs, self._given = programs_of(context, device), program
        self._background = ThreadPoolExecutor(1, "tunekit-build")
        self._building: list[Future[Any]] = []
        self._checker: Checker | None = None

    @classmethod
    def on(cls, wanted: str) -> Self:
        device = select(wanted)
        try:
            return cls(cl.Context([device]), device)
        except cl.Error as error:
            raise DeviceError(f"cannot open {device.name}: {error}") from None

    def describe(self) -> DeviceInfo:
        return describe(self._chain.device)

    def compile(self, builds: Sequence[Build], keep: bool) -> list[Compiled]:
        return self._programs.compile(builds, keep)

    def prebuild(self, build: Build, compiled: Compiled | None) -> None:
        """Start building, so that it overlaps with the transfer of the arguments."""
        self._building = [self._background.submit(check_kernels, self._chain.context, self._chain.device)]
        if not self._given:
            self._building.append(self._background.submit(self._programs.load, build, compiled))

    def load(self, workload: Workload) -> None:
        self._workload = workload
        try:
            self._slots = Slots(self._chain, workload.args, workload.expected)
            for slot in self._slots.all:  # Drivers allocate on first use.
                slot.restore(self._chain, guard=True)
            self._chain.wait()
        except (cl.Error, MemoryError, Failure) as error:
            self.unload()
            raise DeviceError(f"the device cannot hold scratch copies of the arguments: {error}") from None
        self._launchers: dict[tuple[str, object], Launcher] = {}

    def write(self, position: int, offset: int, data: Any) -> None:
        self._slots.write(position, offset, data)

    def limits(self, plan: Plan, kernel: str) -> KernelLimits:
        """Also checks the arguments against the signatures, which for the baseline is the user's mistake to mend."""
        for future in self._building:
            future.result()
        return self._launcher(plan, {}, strict=True).limits[kernel]

    def calibrate(self, plan: Plan, binaries: Binaries, probe: str) -> Calibration:
        """Make this configuration the reference, or raise its `Failure`."""
        check = self._workload.check
        checker = Checker(
            self._chain,
            self._digests,
            self._head_start,
            self._slots.all,
            pickle.loads(check) if isinstance(check, bytes) else check,
        )
        launcher = self._launcher(plan, binaries)
        calibration = checker.calibrate(lambda: launcher.enqueue(plan), probe)
        self._checker = checker
        self._head_start.expect(calibration.samples_ms[0])
        return calibration

    def measure(self, plans: Sequence[Plan], binaries: Binaries) -> list[float | Failure]:
        """Check and time each, in one batch."""
        assert self._checker
        return self._checker.run([self._enqueuer(plan, binaries) for plan in plans])

    def sample(self, plans: Sequence[Plan], binaries: Binaries) -> list[float]:
        """Time configurations that have passed their check."""
        enqueuers, timed = [self._enqueuer(plan, binaries) for plan in plans], []
        began, spoilt = time.perf_counter(), [slot for slot in self._slots.all if slot.written and slot.read]
        self._head_start.cover(len(enqueuers) * (1 + len(spoilt)))
        for enqueue in enqueuers:
            for slot in spoilt:
                slot.restore(self._chain)
            timed.append(enqueue())
        self._head_start.submitted()
        self._chain.wait()
        wall_s = time.perf_counter() - began
        return [elapsed_ms(events, wall_s) for events in timed]

    def unload(self) -> None:
        """Free the problem's memory."""
        self._checker = None
        for name in ("_workload", "_slots", "_launchers"):
            vars(self).pop(name, None)

    @cached_property
    def _digests(self) -> Digests:
        return Digests(self._chain)

    @cached_property
    def _head_start(self) -> HeadStart:
        return HeadStart(self._chain)

    def _load(self, build: Build, binaries: Binaries) -> Loaded:
        return Loaded(self._given, {}) if self._given else self._programs.load(build, binaries.get(build.id))

    def _launcher(self, plan: Plan, binaries: Binaries, strict: bool = False) -> Launcher:
        key = plan.build.id, tuple(launch[:2] for launch in plan.launches)
        if key not in self._launchers:
            if len(self._launchers) >= 128:
                del self._launchers[next(iter(self._launchers))]
            loaded = self._load(plan.build, binaries)
            try:
                self._launchers[key] = Launcher(self._chain, loaded, plan, self._workload.args, self._slots.values)
            except InputError as error:
                if strict:
                    raise
                raise Failure(Status.launch_failed, str(error)) from None
        return self._launchers[key]

    def _enqueuer(self, plan: Plan, binaries: Binaries) -> Enqueue:
        """Everything slow happens here, before the batch starts. A failure is raised when the plan's turn comes."""
        try:
            return partial(self._launcher(plan, binaries).enqueue, plan)
        except Failure as failure:
            return partial(_raise, failure)


def _raise(failure: Failure) -> NoReturn:
    raise failure
