"""Moves trials and winners between tables."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field

from tunekit.formats.acl import Row, row_of
from tunekit.records import Config, Entry, Subject, Trial, Winner
from tunekit.tables.base import Batch, Table
from tunekit.tables.verdicts import is_conclusive_failure, is_refuted, refutes

_ROWS_PER_WRITE = 20_000  # Other writers wait for one write, not for the whole merge.


@dataclass
class Merged:
    """What a merge did."""

    trials: int = 0
    winners: int = 0
    kept: int = 0
    """The target's winners that stayed in place of a different one."""
    notes: list[str] = field(default_factory=list)
    """What was left out, and why."""


def contents(table: Table) -> Iterator[Batch]:
    """Everything in a table, a subject at a time."""
    return (Batch(entry.subject, table.trials(entry.subject), entry.winner) for entry in table.entries())


def merge(batches: Iterable[Batch], target: Table, *, replace: bool = False) -> Merged:
    """Add the trials that `target` lacks, and the winners that beat its own.

    With `replace`, the newcomers win wherever both have one. Either way, what was refuted stays so.
    """
    if target.winners_only:
        return _merge_winners(batches, target, replace)
    merged, pending, rows = Merged(), list[Batch](), 0
    held = {entry.subject.id: entry.winner for entry in target.entries()}
    waiting = set[str]()
    for batch in batches:
        subject = batch.subject
        if rows >= _ROWS_PER_WRITE or subject.id in waiting:  # A subject that comes twice must meet its first batch.
            target.store_all(pending)
            pending, rows, waiting = [], 0, set()
        known = target.trials(subject) if subject.id in held else []
        _, trials, winner = news = _news(batch, known, held.get(subject.id), replace, merged)
        if trials or winner or subject.id not in held:
            pending.append(news)
            waiting.add(subject.id)
            held[subject.id] = winner or held.get(subject.id)
            merged.trials += len(trials)
            merged.winners += winner is not None
            rows += len(trials) + 1
    if pending:
        target.store_all(pending)
    return merged


def _news(batch: Batch, trials: Sequence[Trial], own: Winner | None, replace: bool, merged: Merged) -> Batch:
    """The part of a batch to store in a subject that has these trials and this winner."""
    known, offered = ({trial.config: trial for trial in side} for side in (trials, batch.trials))
    taken = {config: t for config, t in offered.items() if config not in known or _displaces(t, known[config], replace)}
    after = known | taken
    new = batch.winner
    if new and any(_falls_to(side, new) for side in (offered, after)):
        merged.notes.append(refuted_note(batch.subject))
        new = None
    own_stands = own and not any(_falls_to(side, own) for side in (known, offered))
    if new and own and own_stands and (new == own or not (replace or _beats(new, own))):
        merged.kept += (new.best.config, new.wbsm) != (own.best.config, own.wbsm)
        new = None
    if own and not new and not _falls_to(after, own):
        # A table cannot drop a winner, so the failure that refutes it has to be the trial that remains.
        config = own.best.config
        if _falls_to(known, own):
            del taken[config]
        elif _falls_to(offered, own) and not after[config].ok:
            taken[config] = offered[config]
    return Batch(batch.subject, list(taken.values()), new)


def _falls_to(trials: Mapping[Config, Trial], winner: Winner) -> bool:
    return is_refuted(winner, trials.get(winner.best.config))


def _displaces(new: Trial, own: Trial, replace: bool) -> bool:
    """A failure outranks a success or a timeout against the same reference, whichever table it is in."""
    if is_conclusive_failure(new) != is_conclusive_failure(own) and (refutes(new, own) or refutes(own, new)):
        return is_conclusive_failure(new)
    return replace and new != own


def _beats(new: Winner, own: Winner) -> bool:
    """Times from two runs differ with clocks and load, so gains over the same baseline are compared where possible."""
    theirs, ours = new.baseline, own.baseline
    if theirs and ours and theirs.ok and ours.ok and theirs.config == ours.config:
        return theirs.time_ms * own.best.time_ms > ours.time_ms * new.best.time_ms
    return new.best.time_ms < own.best.time_ms


def _merge_winners(batches: Iterable[Batch], target: Table, replace: bool) -> Merged:
    """The target keeps no trials, so the incoming ones judge its winners as well as their own."""
    merged, entries, dropped, fallen = Merged(), list[Entry](), 0, set[str]()
    held = {entry.subject.label: entry.winner for entry in target.entries() if entry.winner}
    for subject, trials, winner in batches:
        dropped += len(trials)
        if winner and _falls_to({trial.config: trial for trial in trials}, winner):
            merged.notes.append(refuted_note(subject))
        else:
            entries.append(Entry(subject, winner))
        own = held.get(subject.label)
        if own and any(is_refuted(own, t) and _launch_of(Winner(t, wbsm=own.wbsm)) == _launch_of(own) for t in trials):
            fallen.add(subject.label)
    if dropped:
        merged.notes.insert(0, f"left out {dropped:,} trial(s): the target holds only winners")
    newest, notes = newest_by_label(entries, target.obstacle)
    pending = []
    for label, (subject, new) in newest.items():
        own = held.get(label)
        if own and _launch_of(new) == _launch_of(own):
            continue
        if not own or replace or label in fallen or (own.best.samples_ms and _beats(new, own)):
            pending.append(Batch(subject, (), new))
        else:
            merged.kept += 1
    if pending:
        target.store_all(pending)
    merged.winners = len(pending)
    stranded = sorted(fallen - newest.keys())
    merged.notes += [f"the target's row {label!r} is refuted and has no successor; delete it" for label in stranded]
    merged.notes += notes
    return merged


def _launch_of(winner: Winner) -> tuple[object, Row]:
    """Equal for a winner and its copy in a table that pads local sizes to three extents."""
    return winner.best.config.params, row_of(winner)


def newest_by_label(
    entries: Iterable[Entry], obstacle: Callable[[str, Config], str | None]
) -> tuple[dict[str, tuple[Subject, Winner]], list[str]]:
    """The newest winner of each label that meets no obstacle, and a note on each of the others."""
    kept: dict[str, tuple[Subject, Winner]] = {}
    notes = []
    for entry in entries:
        label, winner = entry.subject.label, entry.winner
        if winner is None:
            continue
        if reason := obstacle(label, winner.best.config):
            notes.append(f"left out {label!r}: {reason}")
            continue
        if label in kept:
            notes.append(f"left out {kept[label][0].id}: a newer problem has the same key, {label!r}")
        kept[label] = entry.subject, winner
    return kept, notes


def refuted_note(subject: Subject) -> str:
    return f"left out the winner of {subject.label!r}: it is refuted, as a trial of its configuration failed"
