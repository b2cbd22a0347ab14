"""Notices which scalars of a launch vary, so that rewrites stop making constants of them."""

from collections.abc import Sequence

from cachetools import LRUCache

from tunekit.records import Size, Varying, Winner
from tunekit.runtime.request import Request

_KEPT_LAUNCHES = 4096


class Variations:
    def __init__(self) -> None:
        self._first = LRUCache[object, tuple[dict[int, object], Size | None]](_KEPT_LAUNCHES)
        self._varying = LRUCache[object, Varying](_KEPT_LAUNCHES)

    def of(self, request: Request, winners: Sequence[Winner]) -> Varying:
        """Once a scalar has varied it does for good. Values that have a winner of their own are no variation."""
        scalars, offset = dict(request.reference.scalars), request.problem.main.offset
        first, first_offset = self._first.setdefault(request.key, (scalars, offset))
        known = self._varying.get(request.key, Varying())
        for winner in winners:
            known = Varying(known.scalars | winner.varying.scalars, known.offset or winner.varying.offset)
        if known != Varying() or all(winner.best.reference != request.reference_digest for winner in winners):
            known = self._varying[request.key] = known.with_changes(first, scalars, offset != first_offset)
        return known
