"""Keeps a problem loaded and calibrated on a bench, through crashes and hangs."""

import math
import os
import threading
import time
from collections.abc import Callable, Collection, Sequence
from dataclasses import replace
from typing import TypeVar

from tunekit.errors import DeviceError, TuningError
from tunekit.measure import requests
from tunekit.measure.hosts import Host
from tunekit.measure.requests import BenchRequest, Reply
from tunekit.measure.staging import Snapshot, stage
from tunekit.measure.timeouts import TIMEOUTS_PER_BUILD, build_timeout, explained, launch_timeout
from tunekit.opencl import quirks
from tunekit.opencl.outcomes import Binaries, Calibration, Compiled, Failure, Lost, Overflow
from tunekit.problem.problem import Problem
from tunekit.records import DeviceInfo, Status
from tunekit.space.legality import KernelLimits
from tunekit.space.plan import Build, Plan

T = TypeVar("T")
_TRANSFER_S = 600.0
_CALIBRATION_LAUNCHES = 3
_LATE_BUILDS = 2
"""A launch may wait for so many of the slowest builds, as drivers compile again when they load a binary or run it."""
_LEAST_FULL_BUILD_S = 3.0
"""Even past a time limit, an ordinary build gets time to end, or a hang would never be put on record."""
_turns: dict[object, threading.Lock] = {}


class Session:
    def __init__(
        self, problem: Problem, snapshot: Snapshot | None, host: Host, timeout_s: float, cold_cache: bool = False
    ) -> None:
        self._host, self.timeout_s, self.build_s = host, timeout_s, TIMEOUTS_PER_BUILD * timeout_s
        self._began = self._slowest_build_s = 0.0
        self.restart_s = 0.0
        """How long a new bench would take to load the problem, going by the first."""
        self._workload, self._readers = stage(problem, snapshot)
        self.cold_cache = cold_cache
        self._loaded = self._calibrated = False
        self._reference: requests.Calibrate | None = None
        self._built_in_full: set[str] = set()

    @property
    def has_reference(self) -> bool:
        return self._reference is not None

    def open(self) -> DeviceInfo:
        device = self._device = self._host.ready()
        self._compiles_late = quirks.compiles_late(device.platform)
        # Searches in one process take turns on a device, so that their timings never overlap.
        self._turn = _turns.setdefault((os.getpid(), device.identity, device.address), threading.Lock())
        return device

    def start(self, build: Build, compiled: Compiled | None) -> None:
        """Send the arguments. The bench builds meanwhile, and goes on after this returns."""
        self._began = time.perf_counter()
        self._call(requests.Prebuild(build, compiled))
        self._load()

    def limits(self, plan: Plan, kernel: str) -> KernelLimits:
        self._load()
        return self._build(requests.AskLimits(plan, kernel))

    def macros(self, options: Sequence[str], names: Collection[str]) -> dict[str, str]:
        return self._build(requests.AskMacros(options, names))

    def compile(self, builds: Sequence[Build], most_s: float = math.inf) -> list[Compiled]:
        return self._build(requests.Compile(builds, keep=True), most_s)

    def blame(self, lost: Lost, build: Build, left_s: float) -> Lost | None:
        """Why a lone launch was lost. None, once for a build, if the driver may only have been compiling.

        Asking for a binary makes such a driver compile in full. Launches are then given time for that as well.
        """
        if lost.status is not Status.timeout or not self._compiles_late or build.id in self._built_in_full:
            return lost
        self._built_in_full.add(build.id)
        self._host.ready()
        began, most_s = time.perf_counter(), max(left_s, _LEAST_FULL_BUILD_S)
        try:
            self._build(requests.Compile([build], keep=False), most_s)
        except Failure as failure:
            if not (isinstance(failure, Lost) and failure.status is Status.timeout):
                return lost
            return None if most_s < self.build_s else failure
        return None if _LATE_BUILDS * (time.perf_counter() - began) > self.timeout_s else lost

    def expect_build(self, seconds: float) -> None:
        """A binary that will be launched here took this long to build."""
        self._slowest_build_s = max(self._slowest_build_s, seconds)

    def overflow(self, plan: Plan) -> Overflow | None:
        options = quirks.bounds_check_options(self._device.platform, self._device.driver, plan.build.options)
        plan = plan._replace(build=replace(plan.build, options=options))
        self._load()
        self._build(requests.LoadProgram(plan.build))
        with self._turn:
            return self._call(requests.FindOverflow(plan), launches=2)

    def calibrate(self, request: requests.Calibrate) -> Calibration:
        """Make its plan the reference for all later checks, or raise its `Failure`."""
        self._load()
        self._run_references()
        try:
            with self._turn:
                calibration = self._call(request, launches=_CALIBRATION_LAUNCHES)
        except Lost:
            if not request.probe:
                raise
            return self.calibrate(replace(request, probe=False))  # The kernel may have read the poison as an index.
        self._reference, self._calibrated = request, True
        self.restart_s = self.restart_s or time.perf_counter() - self._began
        return calibration

    def run(self, batch: BenchRequest[Reply]) -> Reply:
        """Measure or sample."""
        self._recalibrate()
        with self._turn:
            return self._call(batch)

    def repeat(self, plan: Plan, binaries: Binaries, watch: Callable[[Callable[[], float]], T]) -> tuple[T, bool]:
        """Launch the plan again and again while `watch` runs, which may ask for the time of one launch.

        Returns what that gives, and whether the load was steady.
        """
        self._recalibrate()
        with self._turn:
            self._call(requests.StartRepeating(plan, binaries))
            try:
                watched = watch(lambda: self._call(requests.AskRepeatedTime(), launches=2))
            finally:
                is_steady = self._loaded and self._call(requests.StopRepeating(), launches=2)
        return watched, is_steady

    def _recalibrate(self) -> None:
        assert self._reference
        if not self._calibrated:
            try:
                self.calibrate(self._reference)
            except Failure as failure:
                raise DeviceError(f"the baseline stopped working after a restart: {failure.message}") from None

    def _load(self) -> None:
        if not self._loaded:
            try:
                self._host.call(requests.Load(self._workload, self.cold_cache), _TRANSFER_S)
                for number, block in enumerate(self._workload.blocks):
                    if block in self._readers:
                        self._host.write(number, block.nbytes, self._readers[block])
            except Lost as lost:
                raise DeviceError(f"the worker process cannot hold the arguments: {lost.message}") from None
            self._loaded, self._unrun = True, list(self._workload.references)

    def _run_references(self) -> None:
        """Once for each loading. A reference kernel that fails is the fault of no configuration."""
        while self._unrun:
            run = self._unrun.pop()
            try:
                self._build(requests.LoadProgram(run.plan.build))
                with self._turn:
                    self._call(requests.RunReference(run), launches=_CALIBRATION_LAUNCHES)
            except Failure as failure:
                name = run.plan.launches[0].kernel
                raise TuningError(
                    f"the reference kernel {name} failed ({failure.status}):\n{failure.message}"
                ) from None

    def _build(self, request: BenchRequest[Reply], most_s: float = math.inf) -> Reply:
        began = time.perf_counter()
        reply = self._send(request, min(self.build_s, most_s), build_timeout(self.timeout_s))
        self.expect_build(time.perf_counter() - began)
        return reply

    def _call(self, request: BenchRequest[Reply], launches: int = 1) -> Reply:
        most_s = self.timeout_s * launches + _LATE_BUILDS * self._slowest_build_s
        return self._send(request, most_s, launch_timeout(self.timeout_s))

    def _send(self, request: BenchRequest[Reply], most_s: float, if_late: str) -> Reply:
        try:
            with explained(if_late):
                return self._host.call(request, most_s)
        except Lost:
            self._loaded = self._calibrated = False
            raise
