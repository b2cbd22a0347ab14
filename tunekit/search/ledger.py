"""Takes trials from a measurer to a table, each marked with what it depends on."""

import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

from tunekit.errors import TableError
from tunekit.measure.base import Measurer, Opened
from tunekit.records import UNCHECKED, Config, Status, Subject, Trial
from tunekit.search.race import plausible
from tunekit.tables.base import Batch, Table
from tunekit.tables.goals import keeps_goal
from tunekit.tables.verdicts import CHECK, annex_of, is_refuted, lasting_failures

_TIMER_RETRIES = 3
_LIFTED = "lifted"
"""The stamp of a trial that stands in place of a refutation, as a table cannot delete. Nothing reuses it."""


def with_verdict(trial: Trial, certified: Trial) -> Trial:
    """A search resumes from its own trials, so a later check changes only what it has found out."""
    found = {name: getattr(certified, name) for name in ("reference", "max_error", "source_digest", "bit_exact")}
    return replace(trial, **found)


class Refutations:
    """The configurations that were wrong or crashed on one launch, as the table had them when a search or check began.

    A refutation belongs to a launch and a reference, but a table has one trial for each subject and configuration. A
    subject may see several references (another baseline, a call in place), and a reference several subjects (other
    floats). So refutations are read from all the launch's entries, and those of other references are copied to an
    annex before they can be overwritten. That is one more entry of the launch, which holds only checks.
    """

    def __init__(self, table: Table, opened: Opened) -> None:
        self._table, self._subject, self._reference = table, opened.subject, opened.reference
        self.held: dict[Config, list[tuple[Subject, Trial]]] = {}
        """Those of this reference, each with the subject that holds it."""
        self._foreign: list[Trial] = []
        """Those of other references that this subject holds, until they are in their annexes."""
        self._pinned: Config | None = None
        """The subject's winner, if one of those refutes it. It would stand again if that trial were replaced."""
        for entry in table.entries(launch=self._subject.launch) if self._reference else ():
            for trial in lasting_failures(entry.subject, table.trials(entry.subject)):
                if trial.reference == self._reference:
                    self.held.setdefault(trial.config, []).append((entry.subject, trial))
                elif entry.subject.id == self._subject.id:
                    self._foreign.append(trial)
                    if entry.winner and entry.winner.best.config == trial.config and is_refuted(entry.winner, trial):
                        self._pinned = trial.config

    def copy_to_annexes(self) -> None:
        """Call this before anything is stored under the subject, which could replace another reference's verdict."""
        if self._foreign:
            self._table.store_all([self._annexed(trial.reference, trial) for trial in self._foreign])
            self._foreign = []

    def store(self, trials: Sequence[Trial]) -> None:
        self.copy_to_annexes()
        self._table.store(self._subject, [trial for trial in trials if trial.config != self._pinned])
        for trial in trials:
            if trial.config == self._pinned:
                self._table.store(*self._annexed(self._reference, trial))

    def lift(self, config: Config) -> None:
        """Withdraw what the launch's other entries hold against it."""
        for subject, _ in self.held.pop(config, ()):
            if subject.id != self._subject.id:
                self._table.store(subject, [Trial(config, Status.ok, strategy=CHECK, stamp=_LIFTED)])

    def _annexed(self, reference: str, trial: Trial) -> Batch:
        return Batch(annex_of(self._subject, reference), [replace(trial, strategy=CHECK)])


@dataclass(frozen=True)
class Ledger:
    measurer: Measurer
    opened: Opened
    table: Table
    strategy: str
    began: float

    @cached_property
    def refutations(self) -> Refutations:
        return Refutations(self.table, self.opened)

    def check_table(self) -> None:
        """A plug-in that is older than objectives may drop one, and so give its winner out as that for time."""
        if not keeps_goal(self.table, self.opened.subject):
            raise TableError(
                f"this {type(self.table).__name__} does not keep a subject's objective, so use another table"
            )

    def refutation(self, config: Config) -> Trial | None:
        """The stored trial that rules it out against this reference, in whichever entry of the launch."""
        held = self.refutations.held.get(config, ())
        return next((trial for _, trial in held if trial.stamp == self.measurer.stamp(trial)), None)

    async def measure(self, configs: Sequence[Config], scored: Callable[[Trial], Trial]) -> list[Trial]:
        """`Measurer.measure`, and what it gives is stored before this returns."""
        trials = await self.measurer.measure(configs)
        return self.store([scored(await self._with_valid_time(trial)) for trial in trials])

    async def certify(self, trial: Trial) -> Trial:
        """`Measurer.certify`. Only a trial that passes this, on data that can show a fault, counts as checked."""
        self.refutations.copy_to_annexes()  # `Finish` stores the winner's trials straight in the table.
        certified = await self.measurer.certify(trial)
        reference = UNCHECKED if self.measurer.findings.blind else self.opened.reference
        return replace(certified, reference=reference, stamp=self.measurer.stamp(certified))

    def store(self, trials: Sequence[Trial]) -> list[Trial]:
        """Without leaving the event loop, so that a cancellation cannot come between measuring and storing."""
        marked = [self.marked(trial) for trial in trials]
        self.refutations.store(marked)
        for trial in marked:
            if trial.ok:  # A search measures a refuted configuration only when the user retunes.
                self.refutations.lift(trial.config)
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
