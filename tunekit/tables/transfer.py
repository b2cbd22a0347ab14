"""Moves trials and winners between tables."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field

from tunekit.formats.acl import as_winner, obstacle, row_of
from tunekit.records import Entry, Winner
from tunekit.tables.acl import AclTable
from tunekit.tables.base import Batch, Table

_ROWS_PER_WRITE = 20_000  # Other writers wait for one write, not for the whole merge.


@dataclass
class Merged:
    """What a merge did."""

    trials: int = 0
    winners: int = 0
    kept: int = 0
    """The target's winners that stayed in place of a different one."""
    notes: list[str] = field(default_factory=list)
    """What the target could not hold."""


def contents(table: Table) -> Iterator[Batch]:
    """Everything in a table, a subject at a time."""
    return (Batch(entry.subject, table.trials(entry.subject), entry.winner) for entry in table.entries())


def merge(batches: Iterable[Batch], target: Table, *, replace: bool = False) -> Merged:
    """Add the trials that `target` lacks, and the winners that beat its own. With `replace`, the newcomers all win."""
    merged, pending, rows = Merged(), list[Batch](), 0
    by_label = isinstance(target, AclTable)
    if by_label:
        counted = [(Entry(subject, winner), len(trials)) for subject, trials, winner in batches]
        batches, merged.notes = arm_winners(entry for entry, _ in counted)
        if dropped := sum(count for _, count in counted):
            merged.notes.insert(0, f"left out {dropped:,} trial(s): Arm's file holds only winners")
    held = {entry.subject.id: entry for entry in target.entries()}
    for subject, trials, winner in batches:
        own = held.get(subject.label if by_label else subject.id)
        if own and trials:
            known = {trial.config: trial for trial in target.trials(subject)}
            trials = [t for t in trials if t.config not in known or (replace and t != known[t.config])]
        if winner and own and own.winner and not (winner != own.winner and (replace or _beats(winner, own.winner))):
            merged.kept += (winner.best.config, winner.wbsm) != (own.winner.best.config, own.winner.wbsm)
            winner = None
        if trials or winner or not own:
            pending.append(Batch(subject, trials, winner))
            merged.trials += len(trials)
            merged.winners += winner is not None
            rows += len(trials) + 1
        if rows >= _ROWS_PER_WRITE and not by_label:
            target.store_all(pending)
            pending, rows = [], 0
    if pending:
        target.store_all(pending)
    return merged


def _beats(new: Winner, own: Winner) -> bool:
    """Times from two runs differ with clocks and load, so gains over the same baseline are compared where possible."""
    theirs, ours = new.baseline, own.baseline
    if theirs and ours and theirs.ok and ours.ok and theirs.config == ours.config:
        return theirs.time_ms * own.best.time_ms > ours.time_ms * new.best.time_ms
    return new.best.time_ms < own.best.time_ms


def arm_winners(entries: Iterable[Entry]) -> tuple[list[Batch], list[str]]:
    """The newest winner of each label that Arm's file can hold, and a note on each of the others."""
    kept: dict[str, Batch] = {}
    notes = []
    for entry in entries:
        label, winner = entry.subject.label, entry.winner
        if winner is None:
            continue
        if reason := obstacle(label, winner.best.config):
            notes.append(f"left out {label!r}: {reason}")
            continue
        if label in kept:
            notes.append(f"left out {kept[label].subject.id}: a newer problem has the same key, {label!r}")
        kept[label] = Batch(entry.subject, (), as_winner(row_of(winner)))
    return list(kept.values()), notes
