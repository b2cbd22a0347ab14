"""Lets the range be rounded up to a multiple of any local size, by ending the work-items that lie beyond it."""

from collections.abc import Iterator

from tunekit.source.rewrites.draft import Draft, Offer
from tunekit.source.rewrites.interface import Settings

_GOOD_DIVISORS = (32, 8, 2)
"""Along each axis. A range that these divide has enough local sizes as it is."""


def offers(draft: Draft) -> Iterator[Offer]:
    pairs = zip(draft.situation.global_size, _GOOD_DIVISORS, strict=False)
    is_awkward = [size > divisor and size % divisor > 0 for size, divisor in pairs]
    if draft.can_move and any(is_awkward):
        yield Offer({"pad": True}, 2 if is_awkward[0] else -1)


def apply(draft: Draft, settings: Settings) -> None:
    draft.is_padded = True
    draft.changes.append(("pad", "Added a test of the range, so that the launch may be rounded up to any local size."))
