"""The front door of the rewrites: which combinations are worth trying, and the text of each."""

from collections.abc import Collection, Mapping

from tunekit.source.caching import remember
from tunekit.source.code import Code, NotUnderstood
from tunekit.source.disk_cache import kept
from tunekit.source.facts import kernel_facts
from tunekit.source.isolation import isolated
from tunekit.source.rewrites import accumulate, align, coarsen, constants, interior, pad, pin, restrict, swap, unroll
from tunekit.source.rewrites.assembly import assemble
from tunekit.source.rewrites.draft import Draft, Rewrite
from tunekit.source.rewrites.interface import COUNTS, NAMES, OWNERS, Rewritten, Settings, Situation, used
from tunekit.source.rewrites.model import Kernel
from tunekit.source.rewrites.ranking import ranked
from tunekit.source.rewrites.read_kernel import read_kernel
from tunekit.source.rewrites.short_loops import may_lengthen

_REWRITES: Mapping[str, Rewrite] = {
    "restrict": restrict,
    "constants": constants,
    "pin": pin,
    "align": align,
    "swap": swap,
    "pad": pad,
    "coarsen": coarsen,
    "accumulate": accumulate,
    "interior": interior,
    "unroll": unroll,
}
_MOVING = ("swap", "pad", "coarsen", "interior")
"""These take the body out of its work-item, or out of its kernel."""
_LARGEST_COUNT = 1024


def combinations(code: Code, kernel: str, situation: Situation, names: Collection[str] = NAMES) -> list[Settings]:
    """Those of the named rewrites that are safe and could matter, the likeliest first. Closed under `without`."""
    try:
        model = _understood(code, kernel, situation)
    except NotUnderstood:
        return []
    draft = Draft(model.movable or model, situation)
    return ranked(draft, {name: list(_REWRITES[name].offers(draft)) for name in NAMES if name in names})


def obstacle(code: Code, kernel: str) -> str | None:
    """Why the kernel cannot be rewritten at all."""
    model = _model(code, kernel)
    return model if isinstance(model, str) else None


def has_short_loops(code: Code, kernel: str, situation: Situation, open_scalars: Collection[int]) -> bool:
    return may_lengthen(_understood(code, kernel, situation), situation, open_scalars)


def rewrite(code: Code, kernel: str, settings: Settings, situation: Situation) -> Rewritten:
    """Applies each setting as far as is safe in this situation. Raises `NotUnderstood` if one cannot be honoured."""
    for column, value in settings.items():
        if column not in OWNERS:
            raise NotUnderstood(f"no rewrite has the column {column!r}")
        if column in COUNTS and not (isinstance(value, int) and 1 <= value <= _LARGEST_COUNT):
            raise NotUnderstood(f"{column} cannot be {value!r}")
    model, names = _understood(code, kernel, situation), used(settings)
    if any(name in _MOVING for name in names):
        if not model.movable:
            raise NotUnderstood(f"its work-items cannot be rearranged, as {model.immovable}")
        model = model.movable
    draft = Draft(model, situation)
    for name in names:
        _REWRITES[name].apply(draft, settings)
    text = assemble(draft)
    return Rewritten(text, code.options, situation.offset, tuple(draft.changes), tuple(dict.fromkeys(draft.conditions)))


def _understood(code: Code, kernel: str, situation: Situation) -> Kernel:
    model = _model(code, kernel)
    if isinstance(model, str):
        raise NotUnderstood(model)
    if any(index >= len(model.parameters) for index, _ in situation.scalars):
        raise NotUnderstood("it has fewer arguments than it was given")
    return model


@remember(64)
def _model(code: Code, kernel: str) -> Kernel | str:
    facts = kernel_facts(code, kernel)
    try:
        return facts.doubt or kept(("model", code, kernel), lambda: isolated(read_kernel, code, kernel, facts))
    except NotUnderstood as doubt:
        return str(doubt)
