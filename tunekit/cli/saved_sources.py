"""Where `--save-source` puts each winner."""

import os
from collections.abc import Sequence
from pathlib import Path

from tunekit.campaign.jobs import Job
from tunekit.errors import InputError
from tunekit.space.export import is_saved_source

_SUFFIX = ".cl"


def source_files(path: Path, jobs: Sequence[Job], one_device: bool) -> dict[str, Path]:
    """By the job's name. They are checked before any time goes into a search: above all, no kernel may be lost."""
    captures = [job.capture for job in jobs if job.capture]
    only_captures = len(captures) == len(jobs)
    if not (one_device and (only_captures or len(jobs) == 1)):
        raise InputError("--save-source takes the winner of one problem, at one size and on one device, or of captures")
    if not only_captures or (len(jobs) == 1 and path.suffix and not path.is_dir()):
        files = [path]
    elif not path.is_dir() and (path.suffix == _SUFFIX or os.path.lexists(path)):
        raise InputError(f"--save-source takes a folder for the winners of captures, and {path} names a file")
    else:
        files = [path / f"{name}{_SUFFIX}" for name in _distinct_names(captures)]
    for file in files:
        if os.path.lexists(file) and not is_saved_source(file):
            raise InputError(f"{file} exists and was not written by --save-source; remove it or name another file")
    if not os.access(path if path.is_dir() else path.absolute().parent, os.W_OK):
        raise InputError(f"cannot write {path}: its folder is missing or read-only")
    return {job.name: file for job, file in zip(jobs, files, strict=True)}


def _distinct_names(folders: Sequence[Path]) -> list[str]:
    names = [folder.resolve().name for folder in folders]
    return [f"{name}.{number}" if names.count(name) > 1 else name for number, name in enumerate(names, 1)]
