"""Proposes answers that cost no search: from the table, from the nearest tuned shape or device, and from rules."""

import heapq
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING

from cachetools import LRUCache

from tunekit.opencl.outcomes import Failure
from tunekit.problem.keys import for_objective
from tunekit.records import UNCHECKED, Entry, Subject, Trial
from tunekit.rules.builtin import builtin_rules
from tunekit.rules.rules import Rule
from tunekit.runtime.answers import Origin, winner_at
from tunekit.runtime.evidence import Evidence, Proposal
from tunekit.runtime.request import Request
from tunekit.search.priors import distance
from tunekit.tables.base import Table

if TYPE_CHECKING:
    from tunekit.runtime.relatives import Relatives

_NEIGHBOURS, _KEPT_SOURCES = 32, 256


class Advisor:
    def __init__(self, table: Table, rules: Sequence[Rule]) -> None:
        self._table, self._rules = table, sorted(rules, key=lambda rule: not rule.learned)
        self._shapes = LRUCache[str, list[Entry]](_KEPT_SOURCES)
        """The winners of each source, read once, as a stream of new sizes asks for them on every launch."""
        self._kernels = LRUCache[str, list[Entry]](_KEPT_SOURCES)
        """Likewise those of each kernel, under any source."""

    def relatives(self, request: Request) -> "Relatives":
        from tunekit.runtime.relatives import Relatives  # Only a miss needs it.

        return Relatives(request, self._table, self._winners_of(request.subject.kernel))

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
                yield Proposal(
                    request.answer(config, Origin.stored, "found in the table").timed_as(entry.winner), entry
                )

    def guesses(self, request: Request, evidence: Evidence, relatives: "Relatives") -> Iterator[Proposal]:
        yield from self._nearest(request, evidence)
        yield from relatives.neighbours(Origin.nearest)
        yield from self._ruled(request, self._rules)
        yield from relatives.neighbours(Origin.similar)
        yield from self._ruled(request, builtin_rules(request.subject.device))

    def forget(self, subject: Subject) -> None:
        """The table has a new winner for this subject."""
        self._shapes.pop(subject.code, None)
        self._kernels.pop(subject.kernel, None)

    def _winners_of(self, kernel: str) -> list[Entry]:
        if kernel not in self._kernels:
            self._kernels[kernel] = [entry for entry in self._table.entries(kernel=kernel) if entry.winner]
        return self._kernels[kernel]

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
                yield Proposal(request.answer(config, Origin.nearest, winner_at(subject, other)), entry)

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


def _rank(request: Request, entry: Entry) -> tuple[bool, bool, bool, bool, float]:
    assert entry.winner
    best, baseline = entry.winner.best, entry.winner.baseline or entry.winner.best
    gain = baseline.score / best.score if best.samples_ms else 1.0
    is_like = entry.subject.code == request.subject.code
    own_id = for_objective(request.subject, entry.subject.objective).id
    is_own = best.reference == request.reference_digest, entry.subject.id == own_id
    return is_like, *is_own, is_like and _fits_scalars(request, best), gain


def _fits_scalars(request: Request, best: Trial) -> bool:
    """Whether the source that it gives for this call is the one that won."""
    if not best.config.rewrites:
        return True
    try:
        return bool(request.legal(best.config)) and request.plan(best.config).build.id == best.source_digest
    except Failure:
        return False
