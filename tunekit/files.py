"""Takes the paths that users give, and reads the text files that they write."""

import os
from pathlib import Path

from tunekit.errors import InputError

IN_MEMORY = ":memory:"
"""In place of a table's path, it keeps nothing."""


def user_path(given: str | os.PathLike[str]) -> Path:
    """With `~` as the home folder. As in a shell, `~nobody` stays as it is."""
    check_name(given)
    return Path(os.path.expanduser(given))  # noqa: PTH111


def check_name(path: str | os.PathLike[str]) -> None:
    """Refuses a name that no file can have, for which Python would raise a ValueError."""
    try:
        if b"\0" not in os.fsencode(path):
            return
    except UnicodeEncodeError:
        pass
    raise InputError(
        f"{os.fspath(path)!a} cannot name a file: it has a character that this system does not allow there"
    )


def read_text(path: Path, max_bytes: int, *, exact: bool = False) -> str:
    """A UTF-8 file's text: without a byte-order mark and with Unix line ends, unless it is to be `exact`."""
    check_name(path)
    try:
        if path.stat().st_size > max_bytes:
            raise InputError(f"{path} exceeds the limit of {max_bytes >> 20} MiB for this kind of file")
        if path.is_char_device() or path.is_block_device():  # It may never end.
            raise InputError(f"cannot read {path}: it is a device")
        return path.read_bytes().decode() if exact else path.read_text(encoding="utf-8-sig")
    except OSError as error:
        raise InputError(f"cannot read {path}: {error.strerror}") from None
    except UnicodeDecodeError as error:
        line = error.object.count(b"\n", 0, error.start) + 1
        raise InputError(f"{path}, line {line}: this is not UTF-8 text; save the file as UTF-8") from None
