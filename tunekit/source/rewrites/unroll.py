"""Unrolls loops, so that more loads are in flight at once and constant indices fold.

The column is the most passes through an innermost body that are written out. Loops around it are unrolled too, where
they usually make so few trips that the whole nest stays within that number.
"""

from collections.abc import Iterator
from dataclasses import replace

from tunekit.source.rewrites.draft import Draft, Offer
from tunekit.source.rewrites.interface import Settings
from tunekit.source.rewrites.model import HELPER_LOOP, Block, Loop, Statement, loops, slot, transformed
from tunekit.source.rewrites.printing import INDENT
from tunekit.source.rewrites.workload import is_starved, passes

_FACTORS = (4, 8, 16, 32, 64)
_LARGEST_NEST = 256


def offers(draft: Draft) -> Iterator[Offer]:
    free = [loop for loop in loops(draft.body) if not loop.hint]
    if not free and slot(HELPER_LOOP) not in draft.kernel.before + draft.kernel.after:
        return
    nests = sorted({count for loop in free if (count := passes(loop)) and 1 < count <= _LARGEST_NEST})
    for count in nests[-2:]:
        yield Offer({"unroll": count}, 1 if count == nests[-1] else 0)
    if not free or any(not loops(loop.body) and (loop.usual.trips or _LARGEST_NEST) > _FACTORS[-1] for loop in free):
        is_long = any(loop.usual.trips for loop in free)
        promises = (-1, 0, 1.5, 2, 2) if is_starved(draft) else (0.5, 1, 0.5, -1, -3) if is_long else (0, -0.5, -2)
        for factor, promise in zip(_FACTORS, promises, strict=False):
            if factor not in nests[-2:]:
                yield Offer({"unroll": factor}, promise if draft.is_gpu else promise - 1)


def apply(draft: Draft, settings: Settings) -> None:
    most = int(settings["unroll"])
    if draft.versions:  # The body is then the rare case, and not worth the time to build.
        draft.versions = [version._replace(body=_unrolled(version.body, most)) for version in draft.versions]
    else:
        draft.body = _unrolled(draft.body, most)
    draft.names[HELPER_LOOP] = f"#pragma unroll {most}\n{INDENT}"
    draft.changes.append(("unroll", f"Unrolled the inner loops, up to {most} times."))


def _unrolled(body: Block, most: int) -> Block:
    def hinted(statement: Statement) -> list[Statement]:
        if not isinstance(statement, Loop) or statement.hint:
            return [statement]
        if (count := passes(statement)) and count <= most:
            return [replace(statement, hint=f"#pragma unroll {statement.usual.trips}")]
        return [statement if loops(statement.body) else replace(statement, hint=f"#pragma unroll {most}")]

    return transformed(body, hinted)
