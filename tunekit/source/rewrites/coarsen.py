"""Gives each work-item the work of several, which are adjacent or a group apart along each axis.

The copies run one after another, or with `interleave` statement by statement, so that they share loops and loads.
"""

from collections.abc import Iterator
from itertools import product
from math import log2, prod

from tunekit.source.rewrites.dependence import can_interleave
from tunekit.source.rewrites.draft import Draft, Offer, Version
from tunekit.source.rewrites.interface import AXES, Settings
from tunekit.source.rewrites.model import loops
from tunekit.source.rewrites.printing import listed
from tunekit.source.rewrites.speculation import speculated
from tunekit.source.rewrites.workload import is_starved, length

_FACTORS = (1, 2, 4, 8, 16)
_MOST_COPIES = 32
_MOST_IN_TURN = 8
_MOST_AXES = 2
_PROMISE_OF_INTERLEAVING = 4
_LONGEST_INTERLEAVED = 24_000
"""Characters, over all copies."""


def offers(draft: Draft) -> Iterator[Offer]:
    if not draft.can_move:
        return
    sizes, characters = draft.situation.global_size, length(draft.body)
    interleaves = _together(draft, frozenset(range(len(sizes)))) is not None
    for factors in product(*([factor for factor in _FACTORS if factor == 1 or 2 * factor <= size] for size in sizes)):
        copies, coarsened = prod(factors), [axis for axis, factor in zip(AXES, factors, strict=False) if factor > 1]
        if not 0 < len(coarsened) <= _MOST_AXES or copies > _MOST_COPIES or is_starved(draft, copies):
            continue
        adjacent = {f"coarsen_{axis}": factors[AXES.index(axis)] for axis in coarsened}
        for spacing, spacing_promise in _spacings(draft, coarsened):
            settings, promise = {**adjacent, **spacing}, _promise(draft, factors) + spacing_promise
            if interleaves and copies * characters <= _LONGEST_INTERLEAVED:
                yield Offer({**settings, "interleave": True}, promise)
                promise -= _PROMISE_OF_INTERLEAVING
            if copies <= _MOST_IN_TURN and copies * characters <= 2 * _LONGEST_INTERLEAVED:
                yield Offer(settings, promise)


def _spacings(draft: Draft, coarsened: list[str]) -> Iterator[Offer]:
    """Adjacent copies share loads and merge them. Copies a group apart leave a warp's accesses next to each other."""
    yield Offer({}, 0)
    if "x" in coarsened:
        has_images = any(argument.kind == "image" for argument in draft.kernel.facts.arguments)
        yield Offer({"apart_x": True}, 0.5 if has_images else -0.5 if draft.is_gpu else 0)
    elif len(coarsened) == 1:
        yield Offer({f"apart_{coarsened[0]}": True}, -2)


def _promise(draft: Draft, factors: tuple[int, ...]) -> float:
    copies, sizes, has_loops = prod(factors), draft.situation.global_size, bool(loops(draft.body))
    promise = 4 - 0.7 * abs(log2(copies / (8 if has_loops else 4)))
    if draft.is_gpu:  # Its widest access has four floats.
        promise -= 0.7 * max(log2(factors[0] / 4), 0)
    else:  # A CPU's driver makes vectors along x, and short kernels gain little else.
        promise -= 1.5 * (factors[0] > 1 and len(sizes) > 1) + 2.5 * (not has_loops)
    return promise - 0.3 * any(size % factor for size, factor in zip(sizes, factors, strict=True))


def apply(draft: Draft, settings: Settings) -> None:
    shares = []
    for name, axis in zip(AXES, draft.axes, strict=False):
        axis.copies, axis.apart = int(settings.get(f"coarsen_{name}", 1)), bool(settings.get(f"apart_{name}"))
        if axis.copies > 1:
            shares.append(f"{axis.copies} {'that lie a group apart' if axis.apart else 'neighbours'} along {name}")
    if not shares:
        return
    coarsened = frozenset(number for number, axis in enumerate(draft.axes) if axis.copies > 1)
    if settings.get("interleave") and (version := _together(draft, coarsened)):
        draft.is_interleaved, draft.versions = True, [version]
    order = "interleaved" if draft.is_interleaved else "one after another"
    draft.changes.append(("coarsen", f"Each work-item does the work of {listed(shares)}, {order}."))


def _together(draft: Draft, axes: frozenset[int]) -> Version | None:
    facts = draft.kernel.facts
    if not draft.kernel.is_structured or facts.atomics or facts.volatile:
        return None
    body = speculated(draft, axes, tests=False, loops=None)
    return Version("together", body) if can_interleave(draft.kernel, body, axes) else None
