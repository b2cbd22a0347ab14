"""Runs trials on one device: in a worker process, or in the caller's own context."""

import pickle
from collections.abc import Collection, Sequence
from concurrent.futures import Future
from contextlib import suppress
from functools import cached_property, partial
from typing import Any, NoReturn

import numpy as np
import pyopencl as cl
from cachetools import LRUCache

from tunekit.errors import DeviceError, InputError
from tunekit.opencl import quirks
from tunekit.opencl.chain import Chain, device_faults
from tunekit.opencl.checker import Checker
from tunekit.opencl.digests import Digests
from tunekit.opencl.eviction import Evictor
from tunekit.opencl.first_launches import FirstLaunches
from tunekit.opencl.launcher import Launcher
from tunekit.opencl.outcomes import Binaries, Calibration, Compiled, Failure, Outputs, Overflow, Passed
from tunekit.opencl.poison import lane_of
from tunekit.opencl.program_cache import programs_of
from tunekit.opencl.programs import build_thread, start_check_kernels
from tunekit.opencl.reference_kernel import run_reference
from tunekit.opencl.repeater import Repeater, after
from tunekit.opencl.signature import typed
from tunekit.opencl.slots import Slots
from tunekit.opencl.timing import Enqueue, Timer
from tunekit.opencl.unrounding import unrounded_scalar
from tunekit.opencl.usage import copy_rate, memory_of
from tunekit.opencl.workload import ReferenceRun, Workload
from tunekit.records import Status, Usage
from tunekit.space.legality import KernelLimits
from tunekit.space.plan import Build, Plan

_KEPT_LAUNCHERS = 128


class Bench:
    """Holds one problem at a time. Plans come with the binaries that were built for them."""

    def __init__(self, context: cl.Context, device: cl.Device) -> None:
        self.device = device
        self._chain, self._programs = Chain(context, device), programs_of(context, device)
        self._building: list[Future[Any]] = []
        self._launchers = LRUCache[object, Launcher](_KEPT_LAUNCHERS)
        self._repeater: Repeater | None = None

    def macros(self, options: Sequence[str], names: Collection[str]) -> dict[str, str]:
        from tunekit.opencl.macros import driver_macros

        return driver_macros(self._chain.context, self.device, options, names)

    def compile(self, builds: Sequence[Build], keep: bool) -> list[Compiled]:
        return self._programs.compile(builds, keep)

    def prebuild(self, build: Build, compiled: Compiled | None) -> None:
        """Start building the check kernels, and `build`, so that it overlaps with the transfer of the arguments."""
        checks = start_check_kernels(self._chain.context, self.device)
        self._building = [checks, build_thread(self._chain.context).submit(self._programs.load, build, compiled)]

    def load_program(self, build: Build) -> None:
        """Build it ahead of its launch, so that the two are timed out apart."""
        self._programs.load(build)

    def load(self, workload: Workload, cold_cache: bool) -> None:
        self.unload()
        self._workload, self._cold_cache = workload, cold_cache
        try:
            self._slots = Slots(self._chain, workload)
            self._slots.restore()  # Drivers allocate on first use.
            self._chain.wait()
        except (cl.Error, MemoryError, Failure) as error:
            self.unload()
            raise DeviceError(f"the device cannot hold scratch copies of the arguments: {error}") from None

    def write(self, block: int, offset: int, data: Any) -> None:
        self._slots.write(block, offset, data)

    def limits(self, plan: Plan, kernel: str) -> KernelLimits:
        """Also checks the arguments against the signatures, which for the baseline is the user's mistake to mend."""
        for future in self._building:
            future.result()
        return next(step.limits for step in self._launcher(plan, {}, strict=True).steps if step.launch.kernel == kernel)

    def run_reference(self, run: ReferenceRun) -> None:
        """Take the right outputs from a reference kernel, or raise its `Failure`."""
        with device_faults():
            run_reference(self._chain, self._slots, self._launcher(run.plan, {}, strict=True), run)

    def calibrate(
        self,
        plan: Plan,
        binaries: Binaries,
        outputs: Outputs,
        probe: bool,
        spared: Collection[int] | None,
        unread: Collection[int],
    ) -> Calibration:
        """Make this configuration the reference, or raise its `Failure`."""
        launcher, check = self._launcher(plan, binaries), self._workload.check
        self._learn_types(launcher)
        check = pickle.loads(check) if isinstance(check, bytes) else check
        if self._cold_cache and not self._timer.evict:
            self._timer.evict = Evictor(self._chain)
        checker = Checker(self._chain, self._digests, self._timer, self._slots, check)
        calibration = checker.calibrate(partial(self._chain.launch, launcher, plan), outputs, probe, spared)
        for slot in self._slots.all:
            slot.read &= not all(position in unread for position in slot.positions)
        self._checker = checker
        self._timer.expect(calibration.passed.time_ms)
        # The wall clock counts whatever a driver does at a first launch.
        never_believed = not self._chain.tick_ns or quirks.compiles_inside_launch(self.device.name)
        self._first_launches = FirstLaunches(calibration.passed.time_ms, never_believed)
        return calibration._replace(tick_ns=self._chain.tick_ns)

    def measure(self, plans: Sequence[Plan], binaries: Binaries) -> list[Passed | Failure]:
        """Check and time each, in one batch."""
        batch = [self._enqueuer(plan, binaries) for plan in plans]
        outcomes = self._checker.run(batch)
        return self._first_launches.confirmed(outcomes, lambda places: self._checker.sample([batch[i] for i in places]))

    def sample(self, plans: Sequence[Plan], binaries: Binaries) -> list[float | Failure]:
        """Time configurations that have passed their check."""
        return self._checker.sample([self._enqueuer(plan, binaries) for plan in plans])

    def start_repeating(self, plan: Plan, binaries: Binaries) -> None:
        """Of a configuration that has passed its check. Until it stops, only its time may be asked for."""
        self._repeater = Repeater(self._chain, after(self._checker.restore_updated, self._enqueuer(plan, binaries)))

    def repeated_ms(self) -> float:
        assert self._repeater
        return self._repeater.time_ms()

    def stop_repeating(self) -> bool:
        """Returns whether the load was steady."""
        repeater, self._repeater = self._repeater, None
        return repeater.stop() if repeater else True

    def digests_unrounded(self, plans: Sequence[Plan], binaries: Binaries) -> list[int]:
        """Launch each on inputs that are no longer round. Empty if none was. Raises the `Failure` of any."""
        batch = [self._enqueuer(plan, binaries) for plan in plans]
        digests, launchers = self._checker.digests_unrounded(batch), [self._launcher(plan, binaries) for plan in plans]
        if not (scalars := self._unrounded_scalars(launchers[0])):
            return digests
        try:  # In a pass of their own, as a kernel may take another branch for them.
            for launcher in launchers:
                launcher.bind([scalars.get(position, value) for position, value in enumerate(self._slots.values)])
            more = self._checker.digests_unrounded(batch, always=True)
        finally:
            for launcher in launchers:
                launcher.bind(self._slots.values)
        return [hash(pair) for pair in zip(digests or more, more, strict=True)]

    def overflow(self, plan: Plan) -> Overflow | None:
        """Launch a bounds-checked plan. Raises `Failure` if it cannot be built or launched."""
        from tunekit.opencl.overflow import find_overflow  # Most workers never need the parser's modules.

        args = [*self._workload.args, *[None] * len(plan.launches)]
        launcher = Launcher(self._programs.load(plan.build), plan, args, self.device)
        return find_overflow(self._chain, self._slots, launcher, plan)

    def usage(self, plan: Plan, binaries: Binaries, with_copy_rate: bool) -> Usage:
        """Launches nothing of the plan's."""
        local_bytes, private_bytes = memory_of(self._launcher(plan, binaries), plan, self.device)
        rate = copy_rate(self._chain, self._timer, self._slots) if with_copy_rate else None
        return Usage(local_bytes, private_bytes, rate)

    def unload(self) -> None:
        """Free the problem's memory."""
        with suppress(Failure):
            self.stop_repeating()
        if "_timer" in vars(self):
            self._timer.evict = None
        self._launchers.clear()
        for name in ("_workload", "_slots", "_checker"):
            vars(self).pop(name, None)

    @cached_property
    def _digests(self) -> Digests:
        return Digests(self._chain)

    @cached_property
    def _timer(self) -> Timer:
        return Timer(self._chain)

    def _unrounded_scalars(self, launcher: Launcher) -> dict[int, Any]:
        """By position."""
        values = {
            position: typed(step.launch.kernel, index, step.signature[index], self._slots.values[position])
            for step in launcher.steps
            for index, position in step.numbers
        }
        return {at: other for at, value in values.items() if (other := unrounded_scalar(value)) is not None}

    def _learn_types(self, launcher: Launcher) -> None:
        """A bare buffer holds what the kernel takes it for."""
        for each in self._slots.all:
            each.lane = lane_of(each.layout.dtype) if each.layout else each.lane
        for step in launcher.steps:
            for index, position in step.objects:
                slot, parameter = self._slots.at.get(position), step.signature[index]
                if slot and parameter and parameter.dtype:
                    slot.lane = slot.lane if slot.layout else np.dtype(parameter.dtype)
                    slot.lanes = parameter.lanes if np.dtype(parameter.dtype).itemsize == slot.lane.itemsize else 1

    def _launcher(self, plan: Plan, binaries: Binaries, strict: bool = False) -> Launcher:
        key = plan.build.id, tuple(launch[:2] for launch in plan.launches)
        if (launcher := self._launchers.get(key)) is None:
            loaded = self._programs.load(plan.build, binaries.get(plan.build.id))
            try:
                launcher = Launcher(loaded, plan, self._workload.args, self.device, strict)
                launcher.bind(self._slots.values)
            except InputError as error:
                if strict:
                    raise
                raise Failure(Status.launch_failed, str(error)) from None
            self._launchers[key] = launcher
        return launcher

    def _enqueuer(self, plan: Plan, binaries: Binaries) -> Enqueue:
        """Everything slow happens here, before the batch starts. A failure is raised when the plan's turn comes."""
        try:
            return partial(self._chain.launch, self._launcher(plan, binaries), plan)
        except Failure as failure:
            return partial(_raise, failure)


def _raise(failure: Failure) -> NoReturn:
    raise failure
