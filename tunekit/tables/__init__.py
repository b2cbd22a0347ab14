"""Tables store trials and winners."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from tunekit.errors import InputError, TableError
from tunekit.tables import jsonl, sqlite
from tunekit.tables.base import Table
from tunekit.tables.memory import MemoryTable

TableSpec = Table | str | os.PathLike[str] | None

# The run-time tuner opens these as an application starts, so they are found without a scan of the entry points.
_SUFFIXES: dict[str, type[sqlite.SqliteTable | jsonl.JsonLinesTable]] = {
    ".db": sqlite.SqliteTable,
    ".sqlite": sqlite.SqliteTable,
    ".sqlite3": sqlite.SqliteTable,
    ".jsonl": jsonl.JsonLinesTable,
}
# Whoever names a new table so expects something other than Arm's file, which would drop the trials.
_MISLEADING = (
    *(".json", ".ndjson", ".sql", ".db3", ".duckdb", ".toml", ".yaml", ".yml", ".xml", ".xls", ".pkl", ".pickle"),
    *(".np", ".h5", ".hdf", ".parquet", ".gz", ".zip", ".cl", ".py"),
)


def open_table(spec: TableSpec, *, kind: str | None = None) -> Table:
    """The table in a file; a new one in memory for None; or `spec` itself if it is a table.

    A file that holds a SQLite or JSON Lines table opens as that, whatever its name. Otherwise the kind follows the
    suffix: `.db`, `.sqlite` or `.sqlite3`; `.jsonl`; a plug-in's name; and Arm's file for the rest. `kind` overrides
    both. A missing file is an empty table, and is created by the first `store`.
    """
    if isinstance(spec, Table):
        return spec
    if spec is None or str(spec) == ":memory:":
        return MemoryTable()
    if not isinstance(spec, str | os.PathLike):
        raise InputError(f"a table is a path, a tunekit.Table or None, not {type(spec).__name__}")
    path = Path(os.path.expanduser(spec))  # noqa: PTH111 - as in a shell, ~nobody stays as it is
    try:
        if path.exists() and not (path.is_file() or path.is_dir()):  # Writing Arm's file would replace a device.
            raise TableError(f"{path} is not a plain file; name one, or ':memory:' to keep nothing")
        if kind is None and (table := _recognise(path)):
            return table
        return _open_by_name(path, kind)
    except OSError as error:
        raise TableError(f"cannot open the table {path}: {error.strerror}") from None


def _recognise(path: Path) -> Table | None:
    if path.is_dir():
        raise TableError(f"{path} is a folder; name a file for the table, such as {path / 'tuning.db'}")
    suffix = path.suffix.lower()
    if _has_content(path):
        # SQLite comes first: closing a file that this process opened behind its back would drop its locks.
        if sqlite.recognises(path):
            return sqlite.SqliteTable(path)
        if jsonl.recognises(path):
            return jsonl.JsonLinesTable(path)
    return _SUFFIXES[suffix](path) if suffix in _SUFFIXES else None


def _open_by_name(path: Path, kind: str | None) -> Table:
    from tunekit import registry

    suffix = path.suffix.lower()
    if kind is None and suffix[1:] in registry.plugins("tables"):
        kind = suffix[1:]
    if kind is None and suffix.startswith(_MISLEADING) and not _has_content(path):
        raise TableError(
            f"{path}: no kind of table ends in {path.suffix}; use .db (SQLite) or .jsonl (JSON Lines), "
            "or .csv for Arm's file, which keeps only the winners"
        )
    table: Table = registry.load("tables", kind or "acl")(path)
    return table


def _has_content(path: Path) -> bool:
    return path.is_file() and path.stat().st_size > 0


@contextmanager
def borrowed(spec: TableSpec) -> Iterator[Table]:
    """`open_table`, closed afterwards unless it was the caller's own."""
    table = open_table(spec)
    try:
        yield table
    finally:
        if table is not spec:
            table.close()


def default_table_path() -> Path:
    """The per-user table: TUNEKIT_TABLE, or else a SQLite file in the user's data folder."""
    if named := os.environ.get("TUNEKIT_TABLE"):
        return Path(named).expanduser()
    import platformdirs

    return platformdirs.user_data_path("tunekit", appauthor=False) / "tuning.db"
