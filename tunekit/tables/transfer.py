"""Moves trials and winners between tables."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import groupby

from tunekit.formats.acl import Row, row_of
from tunekit.records import Config, Entry, Subject, Trial, Winner
from tunekit.tables.base import Batch, Table
from tunekit.tables.goals import keeps_goal, named
from tunekit.tables.memory import MemoryTable
from tunekit.tables.verdicts import (
    annexed,
    barring,
    is_conclusive_failure,
    is_refuted,
    lasting_failures,
    refutes,
    sibling_refutation,
)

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
    """Everything in a table, a subject at a time. Those of one launch come together, as they judge each other."""
    launches: dict[str, list[Entry]] = {}
    for entry in table.entries():
        launches.setdefault(_launch_key(entry.subject), []).append(entry)
    entries = (entry for siblings in launches.values() for entry in siblings)
    return (Batch(entry.subject, table.trials(entry.subject), entry.winner) for entry in entries)


def merge(batches: Iterable[Batch], target: Table, *, replace: bool = False, sources: Sequence[Table] = ()) -> Merged:
    """Add the trials that `target` lacks, and the winners that beat its own.

    With `replace`, the newcomers win wherever both have one. Either way, what was refuted stays so. `sources`
    are all the tables that are being merged. A target that keeps no trials cannot remember what each has refuted.
    """
    if target.winners_only:
        return _merge_winners(batches, target, replace, barring(sources))
    merged, pending, rows = Merged(), list[Batch](), 0
    entries, waiting = target.entries(), set[str]()
    held = {entry.subject.id: entry.winner for entry in entries}
    launches = {entry.subject.launch for entry in entries}
    keeps_goals: bool | None = any(entry.subject.objective for entry in entries) or None
    for due, siblings in _by_launch(batches):
        judges = [*siblings, *[target] * (due[0].subject.launch in launches)]
        launches.add(due[0].subject.launch)
        while due:
            subject = (batch := due.pop(0)).subject
            if subject.objective and keeps_goals is None:
                keeps_goals = keeps_goal(target, subject)
            if subject.objective and not keeps_goals:
                merged.notes.append(_other_goal_note(subject))
                continue
            # A subject that comes twice must meet its first batch.
            if rows >= _ROWS_PER_WRITE or subject.id in waiting:
                target.store_all(pending)
                pending, rows, waiting = [], 0, set()
            known = target.trials(subject) if subject.id in held else []
            _, trials, winner = news = _news(batch, known, held.get(subject.id), judges, replace, merged)
            due += _sheltered(batch, known, trials)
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


def _launch_key(subject: Subject) -> str:
    return subject.launch or subject.id


def _by_launch(batches: Iterable[Batch]) -> Iterator[tuple[list[Batch], list[Table]]]:
    """Each run of batches of one launch; and if there are several, a table of them in which to seek refutations."""
    for _, run in groupby(batches, key=lambda batch: _launch_key(batch.subject)):
        siblings, table = list(run), MemoryTable()
        if len(siblings) > 1:
            table.store_all(siblings)
        yield siblings, [table] if len(siblings) > 1 else []


def _sheltered(batch: Batch, known: Sequence[Trial], taken: Sequence[Trial]) -> list[Batch]:
    """A subject has one trial of each configuration. A failure that would no longer count against the launch moves."""
    subject = batch.subject
    if not (known and subject.launch):
        return []
    after = list({trial.config: trial for trial in (*known, *taken)}.values())
    lasting = {(trial.config, trial.reference, trial.source_digest) for trial in lasting_failures(subject, after)}
    return [
        moved
        for failure in (*lasting_failures(subject, known), *lasting_failures(subject, batch.trials))
        if (failure.config, failure.reference, failure.source_digest) not in lasting
        if (moved := annexed(subject, failure)).subject.id != subject.id
    ]


def _news(
    batch: Batch, trials: Sequence[Trial], own: Winner | None, judges: Sequence[Table], replace: bool, merged: Merged
) -> Batch:
    """The part of a batch to store in a subject that has these trials and this winner. `judges` hold its siblings."""
    known, offered = ({trial.config: trial for trial in side} for side in (trials, batch.trials))
    taken = {config: t for config, t in offered.items() if config not in known or _displaces(t, known[config], replace)}
    after = known | taken

    def falls(winner: Winner, *sides: Mapping[Config, Trial]) -> bool:
        by_sibling = (sibling_refutation(judge, batch.subject, winner) for judge in judges)
        return any(_falls_to(side, winner) for side in sides) or any(by_sibling)

    new = batch.winner
    if new and falls(new, known, offered, after):
        merged.notes.append(refuted_note(batch.subject))
        new = None
    if new and own and (new == own or not (replace or _beats(new, own))) and not falls(own, known, offered):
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
        return theirs.score * own.best.score > ours.score * new.best.score
    return new.best.score < own.best.score


def _merge_winners(
    batches: Iterable[Batch], target: Table, replace: bool, is_barred: Callable[[Subject, Winner], bool]
) -> Merged:
    """The target keeps no trials, so the incoming ones judge its winners as well as their own."""
    merged, entries, dropped, fallen = Merged(), list[Entry](), 0, set[str]()
    held = {entry.subject.label: entry.winner for entry in target.entries() if entry.winner}
    for (subject, trials, winner), judges in ((each, judges) for due, judges in _by_launch(batches) for each in due):
        dropped += len(trials)
        by_sibling = winner and any(sibling_refutation(judge, subject, winner) for judge in judges)
        if winner and subject.objective:
            merged.notes.append(_other_goal_note(subject))
        elif winner and (by_sibling or is_barred(subject, winner) or _falls_to({t.config: t for t in trials}, winner)):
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


def _other_goal_note(subject: Subject) -> str:
    return f"left out {subject.label!r} for {named(subject.objective)}: the target holds only winners for time"


def refuted_note(subject: Subject) -> str:
    return f"left out the winner of {subject.label!r}: it is refuted, as a trial of its configuration failed"
