"""Finds strategies, tables and bundled kernels by name, through entry points."""

from functools import cache
from importlib.metadata import EntryPoint, entry_points
from typing import Any, Literal

from tunekit.errors import InputError, suggest

Group = Literal["strategies", "tables", "kernels"]
_NOUNS = {"strategies": "strategy", "tables": "kind of table", "kernels": "bundled kernel"}


@cache
def _installed() -> Any:
    return entry_points()


@cache
def plugins(group: Group) -> dict[str, EntryPoint]:
    """The group's entry points by lower-case name."""
    return {point.name.lower(): point for point in _installed().select(group=f"tunekit.{group}")}


def load(group: Group, name: str) -> Any:
    """The object registered under `name`, in any letter case."""
    point = plugins(group).get(name.strip().lower())
    if point is None:
        raise InputError(f"no {_NOUNS[group]} is named {name!r}; {suggest(name, plugins(group))}")
    return point.load()
