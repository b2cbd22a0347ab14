"""What the integer scalars of one launch have been, over the calls that a run has looked at."""

from collections import Counter

from tunekit.problem.problem import Problem
from tunekit.problem.reference import Reference
from tunekit.records import Varying
from tunekit.source.text import digest

_MOST_CASES = 3
"""Scalars that take no more sets of values than this, such as a choice of axis, get a winner for each."""


class ScalarHistory:
    def __init__(self, first: Problem) -> None:
        self._scalars, self._offset = dict(Reference(first).scalars), first.main.offset
        self._cases = Counter[str]()
        self.varying = Varying()

    def note(self, problem: Problem) -> str | None:
        """Returns a name for this call's scalars, if they are one of a few cases and have been seen before."""
        scalars = Reference(problem).scalars
        self.varying = self.varying.with_changes(self._scalars, dict(scalars), self._offset != problem.main.offset)
        if len(self._cases) <= _MOST_CASES:
            self._cases[case := digest(scalars)[:8]] += 1
            return case if self.cases and self._cases[case] > 1 else None
        return None

    @property
    def cases(self) -> list[str]:
        """The names of the sets of scalars, if there are several but few."""
        return list(self._cases) if 1 < len(self._cases) <= _MOST_CASES else []
