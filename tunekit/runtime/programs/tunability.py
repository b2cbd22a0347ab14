"""Says what of a program's kernel can be tuned, from its source."""

from functools import partial
from typing import NamedTuple

import pyopencl as cl

from tunekit.opencl.macros import driver_macros
from tunekit.opencl.outcomes import Failure
from tunekit.runtime.programs.recorder import KernelRecord
from tunekit.runtime.programs.settings import RunSettings
from tunekit.source.code import Code
from tunekit.source.facts import ArgumentFacts, doubtful, kernel_facts
from tunekit.source.text import split_options


class Tunability(NamedTuple):
    local_size: bool
    rewrites: bool
    words: str
    """What can be tuned, or why nothing can."""
    arguments: tuple[ArgumentFacts, ...] = ()

    @property
    def any(self) -> bool:
        return self.local_size or self.rewrites


def tunability(
    record: KernelRecord, context: cl.Context | None, has_local_size: bool, settings: RunSettings
) -> Tunability:
    """`context` is any of its device. `has_local_size` is whether the program gives one."""
    built = record.built
    if not settings.wants(built.name):
        return Tunability(False, False, "no: it was not chosen")
    if obstacle := built.obstacle or record.obstacle:
        return Tunability(False, False, f"no: {obstacle}")
    if context is None or not record.has_context:
        return Tunability(False, False, "no: the driver has forgotten its context; keep a reference to it")
    code = Code(built.source, tuple(split_options(built.options or ())[1]))
    try:
        code = code.with_driver(partial(driver_macros, context, built.device, code.options))
        facts = kernel_facts(code, built.name)
    except Failure as failure:
        facts = doubtful(code, failure.message)
    vouched = settings.vouches_for(built.name)
    if facts.side_effect:
        return Tunability(False, False, f"no: its {facts.side_effect} cannot be checked")
    if facts.doubt:
        words = "local size" if vouched else f"no: its source is not understood ({facts.doubt})"
        return Tunability(vouched, False, words)
    if facts.variables:
        return Tunability(False, False, "no: its program has global variables")
    if vouched or not facts.group_use:
        return Tunability(True, settings.rewrite, "local size" + " and rewrites" * settings.rewrite, facts.arguments)
    if has_local_size and settings.rewrite:
        return Tunability(False, True, f"rewrites only, as it uses {facts.group_use}", facts.arguments)
    return Tunability(
        False, False, f"no: it uses {facts.group_use}, so its result may depend on the local size", facts.arguments
    )
