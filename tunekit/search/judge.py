"""Tells the loop what a trial is worth. This one goes by time; `goal_judge.py` goes by any other goal.

Strategies and the race know only times: positive numbers, of which the least wins. A judge hands them scores in
that place, and gives the race's results their readings back.
"""

from collections.abc import Collection, Sequence
from typing import NamedTuple

from tunekit.measure.base import Measurer
from tunekit.records import Config, Trial
from tunekit.search.race import Verdict


class Settled(NamedTuple):
    """What a race starts from."""

    updated: Sequence[Trial] = ()
    """Trials that have gained samples or changed sides of a limit."""
    front: tuple[Trial, ...] = ()


class Judge:
    race_launches: int | None = None
    """The most that a race may spend, unless the user says otherwise."""
    simplifies = True
    """Whether a winner may be swapped for a simpler one that scores the same."""

    def __init__(self, measurer: Measurer) -> None:
        self.measurer = measurer
        self.units: dict[str, str] = {}
        """Of the readings that it has observed."""
        self.leader: Trial | None = None

    def scored(self, trial: Trial) -> Trial:
        """With the score that its readings give."""
        return trial

    async def admit(self, timed: Sequence[Trial]) -> list[Trial]:
        """Take in new trials, and return those that are ready. The others wait for a later call, to be observed."""
        return list(timed)

    def note(self, trials: Sequence[Trial]) -> Trial | None:
        """Learn of trials that are ready, or that come from the table. Returns the leader, if anything works."""
        working = [trial for trial in (self.leader, *trials) if trial and trial.ok]
        self.leader = min(working, key=lambda trial: trial.time_ms, default=None)
        return self.leader

    def as_told(self, trial: Trial) -> Trial:
        """After `note`, for a strategy: its `time_ms` is what the search minimises."""
        return trial

    async def settle(self, working: Sequence[Trial]) -> Settled:
        """Before a race: take the readings that decide who may run. The first of `working` is the baseline."""
        return Settled()

    def allows(self, champion: Trial, working: Sequence[Trial]) -> bool:
        """Whether a stored winner may still win beside these."""
        return True

    def upholds(self, champion: Trial, working: Sequence[Trial]) -> bool:
        """Whether it may, and no rival that a limit kept out has come inside."""
        return True

    def setters(self, trials: Collection[Trial]) -> list[Trial]:
        """Those whose readings the `best_` names in the limits stand for."""
        return []

    def runners(self, working: Sequence[Trial]) -> list[Trial]:
        """Those that may win, as a race takes them."""
        return list(working)

    def as_runner(self, trial: Trial) -> Trial:
        return trial

    async def sample(self, configs: Sequence[Config]) -> list[float | Trial]:
        """As `Measurer.sample`, but scores."""
        return await self.measurer.sample(configs)

    def sample_ms(self, trial: Trial) -> float:
        """What one score of this trial or runner costs."""
        return trial.time_ms + self.measurer.eviction_ms

    def restored(self, verdict: Verdict) -> Verdict:
        """A race's runners as trials again."""
        return verdict
