"""Splits a source into its preprocessor directives and the code between them, without evaluating anything."""

import re
from collections.abc import Iterator
from typing import NamedTuple

STRING = r""""(?:\\.|[^"\\\n])*+"|'(?:\\.|[^'\\\n])*+'"""
OPENING = ("if", "ifdef", "ifndef")
CONTINUING = ("elif", "elifdef", "elifndef", "else")
ONCE_GUARD = "TUNEKIT_ONCE_"
"""How the macros begin that `text.expand` puts in place of `#pragma once`."""

# An unclosed quote or comment is taken whole. Trying again from each later character would take quadratic time.
_COMMENT_OR_STRING = re.compile(r"""//[^\n]*|/\*.*?(?:\*/|\Z)|"(?:\\.|[^"\\\n])*+"?|'(?:\\.|[^'\\\n])*+'?""", re.DOTALL)
SPLICE = re.compile(r"\\[ \t]*\n")
_DIRECTIVE = re.compile(r"^[ \t\f\v]*+#[ \t]*+(\w*)(.*)", re.MULTILINE)
_DEFINITION = re.compile(r"(\w*)(?:\(([^)]*)\))?(.*)", re.DOTALL)
_WORD = re.compile(r"\b[A-Za-z_]\w*")


class Piece(NamedTuple):
    directive: str | None
    """Such as "ifdef". None for a run of code."""
    text: str


class Macro(NamedTuple):
    name: str
    parameters: tuple[str, ...] | None
    body: str

    @property
    def words(self) -> set[str]:
        return words(self.body).difference(self.parameters or ())


def pieces(text: str) -> Iterator[Piece]:
    """In order, with continued lines joined and comments removed."""
    text = SPLICE.sub("", text.replace("\r\n", "\n"))
    text = _COMMENT_OR_STRING.sub(lambda found: " " if found[0][0] == "/" else found[0], text)
    end = 0
    for found in _DIRECTIVE.finditer(text):
        if code := text[end : found.start()].strip():
            yield Piece(None, code)
        yield Piece(found[1], found[2].strip())
        end = found.end()
    if code := text[end:].strip():
        yield Piece(None, code)


def macro(definition: str) -> Macro:
    """From what follows `#define` or `#undef`."""
    found = _DEFINITION.match(definition)
    assert found
    return Macro(found[1], None if found[2] is None else tuple(_WORD.findall(found[2])), found[3].strip())


def words(code: str) -> set[str]:
    """The identifiers outside strings and comments."""
    return set(_WORD.findall(_COMMENT_OR_STRING.sub(" ", code)))
