"""Reads the text files that users write."""

from pathlib import Path

from tunekit.errors import InputError


def read_text(path: Path, max_bytes: int, *, exact: bool = False) -> str:
    """A UTF-8 file's text: without a byte-order mark and with Unix line ends, unless it is to be `exact`."""
    try:
        if path.stat().st_size > max_bytes:
            raise InputError(f"{path} exceeds the limit of {max_bytes >> 20} MiB for this kind of file")
        return path.read_bytes().decode() if exact else path.read_text(encoding="utf-8-sig")
    except OSError as error:
        raise InputError(f"cannot read {path}: {error.strerror}") from None
    except UnicodeDecodeError as error:
        line = error.object.count(b"\n", 0, error.start) + 1
        raise InputError(f"{path}, line {line}: this is not UTF-8 text; save the file as UTF-8") from None
