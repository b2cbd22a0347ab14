"""Finds the stored winner that `verify` should check for a problem, or says why there is none."""

from dataclasses import replace
from functools import partial

from tunekit.campaign.verification import Finding, State
from tunekit.problem.keys import for_objective
from tunekit.problem.makeup import makeup_of
from tunekit.problem.problem import Problem
from tunekit.problem.reference import Reference
from tunekit.records import UNCHECKED, DeviceInfo, Entry, Winner
from tunekit.rules.fitting import Fitter
from tunekit.tables.base import Table
from tunekit.tables.changes import (
    SURVIVED,
    Change,
    Changes,
    Version,
    changes_between,
    closest,
    goal_of,
    gravity,
    place_of,
    told,
)
from tunekit.tables.goals import named


class Lookup(Fitter):
    """What a table holds for one problem on one device."""

    def __init__(self, table: Table, problem: Problem, device: DeviceInfo, goal: str) -> None:
        super().__init__(problem, device)
        subject = self.subject = for_objective(self.subject, goal)
        self.version = Version(subject, makeup_of(problem, self.baseline.params))
        self._entries = [e for e in table.entries(kernel=subject.kernel) if goal_of(e.subject) == goal_of(subject)]
        self.compared = [(e, changes_between(Version.of(e), self.version)) for e in self._entries if e.winner]

        def rank(pair: tuple[Entry, Changes]) -> tuple[bool, bool, int, bool]:
            other, winner = pair[0].subject, pair[0].winner
            is_for_other_work = bool(winner and self.other_integers(winner))
            return other.sizes != subject.sizes, is_for_other_work, gravity(pair[1]), other.id != subject.id

        self.matches = sorted((pair for pair in reversed(self.compared) if pair[1].keys() <= SURVIVED), key=rank)
        """The winners that a tuner would consider, the closest first. Arm's rows know only their label."""
        labelled = [] if goal else table.entries(label=subject.label)
        self.matches += [(e, {}) for e in labelled if e.winner and not e.subject.launch]

    @property
    def was_tuned(self) -> bool:
        """At this size and on this device, under any source."""
        return bool(self.matches) or any(place_of(e.subject) == place_of(self.subject) for e, _ in self.compared)

    @property
    def _sought(self) -> str:
        return f" and {named(self.subject.objective)}" * bool(self.subject.objective)

    def miss(self, name: str) -> Finding:
        found, nearest = partial(Finding, name, subject=self.subject), closest(self._entries, self.version)
        changes = nearest[1] if nearest else {}
        if any(entry.subject.id == self.subject.id and not entry.winner for entry in self._entries):
            return found(State.missing, "its search has not finished")
        if not changes:
            return found(State.missing, f"the table has no winner for the kernel {self.subject.kernel}{self._sought}")
        state = State.missing if changes.keys() & {Change.size, Change.device} else State.stale
        return found(state, f"since the closest winner was tuned, {told(changes)}", changes)

    def staleness(self, winner: Winner) -> str:
        """Why a winner with the right keys is none for this problem, if so."""
        if winner.best.reference == UNCHECKED:
            return "it was tuned on data that could check nothing"
        if (config := self.legal(winner.best.config)) is None:
            return "it is no longer among the problem's legal configurations"
        if winner.best.stamp != self.problem.stamp(config):
            return "a function of the problem gives another source or range for it"
        if winner.baseline and not self.legal(winner.baseline.config):
            return f"the baseline that it was timed beside ({winner.baseline.config}) is no longer legal"
        return ""

    def other_integers(self, winner: Winner) -> str:
        """Which has changed, if any. One may count rounds of work, which slows the winner and its baseline alike."""
        now = dict(Reference(self.problem).scalars)
        for position, value in winner.recipe.integers if winner.recipe else ():
            if now.get(position, value) not in (value, None):
                return f"argument {position} is now {now[position]}, and was {value} in tuning"
        return ""

    def fitted_winner(self, winner: Winner) -> Winner:
        """Arm's rows have three extents, whatever the launch has."""
        return replace(winner, best=replace(winner.best, config=self.legal(winner.best.config) or winner.best.config))
