"""What the tables that live in plain files share: a lock between processes, and writes that happen whole."""

import errno
import glob
import os
import shutil
import sys
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import BinaryIO

from tunekit.errors import TableError
from tunekit.tidier import if_killed

LOCK_TIMEOUT_S = 120
_POLL_S = 0.002
_NEW_FILE_MODE = 0o666
_DRAFT_NAME_CHARACTERS = 48
"""Of the target's name, so that a draft's name is never too long where the target's is not."""
_ABANDONED_S = 600


@contextmanager
def explained(verb: str, path: Path) -> Iterator[None]:
    """Turn the system's errors into ones that name the table."""
    try:
        yield
    except OSError as error:
        raise TableError(f"cannot {verb} {path}: {error.strerror or error}") from None


@contextmanager
def write_lock(path: Path) -> Iterator[None]:
    """Keeps other writers of a file out, and makes its folder. The system releases the lock when its holder dies."""
    name, deadline = Path(f"{os.path.realpath(path)}.lock"), time.monotonic() + LOCK_TIMEOUT_S
    with explained("write", path), if_killed(_clear_lock, name), ExitStack() as stack:
        while (is_locked := _flock(name, stack, deadline)) is None:
            pass
        if not is_locked:
            from filelock import FileLock

            stack.enter_context(FileLock(name, timeout=LOCK_TIMEOUT_S).acquire(poll_interval=_POLL_S))
        yield


def _clear_lock(name: Path) -> None:
    """Only its holder may delete it, and another writer may be that by now."""
    if name.exists():
        with ExitStack() as stack:
            _flock(name, stack, time.monotonic() + LOCK_TIMEOUT_S)


@contextmanager
def folder_lock(path: Path) -> Iterator[None]:
    """For file systems whose locks stay on one machine, or fail. All of them let only one process make a folder."""
    name, deadline = Path(f"{os.path.realpath(path)}.lock"), time.monotonic() + LOCK_TIMEOUT_S
    while True:
        with suppress(FileExistsError):
            name.mkdir()
            break
        with suppress(FileNotFoundError):
            if time.time() - name.stat().st_mtime > _ABANDONED_S:
                name.rmdir()
                continue
        if time.monotonic() > deadline:
            raise TimeoutError(f"it is locked; if no process on any machine is using it, remove the folder {name}")
        time.sleep(_POLL_S)
    try:
        with if_killed(os.rmdir, name):  # Only while it is certain to be this process's.
            yield
    finally:
        with suppress(FileNotFoundError):
            name.rmdir()


def _flock(name: Path, stack: ExitStack, deadline: float) -> bool | None:
    """Takes the lock that filelock would, until `stack` closes. False where the system has no such lock.

    None if it must be tried again.

    Importing filelock registers handlers for forks, and a fork that was already waiting for this write would then
    run only their second halves.
    """
    if sys.platform == "win32":
        return False
    import fcntl

    name.parent.mkdir(parents=True, exist_ok=True)
    descriptor = os.open(name, os.O_RDWR | os.O_CREAT | os.O_NOFOLLOW, _NEW_FILE_MODE)
    stack.callback(os.close, descriptor)
    while True:
        try:
            fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
            break
        except BlockingIOError:
            if time.monotonic() > deadline:
                raise TimeoutError(f"another writer has held {name.name} for {LOCK_TIMEOUT_S} s") from None
            time.sleep(_POLL_S)
        except OSError as error:
            if error.errno == errno.ENOSYS:
                return False
            if error.errno == errno.ESTALE:  # Its holder, on another machine, has deleted it.
                break
            raise
    # Each holder deletes the file before it lets go, and a lock on a deleted file keeps nobody out.
    if not _is_named(descriptor, name):
        stack.close()
        return None
    stack.callback(fcntl.flock, descriptor, fcntl.LOCK_UN)  # A child that C code forked may share the descriptor.
    stack.callback(_remove, name)
    return True


def _is_named(descriptor: int, name: Path) -> bool:
    try:
        return os.path.samestat(os.fstat(descriptor), name.stat())
    except OSError as error:
        if error.errno in (errno.ENOENT, errno.ESTALE):
            return False
        raise


def _remove(path: Path) -> None:
    with suppress(OSError):  # It may be another user's.
        path.unlink()


def replace_file(path: Path, text: str | bytes) -> None:
    """A reader or a crash finds all of the old file or all of the new. Text becomes UTF-8 with Unix line ends."""
    with explained("write", path):
        target = Path(os.path.realpath(path))
        draft = target.with_name(f"{_draft_prefix(target)}{os.urandom(4).hex()}.tmp")
        target.parent.mkdir(parents=True, exist_ok=True)
        if target.exists() and not os.access(target, os.W_OK):  # Renaming would get past the file's own protection.
            raise TableError(f"cannot write {path}: it is read-only")
        with if_killed(_remove, draft):
            try:
                _write_draft(draft, text if isinstance(text, bytes) else text.encode(errors="backslashreplace"))
                if target.exists():
                    shutil.copymode(target, draft)
                draft.replace(target)
            finally:
                _remove(draft)
        _remove_abandoned_drafts(target)


def _draft_prefix(target: Path) -> str:
    return f".{target.name[:_DRAFT_NAME_CHARACTERS]}."


def _write_draft(draft: Path, data: bytes) -> None:
    """Where the system allows, it gets its name only once it is whole, so that a kill meanwhile leaves nothing."""
    if sys.platform == "linux":
        with suppress(OSError), ExitStack() as stack:  # Not every file system can.
            folder = os.open(draft.parent, os.O_PATH)
            stack.callback(os.close, folder)
            unnamed = os.open(".", os.O_TMPFILE | os.O_WRONLY, _NEW_FILE_MODE, dir_fd=folder)
            _write_through(stack.enter_context(os.fdopen(unnamed, "wb")), data)
            os.link(f"/proc/self/fd/{unnamed}", draft.name, dst_dir_fd=folder)
            return
    with draft.open("xb") as file:
        _write_through(file, data)


def _write_through(file: BinaryIO, data: bytes) -> None:
    file.write(data)
    file.flush()
    os.fsync(file.fileno())


def _remove_abandoned_drafts(target: Path) -> None:
    with suppress(OSError):
        for draft in target.parent.glob(f"{glob.escape(_draft_prefix(target))}{'[0-9a-f]' * 8}.tmp"):
            if time.time() - draft.stat().st_mtime > _ABANDONED_S:
                _remove(draft)
