"""The measurer for real devices: a pipeline from builders to batches on one bench."""

import math
import statistics
import time
import warnings
from collections import deque
from collections.abc import Callable, Collection, Sequence
from dataclasses import replace
from functools import cache, partial

from tunekit.errors import InputError, TunekitWarning, TuningError
from tunekit.measure.audit import Auditor, is_spared
from tunekit.measure.base import Findings, Measurer, Opened
from tunekit.measure.binaries import binaries
from tunekit.measure.blocking import off_loop
from tunekit.measure.details import details_of, usage_of
from tunekit.measure.exactness import Exactness
from tunekit.measure.hosts import Host
from tunekit.measure.jobs import Job, plans_of
from tunekit.measure.observer import Observer, Observers, Running
from tunekit.measure.pipeline import Pipeline
from tunekit.measure.requests import Calibrate, Measure, Sample
from tunekit.measure.session import Session
from tunekit.measure.staging import Snapshot
from tunekit.measure.watchdog import Watchdog
from tunekit.opencl.outcomes import Compiled, Failure, Lost, Passed
from tunekit.problem.keys import subject_of
from tunekit.problem.problem import Problem
from tunekit.problem.reference import Reference
from tunekit.records import Config, Details, Status, Trial, Usage, Varying
from tunekit.source.code import NotUnderstood
from tunekit.source.isolation import start_parser
from tunekit.space.generator import Generator
from tunekit.space.legality import KernelLimits
from tunekit.space.plan import WinnerSource
from tunekit.space.planner import Planner
from tunekit.space.space import Space

BATCH_S = 0.2
"""About how long a batch runs: the most that a kill can lose."""
MAX_BATCH = 128
_LEAST_LAUNCH_S = 1e-4
_COLD_SAMPLES = 5
_OBSERVING_TRIES = 3
"""A pause in the load reads as less power: 14% less was seen on an H100 while builders were starting."""
_WATCH_S = 0.1
"""How often a search may give up slow builds."""
_DISAGREEMENT = "some outputs differ from the baseline's; if the baseline could be the wrong one, give expected outputs"
_WALL_CLOCK = (
    "the device's timer tells no time, so launches were timed by the wall clock, "
    "which adds the cost of submitting each and waiting for it"
)
_UNREPEATABLE = (
    "the baseline's output changes from launch to launch, so nothing can be checked against it and it was kept; "
    "give expected outputs, a wider tolerance or a check function, or pass workspace as a tunekit.Scratch"
)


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
        self._ready: deque[Job] = deque()
        self._done: list[Trial] = []
        self._by_work: dict[object, Passed | Failure] = {}
        self._checked: dict[Config, Job] = {}
        self._batch, self._pending, self._observers = 8, 0, Observers()
        self._slowest_s = _LEAST_LAUNCH_S
        """Of the launches so far."""
        self._asked_for: set[Config] = set()
        """Those that were sampled by name, such as a stored winner. No prediction keeps them from running."""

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
            return self._batch - self._pending
        unmeasured, left_s = len({job.plan.build.id for job in self._ready}), self.deadline - time.perf_counter()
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
        for jobs in (*self._unbuilt.values(), *([self._ready] if self.is_late else [])):
            dropped += (gone := [job.config for job in jobs if job.config in unwanted and not job.suspect])
            kept = [job for job in jobs if job.suspect or job.config not in unwanted] if gone else list(jobs)
            jobs.clear()
            jobs.extend(kept)
        self._pipeline.abandon([id_ for id_, jobs in self._unbuilt.items() if not jobs])
        self._unbuilt = {id_: jobs for id_, jobs in self._unbuilt.items() if jobs}
        self._pending -= len(dropped)
        return dropped

    async def sample(self, configs: Sequence[Config]) -> list[float | Trial]:
        return await off_loop(self._sample, configs, abandon=True)

    def open_observers(self, names: Sequence[str], given: Sequence[Observer], known: Collection[str]) -> dict[str, str]:
        self._observers.open(names, given, self._device, known)
        return self._observers.units

    async def observe(self, configs: Sequence[Config]) -> list[Trial]:
        return [await off_loop(self._observe, config, abandon=True) for config in configs]

    def close(self) -> None:
        self._observers.close()
        if hasattr(self, "_pipeline"):
            self._pipeline.close()
        self._host.close()

    async def certify(self, trial: Trial) -> Trial:
        return await off_loop(self._certify, trial, abandon=True)

    async def details(self, best: Trial, shown: Callable[[], Sequence[Trial]], usage: Usage | None) -> Details:
        def gather() -> Details:
            measured = usage_of(self._session, self._generator, self._planner.plan(best.config), usage)
            return details_of(self._generator, measured, shown)

        return await off_loop(gather, abandon=True)

    def source_of(self, config: Config) -> WinnerSource:
        return self._planner.source_of(config)

    def is_proven(self, config: Config) -> bool:
        return self._auditor.is_proven(config)

    def stamp(self, trial: Trial) -> str:
        return self._reference.stamp(trial, self._timeout_s) + self._watchdog.stamp(trial)

    def _open(self) -> tuple[Opened, list[str]]:
        problem = self._problem
        self._session = Session(problem, self._snapshot, self._host, self._timeout_s, self.cold_cache)
        if not is_spared(problem):
            start_parser()  # It starts while the worker does.
        self._device = self._session.open()
        self._watchdog = Watchdog(self._device)
        self._exactness = Exactness(self._session, self._device, problem.check)
        self._generator = generator = Generator(problem, self._device)
        self._planner, params = Planner(generator), generator.params
        self._variants, baseline = len(params), params.config(params.baseline)
        self._baseline, plan, limits = baseline, self._planner.plan(baseline), None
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
        opened = Opened(
            subject, space, problem.bounds_checked, self._reference.digest(baseline), self._varying, problem.figures
        )
        unused = self._planner.unused(baseline.params)
        doubts = [f"parameter {name} appears neither in the source nor in any size; is it misspelt?" for name in unused]
        return opened, doubts + (self._auditor.idle_parameters() if limits else [])

    def _with_rewrites(self, generator: Generator, baseline: Config, limits: KernelLimits | None) -> Space:
        from tunekit.space.rewriting import RewritingPlanner
        from tunekit.space.rewritten_rows import add_rewrites

        self._planner = planner = RewritingPlanner(generator, self._auditor.inspector.code, self._varying)
        combinations, obstacle = planner.offer(baseline)
        if obstacle:
            self.findings.notes.append(f"no rewrite was tried, as {obstacle}")
            return generator.space(limits)
        self._variants *= 1 + len(combinations)
        return add_rewrites(generator, generator.space(limits), combinations, limits)

    def _measure(self, configs: Sequence[Config], is_watched: bool = False) -> list[Trial]:
        self._submit(configs)
        deadline, began = self.deadline if is_watched else math.inf, time.perf_counter()
        while not self._done:
            wait_s = max(min(_WATCH_S, deadline - time.perf_counter()), 0) if is_watched else math.inf
            is_idle = self._pipeline.disturbs_timing or not self._ready
            for build, outcome in self._pipeline.finished(wait_s if is_idle else 0, deadline):
                jobs = self._unbuilt.pop(build.id)
                jobs[0].cost_s = outcome.seconds
                self._built(jobs, outcome)
            if self._ready and not self._pipeline.disturbs_timing:
                self._run_batch(deadline - time.perf_counter())
            if is_watched and (self.is_late or time.perf_counter() - began >= _WATCH_S):
                break
        done, self._done = self._done, []
        return done

    def _submit(self, configs: Sequence[Config]) -> None:
        new = []
        for config in configs:
            try:
                job = Job(config, self._planner.plan(config))
            except NotUnderstood as doubt:
                self._done.append(Trial(config, Status.build_failed, message=f"it cannot be rewritten so: {doubt}"))
                continue
            build = job.plan.build
            if build.id == self._only_build:
                self._ready.append(job)
            elif build.id not in self._unbuilt and (outcome := self._pipeline.outcome(build)):
                self._built([job], outcome)
            else:
                new += [] if build.id in self._unbuilt else [build]
                self._unbuilt.setdefault(build.id, []).append(job)
        self._pipeline.submit(new)

    def _built(self, jobs: Sequence[Job], outcome: Compiled | Failure) -> None:
        if isinstance(outcome, Failure):
            self._done += [job.trial(outcome) for job in jobs]
        else:
            self._session.expect_build(outcome.seconds)
            self._ready += [replace(job, compiled=outcome) for job in jobs]

    def _run_batch(self, left_s: float) -> None:
        """It is kept short enough to end within `left_s`, were each launch as slow as the slowest so far."""
        alone = self._ready[0].suspect or not self._session.has_reference
        jobs: dict[object, Job] = {}
        most = 1 if alone else min(self._batch, max(left_s / self._slowest_s, 1))
        while self._ready and len(jobs) + 1 <= most and self._ready[0].work not in jobs:
            job = self._ready.popleft()
            if twin := self._by_work.get(job.work):
                self._finish(job, twin)
            elif job.config not in self._asked_for and (objection := self._watchdog.objection(job.plan)):
                self._done.append(job.trial(objection))
            else:
                jobs[job.work] = job
        if not jobs:
            return
        began, batch = time.perf_counter(), list[Job]()
        for job in jobs.values():  # The reference is audited before anything is judged by it.
            due = not self._session.has_reference or self._auditor.is_cheap(job.plan)
            if due and (fault := self._auditor.fault(job.plan)):
                self._finish(job, fault)
            else:
                batch.append(job)
        if not self._session.has_reference:  # The winner's audit will be like this one.
            self.certify_s = time.perf_counter() - began
        if not batch:
            return
        outcomes: Sequence[Passed | Failure]
        try:
            outcomes = self._launch(batch)
        except Lost as lost:
            # Alone, a hang is its own. A crash may come from memory that an earlier launch spoilt.
            if len(batch) > 1 or not (alone or lost.status is Status.timeout):
                self._ready.extendleft(replace(job, suspect=True) for job in reversed(batch))
                return
            if not (cause := self._session.blame(lost, batch[0].plan.build, left_s - (time.perf_counter() - began))):
                self._ready.appendleft(replace(batch[0], suspect=False))
                return
            outcomes = [cause]
        each_s = (time.perf_counter() - began) / len(batch)
        for job, outcome in zip(batch, outcomes, strict=True):
            job.cost_s += each_s
            self._slowest_s = max(self._slowest_s, outcome.time_ms / 1e3 if isinstance(outcome, Passed) else 0)
            self._finish(job, outcome)
        if self.cold_cache and not alone:
            passed_ms = [outcome.time_ms for outcome in outcomes if isinstance(outcome, Passed)]
            added_ms = max(1e3 * each_s - sum(passed_ms) / len(batch), 0)
            self.eviction_ms = min(added_ms, self.eviction_ms or added_ms)
        if not alone:
            self._batch = max(1, min(int(BATCH_S / each_s), 2 * self._batch, MAX_BATCH))

    def _launch(self, batch: Sequence[Job]) -> Sequence[Passed | Failure]:
        plans, compiled = plans_of(batch)
        if self._session.has_reference:
            return self._session.run(Measure(plans, compiled))
        plan, auditor = plans[0], self._auditor
        request = Calibrate(
            plan, compiled, auditor.outputs(plan), auditor.needs_checks(), auditor.spared(plan), auditor.unread(plan)
        )
        try:
            calibration = self._session.calibrate(request)
        except Lost:
            raise
        except Failure as failure:
            return [failure]
        if not calibration.repeatable:
            self.findings.unverifiable = True
            self.findings.notes.append(_UNREPEATABLE)
        if (tick_ns := calibration.tick_ns) != 1:
            corrected = f"the device's timer counts ticks of {tick_ns or 0:.3g} ns, not of 1; its times were corrected"
            self.findings.notes.append(corrected if tick_ns else _WALL_CLOCK)
        self.findings.blind = calibration.blind if self._auditor.rests_on_checks() else ""
        if (time_ms := calibration.passed.time_ms) > 0:
            self._batch = max(1, min(int(BATCH_S * 1e3 / (4 * time_ms)), 16))
        return [calibration.passed]

    def _finish(self, job: Job, outcome: Passed | Failure) -> None:
        self._by_work[job.work] = outcome
        if isinstance(outcome, Passed):  # Binaries are kept only within their limit.
            self._watchdog.note(job.plan, outcome.time_ms)
            job = replace(job, compiled=None, max_error=outcome.max_error, digest=outcome.digest)
            outcome = self._exactness.fault(job, self._original_job(job)) or outcome
        self._done.append(trial := job.trial(outcome))
        disagrees = (
            trial.status is Status.wrong
            and trial.message.startswith("argument")
            and not (self._problem.expected or job.config.rewrites)
        )
        if disagrees and _DISAGREEMENT not in self.findings.notes:
            self.findings.notes.append(_DISAGREEMENT)
        if trial.ok:
            self._checked[job.config] = job

    def _original(self, config: Config) -> Config:
        """The configuration whose output a rewritten one must equal. One that cannot see its groups needs no size."""
        own = Config(config.own_params, config.local_size)
        if not self._problem.main.searched or self._auditor.inspector.group_use(self._planner.plan(own)):
            return own
        return Config(own.params, self._baseline.local_size)

    def _original_job(self, job: Job) -> Job | None:
        return self._checked.get(self._original(job.config)) if job.config.rewrites else None

    def _certify(self, trial: Trial) -> Trial:
        job = self._checked[trial.config]
        if not trial.config.rewrites:
            fault = self._auditor.fault(job.plan)
            return job.trial(fault) if fault else replace(trial, max_error=job.max_error)
        # A rewrite moves no index, so the original's audit holds for it too.
        if isinstance(reading := self._sample([original := self._original(job.config)])[0], Trial):
            return job.trial(Failure(reading.status, f"without its rewrites it fails: {reading.message}"))
        plain = self._checked[original]
        if (
            fault := self._auditor.fault(plain.plan)
            or self._exactness.fault(job, plain)
            or self._exactness.fault_unrounded(job, plain)
        ):
            return job.trial(fault)
        exact = plain.digest == job.digest
        binaries.save(self._device.identity, job.plan.build)
        return replace(trial, max_error=job.max_error, source_digest=job.plan.build.id, bit_exact=exact)

    def _observe(self, config: Config) -> Trial:
        """Evicting between the launches would be observed too. So with cold caches only the time is taken cold."""
        is_due = self.cold_cache or config not in self._checked
        readings = self._sample([config] * (_COLD_SAMPLES if self.cold_cache else 1)) if is_due else []
        if failed := [reading for reading in readings if isinstance(reading, Trial)]:
            return failed[0]
        cold_ms = [reading for reading in readings if isinstance(reading, float) and self.cold_cache]
        job = self._checked[config]
        job.compiled = binaries.get(self._device.identity, job.plan.build)

        def watch(warm_ms: Callable[[], float]) -> Trial:
            running = Running(config, cache(partial(statistics.median, cold_ms) if cold_ms else warm_ms))
            observed = {name: (value,) for name, value in self._observers.read(running).items()}
            return Trial(config, Status.ok, (running.time_ms(),), observed=observed)

        try:
            for _ in range(_OBSERVING_TRIES):
                trial, is_steady = self._session.repeat(job.plan, plans_of([job])[1], watch)
                if is_steady:
                    break
            return trial
        except Failure as failure:
            return self._checked.pop(config).trial(failure)

    def _sample(self, configs: Sequence[Config]) -> list[float | Trial]:
        unchecked = [config for config in dict.fromkeys(configs) if config not in self._checked]
        self._asked_for.update(unchecked)
        trials = self._measure(unchecked) if unchecked else []
        while len(trials) < len(unchecked):
            trials += self._measure([])
        failed = {trial.config: trial for trial in trials if not trial.ok}
        jobs = {config: self._checked[config] for config in configs if config not in failed}
        for job in jobs.values():
            job.compiled = binaries.get(self._device.identity, job.plan.build)
        for job in jobs.values() if self._exactness.has_caught_one else ():
            if fault := self._exactness.fault_unrounded(job, self._original_job(job)):
                failed[job.config] = job.trial(fault)
        readings: list[float | Trial] = []
        size = 1 if self._batch == 1 else 4 * self._batch
        while len(readings) < len(configs):
            chunk = configs[len(readings) : len(readings) + size]
            batch = [jobs[config] for config in chunk if config not in failed]
            try:
                times = iter(self._session.run(Sample(*plans_of(batch))) if batch else ())
            except Failure as failure:
                if size == 1:
                    failed[chunk[0]] = self._checked.pop(chunk[0]).trial(failure)
                size = 1
                continue
            for config in chunk:
                reading = failed.get(config) or next(times)
                readings.append(jobs[config].trial(reading) if isinstance(reading, Failure) else reading)
        return readings
