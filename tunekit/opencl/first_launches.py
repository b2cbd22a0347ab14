"""Decides which first launches are timed again, as a driver may do its own work inside the first one's time."""

import math
import time
from collections.abc import Callable, Sequence

from tunekit.opencl.outcomes import HOPELESS, Failure, Passed

_LEAST_COMPILE_MS = 1.0
"""A launch that is not this much slower than the fastest has no compiler's work in it."""
_INFLATED = 2.0
"""A first time that is this many times the second was not the kernel's own."""
_SEARCH_SHARE = 0.02


class FirstLaunches:
    """Of one search. A launch whose first time looks hopeless is timed again, as far as a credit of time allows.

    Hopeless launches take longest, so timing them all twice could double a search. The credit is a small share of the
    search's time. A second time that confirms the first uses some of it up, and one that is much shorter adds to it.
    """

    def __init__(self, fastest_ms: float, never_believed: bool) -> None:
        self._fastest_ms = fastest_ms if fastest_ms > 0 else math.inf
        self._never_believed, self._has_misled = never_believed, False
        self._began, self._credit_ms = time.perf_counter(), 0.0

    def confirmed(
        self, outcomes: Sequence[Passed | Failure], again: Callable[[Sequence[int]], Sequence[float | Failure]]
    ) -> list[Passed | Failure]:
        """`again` times those at the given places in the batch once more."""
        confirmed = list(outcomes)
        unsure = {place: each for place, each in enumerate(outcomes) if isinstance(each, Passed) and each.time_ms > 0}
        self._fastest_ms = min([self._fastest_ms, *(passed.time_ms for passed in unsure.values())])
        while places := self._due(unsure):
            for place, second in zip(places, again(places), strict=True):
                first = unsure.pop(place)
                if isinstance(second, Failure):
                    confirmed[place] = second
                elif second > 0:
                    confirmed[place] = first._replace(time_ms=self._settle(first.time_ms, second))
        return confirmed

    def _due(self, unsure: dict[int, Passed]) -> list[int]:
        """The cheapest first, as any of them shows what the driver does."""
        if self._never_believed:
            return list(unsure)
        doubtful_ms = max(self._fastest_ms + _LEAST_COMPILE_MS, 0 if self._has_misled else HOPELESS * self._fastest_ms)
        left_ms, due = self._credit_ms + _SEARCH_SHARE * (time.perf_counter() - self._began) * 1e3, []
        for time_ms, place in sorted((passed.time_ms, place) for place, passed in unsure.items()):
            if time_ms > doubtful_ms and left_ms >= 0:
                due.append(place)
                left_ms -= time_ms
        return due

    def _settle(self, first_ms: float, second_ms: float) -> float:
        if is_inflated := first_ms > _INFLATED * second_ms:
            self._has_misled = True
        self._credit_ms += first_ms - second_ms if is_inflated else -second_ms
        self._fastest_ms = min(self._fastest_ms, second_ms)
        return min(first_ms, second_ms)
