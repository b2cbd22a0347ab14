"""Promises the compiler one group size, so that it can budget registers and fold what depends on that size."""

from collections.abc import Iterator

from tunekit.records import shown_size
from tunekit.source.code import NotUnderstood
from tunekit.source.rewrites.draft import Draft, Offer
from tunekit.source.rewrites.interface import Settings
from tunekit.source.rewrites.model import LOCAL_SIZES, loops
from tunekit.source.rewrites.workload import is_starved


def offers(draft: Draft) -> Iterator[Offer]:
    if not draft.kernel.is_pinned:
        # It costs a build for each local size. That pays where the kernel computes with that size, and where a few
        # small groups run long loops: the compiler then spends registers on keeping more loads in flight.
        is_likely = draft.kernel.facts.group_use or (is_starved(draft) and loops(draft.body))
        yield Offer({"pin": True}, 0.5 if is_likely else -6)


def apply(draft: Draft, settings: Settings) -> None:
    local_size = draft.situation.local_size
    if local_size is None:
        raise NotUnderstood("a group size that the driver chooses cannot be pinned")
    if not draft.kernel.is_pinned:
        sizes, shown = (*local_size, 1, 1)[:3], shown_size(local_size)
        draft.attributes.append(f"__attribute__((reqd_work_group_size{sizes}))")
        draft.names |= {key: f"(size_t){size}" for key, size in zip(LOCAL_SIZES, sizes, strict=True)}
        draft.changes.append(("pin", f"Required groups of {shown}."))
        draft.conditions.append(f"the local size is {shown}")
