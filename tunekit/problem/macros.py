"""Which macros a source gets for a configuration, and how their values are written.

Types are read from the words of the source, without the parser, as a table hit must not load that.
"""

import re
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Mapping
from functools import lru_cache

import numpy as np

from tunekit.records import Value
from tunekit.source.directives import ONCE_GUARD, OPENING, STRING, macro, pieces, words
from tunekit.source.text import identifiers

_LANES = ("", "2", "3", "4", "8", "16")
_DOUBLES = frozenset(f"double{lanes}" for lanes in _LANES)
_TO_DOUBLES = frozenset(f"{verb}_{name}" for verb in ("as", "convert") for name in _DOUBLES)
_FLOATS = frozenset(f"{name}{lanes}" for name in ("float", "half") for lanes in _LANES)
_IMAGE_FLOATS = frozenset(("read_imagef", "write_imagef"))
_INTEGERS = {
    f"{sign}{name}{lanes}" for sign in ("", "u") for name in ("char", "short", "int", "long") for lanes in _LANES
}
_TYPES = _DOUBLES | _FLOATS | _INTEGERS | {"bool", "size_t", "ptrdiff_t", "void", "signed", "unsigned"}
_MODIFIERS = ("signed", "unsigned", "short", "long")
_QUALIFIERS = {"const", "volatile", "restrict", "__restrict", "*"}
_KEYWORDS = _TYPES | _QUALIFIERS | {"typedef", "struct", "union", "enum", "static", "inline", "extern", "__attribute__"}
_KEYWORDS |= {prefix + word for prefix in ("", "__") for word in ("kernel", "global", "local", "constant", "private")}
_TOKEN = re.compile(rf"""{STRING}|["'].*|\w+|->|[=!<>]=|\S""")
_PASTED_SUFFIX = re.compile(r"##\s*+[fFhH]\b|,\s*+[fFhH]\s*+\)")
_FLOAT32 = np.finfo(np.float32)

Macros = tuple[tuple[str, Value], ...]
_Part = tuple[set[str], set[str], bool]
"""Of a macro, function, type or global variable: what it declares, what it uses, and whether it is a macro."""


def macros_for(
    text: str, options: Collection[str], values: Mapping[str, Value], used_elsewhere: Collection[str]
) -> Macros:
    """Those of `values` that the source can see. `used_elsewhere` have a purpose even if they are no macros."""
    # A parameter that the source cannot see makes no new build. Token pasting could form any name.
    present, joined = _identifiers(text), "".join(options)
    seen = {name: value for name, value in values.items() if name in present or "##" in text or name in joined}
    if suspects := frozenset(present.intersection(seen, used_elsewhere)):
        numbers_clash, types_clash = _own_names(text, suspects)
        seen = {
            name: value
            for name, value in seen.items()
            if name not in (numbers_clash if not isinstance(value, str) else types_clash if value in _TYPES else ())
        }
    if floats := frozenset(name for name, value in seen.items() if isinstance(value, float) and _fits_float(value)):
        texts = [f"-D{name}={value}" for name, value in seen.items() if isinstance(value, str)]
        seen |= {name: form.format(seen[name]) for name, form in _forms(text, (*options, *texts), floats).items()}
    return tuple(seen.items())


@lru_cache(maxsize=256)
def _identifiers(text: str) -> frozenset[str]:
    return frozenset(identifiers(text))


def _fits_float(value: float) -> bool:
    return value == 0 or float(_FLOAT32.tiny) <= abs(value) <= float(_FLOAT32.max)


@lru_cache(maxsize=256)
def _own_names(text: str, names: frozenset[str]) -> tuple[frozenset[str], frozenset[str]]:
    """Of `names`, those that stand where no number could, and those that stand where no type's name could.

    Only code that is always compiled counts, as `#ifndef TILE` may guard a variable of that name.
    """
    not_numbers, not_types, undefined, optional = set[str](), set[str](), set[str](), [False]
    for directive, code in pieces(text):
        if directive in OPENING:
            optional.append(optional[-1] or not code.startswith(ONCE_GUARD))
        elif directive == "endif" and len(optional) > 1:
            optional.pop()
        elif directive == "undef":
            undefined.add(macro(code).name)
        elif directive is None and not optional[-1]:
            tokens = ["", *(token for token in _TOKEN.findall(code) if token not in _QUALIFIERS), ""]
            for before, name, after in zip(tokens, tokens[1:], tokens[2:], strict=False):
                if name in names and (before in _TYPES or before in (".", "->") or after == "="):
                    not_numbers.add(name)
                    if before not in _MODIFIERS or after == "=":
                        not_types.add(name)
            not_numbers |= names.intersection(re.findall(r"\b(\w++)\s*+\((?!\s*\*)", code))  # It calls them.
    return frozenset(not_numbers - undefined), frozenset(not_types - undefined)


@lru_cache(maxsize=64)
def _forms(text: str, options: tuple[str, ...], names: frozenset[str]) -> Mapping[str, str]:
    """How to write those of `names` that meet floats. As doubles, they would make calls such as `fmax` ambiguous.

    One that meets no doubles gets a suffix. One that meets a type which the preprocessor makes either is cast to that.
    """
    if "##" in text and _PASTED_SUFFIX.search(text):  # The source adds the suffix itself.
        return {}
    defined = re.findall(r"-D\s*+(\w++)=((?:(?!\s-D).)*)", " ".join(options))
    parts = [({name}, words(body), True) for name, body in defined] + list(_declarations(text))
    users: dict[str, list[int]] = defaultdict(list)
    for index, (_, used, _) in enumerate(parts):
        for word in used:
            users[word].append(index)

    def reached(
        start: Collection[str], through_macros_only: bool = False, not_through: Collection[str] = ()
    ) -> set[int]:
        """The parts that use these words, or anything that such a part declares."""
        found, known, pending = set[int](), {*start, *not_through}, list(start)
        while pending:
            for index in users.get(pending.pop(), ()):
                declared, _, is_macro = parts[index]
                if index not in found and (is_macro or not through_macros_only):
                    pending += declared - known
                    known |= declared
                found.add(index)
        return found

    switched = _switched_types(parts)
    doubles, floats = reached(_DOUBLES | _TO_DOUBLES), reached(_FLOATS | _IMAGE_FLOATS)
    sure_doubles, forms = reached(_DOUBLES | _TO_DOUBLES, not_through=switched), {}
    for name in names:
        found = reached([name], through_macros_only=True)
        code = [used for _, used, is_macro in (parts[index] for index in found) if not is_macro]
        casts = [
            alias for alias, types in switched.items() if "double" in types and all(alias in used for used in code)
        ]
        if found & floats and not found & doubles:
            forms[name] = "{!r}f"
        elif code and len(casts) == 1 and not found & sure_doubles:
            forms[name] = f"(({casts[0]}){{!r}})"
    return forms


def _switched_types(parts: Iterable[_Part]) -> dict[str, set[str]]:
    """The names that stand for doubles in one branch of the preprocessor and for floats in another, with the types."""
    meanings = defaultdict[str, set[str]](set)
    for declared, used, is_macro in parts:
        if len(declared) == 1 and (is_macro or "typedef" in used):
            meanings[min(declared)] |= used - declared - {"typedef"}
    return {
        name: types
        for name, types in meanings.items()
        if types <= _DOUBLES | _FLOATS and types & _DOUBLES and types & _FLOATS
    }


def _declarations(text: str) -> Iterator[_Part]:
    declared, used, depth = set[str](), set[str](), 0
    for directive, code in pieces(text):
        if directive == "define":
            yield {macro(code).name}, macro(code).words, True
        for token in _TOKEN.findall(code) if directive is None else ():
            if token.isidentifier():
                used.add(token)
                if not depth and token not in _KEYWORDS:
                    declared.add(token)
            depth = max(depth + (token in "({[") - (token in ")}]"), 0)
            # The name of a structure follows its closing brace.
            if not depth and (token == ";" or (token == "}" and "typedef" not in used)):
                yield declared, used, False
                declared, used = set(), set()
    yield declared, used, False
