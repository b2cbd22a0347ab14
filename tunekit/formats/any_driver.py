"""What can be said about a captured kernel before a driver is chosen, whose macros may change what its source means."""

from dataclasses import replace

from tunekit.source.builtin_functions import GROUP_AWARE, GROUP_SCOPES
from tunekit.source.code import Code
from tunekit.source.directives import words
from tunekit.source.facts import ArgumentFacts, kernel_facts

_GROUP_WORDS = ("local", "__local", *GROUP_SCOPES)
_DEFINED = "300"
"""It passes for a flag, and for the latest version of OpenCL."""


def may_see_groups(code: Code, kernel: str) -> bool:
    """Where the driver's macros choose among branches, any mention of work-groups counts, in any branch or kernel."""
    if kernel_facts(code, kernel).group_use:
        return True
    written = words(" ".join((code.define_lines, *code.options, code.text))) if code.driver_names else set()
    return any(word in _GROUP_WORDS or GROUP_AWARE.fullmatch(word) for word in written)


def arguments_of(code: Code, kernel: str) -> tuple[ArgumentFacts, ...]:
    """Empty if the source is not understood. A type that the driver's macros decide has no `dtype`."""
    without = kernel_facts(code, kernel).arguments
    with_all = kernel_facts(code.with_driver(lambda names: dict.fromkeys(names, _DEFINED)), kernel).arguments
    if len(without) != len(with_all):
        return () if without and with_all else without or with_all
    return tuple(a if a.dtype == b.dtype else replace(a, dtype=None) for a, b in zip(without, with_all, strict=True))
