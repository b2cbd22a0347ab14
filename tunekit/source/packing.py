"""Packs several variants of a source into one program, as much of a small build is fixed cost."""

import re
from collections.abc import Sequence

from tunekit.source.code import Code, NotUnderstood
from tunekit.source.options import read_options
from tunekit.source.parser import parse
from tunekit.source.tree import Kind

_LASTING = re.compile(r"#[ \t]*(include|pragma[ \t]+(?!unroll|nounroll|OPENCL EXTENSION \w+ *: *enable))")
_DEFINED = re.compile(r"^[ \t]*#[ \t]*define[ \t]+(\w+)", re.MULTILINE)
_TAGS = (Kind.STRUCT, Kind.UNION, Kind.ENUM)


def can_pack(code: Code) -> bool:
    """Not where a header or a pragma could carry state from one variant into the next."""
    return not _LASTING.search(code.text) and not read_options(code.options).directives


def pack(codes: Sequence[Code], kernels: Sequence[str]) -> tuple[str, list[str]]:
    """One source, and the suffix that each variant's file-scope names were given. The variants share their options.

    A name that this misses is defined twice, so the build fails and the variants are built one by one.
    """
    macros = [{*_DEFINED.findall(code.text), *dict(code.defines)} for code in codes]
    sources = [_contained(code, own) for code, own in zip(codes, macros, strict=True)]
    declared = {*kernels, *_file_scope_names(Code("".join(sources), codes[0].options))}
    parts, suffixes = [], [f"_tk{index}" for index in range(len(codes))]
    for source, own, suffix in zip(sources, macros, suffixes, strict=True):
        names = sorted(declared - own)
        parts += [*(f"#define {name} {name}{suffix}\n" for name in names), source, *(f"#undef {n}\n" for n in names)]
    return "".join(parts), suffixes


def _contained(code: Code, macros: set[str]) -> str:
    """The variant, leaving no macro behind."""
    return f"{code.define_lines}#line 1\n{code.text}\n\n" + "".join(f"#undef {name}\n" for name in sorted(macros))


def _file_scope_names(together: Code) -> set[str]:
    """One parse serves all variants: clang complains of each name that is defined again, but goes on.

    It is done in this process, which is about to hand the same text to the driver's compiler.
    """
    try:
        together.check_length()
        declarations = parse(together.text, together.options, bodies=False).declarations
    except NotUnderstood:
        return set()
    inner = [node for tag in declarations if tag.kind in _TAGS for node in tag.grow()]
    named = [*declarations, *(node for node in inner if node.kind in (*_TAGS, Kind.ENUMERATOR))]
    return {node.name for node in named if node.name.isidentifier()}
