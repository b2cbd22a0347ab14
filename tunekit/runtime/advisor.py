"""Proposes answers that cost no search: from the table, from the nearest tuned shape or device, and from rules."""

import heapq
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from functools import partial

from cachetools import LRUCache

from tunekit.opencl.outcomes import Failure
from tunekit.records import UNCHECKED, Entry, Subject, Trial, Winner
from tunekit.rules.builtin import builtin_rules
from tunekit.rules.rules import Rule
from tunekit.runtime.answers import Answer, Origin, shown
from tunekit.runtime.evidence import Evidence, Proposal
from tunekit.runtime.relatives import Relative, Relatives
from tunekit.runtime.request import Request
from tunekit.search.priors import distance
from tunekit.tables.base import Table
from tunekit.tables.changes import SURVIVED, Change, goal_of, told
from tunekit.tables.verdicts import refutation_of

_NEIGHBOURS, _KEPT_SOURCES = 32, 256
_FOUND = "found in the table"


class Advisor:
    def __init__(self, table: Table, rules: Sequence[Rule]) -> None:
        self._table, self._rules = table, sorted(rules, key=lambda rule: not rule.learned)
        self._shapes = LRUCache[str, list[Entry]](_KEPT_SOURCES)
        """The winners of each source, read once, as a stream of new sizes asks for them on every launch."""
        self._kernels = LRUCache[object, list[Entry]](_KEPT_SOURCES)
        """Likewise those of each kernel, under any source."""

    def relatives(self, request: Request) -> Relatives:
        return Relatives(request, partial(self._winners_like, request.subject))

    def stored(self, request: Request, evidence: Evidence) -> Iterator[Proposal]:
        """The winners of this very launch: first that of this reference, then those that gained most."""
        finished = [e for e in reversed(evidence.entries) if e.winner and e.winner.best.reference != UNCHECKED]
        if len(finished) > 1:
            finished.sort(key=lambda entry: _rank(request, entry), reverse=True)
        for entry in (*finished, *self._labelled(request)):
            assert entry.winner
            best = entry.winner.best
            config = request.legal(best.config)
            if config and best.stamp == request.problem.stamp(config) and not evidence.is_refuted(entry):
                yield Proposal(_timed(request.answer(config, Origin.stored, _FOUND), entry.winner), entry)

    def survivors(self, request: Request, relatives: Relatives) -> Iterator[Proposal]:
        """The winners of this launch from before a driver update or an edit to comments."""
        for each in relatives.survivors():
            if answer := self._borrowed(request, each, Origin.stored, f"{_FOUND}, although {told(each.changes)}"):
                yield Proposal(_timed(answer, each.winner), relative=each)

    def guesses(self, request: Request, evidence: Evidence, relatives: Relatives) -> Iterator[Proposal]:
        yield from self._nearest(request, evidence)
        neighbours = relatives.neighbours()[:_NEIGHBOURS]
        yield from self._offered(request, (each for each in neighbours if Change.device not in each.changes))
        yield from self._ruled(request, self._rules)
        yield from self._offered(request, (each for each in neighbours if Change.device in each.changes))
        yield from self._ruled(request, builtin_rules(request.subject.device))

    def unserved(self, request: Request, relative: Relative) -> str:
        """Why the closest winner is not this launch's answer, as a clause."""
        best = relative.winner.best
        if relative.changes.keys() - SURVIVED:
            return told(relative.changes)
        if refutation_of(self._table, relative.entry.subject, relative.winner):
            return "its winner is refuted"
        if best.reference == UNCHECKED:
            return "its winner was tuned on data that could check nothing"
        if not (config := request.legal(best.config)):
            return f"its winner, {best.config}, is no longer legal"
        if best.stamp != request.problem.stamp(config):
            return "a function of the problem has changed"
        return " and ".join([*relative.changes.values(), f"its winner, {config}, has not passed a check here"])

    def forget(self, subject: Subject) -> None:
        """The table has a new winner for this subject."""
        self._shapes.pop(subject.code, None)
        self._kernels.pop(goal_of(subject), None)

    def _winners_like(self, subject: Subject) -> list[Entry]:
        if (goal := goal_of(subject)) not in self._kernels:
            entries = self._table.entries(kernel=subject.kernel)
            self._kernels[goal] = [entry for entry in entries if entry.winner and goal_of(entry.subject) == goal]
        return self._kernels[goal]

    def _offered(self, request: Request, neighbours: Iterable[Relative]) -> Iterator[Proposal]:
        for each in neighbours:
            other, is_similar = each.entry.subject, Change.device in each.changes
            why = f"{_winner_at(request.subject, other)}{f' on {other.device.name}' * is_similar}"
            if answer := self._borrowed(request, each, Origin.similar if is_similar else Origin.nearest, why):
                yield Proposal(answer, relative=each)

    def _borrowed(self, request: Request, relative: Relative, origin: Origin, why: str) -> Answer | None:
        best = relative.winner.best
        if not (config := request.legal(best.config)) or refutation_of(
            self._table, relative.entry.subject, relative.winner
        ):
            return None
        # A function's text for the winner may differ by more than comments, though that for the baseline does not.
        is_stale = origin is Origin.stored and best.stamp != request.problem.stamp(config)
        return None if is_stale else request.answer(config, origin, why)

    def _labelled(self, request: Request) -> Iterator[Entry]:
        """Only Arm's rows are found by label. Any other entry knows its source and driver, and these differ."""
        for label in dict.fromkeys([request.exact.label, request.subject.label]):
            yield from (
                entry for entry in self._table.entries(label=label) if entry.winner and not entry.subject.launch
            )

    def _nearest(self, request: Request, evidence: Evidence) -> Iterator[Proposal]:
        subject = request.subject
        if subject.code not in self._shapes:
            self._shapes[subject.code] = [entry for entry in self._table.entries(code=subject.code) if entry.winner]
        identity = subject.device.identity
        shapes = (entry for entry in self._shapes[subject.code] if entry.subject.device.identity == identity)
        for entry in heapq.nsmallest(_NEIGHBOURS, shapes, key=lambda entry: distance(subject, entry.subject)):
            assert entry.winner
            best, other = entry.winner.best, entry.subject
            stale = other.launch == subject.launch and best.stamp != request.problem.stamp(best.config)
            if not stale and (config := request.legal(best.config)) and not evidence.is_refuted(entry):
                yield Proposal(request.answer(config, Origin.nearest, _winner_at(subject, other)), entry)

    def _ruled(self, request: Request, rules: Iterable[Rule]) -> Iterator[Proposal]:
        declared = request.problem.right_at_every_size
        for rule in rules:
            for proposed, tests in rule.answers(request.subject):
                # A static rule knows nothing of this kernel, and one launch's data cannot clear a size that it sees.
                if not (rule.learned or declared) and proposed.local_size and request.group_use:
                    if not proposed.params:
                        continue
                    proposed = replace(proposed, local_size=None)
                if config := request.fitted(proposed, move_local=rule.learned):
                    why = f"{rule.name or 'a rule'}{', as ' if tests else ''}{' and '.join(tests)}"
                    yield Proposal(request.answer(config, Origin.learned if rule.learned else Origin.static, why))


def _timed(answer: Answer, winner: Winner) -> Answer:
    baseline = winner.baseline
    return replace(answer, before_ms=baseline.time_ms, after_ms=winner.best.time_ms) if baseline else answer


def _winner_at(subject: Subject, other: Subject) -> str:
    named = ", ".join(f"{name}={value}" for name, value in other.sizes.items() if value != subject.sizes.get(name))
    return f"the winner at {named or shown(other.global_size)}"


def _rank(request: Request, entry: Entry) -> tuple[bool, bool, bool, bool, float]:
    assert entry.winner
    best, baseline = entry.winner.best, entry.winner.baseline or entry.winner.best
    gain = baseline.time_ms / best.time_ms if best.samples_ms else 1.0
    is_like = entry.subject.code == request.subject.code
    is_own = best.reference == request.reference_digest, entry.subject.id == request.subject.id
    return is_like, *is_own, is_like and _fits_scalars(request, best), gain


def _fits_scalars(request: Request, best: Trial) -> bool:
    """Whether the source that it gives for this call is the one that won."""
    if not best.config.rewrites:
        return True
    try:
        return bool(request.legal(best.config)) and request.plan(best.config).build.id == best.source_digest
    except Failure:
        return False
