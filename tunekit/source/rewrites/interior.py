"""Adds a version for the interior of the range, where loops that are clamped at the border have constant bounds."""

from collections.abc import Iterator

from tunekit.source.code import NotUnderstood
from tunekit.source.rewrites.dependence import can_interleave
from tunekit.source.rewrites.draft import Draft, Offer, Version
from tunekit.source.rewrites.interface import Settings
from tunekit.source.rewrites.model import Block
from tunekit.source.rewrites.speculation import MASKED, TESTED, speculated

_BOTH = "both"
_SENTENCES = {
    TESTED: "Added a version for the interior, where loops have constant bounds and tests their usual outcomes.",
    MASKED: "Gave clamped loops constant bounds, and made them skip the passes that lie outside.",
    _BOTH: "Added a version for the interior without tests, and one for the border that skips the passes outside.",
}


def offers(draft: Draft) -> Iterator[Offer]:
    if not draft.can_move or not _is_restartable(draft):
        return
    plain, tested, masked = (_body(draft, way) for way in (None, TESTED, MASKED))
    if tested != plain:
        yield Offer({"interior": TESTED}, 4)
    if masked not in (plain, tested):
        yield Offer({"interior": MASKED}, 4)
    if tested not in (plain, masked):
        yield Offer({"interior": _BOTH}, 5.5)


def apply(draft: Draft, settings: Settings) -> None:
    way = str(settings["interior"])
    if way not in _SENTENCES:
        raise NotUnderstood(f"interior cannot be {way!r}")
    if not _is_restartable(draft):
        return
    axes = frozenset(number for number, axis in enumerate(draft.axes) if axis.copies > 1 and draft.is_interleaved)
    names = {TESTED: "interior", MASKED: "masked" if way == MASKED else "border"}
    versions = [Version(name, _body(draft, each)) for each, name in names.items() if way in (each, _BOTH)]
    if all(can_interleave(draft.kernel, version.body, axes) for version in versions):
        draft.versions = versions
        draft.changes.append(("interior", _SENTENCES[way]))


def _is_restartable(draft: Draft) -> bool:
    facts = draft.kernel.facts
    return draft.kernel.is_structured and not facts.volatile and not facts.atomics


def _body(draft: Draft, way: str | None) -> Block:
    return speculated(draft, frozenset(range(len(draft.axes))), tests=way == TESTED, loops=way)
