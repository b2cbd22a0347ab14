"""Runs configurations again once they have passed: to time them, to observe them, or to certify a winner."""

import statistics
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import cache, partial

from tunekit.measure.audit import Auditor
from tunekit.measure.batches import Batches
from tunekit.measure.binaries import binaries
from tunekit.measure.jobs import Job, plans_of
from tunekit.measure.observer import Observers, Running
from tunekit.measure.requests import Sample
from tunekit.measure.session import Session
from tunekit.opencl.outcomes import Failure
from tunekit.records import Config, DeviceInfo, Status, Trial

_SAMPLES_PER_TRIAL = 4
"""A sample needs no check, so a batch has room for more of them."""
_COLD_SAMPLES = 5
_OBSERVING_TRIES = 3
"""A pause in the load reads as less power: 14% less was seen on an H100 while builders were starting."""


class Reruns:
    def __init__(
        self,
        session: Session,
        device: DeviceInfo,
        auditor: Auditor,
        batches: Batches,
        measure: Callable[[Sequence[Config]], list[Trial]],
    ) -> None:
        """`measure` takes on configurations that have not run yet, and returns at least one trial."""
        self._session, self._identity, self._auditor, self._measure = session, device.identity, auditor, measure
        self._batches, self._checked, self._exactness = batches, batches.checked, batches.exactness

    def certify(self, trial: Trial) -> Trial:
        # A race that is out of time launches nothing, so a leader from the table may not have run yet.
        if trial.config not in self._checked and isinstance(failed := self.sample([trial.config])[0], Trial):
            return failed
        job = self._checked[trial.config]
        if not trial.config.rewrites:
            plain = self._batches.original_job(job)
            if fault := self._auditor.fault(job.plan) or self._exactness.fault_unrounded(job, plain):
                return job.trial(fault)
            return replace(trial, max_error=job.max_error, bit_exact=self._is_exact(job, plain))
        # A rewrite moves no index, so the original's audit holds for it too.
        if isinstance(reading := self.sample([original := self._batches.original(job.config)])[0], Trial):
            return job.trial(Failure(reading.status, f"without its rewrites it fails: {reading.message}"))
        plain = self._checked[original]
        if (
            fault := self._auditor.fault(plain.plan)
            or self._exactness.fault(job, plain)
            or self._exactness.fault_unrounded(job, plain)
        ):
            return job.trial(fault)
        exact = self._is_exact(job, plain)
        binaries.save(self._identity, job.plan.build)
        return replace(trial, max_error=job.max_error, source_digest=job.plan.build.id, bit_exact=exact)

    def observe(self, config: Config, observers: Observers) -> Trial:
        """Evicting between the launches would be observed too. So with cold caches only the time is taken cold."""
        is_due = self._session.cold_cache or config not in self._checked
        readings = self.sample([config] * (_COLD_SAMPLES if self._session.cold_cache else 1)) if is_due else []
        if failed := [reading for reading in readings if isinstance(reading, Trial)]:
            return failed[0]
        cold_ms = [reading for reading in readings if isinstance(reading, float) and self._session.cold_cache]
        job = self._checked[config]
        job.compiled = binaries.get(self._identity, job.plan.build)

        def watch(warm_ms: Callable[[], float]) -> Trial:
            running = Running(config, cache(partial(statistics.median, cold_ms) if cold_ms else warm_ms))
            observed = {name: (value,) for name, value in observers.read(running).items()}
            return Trial(config, Status.ok, (running.time_ms(),), observed=observed)

        try:
            for _ in range(_OBSERVING_TRIES):
                trial, is_steady = self._session.repeat(job.plan, plans_of([job])[1], watch)
                if is_steady:
                    break
            return trial
        except Failure as failure:
            return self._checked.pop(config).trial(failure)

    def sample(self, configs: Sequence[Config]) -> list[float | Trial]:
        unchecked = [config for config in dict.fromkeys(configs) if config not in self._checked]
        self._batches.asked_for.update(unchecked)
        trials = self._measure(unchecked) if unchecked else []
        while len(trials) < len(unchecked):
            trials += self._measure([])
        failed = {trial.config: trial for trial in trials if not trial.ok}
        jobs = {config: self._checked[config] for config in configs if config not in failed}
        for job in jobs.values():
            job.compiled = binaries.get(self._identity, job.plan.build)
        for job in jobs.values() if self._exactness.has_caught_one else ():
            if fault := self._exactness.fault_unrounded(job, self._batches.original_job(job)):
                failed[job.config] = job.trial(fault)
        return self._time(configs, jobs, failed)

    def _is_exact(self, job: Job, plain: Job | None) -> bool:
        return plain is not None and plain.digest == job.digest and self._batches.speaks_for_other_scalars(job.config)

    def _time(
        self, configs: Sequence[Config], jobs: dict[Config, Job], failed: dict[Config, Trial]
    ) -> list[float | Trial]:
        """After a batch has failed they run one by one, which finds the culprit."""
        readings: list[float | Trial] = []
        size = 1 if self._batches.size == 1 else _SAMPLES_PER_TRIAL * self._batches.size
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
