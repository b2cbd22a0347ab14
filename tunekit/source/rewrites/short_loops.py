"""Finds loops that may be short on this launch and long on another. A compiler may sum the two in different orders."""

import re
from collections.abc import Collection

from tunekit.source.directives import words
from tunekit.source.rewrites.interface import Situation
from tunekit.source.rewrites.model import Kernel, heading, loops, walk
from tunekit.source.rewrites.usual import guesses

_LONG_LOOP = 64
"""Passes that are enough to enter a vectorised loop: four vectors of 16 floats."""
_FLOAT_TYPE = re.compile(r"(?:float|double|half)\d*")


def may_lengthen(kernel: Kernel, situation: Situation, open_scalars: Collection[int]) -> bool:
    """Whether it has floats, and an inner loop that may be short here but not at all values of `open_scalars`."""
    if not any(map(_FLOAT_TYPE.fullmatch, kernel.words)):
        return False
    return _has_counted_one(kernel, situation, open_scalars) or _has_uncounted_one(kernel, situation, open_scalars)


def _has_counted_one(kernel: Kernel, situation: Situation, open_scalars: Collection[int]) -> bool:
    fixed = tuple(pair for pair in situation.scalars if pair[0] not in open_scalars)
    here, anywhere = (
        loops(guesses(kernel, situation.global_size, situation.offset, scalars).body)
        for scalars in (situation.scalars, fixed)
    )
    return any(
        loop.usual.trips is not None and loop.usual.trips < _LONG_LOOP and general.usual.trips is None
        for loop, general in zip(here, anywhere, strict=True)
        if not loops(loop.body)
    )


def _has_uncounted_one(kernel: Kernel, situation: Situation, open_scalars: Collection[int]) -> bool:
    """The passes of a `while`, of a descending loop and of a helper's are not known. A small scalar may set them."""
    small = {kernel.parameters[i].key for i, n in situation.scalars if i in open_scalars and abs(n) < _LONG_LOOP}
    code = [part for statement in walk(kernel.body) for part in heading(statement)]
    for part in code:
        if part.effects.reads & small and not part.effects.loads:
            small |= part.effects.writes
    inner = (loop for loop in loops(kernel.body) if loop.counter is None and not loops(loop.body))
    deciding = [part.effects.reads for loop in inner for part in heading(loop)]
    calls = (part for part in code if kernel.looping_helpers & words(part.text))
    deciding += (part.effects.reads - part.effects.writes for part in calls)
    return any(keys & small for keys in deciding)
