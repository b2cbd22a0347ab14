"""Arm Compute Library's tuning file as a table. It holds one local size per `Subject.label`, and no trials."""

import os
import threading
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path
from typing import Unpack

from tunekit.errors import InputError, TableError
from tunekit.formats.acl import AclFile, Row, as_winner, format_acl, obstacle, read_acl, row_of
from tunekit.records import Config, DeviceInfo, Entry, Subject, Trial, Winner
from tunekit.tables.base import Batch, Table, Where
from tunekit.tables.disk import explained, replace_file, write_lock
from tunekit.tables.forks import between_forks

_UNKNOWN_DEVICE = DeviceInfo("")


class AclTable(Table):
    """Reads the file again whenever it has changed, and replaces it whole under a lock."""

    winners_only = True

    def __init__(self, path: str | os.PathLike[str]) -> None:
        self.path = Path(path).absolute()
        self._lock = threading.Lock()
        self._seen: tuple[int, ...] = ()
        self._file = AclFile()
        self._current()

    def store(self, subject: Subject, trials: Sequence[Trial] = (), winner: Winner | None = None) -> None:
        self.store_all([Batch(subject, trials, winner)])

    def store_all(self, batches: Iterable[Batch]) -> None:
        rows = {}
        for subject, trials, winner in batches:
            if subject.objective:
                raise TableError(f"{self.path} holds only winners for time; use a .db or .jsonl table")
            # A trial is not kept, but it shows at the start of a search that its winner could not be.
            for trial in [winner.best] if winner else trials[:1]:
                if reason := obstacle(subject.label, trial.config):
                    raise TableError(f"{self.path} cannot hold {subject.label!r}: {reason}; use a .db or .jsonl table")
            if winner:
                rows[subject.label] = row_of(winner)
        if rows:
            self._rewrite(lambda held: held | rows)

    def remove(self, subjects: Iterable[Subject]) -> None:
        if (gone := {subject.label for subject in subjects}) and self.path.exists():
            self._rewrite(lambda held: {key: row for key, row in held.items() if key not in gone})

    def trials(self, subject: Subject) -> list[Trial]:
        return []

    def obstacle(self, label: str, config: Config) -> str | None:
        return obstacle(label, config)

    def entries(self, **where: Unpack[Where]) -> list[Entry]:
        with between_forks(), self._lock:
            rows = self._current().rows
        keys = {str(value) for name, value in where.items() if name in ("id", "label")}
        if len(keys) > 1 or any(value for name, value in where.items() if name not in ("id", "label")):
            return []
        return [_entry(key, rows[key]) for key in keys or rows if key in rows]

    def _rewrite(self, change: Callable[[dict[str, Row]], dict[str, Row]]) -> None:
        with between_forks(), self._lock, write_lock(self.path):
            self._seen = ()  # A coarse clock and a reused inode can hide another writer's change.
            current = self._current()
            replace_file(self.path, format_acl(AclFile(change(current.rows), current.header)))
            self._seen = ()

    def _current(self) -> AclFile:
        with explained("read", self.path):
            if not self.path.exists():
                return AclFile()
            status = self.path.stat()
        seen = status.st_ino, status.st_size, status.st_mtime_ns
        if seen != self._seen:
            try:
                self._file, self._seen = read_acl(self.path), seen
            except InputError as error:
                raise TableError(str(error)) from None
        return self._file


def _entry(key: str, row: Row) -> Entry:
    subject = Subject(id=key, launch="", code="", label=key, kernel="", device=_UNKNOWN_DEVICE)
    return Entry(subject, as_winner(row))
