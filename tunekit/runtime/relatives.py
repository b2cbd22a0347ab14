"""After a miss: the table's winners for the same kernel under another source, driver, device or size."""

import heapq
from collections.abc import Iterator, Sequence

from tunekit.problem.makeup import makeup_of
from tunekit.records import UNCHECKED, Entry, Winner
from tunekit.runtime.answers import Answer, Origin, winner_at
from tunekit.runtime.evidence import Proposal, Relative
from tunekit.runtime.request import Request
from tunekit.search.priors import distance
from tunekit.tables.base import Table
from tunekit.tables.changes import SURVIVED, Change, Version, changes_between, dissimilarity, gravity, told
from tunekit.tables.verdicts import refutation_of

_ELSEWHERE = frozenset({Change.size, Change.device})
_MOST_NEIGHBOURS = 32


class Relatives:
    def __init__(self, request: Request, table: Table, entries: Sequence[Entry]) -> None:
        """`entries` are the winners of the request's kernel for one goal, oldest first."""
        self._request, self._table = request, table
        self._codes = {subject.code for subject in (request.subject, *request.unrewritten)}
        self._all = sorted(self._compared(entries[::-1]), key=lambda each: gravity(each.changes)) if entries else []
        self.closest = self._all[0] if self._all else None

    def surviving_winners(self) -> list[Winner]:
        return [each.winner for each in self._usable(SURVIVED)]

    def survivors(self) -> Iterator[Proposal]:
        """The winners of this very launch from before a driver update or an edit to comments."""
        for each in self._usable(SURVIVED):
            answer = self._borrowed(each, Origin.stored, f"found in the table, although {told(each.changes)}")
            # A function's text for the winner may differ by more than comments, though that for the baseline does not.
            if answer and each.winner.best.stamp == self._request.problem.stamp(answer.config):
                yield Proposal(answer.timed_as(each.winner), relative=each)

    def neighbours(self, origin: Origin) -> Iterator[Proposal]:
        """For `similar`, the winners of similar devices. For `nearest`, the survivors of other sizes."""
        subject, is_similar = self._request.subject, origin is Origin.similar
        ranked = [
            ((distance(subject, each.entry.subject), unlikeness), each)
            for each in self._usable(SURVIVED | _ELSEWHERE)
            if each.changes.keys() & _ELSEWHERE and (Change.device in each.changes) is is_similar
            if (unlikeness := dissimilarity(subject.device, each.entry.subject.device)) is not None
        ]
        for _, each in heapq.nsmallest(_MOST_NEIGHBOURS, ranked, key=lambda pair: pair[0]):
            other = each.entry.subject
            why = winner_at(subject, other) + f" on {other.device.name}" * is_similar
            if answer := self._borrowed(each, origin, why):
                yield Proposal(answer, relative=each)

    def unserved(self, relative: Relative) -> str:
        """Why this winner is not the launch's answer, as a clause."""
        request, best = self._request, relative.winner.best
        if relative.changes.keys() - SURVIVED:
            return told(relative.changes)
        if refutation_of(self._table, relative.entry.subject, relative.winner):
            return "its winner is refuted"
        if best.reference == UNCHECKED:
            return "its winner was tuned on data that could check nothing"
        if not (config := request.legal(best.config)):
            return f"its winner, {best.config}, is no longer legal"
        if best.stamp != request.problem.stamp(config):
            return "what a function of the problem gives has changed"
        return " and ".join([*relative.changes.values(), f"its winner, {config}, has not passed a check here"])

    def _compared(self, entries: Sequence[Entry]) -> Iterator[Relative]:
        request, versions = self._request, [Version.of(entry) for entry in entries]
        # A long source takes a while to digest, which an entry with the same code has done already.
        twin = next((old.makeup for old in versions if old.makeup and old.subject.code in self._codes), None)
        now = Version(request.subject, makeup_of(request.problem, request.baseline.params, twin))
        for entry, old in zip(entries, versions, strict=True):
            if entry.winner:
                changes = changes_between(old, now)
                yield Relative(
                    entry, entry.winner, changes, bool(request.problem.rewrites) and Change.rewrites in changes
                )

    def _usable(self, allowed: frozenset[Change]) -> Iterator[Relative]:
        """The advisor itself proposes the winners of this code under this driver."""
        identity = self._request.subject.device.identity
        for each in self._all:
            other, changes = each.entry.subject, each.changes.keys() - ([Change.rewrites] * each.lacks_rewrites)
            is_own = other.code in self._codes and other.device.identity == identity
            if not is_own and changes <= allowed and each.winner.best.reference != UNCHECKED:
                yield each

    def _borrowed(self, relative: Relative, origin: Origin, why: str) -> Answer | None:
        config = self._request.legal(relative.winner.best.config)
        if config is None or refutation_of(self._table, relative.entry.subject, relative.winner):
            return None
        return self._request.answer(config, origin, why)
