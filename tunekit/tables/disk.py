"""What the tables that live in plain files share: a lock between processes, and writes that happen whole."""

import os
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from tunekit.errors import TableError

LOCK_TIMEOUT_S = 120


@contextmanager
def explained(verb: str, path: Path) -> Iterator[None]:
    """Turn the system's errors into ones that name the table."""
    try:
        yield
    except OSError as error:
        raise TableError(f"cannot {verb} {path}: {error.strerror or error}") from None


class WriteLock:
    """Keeps other writers of a file out. The system releases it when its holder dies."""

    def __init__(self, path: Path) -> None:
        from filelock import FileLock  # It loads asyncio, which a reader need not wait for.

        self._path = path
        self._lock = FileLock(f"{path.resolve()}.lock", timeout=LOCK_TIMEOUT_S, thread_local=False)

    @contextmanager
    def held(self) -> Iterator[None]:
        """For one thread at a time. Makes the file's folder if it is missing."""
        with explained("write", self._path), self._lock.acquire(poll_interval=0.002):
            yield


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
