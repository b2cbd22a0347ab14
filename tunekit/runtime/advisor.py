"""Answers that cost no measuring: from the table, from the nearest tuned shape, and from rules."""

import heapq
import warnings
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from typing import ParamSpec, TypeVar

from tunekit.errors import TableError, TunekitWarning
from tunekit.records import Entry, Status, Subject
from tunekit.rules.builtin import builtin_rules
from tunekit.rules.rules import Rule
from tunekit.runtime.answers import Answer, Origin, shown
from tunekit.runtime.request import Request
from tunekit.search.priors import distance
from tunekit.tables.base import Table

_NEIGHBOURS = 32
P = ParamSpec("P")
T = TypeVar("T")


class Advisor:
    def __init__(self, table: Table, rules: Sequence[Rule]) -> None:
        self._table, self._rules = table, sorted(rules, key=lambda rule: not rule.learned)
        self._shapes: dict[str, list[Entry]] = {}
        """The winners of each source, read once, as a stream of new sizes asks for them on every launch."""

    def stored(self, request: Request) -> Answer | None:
        """The winner of this very launch."""
        for entry in self._matches(request):
            winner = entry.winner
            if winner is None or (config := request.legal(winner.best.config)) is None:
                continue
            answer = request.answer(config, Origin.stored, "found in the table")
            if winner.baseline:
                answer = replace(answer, before_ms=winner.baseline.time_ms, after_ms=winner.best.time_ms)
            if winner.best.stamp == request.problem.stamp(config) and request.accepts(answer):
                return answer
        return None

    def guess(self, request: Request, reason: str) -> Answer:
        """The first legal answer of the chain, which ends in the baseline. `reason` is why it was not tuned."""
        failed = {trial.config for trial in _read(self._table.trials, request.subject) if not trial.ok}
        for answer in (each for source in (self._nearest, self._ruled) for each in source(request)):
            if answer.config not in failed and request.accepts(answer):
                return replace(answer, why=f"{answer.why}; {reason}")
        return request.answer(request.baseline, Origin.driver, reason)

    def forget(self, subject: Subject) -> None:
        """The table has a new winner for this subject."""
        self._shapes.pop(subject.code, None)

    def _matches(self, request: Request) -> Iterator[Entry]:
        subjects = (request.exact,) if request.exact is request.subject else (request.exact, request.subject)
        for subject in subjects:
            entries = [entry for entry in _read(self._table.entries, launch=subject.launch) if entry.winner]
            entries.sort(key=lambda entry: entry.subject.id == request.subject.id)
            yield from (entry for entry in reversed(entries) if not self._is_refuted(entry, entries))
        for subject in subjects:
            # Only Arm's rows are found by label. Any other entry knows its source and driver, and these differ.
            yield from (entry for entry in _read(self._table.entries, label=subject.label) if not entry.subject.launch)

    def _is_refuted(self, entry: Entry, finished: Sequence[Entry]) -> bool:
        """Whether a search of this launch with other scalars or checks, which chose otherwise, found it wrong."""
        assert entry.winner
        config = entry.winner.best.config
        others = (other.subject for other in finished if other.winner and other.winner.best.config != config)
        trials = (trial for other in others for trial in _read(self._table.trials, other))
        return any(trial.config == config and trial.status is Status.wrong for trial in trials)

    def _nearest(self, request: Request) -> Iterator[Answer]:
        subject = request.subject
        if subject.code not in self._shapes:
            if len(self._shapes) >= 256:
                self._shapes.clear()
            self._shapes[subject.code] = [each for each in _read(self._table.entries, code=subject.code) if each.winner]
        identity = subject.device.identity
        shapes = (entry for entry in self._shapes[subject.code] if entry.subject.device.identity == identity)
        for entry in heapq.nsmallest(_NEIGHBOURS, shapes, key=lambda entry: distance(subject, entry.subject)):
            assert entry.winner
            best, other = entry.winner.best, entry.subject
            stale = other.launch == subject.launch and best.stamp != request.problem.stamp(best.config)
            if not stale and (config := request.legal(best.config)):
                named = ", ".join(f"{n}={v}" for n, v in other.sizes.items() if v != subject.sizes.get(n))
                yield request.answer(config, Origin.nearest, f"the winner at {named or shown(other.global_size)}")

    def _ruled(self, request: Request) -> Iterator[Answer]:
        for rule in (*self._rules, *builtin_rules(request.subject.device)):
            for proposed, tests in rule.answers(request.subject):
                if not rule.learned and request.group_word:  # Nothing has shown that it is right at that size.
                    if not proposed.params:
                        continue
                    proposed = replace(proposed, local_size=None)
                if config := request.fitted(proposed, move_local=rule.learned):
                    why = f"{rule.name or 'a rule'}{', as ' if tests else ''}{' and '.join(tests)}"
                    yield request.answer(config, Origin.learned if rule.learned else Origin.static, why)


def _read(query: Callable[P, list[T]], *args: P.args, **where: P.kwargs) -> list[T]:
    """A table that is damaged while an application runs must not stop its launches."""
    try:
        return query(*args, **where)
    except TableError as error:
        warnings.warn(f"launches go on without the table: {error}", TunekitWarning, stacklevel=1)
        return []
