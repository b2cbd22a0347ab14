"""`tunekit table`: show, diff, merge, import, export, prune and remove."""

import json
import sys
from collections.abc import Callable, Iterable, Sequence
from contextlib import ExitStack
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Exit, Option, Typer

from tunekit.cli.options import ColdCache, Json, Limits, Objectives, TablePath
from tunekit.errors import InputError
from tunekit.files import user_path

if TYPE_CHECKING:
    from tunekit.tables.base import Batch, Table
    from tunekit.tables.pruning import IsCurrent

app = Typer(help="Show, compare, merge, import, export and tidy tables.", no_args_is_help=True, rich_markup_mode=None)

_MAX_NOTES = 10
_Problem = Annotated[str | None, Option(metavar="NAME", help="Only this kernel, Arm key, or id (or its start).")]
_Device = Annotated[str | None, Option(metavar="NAME", help="Only devices whose names hold this.")]
_Sizes = Annotated[
    list[str] | None, Option("--size", metavar="SIZES", help="Only this size, as 'show' gives it: 1024x768, or m=64.")
]
_Yes = Annotated[bool, Option("--yes", "-y", help="Remove them. Without this they are only listed.")]
_Replace = Annotated[bool, Option("--replace", help="Prefer incoming trials and winners, unless they are refuted.")]
_Into = Annotated[
    Path | None, Option("--into", "--table", metavar="FILE", help="The table to add to. Default: the per-user table.")
]


@app.command(short_help="List a table's problems and winners.")
def show(
    file: Annotated[Path | None, Argument(help="The table. Default: the per-user table.", show_default=False)] = None,
    table: Annotated[Path | None, Option(hidden=True)] = None,
    problem: _Problem = None,
    device: _Device = None,
    size: _Sizes = None,
    objective: Objectives = None,
    limit: Limits = None,
    cold_cache: ColdCache = False,
    as_json: Json = False,
) -> None:
    """List a table's problems and winners, for every objective unless one is named. --problem adds the trials."""
    from tunekit.problem.objective import Goal
    from tunekit.tables import verdicts, views

    with existing_table(file or table) as opened:
        entries = views.of_size(views.select(opened.entries(), problem, device), size or ())
        if objective or limit or cold_cache:
            entries = views.of_goal(entries, str(Goal.of(objective, limit, cold_cache)))
        if as_json:
            rows = [views.entry_data(opened, entry) for entry in entries]
            for row, entry in zip(rows, entries if problem else (), strict=False):
                row["trials"] = [views.trial_data(trial) for trial in opened.trials(entry.subject)]
            print(json.dumps(rows))
            return
        print(views.entries_text(opened, entries) if entries else "The table is empty.")
        entries = (verdicts.searched(opened, entries) or entries) if problem else []
        if len(entries) > 1:
            print("\nGive --problem one of these ids to see its trials.")
        elif entries and (trials := opened.trials(entries[0].subject)):
            print(f"\n{views.trials_text(trials)}")


@app.command(short_help="List what differs between two tables.")
def diff(
    old: Annotated[Path, Argument(help="A table of any kind.", show_default=False)],
    new: Annotated[Path, Argument(help="The table to compare it with.", show_default=False)],
    problem: _Problem = None,
    device: _Device = None,
    exit_code: Annotated[bool, Option("--exit-code", help="Exit with 1 if more than the times differ.")] = False,
    as_json: Json = False,
) -> None:
    """List the searches that were added, removed, changed or timed again."""
    from tunekit.tables import views
    from tunekit.tables.diffing import Kind, differences, differences_text

    with existing_table(old) as before, existing_table(new) as after:
        olds, news = before.entries(), after.entries()
        chosen = {entry.subject.id for entry in views.select([*olds, *news], problem, device)}
        olds, news = ([entry for entry in side if entry.subject.id in chosen] for side in (olds, news))
        found = differences(before, olds, after, news)
        listed = [each.to_dict() for each in found if as_json and each.kind is not Kind.same]
        print(json.dumps(listed) if as_json else differences_text(found))
    if exit_code and any(each.kind not in (Kind.same, Kind.retimed) for each in found):
        raise Exit(1)


@app.command(short_help="Remove the results of old sources and drivers.")
def prune(
    file: Annotated[Path | None, Argument(help="The table. Default: the per-user table.", show_default=False)] = None,
    table: Annotated[Path | None, Option(hidden=True)] = None,
    current: Annotated[
        list[str] | None, Option(metavar="PROBLEM", help="A problem whose source is the one in use. May be repeated.")
    ] = None,
    keep_drivers: Annotated[bool, Option("--keep-drivers", help="Keep the winners of older drivers.")] = False,
    problem: _Problem = None,
    device: _Device = None,
    yes: _Yes = False,
    as_json: Json = False,
) -> None:
    """List the entries that a newer source or driver has superseded, and with --yes remove them."""
    from tunekit.tables import pruning, views

    with existing_table(file or table) as opened:
        launches = {entry.subject.launch for entry in views.select(opened.entries(), problem, device)}
        found = pruning.superseded(opened, _is_current(current or []), keep_drivers)
        found = [each for each in found if each.entry.subject.launch in launches]
        listed = [views.entry_data(opened, e) | {"successor": new.subject.id, "why": why} for e, new, why in found]
        rows = [("id", "kernel", "device", "sizes", "objective", "winner", "successor", "since then")]
        for entry, successor, why in found:
            winner, successor_id = views.outcome_cells(opened, entry)[-1], views.subject_cells(successor.subject)[0]
            rows.append((*views.subject_cells(entry.subject), entry.subject.objective, winner, successor_id, why))
        if yes and found:
            opened.remove(each.entry.subject for each in found)
    if as_json:
        print(json.dumps({"removed": yes, "entries": listed}))
    elif found:
        print(views.columns(rows))
        _tell_removed(len(found), "superseded ", yes)
    else:
        print("Nothing is superseded." + " 'tunekit table remove' removes any entry." * bool(problem or device))


@app.command(short_help="Remove a kernel, a size or a device.")
def remove(
    file: Annotated[Path | None, Argument(help="The table. Default: the per-user table.", show_default=False)] = None,
    table: Annotated[Path | None, Option(hidden=True)] = None,
    problem: _Problem = None,
    device: _Device = None,
    size: _Sizes = None,
    yes: _Yes = False,
    as_json: Json = False,
) -> None:
    """List the entries that match all the options given, and with --yes remove them with their trials."""
    from tunekit.tables import removal, views

    # An empty name, as from a script's unset variable, must not stand for every kernel or device.
    if not (problem or device or size) or "" in (problem, device):
        raise InputError("say what to remove with --problem, --size or --device; 'tunekit table show' lists them")
    with existing_table(file or table) as opened:
        chosen = views.of_size(views.select(opened.entries(), problem, device), size or ())
        planned = removal.removal_of(opened, chosen)
        if as_json:
            text = json.dumps({"removed": yes, "entries": [views.entry_data(opened, e) for e in planned.entries]})
        else:
            text = views.entries_text(opened, planned.entries)
        if yes:
            planned.carry_out(opened)
    if planned.sheltered or len(planned.entries) < len(chosen):
        _warn(["the failures that count against other entries stay in the table, marked 'checked only'"])
    print(text)
    if not as_json:
        _tell_removed(len(planned.entries), "", yes)


@app.command()
def merge(
    files: Annotated[list[Path], Argument(help="Tables of any kind. They are not changed.", show_default=False)],
    into: _Into = None,
    replace: _Replace = False,
) -> None:
    """Add other tables' trials and winners to a table. Of two winners for one problem, the better stays."""
    from tunekit.tables.transfer import contents

    with ExitStack() as stack:
        tables = {path: stack.enter_context(existing_table(path)) for path in files}
        _add(files, lambda path: contents(tables[path]), into, replace, list(tables.values()))


@app.command("import")
def import_(
    files: Annotated[list[Path], Argument(help="Kernel Tuner, KTT, T4 or Arm's files.", show_default=False)],
    into: _Into = None,
    kernel: Annotated[str, Option(metavar="NAME", help="File recorded trials under this kernel's name.")] = "",
    replace: _Replace = False,
) -> None:
    """Add the results of other tuners to a table."""
    from tunekit.tables.base import Batch
    from tunekit.tables.transfer import contents

    def read(path: Path) -> list[Batch]:
        if path.suffix.lower() in (".json", ".gz", ".t4", ".xml"):
            from tunekit.formats.recorded import read_recordings

            return [Batch(subject, trials) for subject, trials in read_recordings(path, kernel=kernel)]
        with existing_table(path) as source:
            return list(contents(source))

    _add(files, read, into, replace)


@app.command(short_help="Write a C header, Arm's file or a T4 file.")
def export(
    output: Annotated[Path, Argument(help="Arm's file (.csv), a C header (.h) or T4 (.json).", show_default=False)],
    table: TablePath = None,
    form: Annotated[str | None, Option("--format", metavar="acl|c|t4", help="Default: by the suffix.")] = None,
    problem: _Problem = None,
    device: _Device = None,
    objective: Objectives = None,
    limit: Limits = None,
    cold_cache: ColdCache = False,
    force: Annotated[bool, Option("--force", help="Replace the file if it exists.")] = False,
) -> None:
    """Write winners for Arm Compute Library or for C and C++, or one problem's trials as T4.

    A file is for one objective: time, unless another is named as it was for tuning.
    """
    from tunekit.problem.objective import Goal
    from tunekit.tables import export, views

    with existing_table(table) as opened:
        entries = views.select(opened.entries(), problem, device)
        goal = str(Goal.of(objective, limit, cold_cache))
        written, notes = export.export(opened, entries, output, form, force=force, goal=goal)
    _warn(notes)
    print(f"Wrote {written} to {output}.")


def _tell_removed(count: int, kind: str, yes: bool) -> None:
    what = f"{count:,} {kind}{'entry' if count == 1 else 'entries'}"
    print(f"Removed {what}." if yes else f"Nothing was changed; add --yes to remove the {what}.")


def _is_current(names: Sequence[str]) -> "IsCurrent":
    """A source does not depend on the device, so this needs none."""
    if not names:
        return lambda _: False
    from tunekit.campaign.jobs import jobs_of
    from tunekit.problem.keys import subject_of
    from tunekit.records import DeviceInfo

    problems = (job.load() for rewrite in (False, True) for job in jobs_of(names, rewrite=rewrite))
    codes = {subject_of(problem, DeviceInfo(""), ()).code for problem in problems}
    return lambda subject: subject.code in codes


def existing_table(path: Path | None) -> "Table":
    from tunekit.tables import default_table_path, open_table

    if path is not None and not user_path(path).exists():
        raise InputError(f"there is no table {path}")
    return open_table(path or default_table_path())


def _add(
    files: Sequence[Path],
    read: Callable[[Path], Iterable["Batch"]],
    into: Path | None,
    replace: bool,
    tables: Sequence["Table"] = (),
) -> None:
    from tunekit.tables import default_table_path, open_table, transfer

    into = into or default_table_path()
    sources = [read(path) for path in files]  # A bad one stops the command before anything is written.
    with open_table(into) as target:
        for path, batches in zip(files, sources, strict=True):
            merged = transfer.merge(batches, target, replace=replace, sources=tables)
            _warn(merged.notes)
            kept = f" It kept {merged.kept:,} winner(s) of its own; --replace overrides them." if merged.kept else ""
            print(f"{path}: added {merged.trials:,} trial(s) and {merged.winners:,} winner(s) to {into}.{kept}")


def _warn(notes: Sequence[str]) -> None:
    for note in notes[:_MAX_NOTES]:
        print(f"tunekit: {note}", file=sys.stderr)
    if len(notes) > _MAX_NOTES:
        print(f"tunekit: and {len(notes) - _MAX_NOTES:,} more", file=sys.stderr)
