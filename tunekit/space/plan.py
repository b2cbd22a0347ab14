"""A configuration as plain numbers and text: what to build, and what to enqueue. A worker needs no more."""

from dataclasses import dataclass
from typing import NamedTuple

from tunekit.records import Launch, Recipe, Value
from tunekit.source.code import Code


@dataclass(frozen=True)
class Build:
    """One program. Configurations with equal `id`s share it."""

    id: str
    text: str
    macros: tuple[tuple[str, Value], ...]
    options: tuple[str, ...]
    kernels: tuple[str, ...]
    rewritten: bool = False

    @property
    def code(self) -> Code:
        """For the parser, which needs the driver's macros as well."""
        defines = tuple((name, str(int(value) if isinstance(value, bool) else value)) for name, value in self.macros)
        return Code(self.text, self.options, defines)

    @property
    def source(self) -> str:
        """Parameters go in as `#define`s: as `-D` options they could hold no space, and would reach PoCL's headers."""
        return f"{self.code.define_lines}#line 1\n{self.text}" if self.macros else self.text


class Plan(NamedTuple):
    build: Build
    launches: tuple[Launch, ...]
    variables: tuple[tuple[int, float], ...]
    """Bytes of local memory and computed scalars, by argument position."""


class WinnerSource(NamedTuple):
    """All that an author needs to adopt a configuration."""

    plan: Plan
    changes: tuple[tuple[str, str], ...] = ()
    """Each rewrite's name, and what it changed."""
    conditions: tuple[str, ...] = ()
    recipe: Recipe | None = None
    """The part that a table keeps."""
