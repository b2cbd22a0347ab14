"""The measurer for real devices: it opens the device, and passes configurations from the builders to the batches."""

import math
import time
import warnings
from collections.abc import Callable, Collection, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING

from tunekit.errors import InputError, TunekitWarning, TuningError
from tunekit.measure.audit import Auditor, is_spared
from tunekit.measure.base import Findings, Measurer, Opened
from tunekit.measure.batches import MAX_BATCH, Batches
from tunekit.measure.binaries import binaries
from tunekit.measure.blocking import off_loop
from tunekit.measure.details import details_of, usage_of
from tunekit.measure.hosts import Host
from tunekit.measure.jobs import Job
from tunekit.measure.observer import Observer, Observers
from tunekit.measure.pipeline import Pipeline
from tunekit.measure.reruns import Reruns
from tunekit.measure.session import Session
from tunekit.measure.staging import Snapshot
from tunekit.opencl import quirks
from tunekit.opencl.outcomes import Compiled, Failure
from tunekit.problem.keys import subject_of
from tunekit.problem.problem import Problem
from tunekit.problem.reference import Reference
from tunekit.records import Config, Details, Status, Trial, Usage, Varying
from tunekit.source.code import NotUnderstood
from tunekit.source.isolation import start_parser
from tunekit.space.generator import Generator
from tunekit.space.legality import KernelLimits
from tunekit.space.plan import Plan, WinnerSource
from tunekit.space.planner import Planner
from tunekit.space.space import Space

if TYPE_CHECKING:
    from tunekit.space.rewriting import RewritingPlanner

_WATCH_S = 0.1
"""How often a search may give up slow builds."""


class LiveMeasurer(Measurer):
    """Under an event loop it waits on a thread. On cancellation that thread is abandoned, and `close` ends it."""

    def __init__(
        self,
        problem: Problem,
        host: Host,
        timeout_s: float,
        snapshot: Snapshot | None = None,
        varying: Varying | None = None,
    ) -> None:
        """`snapshot` stands for the problem's pyopencl objects, if it has any."""
        self.findings = Findings()
        self._problem, self._host, self._timeout_s, self._snapshot = problem, host, timeout_s, snapshot
        self._reference, self._varying = Reference(problem), varying or Varying()
        self._unbuilt: dict[str, list[Job]] = {}
        self._sources: dict[Config, WinnerSource] = {}
        self._pending, self._observers = 0, Observers()

    @property
    def has_reference(self) -> bool:
        """Whether a configuration has worked, so that the others have something to be checked against."""
        return self._session.has_reference

    @property
    def is_late(self) -> bool:
        return super().is_late or self._pipeline.is_out_of_time

    async def open(self) -> Opened:
        opened, doubts = await off_loop(self._open, abandon=True)
        for doubt in doubts:
            warnings.warn(doubt, TunekitWarning, stacklevel=1)
        return opened

    def room(self, remaining: int) -> int:
        if self._variants == 1:
            return self._batches.size - self._pending
        unmeasured, left_s = (
            len({job.plan.build.id for job in self._batches.ready}),
            self.deadline - time.perf_counter(),
        )
        room = self._pipeline.room(min(remaining, self._variants), self._pending, unmeasured, left_s)
        self.builders = self._pipeline.builders
        return min(room, 4 * MAX_BATCH - self._pending)

    async def measure(self, configs: Sequence[Config]) -> list[Trial]:
        self._pending += len(configs)
        trials = await off_loop(self._measure, configs, self.is_watched, abandon=True)
        self._pending -= len(trials)
        return trials

    def abandon(self, configs: Sequence[Config]) -> list[Config]:
        """One of a batch that was lost still runs, or no search with this time limit would ever find the culprit."""
        unwanted, dropped = set(configs), list[Config]()
        for jobs in (*self._unbuilt.values(), *([self._batches.ready] if self.is_late else [])):
            dropped += (gone := [job.config for job in jobs if job.config in unwanted and not job.suspect])
            kept = [job for job in jobs if job.suspect or job.config not in unwanted] if gone else list(jobs)
            jobs.clear()
            jobs.extend(kept)
        self._pipeline.abandon([id_ for id_, jobs in self._unbuilt.items() if not jobs])
        self._unbuilt = {id_: jobs for id_, jobs in self._unbuilt.items() if jobs}
        self._pending -= len(dropped)
        return dropped

    async def sample(self, configs: Sequence[Config]) -> list[float | Trial]:
        return await off_loop(self._reruns.sample, configs, abandon=True)

    def open_observers(self, names: Sequence[str], given: Sequence[Observer], known: Collection[str]) -> dict[str, str]:
        self._observers.open(names, given, self._device, known)
        return self._observers.units

    async def observe(self, configs: Sequence[Config]) -> list[Trial]:
        return [await off_loop(self._reruns.observe, config, self._observers, abandon=True) for config in configs]

    def close(self) -> None:
        self._observers.close()
        if hasattr(self, "_pipeline"):
            self._pipeline.close()
        self._host.close()

    async def certify(self, trial: Trial) -> Trial:
        return await off_loop(self._reruns.certify, trial, abandon=True)

    async def details(self, best: Trial, shown: Callable[[], Sequence[Trial]], usage: Usage | None) -> Details:
        def gather() -> Details:
            measured = usage_of(self._session, self._generator, self._planner.plan(best.config), usage)
            return details_of(self._generator, measured, shown)

        return await off_loop(gather, abandon=True)

    def source_of(self, config: Config) -> WinnerSource:
        if config not in self._sources:
            self._sources[config] = self._planner.source_of(config)
        return self._sources[config]

    def is_proven(self, config: Config) -> bool:
        return self._auditor.is_proven(config) and self._batches.speaks_for_other_scalars(config)

    def stamp(self, trial: Trial) -> str:
        return self._reference.stamp(trial, self._timeout_s) + self._batches.watchdog.stamp(trial)

    @property
    def _reruns(self) -> Reruns:
        """It is not kept, as it refers back here, and that circle would hold on to the problem's arrays."""
        return Reruns(self._session, self._device, self._auditor, self._batches, self._measure)

    def _open(self) -> tuple[Opened, list[str]]:
        problem = self._problem
        self._session = Session(problem, self._snapshot, self._host, self._timeout_s, self.cold_cache)
        if not is_spared(problem):
            start_parser()  # It starts while the worker does.
        self._device = self._session.open()
        self._generator = generator = Generator(problem, self._device)
        self._planner, params = Planner(generator), generator.params
        self._variants, baseline = len(params), params.config(params.baseline)
        plan, limits = self._planner.plan(baseline), None
        if not plan.launches:
            raise InputError("the baseline skips every step; set defaults under which one runs")
        kernels = [launch.kernel for launch in plan.launches]
        self._pipeline = Pipeline(self._device, self._session, plan.build)
        self._auditor = Auditor(problem, self._session, baseline, plan)
        self._only_build, began = plan.build.id if len(params) == 1 else None, time.perf_counter()
        try:
            self._session.start(plan.build, binaries.get(self._device.identity, plan.build))
            self._auditor.read_ahead()
            limits = self._session.limits(plan, problem.main.kernel if problem.main.kernel in kernels else kernels[0])
            self._pipeline.expect(time.perf_counter() - began)
        except Failure as failure:
            if self._variants == 1:
                raise TuningError(f"{problem.name} cannot be built ({failure.status}):\n{failure.message}") from None
            self._pipeline.record(plan.build, failure)
        assert params.global_size is not None
        subject = subject_of(problem, self._device, tuple(params.global_size[params.baseline].tolist()))
        space = self._with_rewrites(generator, baseline, limits) if problem.rewrites else generator.space(limits)
        if not problem.rewrites and self._may_hide_rounding(plan):
            self._planner = self._rewriting_planner()
        session, device, auditor = self._session, self._device, self._auditor
        self._batches = Batches(problem, session, device, auditor, self._planner, baseline, self.findings)
        opened = Opened(
            subject, space, problem.bounds_checked, self._reference.digest(baseline), self._varying, problem.figures
        )
        unused = self._planner.unused(baseline.params)
        doubts = [f"parameter {name} appears neither in the source nor in any size; is it misspelt?" for name in unused]
        return opened, doubts + (self._auditor.idle_parameters() if limits else [])

    def _may_hide_rounding(self, plan: Plan) -> bool:
        """Whether other integer scalars could lengthen a loop, which only the rewrites' planner can look into."""
        problem = self._problem
        if not problem.keeps_bits or problem.right_at_every_size or quirks.local_size_keeps_bits(self._device.kind):
            return False
        return bool(self._reference.scalars) and any(facts.loops for facts in self._auditor.inspector.steps(plan))

    def _rewriting_planner(self) -> "RewritingPlanner":
        from tunekit.space.rewriting import RewritingPlanner

        return RewritingPlanner(self._generator, self._auditor.inspector.code, self._varying)

    def _with_rewrites(self, generator: Generator, baseline: Config, limits: KernelLimits | None) -> Space:
        from tunekit.space.rewritten_rows import add_rewrites

        self._planner = planner = self._rewriting_planner()
        combinations, obstacle = planner.offer(baseline)
        if obstacle:
            self.findings.notes.append(f"no rewrite was tried, as {obstacle}")
            return generator.space(limits)
        self._variants *= 1 + len(combinations)
        return add_rewrites(generator, generator.space(limits), combinations, limits)

    def _measure(self, configs: Sequence[Config], is_watched: bool = False) -> list[Trial]:
        self._submit(configs)
        deadline, began = self.deadline if is_watched else math.inf, time.perf_counter()
        while not self._batches.done:
            wait_s = max(min(_WATCH_S, deadline - time.perf_counter()), 0) if is_watched else math.inf
            is_idle = self._pipeline.disturbs_timing or not self._batches.ready
            for build, outcome in self._pipeline.finished(wait_s if is_idle else 0, deadline):
                jobs = self._unbuilt.pop(build.id)
                jobs[0].cost_s = outcome.seconds
                self._built(jobs, outcome)
            if self._batches.ready and not self._pipeline.disturbs_timing:
                self._batches.run(deadline - time.perf_counter())
                self.certify_s, self.eviction_ms = self._batches.audit_s, self._batches.eviction_ms
            if is_watched and (self.is_late or time.perf_counter() - began >= _WATCH_S):
                break
        done, self._batches.done = self._batches.done, []
        return done

    def _submit(self, configs: Sequence[Config]) -> None:
        new = []
        for config in configs:
            try:
                job = Job(config, self._planner.plan(config))
            except NotUnderstood as doubt:
                self._batches.done.append(
                    Trial(config, Status.build_failed, message=f"it cannot be rewritten so: {doubt}")
                )
                continue
            build = job.plan.build
            if build.id == self._only_build:
                self._batches.ready.append(job)
            elif build.id not in self._unbuilt and (outcome := self._pipeline.outcome(build)):
                self._built([job], outcome)
            else:
                new += [] if build.id in self._unbuilt else [build]
                self._unbuilt.setdefault(build.id, []).append(job)
        self._pipeline.submit(new)

    def _built(self, jobs: Sequence[Job], outcome: Compiled | Failure) -> None:
        if isinstance(outcome, Failure):
            self._batches.done += [job.trial(outcome) for job in jobs]
        else:
            self._session.expect_build(outcome.seconds)
            self._batches.ready += [replace(job, compiled=outcome) for job in jobs]
