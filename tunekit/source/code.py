"""A source with all that decides its meaning, and the part of that which only the driver knows."""

import re
from collections import defaultdict
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, replace

from tunekit.source.caching import remember
from tunekit.source.directives import CONTINUING, ONCE_GUARD, OPENING, Macro, macro, pieces, words
from tunekit.source.options import read_options

MAX_PARSED_CHARACTERS = 2 << 20
"""Five times the largest real program that was seen. A longer source is not understood, and costs no time."""

DriverMacros = Callable[[Collection[str]], Mapping[str, str]]
"""Given names, the driver's definitions of those that it defines."""

_DRIVER_VALUE = re.compile(r"__[A-Z][A-Z_]+__|cl_khr_\w+|__opencl_c_\w+|FP_FAST_FMA\w*|CL_(VERSION|DEVICE)_\w+")
_PREPROCESSOR_WORDS = {"defined", "__VA_ARGS__", "__VA_OPT__", "__FILE__", "__LINE__", "__COUNTER__", "__FUNCTION__"}
_RESERVED_PREFIXES = ("__", "cl_", "CL_")
_MOST_PASTED_PIECES = 100


class NotUnderstood(Exception):
    """The parser cannot vouch for a source. The message says why, and the package's front doors return it as doubt."""


@dataclass(frozen=True)
class Code:
    text: str
    """With its includes in place."""
    options: tuple[str, ...] = ()
    defines: tuple[tuple[str, str], ...] = ()
    """The tuning parameters, which the real build puts before the text as `#define` lines."""
    driver: tuple[tuple[str, str], ...] = ()
    """Those of `driver_names` that the driver defines. The rest count as undefined, unless every driver has them."""

    @property
    def define_lines(self) -> str:
        return "".join(f"#define {name} {value}\n" for name, value in self.defines)

    @property
    def driver_names(self) -> frozenset[str]:
        """As the function of that name, but knowing that the parameters are not the driver's."""
        return driver_names(self.define_lines + self.text, self.options)

    def check_length(self) -> None:
        if len(self.text) > MAX_PARSED_CHARACTERS:
            raise NotUnderstood(f"it is longer than {MAX_PARSED_CHARACTERS >> 20} MiB")

    def with_driver(self, ask: DriverMacros) -> "Code":
        """This code as one driver sees it. The driver is asked only if its answer could matter."""
        names = self.driver_names
        return replace(self, driver=tuple(sorted(ask(names).items())) if names else ())


def driver_names(text: str, options: Sequence[str] = ()) -> frozenset[str]:
    """The names whose definition by the driver could change what the preprocessor keeps, or what the code means."""
    if len(text) > MAX_PARSED_CHARACTERS:
        return frozenset()
    return _driver_names(read_options(options).directives + text)


@remember(64)
def _driver_names(text: str) -> frozenset[str]:
    parts = list(pieces(text))
    macros: dict[str, list[Macro]] = defaultdict(list)
    for part in parts:
        if part.directive == "define":
            macros[(defined := macro(part.text)).name].append(defined)
    names, own, followed = set[str](), set(_PREPROCESSOR_WORDS), set[str]()
    optional = [False]  # For each open conditional, whether the preprocessor may skip it.
    for directive, rest in parts:
        if directive in ("if", "elif"):
            names |= _tested(rest, macros, followed) - own
        elif directive in OPENING or directive in CONTINUING:
            names |= words(rest) - own
        elif directive in (None, "define") and ("__" in rest or "cl_" in rest or "CL_" in rest or "FP_" in rest):
            names |= set(filter(_DRIVER_VALUE.fullmatch, words(rest))) - own
        if directive in OPENING:
            optional.append(optional[-1] or not rest.startswith(ONCE_GUARD))
        elif directive == "endif" and len(optional) > 1:
            optional.pop()
        elif directive in ("define", "undef") and not optional[-1]:
            own.add(macro(rest).name)
    if any("##" in definition.body for name in followed for definition in macros.get(name, ())):
        # A condition may paste a driver's name together, as in `cl_khr_##extension`.
        starts = sorted(name for name in followed if name.startswith(_RESERVED_PREFIXES))[:_MOST_PASTED_PIECES]
        names |= {start + end for start in starts for end in sorted(followed)[:_MOST_PASTED_PIECES]}
    return frozenset(name for name in names if not name.startswith(ONCE_GUARD))


def _tested(condition: str, macros: Mapping[str, list[Macro]], followed: set[str]) -> set[str]:
    """The words of a condition and of the macros that it uses, other than those that an earlier one has `followed`."""
    found, pending = set[str](), words(condition)
    while pending := pending - followed:
        found |= pending
        followed |= pending
        pending = {word for name in pending for definition in macros.get(name, ()) for word in definition.words}
    return found
