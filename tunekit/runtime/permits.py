"""Decides whether a launch may be tuned or checked now. Both stall the program, so neither may go on without end."""

import threading
from collections import Counter
from typing import NamedTuple

from cachetools import LRUCache

from tunekit.records import Size
from tunekit.runtime.answers import REMEMBERED, PutOff
from tunekit.runtime.pending import Pending
from tunekit.runtime.request import Request

HOT_LAUNCHES = 1000
"""Past its `max_shapes`, a kernel is tuned only for a shape that has been launched this often."""
FEW_SCALARS, HOT_SCALARS = 4, 200
"""So many sets of integer scalars, offsets and forms are checked on sight. Another must be launched this often."""
_RETRIES = (1, 2, 4, 16, 64, 256, 1024)


def retry_after(attempt: int) -> int:
    """The launches until a try that had to be put off is made again; 0 once it has been given up."""
    return _RETRIES[attempt] if attempt < len(_RETRIES) else 0


class _Case(NamedTuple):
    """What may differ between the calls of one launch, and needs a check of its own."""

    scalars: frozenset[tuple[int, object]]
    offset: Size | None
    placement: str


class Permits:
    """Each method raises `PutOff` with the reason, or returns. `attempt` counts the earlier ones that did."""

    def __init__(self, max_shapes: int) -> None:
        self._max_shapes, self._pending, self._searches = max_shapes, Pending(), Counter[str]()
        self._cases = LRUCache[object, set[_Case]](REMEMBERED)

    def to_tune(self, request: Request, attempt: int) -> None:
        name = request.subject.kernel
        if self._searches[name] >= self._max_shapes and not attempt:
            reason = f"{self._max_shapes} shapes of this kernel have been tuned (max_shapes)"
            raise PutOff(reason, HOT_LAUNCHES, may_check=True)
        try:
            self.to_check(request, attempt)
        except PutOff as put_off:
            self._searches[name] += not (attempt or put_off.crowded)
            raise
        self._searches[name] += not attempt

    def to_check(self, request: Request, attempt: int) -> None:
        if not threading.main_thread().is_alive():  # No pool of threads can start any more.
            raise PutOff("Python is exiting")
        if reason := request.untriable:
            raise PutOff(reason)
        seen, reference = self._cases.setdefault(request.key, set()), request.reference
        case = _Case(frozenset(reference.scalars), request.problem.main.offset, reference.placement)
        if len(seen) < FEW_SCALARS:
            seen.add(case)
        elif case not in seen and not attempt:
            raise PutOff(_what_changes(case, seen), HOT_SCALARS, crowded=True)
        if not self._pending.finish(request.queue, request.wait_for):
            raise PutOff("the work before it has not finished", retry_after(attempt))


def _what_changes(case: _Case, seen: set[_Case]) -> str:
    changing = sorted({position for other in seen for position, _ in other.scalars ^ case.scalars})
    if any(other.offset != case.offset for other in seen):
        what = "its offset keeps"
    elif changing:
        return (
            "its integer scalars keep changing; if they cannot make a right configuration wrong, declare "
            f"harmless_scalars={changing}"
        )
    else:
        what = "the forms or overlaps of its arguments keep"
    return f"{what} changing; if every configuration is right, declare any_local_size or right_at_every_size"
