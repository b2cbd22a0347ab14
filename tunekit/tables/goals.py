"""A table holds the winners of several goals side by side. Whoever serves or exports winners chooses one goal's.

A goal is named here by its text, as in `Subject.objective`.
"""

from collections.abc import Iterable, Sequence
from typing import Unpack

from tunekit.errors import InputError
from tunekit.records import TIME, Config, Entry, Subject, Trial, Winner
from tunekit.tables.base import Batch, Table, Where


class GoalView(Table):
    """Other goals' entries appear without their winners, so their checks and refutations still count."""

    def __init__(self, table: Table, goal: str) -> None:
        self._table, self._goal = table, goal
        self.winners_only = table.winners_only  # type: ignore[misc]

    def store(self, subject: Subject, trials: Sequence[Trial] = (), winner: Winner | None = None) -> None:
        self._table.store(subject, trials, winner)

    def store_all(self, batches: Iterable[Batch]) -> None:
        self._table.store_all(batches)

    def trials(self, subject: Subject) -> list[Trial]:
        return self._table.trials(subject)

    def trial(self, subject: Subject, config: Config) -> Trial | None:
        return self._table.trial(subject, config)

    def entries(self, **where: Unpack[Where]) -> list[Entry]:
        return [e if e.subject.objective == self._goal else Entry(e.subject) for e in self._table.entries(**where)]

    def hidden_goals(self, **where: Unpack[Where]) -> list[str]:
        """Those of the winners that `entries` leaves out."""
        return [goal for goal in goals_won(self._table.entries(**where)) if goal != self._goal]


def goals_won(entries: Iterable[Entry]) -> list[str]:
    """The goals that these have winners for, with time first."""
    return sorted({entry.subject.objective for entry in entries if entry.winner})


def named(*goals: str) -> str:
    """For a sentence."""
    return " and ".join(repr(goal or TIME) for goal in goals)


def check_holds(table: Table, goal: str) -> None:
    if goal and table.winners_only:
        raise InputError(f"this table holds one winner for each launch, and so none for {named(goal)}; use a .db table")


def keeps_goal(table: Table, subject: Subject) -> bool:
    """Stores the subject to find out. A plug-in that drops its goal would give its winner out as that for time."""
    if not table.entries(id=subject.id):
        table.store(subject)
    return all(entry.subject.objective == subject.objective for entry in table.entries(id=subject.id))
