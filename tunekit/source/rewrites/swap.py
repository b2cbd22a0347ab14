"""Exchanges the first two axes of the launch, for a kernel whose neighbours in memory lie along the second."""

from collections.abc import Iterator

from tunekit.source.rewrites.draft import Draft, Offer
from tunekit.source.rewrites.interface import Settings


def offers(draft: Draft) -> Iterator[Offer]:
    sizes = draft.situation.global_size
    if draft.can_move and len(sizes) > 1 and sizes[1] > 1:
        along_x, along_y = (sum(abs(stride[axis]) == 1 for stride in draft.strides) for axis in range(2))
        if any(abs(y) == 1 < abs(x) for x, y, _ in draft.strides):
            yield Offer({"swap": True}, 1 if along_y > along_x else -3)


def apply(draft: Draft, settings: Settings) -> None:
    if len(draft.axes) > 1:
        draft.axes[0].launched, draft.axes[1].launched = 1, 0
        draft.changes.append(("swap", "Exchanged the first two axes of the launch."))
