"""What the rest of tunekit says to the rewrites, and gets back. Importing this loads no parser and no rewrite."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import NamedTuple

from tunekit.records import Size

Settings = Mapping[str, int | bool | str]
"""By column, such as `{"restrict": True, "coarsen_y": 4}`. A column that is off is absent."""

AXES = "xyz"
COLUMNS: Mapping[str, tuple[str, ...]] = {
    "restrict": ("restrict",),
    "constants": ("constants", "constant_sizes"),
    "accumulate": ("accumulate",),
    "pin": ("pin",),
    "align": ("align",),
    "swap": ("swap",),
    "pad": ("pad",),
    "coarsen": (*(f"{column}_{axis}" for column in ("coarsen", "apart") for axis in AXES), "interleave"),
    "interior": ("interior",),
    "unroll": ("unroll",),
}
"""The columns of each rewrite. Rewrites are applied in this order."""
NAMES: tuple[str, ...] = tuple(COLUMNS)
NEEDS: Mapping[str, str] = {"accumulate": "restrict"}
"""The rewrites that rest on another."""
OWNERS = {column: name for name, columns in COLUMNS.items() for column in columns}
COUNTS = ("unroll", *(f"coarsen_{axis}" for axis in AXES))


@dataclass(frozen=True)
class Situation:
    """What may be assumed of a launch."""

    global_size: Size
    offset: Size | None = None
    local_size: Size | None = None
    """That of the rewritten launch. Only `pin` makes the text depend on it."""
    offset_varies: bool = False
    scalars: tuple[tuple[int, int], ...] = ()
    """The index and the value of each integer argument that may become a constant."""
    overlapping: tuple[tuple[int, int], ...] = ()
    """The indices of arguments that share memory, in pairs."""
    device_kind: str = "other"
    """gpu, cpu or other."""


class Rewritten(NamedTuple):
    text: str
    """The whole program, self-contained. The kernel keeps its name and the order of its arguments."""
    options: tuple[str, ...]
    offset: Size | None
    changes: tuple[tuple[str, str], ...]
    """A rewrite's name, and a sentence on what it changed."""
    conditions: tuple[str, ...]
    """What must hold of a launch for the text to be right."""


def launch_range(settings: Settings, global_size: Size) -> tuple[Size, bool]:
    """The global size of the rewritten launch, and whether it may be rounded up to a multiple of any local size."""
    sizes = [-(-size // int(settings.get(column, 1))) for size, column in zip(global_size, COUNTS[1:], strict=False)]
    if settings.get("swap"):
        sizes[:2] = sizes[1::-1]
    return tuple(sizes), bool(settings.get("pad"))


def pins(settings: Settings) -> bool:
    """Whether the text depends on the local size."""
    return bool(settings.get("pin"))


def used(settings: Settings) -> list[str]:
    """The names of the rewrites."""
    owners = {OWNERS.get(column) for column, value in settings.items() if value}
    return [name for name in NAMES if name in owners]


def without(settings: Settings, name: str) -> Settings:
    """Less one rewrite, and those that rest on it."""
    gone = {name, *(needy for needy, needed in NEEDS.items() if needed == name)}
    return {column: value for column, value in settings.items() if OWNERS.get(column) not in gone}
