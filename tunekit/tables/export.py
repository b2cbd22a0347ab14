"""Writes a table's contents in the formats that other programs read."""

from collections.abc import Sequence
from pathlib import Path

from tunekit.errors import InputError, suggest
from tunekit.formats.acl import AclFile, format_acl, obstacle, row_of
from tunekit.formats.header import count_hidden, format_header
from tunekit.records import Entry
from tunekit.tables import holds_table
from tunekit.tables.base import Table
from tunekit.tables.disk import explained, replace_file
from tunekit.tables.goals import goals_won, named
from tunekit.tables.transfer import newest_by_label, refuted_note
from tunekit.tables.verdicts import barring, searched, without_untimed_checks

Exported = tuple[str, list[str]]
"""What was written, and notes on what was left out."""

_TUNE_AGAIN = "tune it again with this table, which adds that"
_SUFFIXES = {".csv": "acl", ".txt": "acl", ".h": "c", ".hpp": "c", ".json": "t4", ".gz": "t4"}


def export(
    table: Table, entries: Sequence[Entry], path: Path, form: str | None, *, force: bool = False, goal: str = ""
) -> Exported:
    """Write these entries as `acl`, `c` or `t4`; by default, as the suffix says. Only `force` replaces a file.

    A file is for one goal, as none of its readers could tell two apart.
    """
    form = (form or _SUFFIXES.get(path.suffix.lower(), "")).lower()
    if not form:
        raise InputError(
            f"{path}: name it .csv (Arm's file), .h (C header) or .json (T4), or give --format; "
            "'tunekit table merge' copies to another table"
        )
    if form not in _WRITERS:
        raise InputError(f"there is no format {form!r}; {suggest(form, _WRITERS)}")
    with explained("write", path):
        if path.exists():
            if not path.is_file():
                raise InputError(f"{path} is not a plain file; name one")
            if holds_table(path) or path.resolve() == _home(table):
                raise InputError(f"{path} is a table, and an export would destroy it; name another file")
            if not force:
                raise InputError(f"{path} exists; add --force to replace it")
    own = [entry for entry in entries if entry.subject.objective == goal]
    others = goals_won(entry for entry in entries if entry.subject.objective != goal)
    if (others or goal) and not searched(table, own):
        held = f"; it has winners for {named(*others)}, which --objective, --limit and --cold-cache choose"
        raise InputError(f"the table has no search for {named(goal)}{held * bool(others)}")
    written, notes = _WRITERS[form](table, own, path)
    if others:
        notes = [f"left out the winners for {named(*others)}", *notes]
    return written + f" for {named(goal)}" * bool(goal), notes


def _home(table: Table) -> Path | None:
    return Path(table.path).resolve() if hasattr(table, "path") else None


def _acl(table: Table, entries: Sequence[Entry], path: Path) -> Exported:
    finished, refuted = _finished(table, entries)
    winners, notes = newest_by_label(finished, obstacle)
    if not winners:
        raise InputError(f"no winner can go into Arm's file; {notes[0]}")
    replace_file(path, format_acl(AclFile({label: row_of(winner) for label, (_, winner) in winners.items()})))
    return f"{len(winners):,} winner(s)", refuted + notes


def _header(table: Table, entries: Sequence[Entry], path: Path) -> Exported:
    finished, refuted = _finished(table, entries)
    kept, notes = list[Entry](), list[str]()
    for entry in finished:
        assert entry.winner
        subject, lacks_launch = entry.subject, entry.winner.recipe is None
        if lacks_launch and entry.winner.best.config.rewrites:
            notes.append(f"left out {subject.label!r}: it was stored without its rewritten source; {_TUNE_AGAIN}")
            continue
        if lacks_launch and subject.launch:
            notes.append(f"tunekit_find passes over {subject.label!r}, stored without its launch; {_TUNE_AGAIN}")
        kept.append(entry)
    if not kept:
        raise InputError(f"no winner can go into a header; {notes[-1]}")
    replace_file(path, format_header(kept))
    if hidden := count_hidden(kept):
        notes.append(f"{hidden:,} winner(s) are for the same look-up as a newer one, which is found instead")
    return f"{len(kept):,} winner(s)", refuted + notes


def _t4(table: Table, entries: Sequence[Entry], path: Path) -> Exported:
    from tunekit.formats.t4 import format_t4  # It loads NumPy and pydantic.

    entries = searched(table, entries) or entries
    if len(entries) != 1:
        raise InputError(f"a T4 file holds one problem, not {len(entries):,}; choose one with --problem ID")
    if not (trials := without_untimed_checks(table.trials(entries[0].subject))):
        raise InputError("the table holds no trials of this problem, and a T4 file is made of them")
    units = entries[0].winner.details.units if entries[0].winner else None
    replace_file(path, format_t4(entries[0].subject, trials, units, zipped=path.suffix.lower() == ".gz"))
    return f"{len(trials):,} trial(s)", []


def _finished(table: Table, entries: Sequence[Entry]) -> tuple[list[Entry], list[str]]:
    """The entries whose winners stand, and a note on each that is refuted."""
    is_barred = barring([table])
    judged = [Entry(e.subject) if is_barred(e.subject, e.winner) else e for e in entries if e.winner]
    refuted = [refuted_note(entry.subject) for entry in judged if not entry.winner]
    if not (finished := [entry for entry in judged if entry.winner]):
        why = refuted[0] if refuted else "a problem has one once its search has finished"
        raise InputError(f"there is no winner to export; {why}")
    return finished, refuted


_WRITERS = {"acl": _acl, "c": _header, "t4": _t4}
