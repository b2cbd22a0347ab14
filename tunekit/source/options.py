"""What a build's options mean for reading its source."""

import re
from collections.abc import Sequence
from typing import NamedTuple

_WORD = re.compile(r'(?:\\"|"(?:\\.|[^"\\])*+"|\S)+')
_QUOTE = re.compile(r'\\(")|"')
_WITH_VALUE = ("-D", "-U", "-I")
_LANGUAGE = ("-cl-single-precision-constant", "-cl-fast-relaxed-math")
_CODE_GENERATION = re.compile(r"-(cl-|nv-|qcom-|ze-|fno-|fbin-|save-temps|[IWO]).*|-[wg]")


class Options(NamedTuple):
    directives: str
    """`-D` and `-U`, as lines of source."""
    standard: str | None
    language: tuple[str, ...]
    """Those that change the types of expressions or the predefined macros."""
    unknown: tuple[str, ...]
    """Those that could do anything to the source, such as `-include`."""


def read_options(options: Sequence[str]) -> Options:
    words = (_QUOTE.sub(r"\1", word) for word in _WORD.findall(" ".join(options)))
    directives, standard, language, unknown = [], None, [], []
    for word in words:
        if word in _WITH_VALUE:
            word += next(words, "")
        if word.startswith("-D"):
            name, equals, value = word[2:].partition("=")
            directives.append(f"#define {name} {value if equals else 1}\n")
        elif word.startswith("-U"):
            directives.append(f"#undef {word[2:]}\n")
        elif word.startswith("-cl-std="):
            standard = word.partition("=")[2].upper()
        elif word in _LANGUAGE:
            language.append(word)
        elif word.startswith("-") and not _CODE_GENERATION.fullmatch(word):  # A bare word is part of a folder's name.
            unknown.append(word)
    return Options("".join(directives), standard, tuple(language), tuple(unknown))
