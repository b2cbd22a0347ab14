"""Tells the compiler that buffers do not overlap, so that it may keep values in registers and reorder loads."""

import re
from collections.abc import Iterator

from tunekit.source.rewrites.draft import Draft, Offer
from tunekit.source.rewrites.interface import Settings
from tunekit.source.rewrites.model import MARK, Parameter, name_of, slot
from tunekit.source.rewrites.printing import listed

_POINTER = re.compile(rf"\*[\w\s]*{MARK}[^{MARK}]*{MARK}(?!\s*\[)")
_RESTRICTED = re.compile(r"\b(?:__)?restrict(?:__)?\b")


def offers(draft: Draft) -> Iterator[Offer]:
    if separate(draft) and sum(a.kind in ("buffer", "image") for a in draft.kernel.facts.arguments) > 1:
        yield Offer({"restrict": True}, 4)


def apply(draft: Draft, settings: Settings) -> None:
    parameters = separate(draft)
    draft.restricted = [parameter.key for parameter in parameters]
    for key, text, *_ in parameters:
        if not _RESTRICTED.search(text):
            draft.declarations[key] = text.replace(slot(key), f"restrict {slot(key)}")
    if parameters:
        names = listed(map(name_of, draft.restricted))
        draft.changes.append(("restrict", f"Declared {names} as restrict."))
        draft.conditions.append(f"no memory of {names} is shared with another argument, unless both only read it")


def separate(draft: Draft) -> list[Parameter]:
    """The buffers that may be declared `restrict`.

    Constant memory never changes, so it gains nothing. One kernel that declared it so faulted on NVIDIA's driver.
    """
    kernel, facts = draft.kernel, draft.kernel.facts
    if facts.variables or kernel.loads_pointers:
        return []
    written = {index for index, argument in enumerate(facts.arguments) if argument.written}
    unsafe = {index for pair in draft.situation.overlapping if written.intersection(pair) for index in pair}
    if facts.barriers or facts.atomics or facts.volatile:
        unsafe |= written  # Work-items may talk through these, and a compiler may move their accesses past a barrier.
    return [
        parameter
        for index, parameter in enumerate(kernel.parameters)
        if parameter.space == "global" and index not in unsafe and _POINTER.search(parameter.text)
    ]
