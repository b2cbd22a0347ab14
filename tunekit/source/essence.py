"""A source without its comments and spacing, and digests of that which an edit to those does not change."""

import re
import zlib
from collections.abc import Iterable
from functools import lru_cache

from tunekit.source.directives import ONCE_GUARD, SPLICE
from tunekit.source.text import digest

_LITERAL_OR_GAP = re.compile(
    r"""(?P<literal>"(?:\\[^\n]|[^"\n])*+"?|'(?:\\[^\n]|[^'\n])*+'?)|(?:[ \t\n\f\v]++|//[^\n]*+|/\*.*?(?:\*/|\Z))++""",
    re.DOTALL,
)
_COMMENT = re.compile(r"//[^\n]*|/\*.*?(?:\*/|\Z)", re.DOTALL)
_LEFT_BY_INCLUDES = re.compile(rf"^#line \d.*\n?|(?<={ONCE_GUARD})\w+", re.MULTILINE)
"""What `text.expand` adds, which follows the comments too."""
_WORD_BITS = 32


def essence(text: str) -> str:
    """Each stretch of space and comments becomes a line end if it holds one, as directives need those, or else a space.

    `tunekit_digest` in formats/header.h does the same in C.
    """

    def shortened(found: re.Match[str]) -> str:
        if found["literal"]:
            return found[0]
        is_outermost = found.start() == 0 or found.end() == len(found.string)
        return "" if is_outermost else "\n" if "\n" in _COMMENT.sub("", found[0]) else " "

    lines = text.removeprefix("\ufeff").replace("\r\n", "\n").replace("\r", "\n")
    return _LITERAL_OR_GAP.sub(shortened, SPLICE.sub("", lines))


@lru_cache(maxsize=64)
def essence_digest(expanded: str) -> str:
    """Of a source with its includes in place."""
    return digest(_LEFT_BY_INCLUDES.sub("", essence(expanded)))


def files_digest(texts: Iterable[str]) -> int:
    """The CRC-32 of their essences, each with a line end, and then their length. A few lines of C can compute that."""
    data = "".join(f"{essence(text)}\n" for text in texts).encode(errors="replace")
    return zlib.crc32(data) << _WORD_BITS | len(data) % (1 << _WORD_BITS)
