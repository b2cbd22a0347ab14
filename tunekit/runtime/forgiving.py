"""The table as a running program sees it: one that is damaged, read-only or keeps winners only stops no launch."""

import warnings
from collections.abc import Callable, Sequence
from typing import TypeVar, Unpack

from tunekit.errors import TableError, TunekitWarning
from tunekit.records import Config, Entry, Subject, Trial, Winner
from tunekit.tables.base import Table, Where
from tunekit.tables.forks import disconnect_soon
from tunekit.tables.memory import MemoryTable

T = TypeVar("T")


class ForgivingTable(Table):
    """Keeps in memory what the user's table cannot.

    A program runs on for long after it has used its table, and may be stopped with its whole container, where no
    process is left to tidy up. So the table's file is let go of after each use.
    """

    def __init__(self, table: Table) -> None:
        self._table, self._memory = table, MemoryTable()
        self.unstored: dict[str, str] = {}
        """By subject id: why its winner is not in the user's table."""

    def store(self, subject: Subject, trials: Sequence[Trial] = (), winner: Winner | None = None) -> None:
        kept = not self._table.winners_only and not self._memory.entries(id=subject.id)
        try:
            self._table.store(subject, trials, winner)
        except TableError as error:
            kept = False
            if winner:
                self.unstored[subject.id] = str(error)
        disconnect_soon()
        if not kept:
            self._memory.store(subject, trials, winner)

    def trials(self, subject: Subject) -> list[Trial]:
        both = (*_read(lambda: self._table.trials(subject), list[Trial]()), *self._memory.trials(subject))
        return list({trial.config: trial for trial in both}.values())

    def trial(self, subject: Subject, config: Config) -> Trial | None:
        return self._memory.trial(subject, config) or _read(lambda: self._table.trial(subject, config), None)

    def entries(self, **where: Unpack[Where]) -> list[Entry]:
        found = {entry.subject.id: entry for entry in _read(lambda: self._table.entries(**where), list[Entry]())}
        found |= {e.subject.id: e for e in self._memory.entries(**where) if e.winner or e.subject.id not in found}
        return list(found.values())


def _read(query: Callable[[], T], nothing: T) -> T:
    try:
        return query()
    except TableError as error:
        warnings.warn(f"launches go on without the table: {error}", TunekitWarning, stacklevel=1)
        return nothing
    finally:
        disconnect_soon()
