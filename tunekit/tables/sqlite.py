"""A table in a SQLite file: indexed, so that a look-up does not read the rest."""

import json
import os
import sqlite3
import threading
import time
import weakref
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import ExitStack, closing, contextmanager, suppress
from pathlib import Path, PurePath
from typing import Any, Self, Unpack
from urllib.parse import quote

from tunekit.errors import TableError
from tunekit.records import Config, Entry, Subject, Trial, Winner
from tunekit.tables import codec
from tunekit.tables.base import Batch, Table, Where
from tunekit.tables.disk import LOCK_TIMEOUT_S, explained, folder_lock
from tunekit.tables.forks import between_forks, disconnect_before_forks
from tunekit.tables.mounts import Sharing, sharing_of
from tunekit.tidier import if_killed

_TIDYING_TRIES, _TIDYING_PAUSE_S = 8, 0.05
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


def uri_of(path: PurePath) -> str:
    """Of an absolute path. SQLite refuses a host in a URI, so that of a UNC path goes at the start of the path."""
    text = path.as_posix()
    return f"file://{'' if text.startswith('/') else '/'}{quote(os.fsencode(text), safe='/:')}"


def _connect(path: Path, options: str) -> sqlite3.Connection:
    uri = f"{uri_of(path.absolute())}?{options}"
    return sqlite3.connect(uri, timeout=LOCK_TIMEOUT_S, isolation_level=None, check_same_thread=False, uri=True)


class SqliteTable(Table):
    """Commits each batch to a write-ahead log, which survives the death of the process without a sync per batch.

    That log needs memory that all writers share. So on a network file system it uses a rollback journal instead.
    """

    def __init__(self, path: str | os.PathLike[str], *, read_only: bool = False) -> None:
        self.path, self._read_only = Path(path).absolute(), read_only
        self._lock, self._sharing = threading.Lock(), sharing_of(self.path)
        self._vfs = "&vfs=unix-none" if self._sharing is Sharing.network_without_locks else ""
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
        has_goals = False
        for subject, given, winner in batches:
            has_goals |= bool(subject.objective)
            keys = subject.id, subject.launch, subject.code, subject.label, subject.kernel
            subjects.append((*keys, codec.dumps(codec.encode_subject(subject))))
            trials += [(subject.id, codec.config_key(t.config), codec.dumps(codec.encode_trial(t))) for t in given]
            if winner:
                winners.append((codec.dumps(codec.encode_winner(winner)), subject.id))
        with self._turn("write"):
            connection = self._connection or self._open(create=True)
            assert connection is not None
            with connection:
                connection.execute("BEGIN IMMEDIATE")
                if has_goals and connection.execute("PRAGMA user_version").fetchone()[0] < codec.GOALS_VERSION:
                    connection.execute(f"PRAGMA user_version = {codec.GOALS_VERSION}")
                connection.executemany(_PUT_SUBJECT, subjects)
                connection.executemany(_PUT_TRIAL, trials)
                connection.executemany("UPDATE subjects SET winner = ? WHERE id = ?", winners)

    def remove(self, subjects: Iterable[Subject]) -> None:
        ids = [(subject.id,) for subject in subjects]
        with self._turn("write"):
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
            self._connection = None
            self._closing.close()

    def _select(self, query: str, values: Any) -> list[Any]:
        with self._turn("read"):
            if self._connection is None and not self.path.exists():
                return []
            if self._connection is None and self._is_read_only():
                with closing(_connect(self.path, self._reading_options())) as reader:
                    return reader.execute(query, values).fetchall() if self._has_schema(reader) else []
            connection = self._connection or self._open(create=False)
            return connection.execute(query, values).fetchall() if connection else []

    def _reading_options(self) -> str:
        real = self.path.resolve()
        if not _has_log(real):
            return f"mode=ro{self._vfs}"
        # While its log is absent nobody is writing, and a reader must not leave one that the owner cannot replace.
        return "mode=ro" if Path(f"{real}-wal").exists() else "immutable=1"

    def _is_read_only(self) -> bool:
        return self._read_only or not (os.access(self.path, os.W_OK) and os.access(self.path.resolve().parent, os.W_OK))

    def _open(self, create: bool) -> sqlite3.Connection | None:
        if self.path.exists() and self._is_read_only():
            raise TableError(f"cannot write {self.path}: the file or its folder is read-only")
        self.path.parent.mkdir(parents=True, exist_ok=True)
        with ExitStack() as stack:
            stack.enter_context(if_killed(_fold_in_journal, self.path))
            if self._sharing is not Sharing.local and self.path.exists():
                _patiently(self._give_up_log)
            options = f"mode={'rwc' if create else 'rw'}{self._vfs}"
            connection = stack.enter_context(closing(_connect(self.path, options)))
            if not self._has_schema(connection):
                if not create:
                    return None
                if self._sharing is Sharing.local:
                    _patiently(lambda: connection.execute("PRAGMA journal_mode = WAL"))
                connection.executescript(_SCHEMA)
            connection.execute("PRAGMA synchronous = NORMAL")
            # Each batch touches scattered pages of the index, which then stay cached and are written back less often.
            connection.execute("PRAGMA cache_size = -65536")
            connection.execute("PRAGMA wal_autocheckpoint = 8000")
            self._connection, self._closing = connection, stack.pop_all()
            # A connection refers to itself, so that of a dropped table would stay open until the next collection.
            self._closer = weakref.finalize(self, _close_between_forks, self._closing)
            self._closer.atexit = False  # Other exit handlers may still store.
            return connection

    def _give_up_log(self) -> None:
        """For a table that was made on a local disk. Held exclusively, its log is read without shared memory."""
        if _has_log(self.path):
            with closing(_connect(self.path, f"mode=rw{self._vfs}")) as connection:
                connection.execute("PRAGMA busy_timeout = 0")  # Two that waited would each hold up the other.
                connection.execute("PRAGMA locking_mode = EXCLUSIVE")
                self._has_schema(connection)
                connection.execute("PRAGMA journal_mode = DELETE")

    def _drop_unfinished_journal(self) -> None:
        """Opening rolls a journal back, but passes over one whose writer died before it touched the table."""
        if self._sharing is not Sharing.local:
            with self._turn("write"):
                if connection := self._connection or self._open(create=False):
                    connection.executescript("PRAGMA journal_mode = PERSIST; PRAGMA journal_mode = DELETE")

    def _has_schema(self, connection: sqlite3.Connection) -> bool:
        application, version, objects = connection.execute(_IDENTIFY).fetchone()
        if application == _APPLICATION_ID:
            codec.check_version(self.path, version)
            return True
        if application or version or objects or self.path.stat().st_size == 1:  # SQLite takes one byte for none.
            raise TableError(f"{self.path} is not a tunekit table; name another file")
        return False

    @contextmanager
    def _turn(self, verb: str) -> Iterator[None]:
        with between_forks(), self._lock, self._explained(verb), ExitStack() as stack:
            if self._sharing is Sharing.network_without_locks:
                if verb == "write":
                    self.path.parent.mkdir(parents=True, exist_ok=True)
                if os.access(self.path.resolve().parent, os.W_OK):
                    stack.enter_context(folder_lock(self.path))
                stack.callback(self._close)  # Only opening a file again shows other machines' writes.
            yield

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


def _close_between_forks(opened: ExitStack) -> None:
    with between_forks():
        opened.close()


def _fold_in_journal(path: Path) -> None:
    """After a kill. The last connection to close moves the log's rows into the table, and deletes the log.

    Two that close at once each leave that to the other, so it is tried again at odd intervals.
    """
    from random import uniform

    log, journal = (Path(f"{path.resolve()}-{ending}") for ending in ("wal", "journal"))
    for _ in range(_TIDYING_TRIES):
        if not (log.exists() or journal.exists()):
            return
        with SqliteTable(path) as table:
            table._drop_unfinished_journal()
        time.sleep(uniform(0, _TIDYING_PAUSE_S))


def _has_log(path: Path) -> bool:
    """Whether the file is set to use a write-ahead log, which SQLite refuses to open without locks."""
    if not path.stat().st_size:  # Finding it empty, SQLite would delete the journal of whoever is creating it.
        return False
    try:
        with closing(_connect(path, "mode=ro&nolock=1")) as connection:
            connection.execute("PRAGMA user_version")
    except sqlite3.DatabaseError as error:
        return error.sqlite_errorcode == sqlite3.SQLITE_CANTOPEN
    return False


def _patiently(switch: Callable[[], object]) -> None:
    """A change of the kind of journal fails at once, not after the timeout, when two processes race."""
    deadline = time.monotonic() + LOCK_TIMEOUT_S
    while True:
        try:
            switch()
            return
        except sqlite3.OperationalError as error:
            if error.sqlite_errorcode != sqlite3.SQLITE_BUSY or time.monotonic() > deadline:
                raise
            time.sleep(0.005)
