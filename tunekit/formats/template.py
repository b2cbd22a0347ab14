"""What the readers of problem files share: their interface, and messages that say where a fault lies."""

import re
import shlex
from abc import ABC, abstractmethod
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from tunekit.errors import InputError
from tunekit.problem.problem import Problem
from tunekit.records import Value
from tunekit.source.text import split_options

MAX_FILE_BYTES = 1 << 20


class ProblemTemplate(ABC):
    """A problem whose sizes are still open. Reading one makes no arrays."""

    @abstractmethod
    def sizes(self) -> dict[str, Value]:
        """The sizes that can be set, in order, with their defaults."""

    @abstractmethod
    def problem(self, sizes: Mapping[str, Value]) -> Problem:
        """The problem with these of its sizes changed."""

    def options(self) -> dict[str, Any]:
        """The options of `tune` that it states."""
        return {}

    def sweep(self) -> list[dict[str, Value]]:
        """The sizes to change for each problem of a campaign."""
        return [{}]


@contextmanager
def located(where: object) -> Iterator[None]:
    """Start the message of an `InputError` with where it arose."""
    try:
        yield
    except InputError as error:
        raise InputError(str(error) if str(error).startswith(str(where)) else f"{where}: {error}") from None
    except MemoryError:
        raise InputError(f"{where}: there is not enough memory for it; choose smaller sizes") from None
    except RecursionError:
        raise InputError(f"{where}: it is nested too deeply") from None


def anchored(options: Sequence[str], folder: Path) -> list[str]:
    """A file's build options as words, with the folders of `-I` counted from the file's own."""
    words: list[str] = []
    try:
        for text in options:  # An item that follows a lone -I is one folder, spaces and all.
            words += [text] if words[-1:] == ["-I"] else shlex.split(text.replace("\\", "\\\\"))
    except ValueError as error:
        raise InputError(f"cannot split the build options into words: {error}") from None
    folders, rest = split_options(words)
    return [*(f"-I{folder / each}" for each in folders), *rest]


def quoted(option: str) -> str:
    """As `anchored` reads it back: in one piece, with its own quotes and backslashes."""
    if not re.search(r"""[\s'"]""", option):
        return option
    return "".join(f"'{piece}'" if piece == '"' else f'"{piece}"' for piece in re.findall('"|[^"]+', option))
