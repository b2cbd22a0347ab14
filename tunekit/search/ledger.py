"""Takes trials from a measurer to a table, each marked with what it depends on."""

import time
from collections.abc import Sequence
from dataclasses import dataclass, replace

from tunekit.measure.base import Measurer, Opened
from tunekit.records import UNCHECKED, Config, Status, Trial
from tunekit.search.race import plausible
from tunekit.tables.base import Table

_TIMER_RETRIES = 3


def with_verdict(trial: Trial, certified: Trial) -> Trial:
    """A search resumes from its own trials, so a later check changes only what it has found out."""
    found = {name: getattr(certified, name) for name in ("reference", "max_error", "source_digest", "bit_exact")}
    return replace(trial, **found)


@dataclass(frozen=True)
class Ledger:
    measurer: Measurer
    opened: Opened
    table: Table
    strategy: str
    began: float

    async def measure(self, configs: Sequence[Config]) -> list[Trial]:
        """`Measurer.measure`, and what it gives is stored before this returns."""
        return self.store([await self._with_valid_time(trial) for trial in await self.measurer.measure(configs)])

    async def certify(self, trial: Trial) -> Trial:
        """`Measurer.certify`. Only a trial that passes this, on data that can show a fault, counts as checked."""
        certified = await self.measurer.certify(trial)
        reference = UNCHECKED if self.measurer.findings.blind else self.opened.reference
        return replace(certified, reference=reference, stamp=self.measurer.stamp(certified))

    def store(self, trials: Sequence[Trial]) -> list[Trial]:
        """Without leaving the event loop, so that a cancellation cannot come between measuring and storing."""
        marked = [self.marked(trial) for trial in trials]
        self.table.store(self.opened.subject, marked)
        return marked

    def marked(self, trial: Trial) -> Trial:
        return replace(
            trial,
            elapsed_s=time.perf_counter() - self.began,
            strategy=self.strategy,
            stamp=self.measurer.stamp(trial),
            reference="" if trial.ok else self.opened.reference,
        )

    async def _with_valid_time(self, trial: Trial) -> Trial:
        if not trial.ok or (trial.samples_ms and all(map(plausible, trial.samples_ms))):
            return trial
        readings = [*trial.samples_ms, *await self.measurer.sample([trial.config] * _TIMER_RETRIES)]
        if valid := tuple(r for r in readings if isinstance(r, float) and plausible(r)):
            return replace(trial, samples_ms=valid)
        return Trial(trial.config, Status.launch_failed, message="the device's timer gave no valid reading")
