"""Removes the entries that a user names, without letting a refutation go that another entry still needs."""

from collections.abc import Sequence
from typing import NamedTuple

from tunekit.records import Entry
from tunekit.tables.base import Batch, Table
from tunekit.tables.verdicts import annexed, lasting_failures


class Removal(NamedTuple):
    entries: list[Entry]
    sheltered: list[Batch]
    """Their failures, where another entry of the same launch stays."""

    def carry_out(self, table: Table) -> None:
        if self.sheltered:
            table.store_all(self.sheltered)
        table.remove(entry.subject for entry in self.entries)


def removal_of(table: Table, chosen: Sequence[Entry]) -> Removal:
    """Changes nothing yet. An entry that exists only to keep such failures stays, even if it is chosen."""
    ids = {entry.subject.id for entry in chosen}
    staying = {entry.subject.launch for entry in table.entries() if entry.subject.id not in ids}
    shared = [entry.subject for entry in chosen if entry.subject.launch and entry.subject.launch in staying]
    moves = [(s, annexed(s, failure)) for s in shared for failure in lasting_failures(s, table.trials(s))]
    annexes = {batch.subject.id for _, batch in moves}
    return Removal(
        [entry for entry in chosen if entry.subject.id not in annexes],
        [batch for subject, batch in moves if batch.subject.id != subject.id],
    )
