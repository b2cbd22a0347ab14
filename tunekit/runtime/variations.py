"""Notices which scalars of a launch vary, so that rewrites stop making constants of them."""

from collections.abc import Sequence

from cachetools import LRUCache

from tunekit.records import Size, Varying, Winner
from tunekit.runtime.answers import REMEMBERED
from tunekit.runtime.request import Request


class Variations:
    def __init__(self) -> None:
        self._seen = LRUCache[object, list[tuple[dict[int, object], Size | None]]](REMEMBERED)
        self._varying = LRUCache[object, Varying](REMEMBERED)

    def of(self, request: Request, winners: Sequence[Winner]) -> Varying:
        """A scalar that changes counts as varying from then on, unless its new value has a winner of its own."""
        call = dict(request.reference.scalars), request.problem.main.offset
        seen, known = self._seen.setdefault(request.key, [call]), self._varying.get(request.key, Varying())
        for winner in winners:
            known = Varying(known.scalars | winner.varying.scalars, known.offset or winner.varying.offset)
        # A program's launch may have been tuned once for each of its few sets of scalars, on copies of its arguments.
        if not known.scalars and call not in seen and len(seen) < len(winners):
            seen.append(call)
        has_own = any(winner.best.reference == request.reference_digest for winner in winners)
        if known != Varying() or not has_own:
            is_case = not known.scalars and any(scalars == call[0] for scalars, _ in seen)
            for scalars, offset in seen:
                known = known.with_changes(scalars, scalars if is_case else call[0], offset != call[1])
            self._varying[request.key] = known
        return known
