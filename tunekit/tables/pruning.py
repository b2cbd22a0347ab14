"""Finds the entries that others have superseded: those of an older source, or of an older driver."""

import re
from collections import defaultdict
from collections.abc import Callable, Sequence
from typing import NamedTuple

from tunekit.records import UNCHECKED, Entry, Subject
from tunekit.tables.base import Table
from tunekit.tables.changes import Change, Version, changes_between, place_of, told
from tunekit.tables.verdicts import standing

IsCurrent = Callable[[Subject], bool]
"""Whether a subject is of a source that the user says is in use."""


class Superseded(NamedTuple):
    entry: Entry
    successor: Entry
    why: str


def superseded(table: Table, is_current: IsCurrent = lambda _: False, keep_drivers: bool = False) -> list[Superseded]:
    """A launch goes whole or not at all, as any of its entries may hold a refutation that another's winner needs.

    It goes if each of its winners has a successor that stands. Entries that are alike but for their source count as
    versions of one problem, and the one stored last as the newest, unless another `is_current`.
    """
    entries = [entry for entry in table.entries() if entry.subject.launch]
    ages = {entry.subject.id: age for age, entry in enumerate(entries)}
    launches, rivals = defaultdict[str, list[Entry]](list), defaultdict[object, list[Entry]](list)
    source_ages: dict[tuple[object, str], int] = {}
    for entry in entries:
        launches[entry.subject.launch].append(entry)
        if entry.winner:
            source_ages[place_of(entry.subject), entry.subject.code] = ages[entry.subject.id]
            if entry.winner.best.reference != UNCHECKED and standing(table, entry).winner:
                rivals[place_of(entry.subject)].append(entry)

    def newness(entry: Entry) -> tuple[bool, int, list[tuple[int, str]]]:
        subject = entry.subject
        return is_current(subject), source_ages[place_of(subject), entry.subject.code], _numbered(subject.device.driver)

    def succeeds(new: Entry, old: Entry) -> bool:
        drivers = _numbered(new.subject.device.driver), _numbered(old.subject.device.driver)
        if new.subject.launch == old.subject.launch or (
            drivers[0] != drivers[1] if keep_drivers else drivers[0] < drivers[1]
        ):
            return False
        if new.subject.code != old.subject.code and is_current(old.subject):
            return False
        return newness(new) > newness(old) and _is_same_problem(old, new, is_current(new.subject))

    found: list[Superseded] = []
    for siblings in launches.values():
        judged = [
            (old, max((new for new in rivals[place_of(old.subject)] if succeeds(new, old)), key=newness, default=None))
            for old in siblings
            if old.winner
        ]
        if judged and all(new for _, new in judged) and (successor := judged[0][1]):
            why = told(changes_between(Version.of(judged[0][0]), Version.of(successor)))
            found += [Superseded(entry, successor, why) for entry in siblings]
    return sorted(found, key=lambda each: ages[each.entry.subject.id])


def _is_same_problem(old: Entry, new: Entry, is_vouched_for: bool) -> bool:
    """Other build options or arguments make another problem, which the same program may need beside this one."""
    was, now = Version.of(old), Version.of(new)
    if not (was.makeup and now.makeup):  # Another `code` may then mean no more than other options.
        return is_vouched_for or old.subject.code == new.subject.code
    changes = changes_between(was, now)
    is_edited = Change.source in changes or Change.parameters in changes
    if was.makeup.arguments != now.makeup.arguments or Change.rewrites in changes:
        return False
    if Change.options in changes:
        return is_vouched_for
    return is_edited or Change.size not in changes


def _numbered(driver: str) -> list[tuple[int, str]]:
    """For comparing versions, in which 10 comes after 9."""
    parts: Sequence[str] = re.findall(r"\d{1,18}|[^\W\d]+", driver)
    return [(int(part), "") if part.isdecimal() else (-1, part) for part in parts]
