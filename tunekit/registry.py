"""Finds strategies, tables, observers and bundled kernels by name, through entry points."""

from functools import cache
from typing import TYPE_CHECKING, Any, Literal

from tunekit.errors import DISTRIBUTION, InputError, TunekitError, suggest

if TYPE_CHECKING:
    from importlib.metadata import EntryPoint, EntryPoints

Group = Literal["strategies", "tables", "kernels", "observers"]
_NOUNS = {"strategies": "strategy", "tables": "kind of table", "kernels": "bundled kernel", "observers": "observer"}


@cache
def built_in(group: Group) -> "dict[str, EntryPoint]":
    """tunekit's own entry points in the group. They are read from one file, where `plugins` reads every package's."""
    from importlib.metadata import PackageNotFoundError, distribution

    try:
        return _by_name(distribution(DISTRIBUTION).entry_points, group)
    except PackageNotFoundError:  # It may have been packaged under another name.
        return {}


@cache
def plugins(group: Group) -> "dict[str, EntryPoint]":
    """All the group's entry points by lower-case name. A plug-in cannot take a built-in name."""
    if not (found := _by_name(_installed(), group) | built_in(group)):
        raise TunekitError(f"the entry points of {DISTRIBUTION} are missing; install it, or bundle its metadata")
    return found


def find(group: Group, name: str) -> "EntryPoint | None":
    """The entry point of this name, in any letter case."""
    name = name.strip().lower()
    return built_in(group).get(name) or plugins(group).get(name)


def load(group: Group, name: str) -> Any:
    """The object registered under `name`, in any letter case."""
    if (point := find(group, name)) is None:
        raise InputError(f"no {_NOUNS[group]} is named {name!r}; {suggest(name, plugins(group))}")
    return point.load()


@cache
def _installed() -> Any:
    from importlib.metadata import entry_points

    return entry_points()


def _by_name(points: "EntryPoints", group: Group) -> "dict[str, EntryPoint]":
    return {point.name.lower(): point for point in points.select(group=f"tunekit.{group}")}
