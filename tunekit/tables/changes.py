"""How the problem that a winner was tuned for differs from another: for misses, `verify`, `diff` and `prune`."""

from collections.abc import Iterable, Mapping
from enum import StrEnum
from typing import NamedTuple, Self

from tunekit.records import DeviceInfo, Entry, Makeup, Subject
from tunekit.targets import target_of


class Change(StrEnum):
    """What can make a look-up miss. The slightest come first."""

    comments = "comments"
    driver = "driver"
    rewrites = "rewrites"
    options = "options"
    parameters = "parameters"
    source = "source"
    size = "size"
    device = "device"


Changes = Mapping[Change, str]
"""Each with a clause that tells of it."""

SURVIVED = frozenset({Change.comments, Change.driver})
"""After these a winner is still the winner, once it has been checked."""
_WEIGHTS = {change: 1 << place for place, change in enumerate(Change)}


class Version(NamedTuple):
    """One state of a problem on one device. Without a makeup, a change can be told only roughly."""

    subject: Subject
    makeup: Makeup | None

    @classmethod
    def of(cls, entry: Entry) -> Self:
        recipe = entry.winner and entry.winner.recipe
        return cls(entry.subject, recipe.makeup if recipe else None)


def goal_of(subject: Subject) -> tuple[object, ...]:
    """Winners with different goals are never versions of one another: none replaces, stands for or explains another."""
    return subject.kernel, subject.objective


def place_of(subject: Subject) -> tuple[object, ...]:
    """Equal for the versions of one problem, at one size and on one device, under any source and driver."""
    return goal_of(subject), _hardware(subject.device), subject.global_size, frozenset(subject.sizes.items())


def changes_between(old: Version, new: Version) -> Changes:
    found = _of_code(old, new) | _of_device(old.subject.device, new.subject.device)
    was, now = old.subject, new.subject
    is_resized = (was.global_size, was.sizes) != (now.global_size, now.sizes)
    if old.makeup and new.makeup and Change.parameters not in found:
        differs = old.makeup.ranges != new.makeup.ranges
    else:
        differs = was.launch != now.launch and (is_resized or not found)
    if differs and is_resized:
        found[Change.size] = f"the size is {_size(now, was)}, not {_size(was, now)}"
    elif differs:
        found[Change.size] = "the size or type of an argument, or a range, has changed"
    return {change: found[change] for change in Change if change in found}


def gravity(changes: Changes) -> int:
    """Any change weighs more than all the slighter ones together."""
    return sum(_WEIGHTS[change] for change in changes)


def closest(entries: Iterable[Entry], now: Version) -> tuple[Entry, Changes] | None:
    """The newest of the winners from which `now` differs least. Entries come oldest first."""
    alike = [entry for entry in entries if entry.winner and goal_of(entry.subject) == goal_of(now.subject)]
    compared = ((entry, changes_between(Version.of(entry), now)) for entry in reversed(alike))
    return min(compared, key=lambda pair: gravity(pair[1]), default=None)


def told(changes: Changes) -> str:
    return " and ".join(changes.values())


def dissimilarity(one: DeviceInfo, other: DeviceInfo) -> tuple[bool, bool, bool, int] | None:
    """For sorting devices of one family, such as NVIDIA's GPUs or any CPUs, by their likeness. None for others."""
    ours, theirs = target_of(one), target_of(other)
    is_related = ours.architecture != "unknown" or one.name == other.name or one.vendor == other.vendor != ""
    if not (is_related and one.kind == other.kind and ours.architecture == theirs.architecture):
        return None
    units = abs(one.compute_units - other.compute_units)
    return one.platform != other.platform, one.name != other.name, ours.model != theirs.model, units


def _of_code(old: Version, new: Version) -> dict[Change, str]:
    was, now, found = old.makeup, new.makeup, dict[Change, str]()
    is_same_code = old.subject.code == new.subject.code
    if not (was and now):
        return {} if is_same_code else {Change.source: "the source, a build option or a parameter has changed"}
    if was.source != now.source:
        found[Change.source] = "the source has changed"
    if was.options != now.options:
        found[Change.options] = f"the build options are {now.options!r}, not {was.options!r}"
    if was.parameters != now.parameters:
        found[Change.parameters] = f"the parameters are {list(now.parameters)}, not {list(was.parameters)}"
    if was.rewrite != now.rewrite:
        found[Change.rewrites] = f"rewrites are now {'on' if now.rewrite else 'off'}"
    return found if found or is_same_code else {Change.comments: "comments or spacing have changed"}


def _of_device(was: DeviceInfo, now: DeviceInfo) -> dict[Change, str]:
    if _hardware(was) != _hardware(now):
        old, new = (was.identity, now.identity) if was.name == now.name else (was.name, now.name)
        return {Change.device: f"the device is {new}, not {old}"}
    return {Change.driver: f"the driver is {now.driver}, not {was.driver}"} if was.driver != now.driver else {}


def _hardware(device: DeviceInfo) -> tuple[str, int, str]:
    return device.name, device.compute_units, device.platform


def _size(subject: Subject, other: Subject) -> str:
    named = [f"{name}={value}" for name, value in subject.sizes.items() if value != other.sizes.get(name, value)]
    return ",".join(named) or "×".join(map(str, subject.global_size))
