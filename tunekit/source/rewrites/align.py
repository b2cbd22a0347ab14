"""Lets the compiler know that buffers are aligned, so that it can merge neighbouring accesses into wide ones.

NVIDIA's compiler ignores `align_value` and splits `vload4`, but it trusts the type of a kernel's parameter. So the
parameter becomes a pointer to vectors, and the body casts it back.
"""

import re
from collections.abc import Iterator

from tunekit.source.rewrites.draft import Draft, Offer
from tunekit.source.rewrites.interface import Settings
from tunekit.source.rewrites.model import MARK, Parameter, loops, name_of, slot
from tunekit.source.rewrites.printing import listed

_BYTES = 16
_VECTORS = {"f4": "float4", "f8": "double2", "i4": "int4", "u4": "uint4", "i2": "short8", "u2": "ushort8"}
_VECTORS |= {"i1": "char16", "u1": "uchar16"}
_SIMPLE_POINTER = re.compile(rf"([\w\s]+\*)[\w\s]*{MARK}[^{MARK}]*{MARK}")


def offers(draft: Draft) -> Iterator[Offer]:
    if _narrow(draft) and (draft.can_move or loops(draft.body)):
        yield Offer({"align": True}, 2.5)


def apply(draft: Draft, settings: Settings) -> None:
    narrow = _narrow(draft)
    for (key, *_), vector, cast in narrow:
        wide, const = draft.namer.new(f"{name_of(key)}_aligned"), "const " * ("const" in cast.split())
        restrict = "restrict " * ("restrict" in draft.declarations[key].partition(MARK)[0].partition("*")[2])
        draft.declarations[key] = f"__global {const}{vector} *{restrict}{wide}"
        draft.opening.append(f"{cast}{slot(key)} = ({cast}){wide}")
    if narrow:
        names = listed(name_of(parameter.key) for parameter, *_ in narrow)
        draft.changes.append(("align", f"Passed {names} as pointers to vectors, which allows {_BYTES}-byte accesses."))
        draft.conditions.append(f"the memory of {names} starts at a multiple of {_BYTES} bytes")


def _narrow(draft: Draft) -> list[tuple[Parameter, str, str]]:
    """The buffers of small elements, each with the vector type that it gets and the pointer type that it has."""
    kernel = draft.kernel
    # A CPU's buffer may be the host's own memory, at any address.
    if not draft.is_gpu or kernel.has_prototype or kernel.facts.volatile:
        return []
    return [
        (parameter, _VECTORS[argument.dtype], pointer[1])
        for parameter, argument in zip(kernel.parameters, kernel.facts.arguments, strict=True)
        if parameter.space == "global" and parameter.key in draft.body.effects.reads
        if argument.dtype in _VECTORS and int(argument.dtype[1:]) * argument.lanes < _BYTES
        if (pointer := _SIMPLE_POINTER.fullmatch(parameter.text))
    ]
