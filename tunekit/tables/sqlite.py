"""A table in a SQLite file: indexed, so that a look-up does not read the rest."""

import json
import os
import sqlite3
import threading
import time
import weakref
from collections.abc import Iterable, Iterator, Sequence
from contextlib import closing, contextmanager, suppress
from pathlib import Path
from typing import Any, Self, Unpack

from tunekit.errors import TableError
from tunekit.records import Config, Entry, Subject, Trial, Winner
from tunekit.tables import codec
from tunekit.tables.base import Batch, Table, Where
from tunekit.tables.disk import LOCK_TIMEOUT_S, explained
from tunekit.tables.forks import between_forks, disconnect_before_forks

_APPLICATION_ID = int.from_bytes(b"tunk")
_SCHEMA = f"""
BEGIN IMMEDIATE;
CREATE TABLE IF NOT EXISTS subjects (
    number INTEGER PRIMARY KEY, id TEXT NOT NULL UNIQUE, launch TEXT, code TEXT, label TEXT, kernel TEXT,
    subject TEXT NOT NULL, winner TEXT
);
CREATE INDEX IF NOT EXISTS by_launch ON subjects (launch);
CREATE INDEX IF NOT EXISTS by_code ON subjects (code);
CREATE INDEX IF NOT EXISTS by_label ON subjects (label);
CREATE INDEX IF NOT EXISTS by_kernel ON subjects (kernel);
CREATE TABLE IF NOT EXISTS trials (
    number INTEGER PRIMARY KEY, subject INTEGER NOT NULL REFERENCES subjects, config TEXT NOT NULL,
    trial TEXT NOT NULL, UNIQUE (subject, config)
);
PRAGMA application_id = {_APPLICATION_ID};
PRAGMA user_version = {codec.VERSION};
COMMIT;
"""
_IDENTIFY = "SELECT *, (SELECT count(*) FROM sqlite_master) FROM pragma_application_id, pragma_user_version"
_PUT_SUBJECT = """
INSERT INTO subjects (id, launch, code, label, kernel, subject) VALUES (?, ?, ?, ?, ?, ?)
ON CONFLICT (id) DO UPDATE SET (launch, code, label, kernel, subject) =
    (excluded.launch, excluded.code, excluded.label, excluded.kernel, excluded.subject)
WHERE subject != excluded.subject
"""
_NUMBER = "(SELECT number FROM subjects WHERE id = ?)"
_PUT_TRIAL = f"""
INSERT INTO trials (subject, config, trial) VALUES ({_NUMBER}, ?, ?)
ON CONFLICT (subject, config) DO UPDATE SET trial = excluded.trial
"""


def _connect(path: Path, options: str) -> sqlite3.Connection:
    uri = f"{path.absolute().as_uri()}?{options}"
    return sqlite3.connect(uri, timeout=LOCK_TIMEOUT_S, isolation_level=None, check_same_thread=False, uri=True)


class SqliteTable(Table):
    """Commits each batch to a write-ahead log, which survives the death of the process without a sync per batch."""

    def __init__(self, path: str | os.PathLike[str], *, read_only: bool = False) -> None:
        self.path, self._read_only = Path(path).absolute(), read_only
        self._lock = threading.Lock()
        self._connection: sqlite3.Connection | None = None
        disconnect_before_forks(self)
        self._select("SELECT 1", ())  # Refuses a foreign or newer file now, before anything is measured.

    @classmethod
    def for_reading(cls, path: Path) -> Self:
        return cls(path, read_only=True)

    @classmethod
    def recognises(cls, path: Path) -> bool:
        """Whether the file is a SQLite database, sound or not."""
        try:
            with between_forks(), closing(_connect(path, "immutable=1")) as connection:
                return bool(connection.execute("PRAGMA page_count").fetchone()[0])
        except sqlite3.Error as error:
            return error.sqlite_errorcode == sqlite3.SQLITE_CORRUPT

    def store(self, subject: Subject, trials: Sequence[Trial] = (), winner: Winner | None = None) -> None:
        self.store_all([Batch(subject, trials, winner)])

    def store_all(self, batches: Iterable[Batch]) -> None:
        subjects, trials, winners = [], list[tuple[str, str, str]](), []
        for subject, given, winner in batches:
            keys = subject.id, subject.launch, subject.code, subject.label, subject.kernel
            subjects.append((*keys, codec.dumps(codec.encode_subject(subject))))
            trials += [(subject.id, codec.config_key(t.config), codec.dumps(codec.encode_trial(t))) for t in given]
            if winner:
                winners.append((codec.dumps(codec.encode_winner(winner)), subject.id))
        with between_forks(), self._lock, self._explained("write"):
            connection = self._connection or self._open(create=True)
            assert connection is not None
            with connection:
                connection.execute("BEGIN IMMEDIATE")
                connection.executemany(_PUT_SUBJECT, subjects)
                connection.executemany(_PUT_TRIAL, trials)
                connection.executemany("UPDATE subjects SET winner = ? WHERE id = ?", winners)

    def remove(self, subjects: Iterable[Subject]) -> None:
        ids = [(subject.id,) for subject in subjects]
        with between_forks(), self._lock, self._explained("write"):
            if ids and self.path.exists() and (connection := self._connection or self._open(create=False)):
                with connection:
                    connection.execute("BEGIN IMMEDIATE")
                    connection.executemany(f"DELETE FROM trials WHERE subject = {_NUMBER}", ids)
                    connection.executemany("DELETE FROM subjects WHERE id = ?", ids)
                with suppress(sqlite3.OperationalError):  # The rows have gone, even if the file cannot shrink now.
                    connection.execute("VACUUM")

    def trials(self, subject: Subject) -> list[Trial]:
        rows = self._select(f"SELECT trial FROM trials WHERE subject = {_NUMBER} ORDER BY number", [subject.id])
        with self._decoding():
            return [codec.decode_trial(json.loads(trial)) for (trial,) in rows]

    def trial(self, subject: Subject, config: Config) -> Trial | None:
        query = f"SELECT trial FROM trials WHERE subject = {_NUMBER} AND config = ?"
        rows = self._select(query, [subject.id, codec.config_key(config)])
        with self._decoding():
            return codec.decode_trial(json.loads(rows[0][0])) if rows else None

    def entries(self, **where: Unpack[Where]) -> list[Entry]:
        if unknown := where.keys() - Where.__annotations__.keys():
            raise TypeError(f"entries() cannot select by {min(unknown)!r}")
        tests = " AND ".join(f"{name} = :{name}" for name in where) or "1"
        rows = self._select(f"SELECT subject, winner FROM subjects WHERE {tests} ORDER BY number", where)
        with self._decoding():
            return [
                Entry(codec.decode_subject(json.loads(subject)), winner and codec.decode_winner(json.loads(winner)))
                for subject, winner in rows
            ]

    def close(self) -> None:
        with between_forks(), self._lock:
            self._close()

    def disconnect(self) -> None:
        """SQLite notes its locks per process, and a child inherits the notes but not the locks.

        Even a new connection there would then write to a log that another process is free to delete.
        """
        if not self._lock.locked():  # Otherwise a signal handler is forking in the middle of this thread's own call.
            self._close()

    def _close(self) -> None:
        if self._connection is not None:
            self._closer.detach()
            self._connection.close()
            self._connection = None

    def _select(self, query: str, values: Any) -> list[Any]:
        with between_forks(), self._lock, self._explained("read"):
            if self._connection is None and not self.path.exists():
                return []
            if self._connection is None and self._is_read_only():
                # Without a log nobody is writing, and a reader must not leave one that the owner cannot replace.
                options = "mode=ro" if Path(f"{self.path.resolve()}-wal").exists() else "immutable=1"
                with closing(_connect(self.path, options)) as reader:
                    return reader.execute(query, values).fetchall() if self._has_schema(reader) else []
            connection = self._connection or self._open(create=False)
            return connection.execute(query, values).fetchall() if connection else []

    def _is_read_only(self) -> bool:
        return self._read_only or not (os.access(self.path, os.W_OK) and os.access(self.path.resolve().parent, os.W_OK))

    def _open(self, create: bool) -> sqlite3.Connection | None:
        if self.path.exists() and self._is_read_only():
            raise TableError(f"cannot write {self.path}: the file or its folder is read-only")
        self.path.parent.mkdir(parents=True, exist_ok=True)
        connection = _connect(self.path, "mode=rwc" if create else "mode=rw")
        try:
            if not self._has_schema(connection):
                if not create:
                    return None
                _use_log(connection)
                connection.executescript(_SCHEMA)
            connection.execute("PRAGMA synchronous = NORMAL")
            # Each batch touches scattered pages of the index, which then stay cached and are written back less often.
            connection.execute("PRAGMA cache_size = -65536")
            connection.execute("PRAGMA wal_autocheckpoint = 8000")
            self._connection = connection
            # A connection refers to itself, so that of a dropped table would stay open until the next collection.
            self._closer = weakref.finalize(self, _close_between_forks, connection)
            self._closer.atexit = False  # Other exit handlers may still store.
            return connection
        finally:
            if self._connection is None:
                connection.close()

    def _has_schema(self, connection: sqlite3.Connection) -> bool:
        application, version, objects = connection.execute(_IDENTIFY).fetchone()
        if application == _APPLICATION_ID:
            codec.check_version(self.path, version)
            return True
        if application or version or objects or self.path.stat().st_size == 1:  # SQLite takes one byte for none.
            raise TableError(f"{self.path} is not a tunekit table; name another file")
        return False

    @contextmanager
    def _explained(self, verb: str) -> Iterator[None]:
        with explained(verb, self.path):
            try:
                yield
            except sqlite3.DatabaseError as error:
                advice = {
                    sqlite3.SQLITE_NOTADB: "; it is not a tunekit table, so name another file",
                    sqlite3.SQLITE_CORRUPT: "; the sqlite3 shell's .recover command can save its whole rows",
                }.get(getattr(error, "sqlite_errorcode", 0), "")
                raise TableError(f"cannot {verb} {self.path}: {error}{advice}") from None

    @contextmanager
    def _decoding(self) -> Iterator[None]:
        try:
            yield
        except codec.DAMAGE as error:
            raise TableError(f"{self.path} holds a damaged row: {error!r}") from None


def _close_between_forks(connection: sqlite3.Connection) -> None:
    with between_forks():
        connection.close()


def _use_log(connection: sqlite3.Connection) -> None:
    """Switch to the write-ahead log. This statement fails at once, not after the timeout, when two processes race."""
    deadline = time.monotonic() + LOCK_TIMEOUT_S
    while True:
        try:
            connection.execute("PRAGMA journal_mode = WAL")
            return
        except sqlite3.OperationalError as error:
            if error.sqlite_errorcode != sqlite3.SQLITE_BUSY or time.monotonic() > deadline:
                raise
            time.sleep(0.005)
