"""Notices which scalars of a launch vary, so that rewrites stop making constants of them."""

from cachetools import LRUCache

from tunekit.records import Size
from tunekit.runtime.request import Request
from tunekit.space.plan import Varying

_KEPT_LAUNCHES = 4096


class Variations:
    def __init__(self) -> None:
        self._first = LRUCache[object, tuple[dict[int, object], Size | None]](_KEPT_LAUNCHES)
        self._varying = LRUCache[object, Varying](_KEPT_LAUNCHES)

    def of(self, request: Request, is_tuned: bool) -> Varying:
        """Once a scalar has varied it does for good. Values that have a winner of their own are no variation."""
        scalars, offset = dict(request.reference.scalars), request.problem.main.offset
        first, first_offset = self._first.setdefault(request.key, (scalars, offset))
        known = self._varying.get(request.key, Varying())
        if not is_tuned or known != Varying():
            changed = {position for position, value in scalars.items() if first.get(position) != value}
            known = self._varying[request.key] = Varying(
                known.scalars | changed, known.offset or offset != first_offset
            )
        return known
