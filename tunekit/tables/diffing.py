"""Compares the searches of two tables."""

from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from enum import StrEnum
from typing import Any, NamedTuple

from tunekit.formats.acl import row_of
from tunekit.records import Entry
from tunekit.tables import views
from tunekit.tables.base import Table
from tunekit.tables.changes import Changes, Version, changes_between, gravity, place_of, told
from tunekit.tables.verdicts import searched


class Kind(StrEnum):
    added = "added"
    removed = "removed"
    changed = "changed"
    """It has another winner or state, or is for another version of the problem."""
    retimed = "retimed"
    """Only the times or the number of trials differ."""
    same = "same"


class Side(NamedTuple):
    table: Table
    entry: Entry


@dataclass(frozen=True)
class Difference:
    kind: Kind
    old: Side | None
    new: Side | None
    changes: Changes
    """Of the problem. For an added entry, they are those since the old table's version of it, if that has one."""

    def to_dict(self) -> dict[str, Any]:
        old, new = (side and views.entry_data(*side) | {"trials": _trials(side)} for side in (self.old, self.new))
        return {"kind": self.kind, "changes": dict(self.changes), "old": old, "new": new}


def differences(old: Table, olds: Sequence[Entry], new: Table, news: Sequence[Entry]) -> list[Difference]:
    """One for each search among these entries of the two tables. Run-time checks are left out."""
    olds, news, partners = searched(old, olds), searched(new, news), dict[str, Entry]()
    keys: list[Callable[[Entry], object]] = [lambda entry: entry.subject.id]
    keys += [lambda entry: entry.subject.kernel and place_of(entry.subject)]
    # Arm's rows know only their label.
    has_arms = any(not entry.subject.kernel for entry in (*olds, *news))
    keys += [lambda entry: not entry.subject.objective and entry.subject.label] * has_arms
    for key in keys:
        taken = {entry.subject.id for entry in partners.values()}
        free = _grouped([entry for entry in olds if entry.subject.id not in taken], key)
        for entry in reversed(news):
            if entry.subject.id not in partners and (partner := _closest(free[key(entry)], entry)):
                free[key(entry)].remove(partner)
                partners[entry.subject.id] = partner
    found, places = [], _grouped(olds, keys[1])
    for entry in news:
        partner = partners.get(entry.subject.id)
        earlier = partner or _closest(places[keys[1](entry)], entry)
        changes = _changes(earlier, entry) if earlier else {}
        was, now = Side(old, partner) if partner else None, Side(new, entry)
        found.append(Difference(_kind(was, now) if was else Kind.added, was, now, changes))
    taken = {entry.subject.id for entry in partners.values()}
    return found + [Difference(Kind.removed, Side(old, e), None, {}) for e in olds if e.subject.id not in taken]


def differences_text(found: Sequence[Difference]) -> str:
    rows = [
        (
            "change",
            "kernel",
            "device",
            "sizes",
            "objective",
            "value",
            "time ms",
            "speed-up",
            "trials",
            "winner",
            "problem",
        )
    ]
    for each in found:
        if each.kind is not Kind.same:
            sides = [side for side in (each.old, each.new) if side]
            cells = [(*views.goal_cells(*side), *views.outcome_cells(*side), f"{_trials(side):,}") for side in sides]
            goal, value, time, speedup, _, winner, trials = (
                " → ".join(dict.fromkeys(pair)) for pair in zip(*cells, strict=True)
            )
            named = views.subject_cells(sides[-1].entry.subject)
            rows.append(
                (
                    each.kind,
                    named[1] or named[0],
                    *named[2:],
                    goal,
                    value,
                    time,
                    speedup,
                    trials,
                    winner,
                    told(each.changes),
                )
            )
    if len(rows) == 1:
        return f"The tables hold the same {len(found):,} search(es)."
    return f"{views.columns(rows)}\n{', '.join(_counts(found))}."


def _counts(found: Sequence[Difference]) -> Iterator[str]:
    return (f"{count:,} {kind}" for kind in Kind if (count := sum(each.kind is kind for each in found)))


def _grouped(entries: Sequence[Entry], key: Callable[[Entry], object]) -> dict[object, list[Entry]]:
    groups = defaultdict[object, list[Entry]](list)
    for entry in filter(key, entries):
        groups[key(entry)].append(entry)
    return groups


def _closest(candidates: Sequence[Entry], entry: Entry) -> Entry | None:
    return min(reversed(candidates), key=lambda other: gravity(_changes(other, entry)), default=None)


def _changes(old: Entry, new: Entry) -> Changes:
    return changes_between(Version.of(old), Version.of(new)) if old.subject.launch and new.subject.launch else {}


def _kind(old: Side, new: Side) -> Kind:
    was, now = old.entry, new.entry
    is_other_version = was.subject.id != now.subject.id and was.subject.launch and now.subject.launch
    if is_other_version or _changes(was, now) or _outcome(old) != _outcome(new):
        return Kind.changed
    is_retimed = _figures(old) != _figures(new)
    return Kind.retimed if is_retimed and was.subject.kernel and now.subject.kernel else Kind.same


def _outcome(side: Side) -> object:
    winner = side.entry.winner
    return views.state_of(*side), winner and (winner.best.config.params, row_of(winner))


def _figures(side: Side) -> object:
    return views.goal_cells(*side), views.outcome_cells(*side)[:2], _trials(side)


def _trials(side: Side) -> int:
    return len(side.table.trials(side.entry.subject))
