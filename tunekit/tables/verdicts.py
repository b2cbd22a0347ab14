"""What a table's trials say about its winners. A winner that has since failed is refuted, and must not be served."""

from collections.abc import Iterable, Sequence

from tunekit.records import UNCHECKED, Entry, Status, Trial, Winner
from tunekit.tables.base import Table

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
    if winner and is_refuted(winner, table.trial(entry.subject, winner.best.config)):
        return Entry(entry.subject)
    return entry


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
