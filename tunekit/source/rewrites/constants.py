"""Turns integer arguments, the global size and the offset into constants, which fixes loops' bounds and strides."""

from collections.abc import Iterator

from tunekit.source.rewrites.draft import Draft, Offer
from tunekit.source.rewrites.interface import Settings
from tunekit.source.rewrites.model import OFFSETS, SIZES, Parameter, name_of, slot
from tunekit.source.rewrites.printing import listed, literal


def offers(draft: Draft) -> Iterator[Offer]:
    has_scalars, has_sizes = bool(_scalars(draft)), bool(_asked(draft, SIZES + OFFSETS))
    if has_scalars and has_sizes:
        yield Offer({"constants": True, "constant_sizes": True}, 5)
    # A compiler may round a division by a constant in another way, so each is worth a try without the other.
    if has_scalars:
        yield Offer({"constants": True}, 3 if has_sizes else 3.5)
    if has_sizes:
        yield Offer({"constant_sizes": True}, -0.5 if has_scalars else 1)


def apply(draft: Draft, settings: Settings) -> None:
    if settings.get("constants") and (scalars := _scalars(draft)):
        for (key, text, *_), value in scalars:
            unused = draft.namer.new(f"unused_{name_of(key)}")
            draft.declarations[key] = text.replace(slot(key), unused)
            draft.constants[key] = f"{text} = {literal(value)}"
            draft.conditions.append(f"{name_of(key)} is {value}")
        names = listed(name_of(parameter.key) for parameter, _ in scalars)
        draft.changes.append(("constants", f"Made {names} constant."))
    if settings.get("constant_sizes"):
        _fix_range(draft)


def _fix_range(draft: Draft) -> None:
    situation, fixed = draft.situation, []
    if _asked(draft, SIZES):
        draft.names |= {key: f"(size_t){size}" for key, size in zip(SIZES, situation.global_size, strict=False)}
        draft.assume_size()
        fixed.append("the global size")
    if _asked(draft, OFFSETS) and not situation.offset_varies:
        offset = situation.offset or (0,) * len(situation.global_size)
        draft.names |= {key: f"(size_t){first}" for key, first in zip(OFFSETS, offset, strict=False)}
        draft.assume_offset()
        fixed.append("the offset")
    if fixed:
        draft.changes.append(("constants", f"Made {listed(fixed)} constant."))


def _scalars(draft: Draft) -> list[tuple[Parameter, int]]:
    """Those that the kernel uses, with the values that their own types give to the bits."""
    found = []
    for index, value in draft.situation.scalars:
        parameter, argument = draft.kernel.parameters[index], draft.kernel.facts.arguments[index]
        dtype = argument.dtype if argument.kind == "scalar" and argument.lanes == 1 else None
        if dtype and dtype[0] in "iu" and parameter.key in draft.body.effects.reads:
            count = 1 << 8 * int(dtype[1:])
            lowest = -count // 2 if dtype[0] == "i" else 0
            found.append((parameter, (value - lowest) % count + lowest))
    return found


def _asked(draft: Draft, keys: tuple[str, ...]) -> bool:
    around = draft.kernel.before + draft.kernel.after
    return any(key in draft.body.effects.reads or slot(key) in around for key in keys)
