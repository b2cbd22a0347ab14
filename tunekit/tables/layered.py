"""Several tables as one: the first is written, and all are read."""

from collections.abc import Iterable, Sequence
from typing import Unpack

from tunekit.records import UNCHECKED, Config, Entry, Subject, Trial, Winner
from tunekit.tables.base import Batch, Table, Where
from tunekit.tables.verdicts import is_refuted, refutes, sibling_refutation


class LayeredTable(Table):
    """An earlier table's trial or winner hides a later one's. As in a merge, though, what any has refuted stays so."""

    def __init__(self, tables: Sequence[Table], owned: Iterable[Table] = ()) -> None:
        """Closing it closes the `owned` ones."""
        self.tables, self._owned = tuple(tables), tuple(owned)
        self.winners_only = tables[0].winners_only  # type: ignore[misc]

    def store(self, subject: Subject, trials: Sequence[Trial] = (), winner: Winner | None = None) -> None:
        self.tables[0].store(subject, trials, winner)

    def store_all(self, batches: Iterable[Batch]) -> None:
        self.tables[0].store_all(batches)

    def obstacle(self, label: str, config: Config) -> str | None:
        return self.tables[0].obstacle(label, config)

    def trials(self, subject: Subject) -> list[Trial]:
        found: dict[Config, Trial] = {}
        for table in reversed(self.tables):
            for trial in table.trials(subject):
                found[trial.config] = _prevailing(trial, found.get(trial.config))
        return list(found.values())

    def trial(self, subject: Subject, config: Config) -> Trial | None:
        found = None
        for table in reversed(self.tables):
            if trial := table.trial(subject, config):
                found = _prevailing(trial, found)
        return found

    def entries(self, **where: Unpack[Where]) -> list[Entry]:
        """Those of later tables count as older."""
        found: dict[str, Entry] = {}
        for table in reversed(self.tables):
            for entry in table.entries(**where):
                hidden = found.get(entry.subject.id)
                if not (hidden and hidden.winner) or self._worth(entry) >= self._worth(hidden):
                    found[entry.subject.id] = entry
        return list(found.values())

    def close(self) -> None:
        for table in self._owned:
            table.close()

    def _worth(self, entry: Entry) -> tuple[bool, ...]:
        """A refuted winner, or that of a search which was blind or cut short, hides no better one."""
        if (winner := entry.winner) is None:
            return ()
        stands = not is_refuted(winner, self.trial(entry.subject, winner.best.config))
        stands = stands and not any(sibling_refutation(table, entry.subject, winner) for table in self.tables)
        return stands, winner.best.reference != UNCHECKED, not winner.cut_short


def _prevailing(earlier: Trial, later: Trial | None) -> Trial:
    return later if later and earlier.ok and refutes(later, earlier) else earlier
