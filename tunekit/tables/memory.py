"""A table that lasts as long as its process."""

import threading
from collections.abc import Iterable, Sequence
from dataclasses import replace
from typing import Any, Unpack

from tunekit.records import Config, Entry, Subject, Trial, Winner
from tunekit.tables.base import Table, Where
from tunekit.tables.forks import between_forks


class MemoryTable(Table):
    """Keeps everything in dictionaries."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._entries: dict[str, Entry] = {}
        self._trials: dict[str, dict[Config, Trial]] = {}
        self._ids: dict[tuple[str, str], dict[str, None]] = {}
        """For each field and value, the subjects that have had it."""
        self._ages: dict[str, int] = {}

    def store(self, subject: Subject, trials: Sequence[Trial] = (), winner: Winner | None = None) -> None:
        with between_forks(), self._lock:
            known = self._entries.get(subject.id) or Entry(subject)
            self._entries[subject.id] = Entry(subject, _as_stored(winner) if winner else known.winner)
            self._ages.setdefault(subject.id, len(self._ages))
            for name in Where.__annotations__:
                self._ids.setdefault((name, getattr(subject, name)), {})[subject.id] = None
            if trials:
                self._trials.setdefault(subject.id, {}).update((trial.config, trial) for trial in _fresh(trials))

    def remove(self, subjects: Iterable[Subject]) -> None:
        gone = {subject.id for subject in subjects}
        with between_forks(), self._lock:
            indices: list[dict[str, Any]] = [self._entries, self._trials, *self._ids.values()]
            for index in indices:
                for each in gone & index.keys():
                    del index[each]
            self._ages = {each: age for age, each in enumerate(self._entries)}

    def trials(self, subject: Subject) -> list[Trial]:
        with between_forks(), self._lock:
            return list(self._trials.get(subject.id, {}).values())

    def trial(self, subject: Subject, config: Config) -> Trial | None:
        with between_forks(), self._lock:
            return self._trials.get(subject.id, {}).get(config)

    def entries(self, **where: Unpack[Where]) -> list[Entry]:
        with between_forks(), self._lock:
            if not where:
                return list(self._entries.values())
            ids = min((self._ids.get((name, str(value)), {}) for name, value in where.items()), key=len)
            found = [self._entries[each] for each in sorted(ids, key=self._ages.__getitem__)]
        return [entry for entry in found if all(getattr(entry.subject, name) == value for name, value in where.items())]


def _fresh(trials: Iterable[Trial]) -> tuple[Trial, ...]:
    return tuple(replace(trial, reused=False) if trial.reused else trial for trial in trials)


def _as_stored(winner: Winner) -> Winner:
    baseline, failed = (trial and _fresh([trial])[0] for trial in (winner.baseline, winner.failed_baseline))
    (best,), finalists = _fresh([winner.best]), _fresh(winner.finalists)
    return replace(
        winner, best=best, baseline=baseline, finalists=finalists, failed_baseline=failed, front=_fresh(winner.front)
    )
