"""Moves the captures that matter from a run's temporary folder to the user's."""

import os
import shutil
from pathlib import Path

from tunekit.errors import InputError
from tunekit.runtime.programs.profile import Profile


def check_folder(folder: Path) -> None:
    """Before the program starts. Captures that the user may have edited are never replaced."""
    try:
        folder.mkdir(parents=True, exist_ok=True)
        if any(folder.iterdir()):
            raise InputError(f"{folder} is not empty; name a new folder for the captures")
    except OSError as error:
        raise InputError(f"cannot save captures in {folder}: {error.strerror}") from None
    if not os.access(folder, os.W_OK):
        raise InputError(f"cannot save captures in {folder}: it is read-only")


def save_captures(profile: Profile, source: Path, target: Path, most_bytes: int) -> list[Path]:
    """The hottest first. Each process has kept within the limit, but together they may exceed it."""
    from tunekit.formats.captures import Usage, note_usage

    saved = []
    for kernel, use in profile.launches:
        folder = source / use.name
        nbytes = sum(path.stat().st_size for path in folder.glob("*"))
        if use.matters(profile) and 0 < nbytes <= most_bytes:
            most_bytes -= nbytes
            note_usage(folder, Usage(use.launches, use.device_ms, kernel.device))
            saved.append(Path(shutil.move(folder, target / use.name)))
    return saved
