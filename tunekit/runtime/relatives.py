"""After a miss: the table's winners for the same kernel under another source, driver, device or size."""

from collections.abc import Callable, Iterator
from functools import cached_property
from typing import NamedTuple

from tunekit.problem.makeup import makeup_of
from tunekit.records import UNCHECKED, Entry, Winner
from tunekit.runtime.request import Request
from tunekit.search.priors import distance
from tunekit.tables.changes import SURVIVED, Change, Changes, Version, changes_between, dissimilarity, gravity

_BORROWABLE = SURVIVED | {Change.size, Change.device}


class Relative(NamedTuple):
    entry: Entry
    winner: Winner
    changes: Changes
    """From what it was tuned for, to this launch."""


class Relatives:
    """It reads nothing until it is asked, and a hit never asks."""

    def __init__(self, request: Request, read: Callable[[], list[Entry]]) -> None:
        """`read` gives the entries with the request's goal, oldest first."""
        self._request, self._read = request, read

    @property
    def closest(self) -> Relative | None:
        return self._all[0] if self._all else None

    def survivors(self) -> Iterator[Relative]:
        """The winners of this very launch under another driver or other comments."""
        return self._usable(SURVIVED)

    def neighbours(self) -> list[Relative]:
        """Those of other sizes, or of similar devices: first this device's, and then those nearest in size."""
        subject = self._request.subject
        ranked = [
            ((Change.device in each.changes, distance(subject, each.entry.subject), unlikeness), each)
            for each in self._usable(_BORROWABLE)
            if each.changes.keys() & {Change.size, Change.device}
            if (unlikeness := dissimilarity(subject.device, each.entry.subject.device)) is not None
        ]
        return [each for _, each in sorted(ranked, key=lambda pair: pair[0])]

    def _usable(self, allowed: frozenset[Change]) -> Iterator[Relative]:
        """A winner that was found without rewrites serves a launch with them too."""
        plain = {Change.rewrites} if self._request.problem.rewrites else set()
        for each in self._all:
            is_own = each.entry.subject.device.identity == self._request.subject.device.identity and (
                each.entry.subject.code in self._codes
            )
            if not is_own and each.changes.keys() <= allowed | plain and each.winner.best.reference != UNCHECKED:
                yield each

    @cached_property
    def _codes(self) -> set[str]:
        return {subject.code for subject in (self._request.subject, *self._request.unrewritten)}

    @cached_property
    def _all(self) -> list[Relative]:
        """The closest first, and of those the newest."""
        if not (entries := self._read()):
            return []
        request, versions = self._request, [Version.of(entry) for entry in entries]
        # A long source takes a while to digest, which an entry with the same code has done already.
        known = next((old.makeup for old in versions if old.makeup and old.subject.code in self._codes), None)
        now = Version(request.subject, makeup_of(request.problem, request.baseline.params, known))
        found = [
            Relative(entry, entry.winner, changes_between(old, now))
            for entry, old in zip(entries, versions, strict=True)
            if entry.winner
        ]
        found.reverse()
        return sorted(found, key=lambda each: gravity(each.changes))
