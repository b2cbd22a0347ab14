"""Spells in ASCII what an output's encoding cannot hold, as `x` for `×`."""

import codecs
import sys

_SPELLED = {
    "×": "x",
    "±": "+/-",
    "…": "...",
    "\N{EN DASH}": "-",
    "—": "-",
    "≈": "~",
    "≤": "<=",
    "≥": ">=",
    "µ": "u",
    "→": "->",
}
SPELLING = "tunekit-spelling"
"""The name of an error handler for encoding."""


def _spell(error: UnicodeError) -> tuple[str, int]:
    assert isinstance(error, UnicodeEncodeError)
    missing = error.object[error.start : error.end]
    return "".join(_SPELLED.get(each) or ascii(each)[1:-1] for each in missing), error.end


codecs.register_error(SPELLING, _spell)


def printable(text: str) -> str:
    """For what a user's script is likely to print. Its output's settings are not tunekit's to change."""
    encoding = getattr(sys.stdout, "encoding", None) or "utf-8"
    return text.encode(encoding, SPELLING).decode(encoding)
