"""Tables store trials and winners."""

import os
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import Any

from tunekit import registry
from tunekit.errors import InputError, TableError
from tunekit.files import user_path
from tunekit.tables.base import Table
from tunekit.tables.memory import MemoryTable

TableSpec = Table | str | os.PathLike[str] | None
_Opener = Callable[[Path], Table]

READ_TABLES_VARIABLE = "TUNEKIT_READ_TABLES"
ARMS_FILE_VARIABLE = "TUNEKIT_ARMS_FILE"
"""Tells all the processes of a run that their table was named through one of Arm's options."""
_ARMS_SUFFIXES = (".csv", ".txt")
# Closing a file drops every POSIX lock that the process has on it, so no other kind may open a SQLite file to look.
_FIRST_TO_LOOK = "sqlite"
# Whoever names a new table so expects a format that no table has.
_MISLEADING = (
    *(".json", ".ndjson", ".sql", ".duckdb", ".toml", ".yaml", ".yml", ".xml", ".xls", ".pkl", ".pickle"),
    *(".np", ".h5", ".hdf", ".parquet", ".gz", ".zip", ".cl", ".py"),
)


def open_table(spec: TableSpec | Sequence[TableSpec], *, kind: str | None = None) -> Table:
    """The table in a file; a new one in memory for None; or `spec` itself if it is a table.

    A file that holds a SQLite or JSON Lines table opens as that, whatever its name. Otherwise the kind follows the
    suffix: `.db`, `.sqlite` or `.sqlite3`; `.jsonl`; `.csv` or `.txt` for Arm's file; or a plug-in's name. Under any
    other name, a new table is SQLite, and an existing file is Arm's unless a plug-in recognises it. `kind` overrides
    all this. A missing file is an empty table, which the first `store` creates.

    A list gives one table that writes to its first and reads them all. The others must exist, and are never changed.
    """
    return _open_layers(spec, kind) if isinstance(spec, list | tuple) else _open(spec, kind)


def _open_layers(specs: Sequence[TableSpec], kind: str | None) -> Table:
    if not specs:
        raise InputError("a list of tables needs at least one, which is the one that is written")
    if len(specs) == 1:
        return _open(specs[0], kind)
    from tunekit.tables.layered import LayeredTable

    with ExitStack() as stack:
        tables, owned = list[Table](), list[Table]()
        for place, spec in enumerate(specs):
            tables.append(table := _open(spec, kind, only_to_read=place > 0))
            owned += [] if table is spec else [stack.enter_context(table)]
        stack.pop_all()
    return LayeredTable(tables, owned)


def _open(spec: object, kind: str | None, only_to_read: bool = False) -> Table:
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
        if only_to_read and not path.exists():
            raise TableError(f"there is no table {path} to read")
        opener = _kind_of(path) if kind is None else registry.load("tables", kind)
        table: Table = (getattr(opener, "for_reading", opener) if only_to_read else opener)(path)
        return table
    except OSError as error:
        raise TableError(f"cannot open the table {path}: {error.strerror}") from None


def holds_table(path: Path) -> bool:
    """Whether some kind of table knows this file by its contents."""
    return _has_content(path) and bool(_built_in_kind(path) or _plugin_kind(path))


def _kind_of(path: Path) -> _Opener:
    if path.is_dir():
        raise TableError(f"{path} is a folder; name a file for the table, such as {path / 'tuning.db'}")
    suffix, has_content = path.suffix.lower(), _has_content(path)
    if has_content and (kind := _built_in_kind(path)):
        return kind
    if point := registry.find("tables", suffix[1:]):
        named: _Opener = point.load()
        return named
    if has_content and (kind := _plugin_kind(path)):
        return kind
    if suffix.startswith(_MISLEADING) and not has_content:
        raise TableError(
            f"{path}: no kind of table ends in {path.suffix}; use .db (SQLite) or .jsonl (JSON Lines), "
            "or .csv for Arm's file, which keeps only the winners"
        )
    is_arms = suffix in _ARMS_SUFFIXES or str(path.absolute()) == os.environ.get(ARMS_FILE_VARIABLE)
    fallback: _Opener = registry.load("tables", "acl" if has_content or is_arms else "sqlite")
    return fallback


def _built_in_kind(path: Path) -> _Opener | None:
    """The likeliest kinds are asked first, so that the others need not be imported."""
    likeliest = dict.fromkeys([_FIRST_TO_LOOK, path.suffix.lower()[1:], *registry.built_in("tables")])
    names = (name for name in likeliest if name == _FIRST_TO_LOOK or name in registry.built_in("tables"))
    return next((kind for name in names if (kind := registry.load("tables", name)).recognises(path)), None)


def _plugin_kind(path: Path) -> _Opener | None:
    for name in sorted(registry.plugins("tables").keys() - registry.built_in("tables").keys()):
        with suppress(Exception):  # A broken plug-in that nobody named must not keep other tables shut.
            if registry.load("tables", name).recognises(path):
                kind: _Opener = registry.load("tables", name)
                return kind
    return None


def _has_content(path: Path) -> bool:
    return path.is_file() and path.stat().st_size > 0


@contextmanager
def borrowed(spec: TableSpec | Sequence[TableSpec]) -> Iterator[Table]:
    """`open_table`, closed afterwards unless it was the caller's own."""
    table = open_table(spec)
    try:
        yield table
    finally:
        if not is_callers(table, spec):
            table.close()


def is_callers(table: Table, spec: TableSpec | Sequence[TableSpec]) -> bool:
    """Whether `open_table(spec)` only handed this table back, so that closing it is the caller's business."""
    return any(table is each for each in (spec if isinstance(spec, list | tuple) else [spec]))


def default_table_path() -> Path:
    """The per-user table: TUNEKIT_TABLE, or else a SQLite file in the user's data folder."""
    if named := os.environ.get("TUNEKIT_TABLE"):
        return user_path(named)
    import platformdirs

    return platformdirs.user_data_path("tunekit", appauthor=False) / "tuning.db"


def default_tables() -> list[Path]:
    """For a tuner: the per-user table, then those that TUNEKIT_READ_TABLES lists in the way of PATH."""
    others = filter(None, os.environ.get(READ_TABLES_VARIABLE, "").split(os.pathsep))
    return [default_table_path(), *map(Path, others)]


def named_tables(given: TableSpec | Sequence[TableSpec]) -> list[TableSpec]:
    """What a tuner was given, as a list in which None has become the default tables."""
    listed: Sequence[Any] = given if isinstance(given, list | tuple) else [given]
    return [each for spec in listed for each in (default_tables() if spec is None else [spec])]
