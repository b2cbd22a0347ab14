"""Keeps what is slow to make again between processes: the parser's findings, a driver's macros, winners' binaries.

Nothing here is needed. A folder that cannot be used, or a file that cannot be read, costs only the time to make the
value again.
"""

import os
import pickle
import random
import zlib
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any, TypeVar

from tunekit.source.text import digest

T = TypeVar("T")

_MOST_BYTES = 256 << 20
_WRITES_PER_PRUNING = 50
_SUFFIX = ".cached"


def kept(key: object, make: Callable[[], T]) -> T:
    """`key` is plain values whose `repr` is the same in every process. `make` never gives None."""
    value: T | None = read(key)
    if value is None:
        write(key, value := make())
    return value


def read(key: object) -> Any:
    """None if there is nothing under this key."""
    with suppress(Exception):  # Unpickling a damaged file can raise anything.
        path = _path(key)
        if not hasattr(os, "getuid") or path.stat().st_uid == os.getuid():  # Another user's pickle could run code.
            checksum, data = pickle.loads(path.read_bytes())
            return pickle.loads(data) if checksum == zlib.crc32(data) else None
    return None


def write(key: object, value: object) -> None:
    path, data = _path(key), pickle.dumps(value)
    draft = path.with_name(f"{path.stem}-{os.urandom(4).hex()}{_SUFFIX}")
    with suppress(OSError):
        path.parent.mkdir(0o700, parents=True, exist_ok=True)
        draft.write_bytes(pickle.dumps((zlib.crc32(data), data)))
        draft.replace(path)
        if not random.SystemRandom().randrange(_WRITES_PER_PRUNING):
            _prune(path.parent)


def _prune(folder: Path) -> None:
    total, files = 0, [(path.stat(), path) for path in folder.glob(f"*{_SUFFIX}")]
    for status, path in sorted(files, key=lambda file: -max(file[0].st_atime, file[0].st_mtime)):
        if (total := total + status.st_size) > _MOST_BYTES:
            path.unlink()


def _path(key: object) -> Path:
    import platformdirs

    folder = os.environ.get("TUNEKIT_CACHE") or platformdirs.user_cache_dir("tunekit", appauthor=False)
    return Path(folder, digest(_version(), key) + _SUFFIX)


@cache
def _version() -> str:
    """It changes with any change to the parser or the rewrites."""
    files = sorted(Path(__file__).parent.glob("**/*.py"))
    return digest([(path.name, status.st_size, status.st_mtime_ns) for path in files for status in [path.stat()]])
