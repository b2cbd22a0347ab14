"""What the tables that live in plain files share: a lock between processes, and writes that happen whole."""

import errno
import os
import shutil
import sys
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path

from tunekit.errors import TableError

LOCK_TIMEOUT_S = 120
_POLL_S = 0.002
_NEW_FILE_MODE = 0o666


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
    with explained("write", path), ExitStack() as stack:
        name = Path(f"{path.resolve()}.lock")
        if not _flock(name, stack):
            from filelock import FileLock

            stack.enter_context(FileLock(name, timeout=LOCK_TIMEOUT_S).acquire(poll_interval=_POLL_S))
        yield


def _flock(name: Path, stack: ExitStack) -> bool:
    """Takes the lock that filelock would, until `stack` closes. False where the system has no such lock.

    Importing filelock registers handlers for forks, and a fork that was already waiting for this write would then
    run only their second halves.
    """
    if sys.platform == "win32":
        return False
    import fcntl

    name.parent.mkdir(parents=True, exist_ok=True)
    descriptor = os.open(name, os.O_RDWR | os.O_CREAT | os.O_NOFOLLOW, _NEW_FILE_MODE)
    stack.callback(os.close, descriptor)
    deadline = time.monotonic() + LOCK_TIMEOUT_S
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
            raise
    stack.callback(fcntl.flock, descriptor, fcntl.LOCK_UN)  # A child that C code forked may share the descriptor.
    # Some releases of filelock delete the file as they let go, and a lock on a deleted file keeps nobody out.
    return os.fstat(descriptor).st_nlink > 0 or _flock(name, stack)


def replace_file(path: Path, text: str) -> None:
    """Write UTF-8 with Unix line ends, so that a reader or a crash finds all of the old file or all of the new."""
    target = path.resolve()
    draft = target.with_name(f".{target.name}.{os.urandom(4).hex()}.tmp")
    with explained("write", path):
        target.parent.mkdir(parents=True, exist_ok=True)
        try:
            with draft.open("xb") as file:
                file.write(text.encode())
                file.flush()
                os.fsync(file.fileno())
            if target.exists():
                if not os.access(target, os.W_OK):  # Renaming would get past the file's own protection.
                    raise TableError(f"cannot write {path}: it is read-only")
                shutil.copymode(target, draft)
            draft.replace(target)
        finally:
            draft.unlink(missing_ok=True)
