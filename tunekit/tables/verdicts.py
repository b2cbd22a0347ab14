"""What a table's trials say about its winners. A winner that has since failed is refuted, and must not be served."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from functools import cache

from tunekit.records import UNCHECKED, Entry, Makeup, Status, Subject, Trial, Winner
from tunekit.source.text import digest
from tunekit.tables.base import Batch, Table

CHECK = "check"
"""The `Trial.strategy` of a run-time check, which no search asked for."""
_UNKNOWN_REFERENCES = frozenset({"", UNCHECKED})


def is_conclusive_failure(trial: Trial) -> bool:
    """Any failure but a timeout, which may show only that the machine was busy."""
    return trial.status not in (Status.ok, Status.timeout)


def refutes(trial: Trial, claim: Trial) -> bool:
    """Whether `trial` overturns `claim`, a trial of the same configuration.

    A verdict belongs to its reference. One that is unknown may be the same as any other.
    """
    references = {trial.reference, claim.reference} - _UNKNOWN_REFERENCES
    return is_conclusive_failure(trial) and len(references) < 2


def is_refuted(winner: Winner, trial: Trial | None) -> bool:
    """Whether the winner falls to `trial`, which is its subject's trial of the winning configuration."""
    return trial is not None and refutes(trial, winner.best)


def standing(table: Table, entry: Entry) -> Entry:
    """The entry, without its winner if the table's trials refute that."""
    winner = entry.winner
    return Entry(entry.subject) if winner and refutation_of(table, entry.subject, winner) else entry


def refutation_of(table: Table, subject: Subject, winner: Winner) -> Trial | None:
    """The trial that refutes the winner, in its own entry or in another of the same launch."""
    own = table.trial(subject, winner.best.config)
    return own if is_refuted(winner, own) else sibling_refutation(table, subject, winner)


def sibling_refutation(table: Table, subject: Subject, winner: Winner) -> Trial | None:
    """One reference may have several entries, as with other floats, and one rewritten source several references."""
    best = winner.best
    for sibling in (entry.subject for entry in table.entries(launch=subject.launch)) if subject.launch else ():
        trial = None if sibling.id == subject.id else table.trial(sibling, best.config)
        if trial is None or trial.ok:
            continue
        applies = refutes(trial, best) or trial.source_digest == best.source_digest != ""
        if applies and trial in lasting_failures(sibling, table.trials(sibling)):
            return trial
    return None


def barring(tables: Sequence[Table]) -> Callable[[Subject, Winner], bool]:
    """A test of whether any of these tables refutes a winner, for a file that keeps no trials and is never checked.

    Searches of one problem with and without rewrites are filed as two launches, so each is judged by the other too.
    """

    @cache
    def launches_of(kernel: str) -> dict[tuple[str, Makeup], set[str]]:
        found: dict[tuple[str, Makeup], set[str]] = {}
        for entry in (entry for table in tables for entry in table.entries(kernel=kernel)):
            if recipe := entry.winner and entry.winner.recipe:
                found.setdefault((entry.subject.device.identity, recipe.makeup), set()).add(entry.subject.launch)
        return found

    def is_barred(subject: Subject, winner: Winner) -> bool:
        twins = []
        if recipe := winner.recipe:
            key = subject.device.identity, recipe.makeup._replace(rewrite=not recipe.makeup.rewrite)
            twins = [replace(subject, launch=launch) for launch in launches_of(subject.kernel).get(key, ())]
        return any(
            refutation_of(table, subject, winner) or any(sibling_refutation(table, twin, winner) for twin in twins)
            for table in tables
        )

    return is_barred


def lasting_failures(subject: Subject, trials: Sequence[Trial]) -> list[Trial]:
    """The subject's trials that count against its whole launch. Where nothing worked, the data may be at fault."""
    failures = [trial for trial in trials if trial.status in (Status.wrong, Status.crashed) and trial.reference]
    if any(trial.ok for trial in trials):
        return failures
    return [trial for trial in failures if subject.id == annex_of(subject, trial.reference).id]


def annex_of(subject: Subject, reference: str) -> Subject:
    """The entry of a launch that keeps the failures against one reference, once other trials have taken their place."""
    return replace(subject, id=digest(subject.launch, reference), objective="")


def annexed(subject: Subject, failure: Trial) -> Batch:
    """What to store so that a failure outlasts its place under this subject."""
    return Batch(annex_of(subject, failure.reference), [replace(failure, strategy=CHECK)])


def is_checked_only(table: Table, entry: Entry) -> bool:
    """Whether the entry records run-time checks, and no search, finished or not."""
    trials = () if entry.winner else table.trials(entry.subject)
    return bool(trials) and all(trial.strategy == CHECK for trial in trials)


def searched(table: Table, entries: Iterable[Entry]) -> list[Entry]:
    """The entries, less those that record only run-time checks."""
    return [entry for entry in entries if not is_checked_only(table, entry)]


def without_untimed_checks(trials: Sequence[Trial]) -> list[Trial]:
    """The trials, less the checks that passed and took no time, which would otherwise rank among the failures."""
    return [trial for trial in trials if trial.samples_ms or not trial.ok or trial.strategy != CHECK]
