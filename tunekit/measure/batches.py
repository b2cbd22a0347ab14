"""Runs built configurations for the first time, in batches, and gives each its verdict."""

import time
from collections import deque
from collections.abc import Sequence
from dataclasses import replace

from tunekit.measure.audit import Auditor
from tunekit.measure.base import Findings
from tunekit.measure.exactness import Exactness
from tunekit.measure.jobs import Job, plans_of
from tunekit.measure.requests import Calibrate, Measure
from tunekit.measure.session import Session
from tunekit.measure.watchdog import Watchdog
from tunekit.opencl import quirks
from tunekit.opencl.outcomes import Failure, Lost, Passed
from tunekit.problem.problem import Problem
from tunekit.records import Config, DeviceInfo, Status, Trial
from tunekit.space.planner import Planner

BATCH_S = 0.2
"""About how long a batch runs: the most that a kill can lose."""
MAX_BATCH = 128
_LARGEST_FIRST_BATCH, _SLOWER_THAN_BASELINE = 16, 4
"""Until a batch has run, each launch is expected to take this many times the baseline's."""
_LEAST_LAUNCH_S = 1e-4
_DISAGREEMENT = "some outputs differ from the baseline's; if the baseline could be the wrong one, give expected outputs"
_WALL_CLOCK = (
    "the device's timer tells no time, so launches were timed by the wall clock, "
    "which adds the cost of submitting each and waiting for it"
)
_UNREPEATABLE = (
    "the baseline's output changes from launch to launch, so nothing can be checked against it and it was kept; "
    "give expected outputs, a wider tolerance or a check function, or pass workspace as a tunekit.Scratch"
)


class Batches:
    """Takes jobs from `ready`, and leaves their trials in `done`."""

    def __init__(
        self,
        problem: Problem,
        session: Session,
        device: DeviceInfo,
        auditor: Auditor,
        planner: Planner,
        baseline: Config,
        findings: Findings,
    ) -> None:
        self._problem, self._session, self._auditor = problem, session, auditor
        self._planner, self._baseline, self._findings = planner, baseline, findings
        self.watchdog, self.exactness = Watchdog(device), Exactness(session, device, problem.check)
        self.holds_local_sizes = problem.keeps_bits and not quirks.local_size_keeps_bits(device.kind)
        """Whether another local size is held to the original's bits as a rewrite is, since it may round differently."""
        self.ready: deque[Job] = deque()
        self.done: list[Trial] = []
        self.checked: dict[Config, Job] = {}
        """Those that have passed."""
        self.asked_for: set[Config] = set()
        """Those that were sampled by name, such as a stored winner. No prediction keeps them from running."""
        self.size = _LARGEST_FIRST_BATCH // 2
        """How many jobs the next batch may have."""
        self.audit_s = self.eviction_ms = 0.0
        """What the baseline's audit took, and what emptying the caches adds to a launch."""
        self._by_work: dict[object, Passed | Failure] = {}
        self._slowest_s = _LEAST_LAUNCH_S
        """Of the launches so far."""

    def run(self, left_s: float) -> None:
        """It is kept short enough to end within `left_s`, were each launch as slow as the slowest so far."""
        alone = self.ready[0].suspect or not self._session.has_reference
        jobs: dict[object, Job] = {}
        most = 1 if alone else min(self.size, max(left_s / self._slowest_s, 1))
        while self.ready and len(jobs) + 1 <= most and self.ready[0].work not in jobs:
            job = self.ready.popleft()
            if twin := self._by_work.get(job.work):
                self._finish(job, twin)
            elif job.config not in self.asked_for and (objection := self.watchdog.objection(job.plan)):
                self.done.append(job.trial(objection))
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
            self.audit_s = time.perf_counter() - began
        if batch:
            self._time(batch, alone, began, left_s)

    def _time(self, batch: Sequence[Job], alone: bool, began: float, left_s: float) -> None:
        outcomes: Sequence[Passed | Failure]
        try:
            outcomes = self._launch(batch)
        except Lost as lost:
            # Alone, a hang is its own. A crash may come from memory that an earlier launch spoilt.
            if len(batch) > 1 or not (alone or lost.status is Status.timeout):
                self.ready.extendleft(replace(job, suspect=True) for job in reversed(batch))
                return
            if not (cause := self._session.blame(lost, batch[0].plan.build, left_s - (time.perf_counter() - began))):
                self.ready.appendleft(replace(batch[0], suspect=False))
                return
            outcomes = [cause]
        each_s = (time.perf_counter() - began) / len(batch)
        for job, outcome in zip(batch, outcomes, strict=True):
            job.cost_s += each_s
            self._slowest_s = max(self._slowest_s, outcome.time_ms / 1e3 if isinstance(outcome, Passed) else 0)
            self._finish(job, outcome)
        if self._session.cold_cache and not alone:
            passed_ms = [outcome.time_ms for outcome in outcomes if isinstance(outcome, Passed)]
            added_ms = max(1e3 * each_s - sum(passed_ms) / len(batch), 0)
            self.eviction_ms = min(added_ms, self.eviction_ms or added_ms)
        if not alone:
            self.size = max(1, min(int(BATCH_S / each_s), 2 * self.size, MAX_BATCH))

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
            self._findings.unverifiable = True
            self._findings.notes.append(_UNREPEATABLE)
        if (tick_ns := calibration.tick_ns) != 1:
            corrected = f"the device's timer counts ticks of {tick_ns or 0:.3g} ns, not of 1; its times were corrected"
            self._findings.notes.append(corrected if tick_ns else _WALL_CLOCK)
        self._findings.blind = calibration.blind if self._auditor.rests_on_checks() else ""
        if (time_ms := calibration.passed.time_ms) > 0:
            self.size = max(1, min(int(BATCH_S * 1e3 / (_SLOWER_THAN_BASELINE * time_ms)), _LARGEST_FIRST_BATCH))
        return [calibration.passed]

    def _finish(self, job: Job, outcome: Passed | Failure) -> None:
        self._by_work[job.work] = outcome
        if isinstance(outcome, Passed):  # Binaries are kept only within their limit.
            self.watchdog.note(job.plan, outcome.time_ms)
            job = replace(job, compiled=None, max_error=outcome.max_error, digest=outcome.digest)
            outcome = self.exactness.fault(job, self.original_job(job)) or outcome
        self.done.append(trial := job.trial(outcome))
        disagrees = (
            trial.status is Status.wrong
            and trial.message.startswith("argument")
            and not (self._problem.expected or job.config.rewrites)
        )
        if disagrees and _DISAGREEMENT not in self._findings.notes:
            self._findings.notes.append(_DISAGREEMENT)
        if trial.ok:
            self.checked[job.config] = job

    def original(self, config: Config) -> Config:
        """The configuration whose output a rewritten one must equal. One that cannot see its groups needs no size."""
        own = Config(config.own_params, config.local_size)
        if not self._problem.main.searched or self._auditor.inspector.group_use(self._planner.plan(own)):
            return own
        return Config(own.params, self._baseline.local_size)

    def original_job(self, job: Job) -> Job | None:
        config = job.config
        if not (config.rewrites or (self.holds_local_sizes and config.params == self._baseline.params)):
            return None
        return self.checked.get(original) if (original := self.original(config)) != config else None

    def speaks_for_other_scalars(self, config: Config) -> bool:
        """Whether the same bits here mean the same bits with other integer scalars.

        Intel's CPU runtime adds a long loop's terms in another order than a short one's, in some work-items only.
        """
        return not (self.holds_local_sizes and self._planner.has_short_loops(config))
