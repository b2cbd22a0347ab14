"""The errors that tunekit raises. A failing candidate is not one of them: it is a trial with a status."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager


class TunekitError(Exception):
    """Base of the errors that tunekit raises. The message is meant for the user."""


class InputError(TunekitError, ValueError):
    """A problem, option or file is not valid."""


class DeviceError(TunekitError):
    """No device matches, or it cannot hold the problem."""


class TableError(TunekitError):
    """A table cannot be read or written. Its file is left as it was."""


class TuningError(TunekitError):
    """No configuration worked."""


class TunekitWarning(UserWarning):
    """Something is probably not what the user meant, but tuning can go on."""


DISTRIBUTION = "tunekit-opencl"


def how_to_install(extra: str) -> str:
    """The command works in any folder, wherever tunekit came from: pip finds it installed, and adds the extra."""
    return f'tunekit\'s {extra} extra: pip install "{DISTRIBUTION}[{extra}]"'


@contextmanager
def needs_extra(extra: str, purpose: str) -> Iterator[None]:
    """Around the import of what an extra provides."""
    try:
        yield
    except ModuleNotFoundError as error:
        raise TunekitError(f"{purpose} needs the package {error.name}; install {how_to_install(extra)}") from None


def suggest(word: str, known: Iterable[str]) -> str:
    """End a message about an unknown name with the nearest known one, or else with all of them."""
    import difflib

    names = {name.lower(): name for name in known}
    if close := difflib.get_close_matches(word.lower(), names, n=1):
        return f"did you mean {names[close[0]]!r}?"
    return f"choose from {', '.join(sorted(names.values()))}" if names else "none is defined"
