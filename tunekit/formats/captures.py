"""Captures: folders that each hold one launch of a program, with its source and its real arguments."""

import os
import re
import shutil
import tomllib
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any, NamedTuple

from tunekit.errors import InputError
from tunekit.files import read_text
from tunekit.formats.template import MAX_FILE_BYTES
from tunekit.problem.problem import Problem
from tunekit.tidier import if_killed

PROBLEM_FILE = "problem.toml"
_INTERCEPT_LAYER_FILES = ("worksizes.txt", "kernelName.txt", "enqueueNumber.txt")
_DEEPEST = 3
"""The Intercept Layer writes to PROGRAM/Replay/CAPTURE under its own folder."""
_SHOWN_DIGITS = 6


class Usage(NamedTuple):
    """How much the program used a launch."""

    launches: int
    device_ms: float
    device: str


def save_capture(problem: Problem, folder: Path, *, names: Sequence[str] = ()) -> Path:
    """Make `folder` a capture of this launch, whole or not at all, and return its problem file.

    The problem's arguments are on the host, and `names` are what the kernel calls them. An earlier capture in the
    folder is replaced, and other files that were put beside it are kept.
    """
    from tunekit.formats.toml_writer import write_problem  # Most readers of captures need no tomlkit.

    with _writing(folder):
        target = folder.resolve()
        if target.exists() and any(target.iterdir()) and not (target / PROBLEM_FILE).is_file():
            raise InputError(f"{folder} holds files and is not a capture; name another folder")
        draft = _hidden_beside(target)
        with if_killed(shutil.rmtree, draft):
            draft.mkdir(parents=True)
            try:
                write_problem(problem, draft / PROBLEM_FILE, names)
                _move_in(draft, target)
            finally:
                shutil.rmtree(draft, ignore_errors=True)
    return folder / PROBLEM_FILE


def note_usage(folder: Path, usage: Usage) -> None:
    """Add or replace the `[usage]` table of a capture. The rest of its file stays as it is."""
    import tomlkit

    path = folder / PROBLEM_FILE
    try:
        document = tomlkit.parse(read_text(path, MAX_FILE_BYTES))
    except tomlkit.exceptions.TOMLKitError as error:
        raise InputError(f"{path}: this is not valid TOML: {error}") from None
    table = document.setdefault("usage", {})
    device_ms = float(f"{usage.device_ms:.{_SHOWN_DIGITS}g}")
    table.update(launches=int(usage.launches), device_ms=device_ms, device=usage.device)
    draft = _hidden_beside(path)
    with _writing(path), if_killed(os.unlink, draft):
        try:
            draft.write_bytes(document.as_string().encode())
            draft.replace(path)
        finally:
            draft.unlink(missing_ok=True)


def usage_of(capture: Path) -> Usage:
    """Of one that `captures_in` lists. A capture that does not say, or cannot be read, counts as unused."""
    try:
        table = _keys(capture)["usage"]
        device_ms = float(table.get("device_ms", 0))
        return Usage(int(table.get("launches", 0)), device_ms if device_ms > 0 else 0.0, str(table.get("device", "")))
    except (ValueError, LookupError, TypeError, AttributeError, OverflowError):
        return Usage(0, 0.0, "")


def refuses_rewrites(capture: Path) -> bool:
    """Whether its file says `rewrite = false`, which a `Problem` cannot tell from saying nothing."""
    return _keys(capture).get("rewrite") in (False, [])


def captures_in(folder: Path) -> list[Path]:
    """What `load_problem` takes for each capture in the folder, or for the folder itself: most device time first."""
    return sorted(_found(folder, _DEEPEST), key=lambda capture: (-usage_of(capture).device_ms, _natural(capture)))


def no_captures(folder: Path) -> InputError:
    return InputError(
        f"{folder} holds no capture: neither it nor a folder in it has a {PROBLEM_FILE}, or the Intercept Layer's "
        f"{_INTERCEPT_LAYER_FILES[0]}; 'tunekit profile --capture FOLDER PROGRAM' makes captures"
    )


def is_intercept_capture(folder: Path) -> bool:
    """Whether Intel's Intercept Layer wrote it. A problem file that someone has added comes first."""
    present = [name for name in (PROBLEM_FILE, *_INTERCEPT_LAYER_FILES) if os.path.lexists(folder / name)]
    return bool(present) and PROBLEM_FILE not in present


def _keys(capture: Path) -> dict[str, Any]:
    """Unchecked, and empty where there is no file of valid TOML. Loading the problem tells what is wrong."""
    try:
        return tomllib.loads(read_text(capture, MAX_FILE_BYTES))
    except (ValueError, RecursionError):
        return {}


def _found(folder: Path, depth: int) -> Iterator[Path]:
    if is_intercept_capture(folder):
        yield folder
    elif os.path.lexists(folder / PROBLEM_FILE):
        yield folder / PROBLEM_FILE
    elif depth:
        _, inner, _ = next(os.walk(folder), (folder, list[str](), None))
        for name in inner:
            if not name.startswith("."):  # Drafts are hidden.
                yield from _found(folder / name, depth - 1)


def _natural(path: Path) -> list[object]:
    """So that the second launch comes before the tenth."""
    return [int(part) if index % 2 else part for index, part in enumerate(re.split("([0-9]+)", str(path)))]


def _hidden_beside(path: Path) -> Path:
    return path.with_name(f".tunekit-{os.urandom(6).hex()}.tmp")


def _move_in(draft: Path, target: Path) -> None:
    if not target.exists():
        draft.rename(target)
        return
    earlier = target.rename(_hidden_beside(target))  # No system renames a folder over one that holds files.
    try:
        draft.rename(target)
    except OSError:
        earlier.rename(target)
        raise
    for path in earlier.iterdir():
        if not (re.fullmatch(r"\d+-\w+\.npy", path.name) or (target / path.name).exists()):
            path.rename(target / path.name)
    shutil.rmtree(earlier)


@contextmanager
def _writing(path: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise InputError(f"cannot write {path}: {error.strerror or error}") from None
