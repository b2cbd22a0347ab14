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
