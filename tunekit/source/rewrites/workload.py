"""Rough measures of a launch, by which the rewrites judge their chances."""

from math import prod

from tunekit.source.rewrites.draft import Draft
from tunekit.source.rewrites.model import Block, Loop, Statement, heading, loops, walk, within

_ITEMS_TO_FILL = {"gpu": 1 << 13, "cpu": 1 << 6, "other": 1 << 12}
"""With fewer work-items than this, a device of that kind waits for memory with nothing else to run."""


def is_starved(draft: Draft, copies: int = 1) -> bool:
    situation = draft.situation
    return prod(situation.global_size) < copies * _ITEMS_TO_FILL.get(situation.device_kind, 0)


def passes(statement: Statement) -> int | None:
    """How often its innermost code usually runs. None if that is not known."""
    counts = [passes(inner) for inner in within(statement)]
    trips = statement.usual.trips if isinstance(statement, Loop) else 1
    if trips is None or None in counts:
        return None
    return trips * max(filter(None, counts), default=1)


def length(statement: Statement) -> int:
    """The characters of its code, as a measure of the time to build it."""
    return sum(len(part.text) for inner in walk(statement) for part in heading(inner))


def innermost_length(body: Block) -> int:
    return sum(length(loop.body) for loop in loops(body) if not loops(loop.body))
