"""Packs several variants of a source into one program, as much of a small build is fixed cost."""

import re
from collections.abc import Sequence
from functools import lru_cache

from tunekit.space.plan import Build

_NOT_CODE = re.compile(r'//[^\n]*|/\*.*?\*/|"(?:\\.|[^"\\\n])*"|^[ \t]*#(?:\\\n|[^\n])*', re.DOTALL | re.MULTILINE)
_DECLARED = re.compile(r"\b(?:struct|union|enum)\s+(\w+)\s*\{|\b([A-Za-z_]\w*)\s*[(;=\[]")
_DEFINED = re.compile(r"^[ \t]*#[ \t]*define[ \t]+(\w+)", re.MULTILINE)


def can_pack(build: Build) -> bool:
    """Not where a header or a pragma could carry state from one variant into the next."""
    unsafe = re.search(r"#[ \t]*(include|pragma[ \t]+(?!unroll|nounroll|OPENCL EXTENSION \w+ *: *enable))", build.text)
    return not unsafe and not any(option.startswith("-D") for option in build.options)


def pack(builds: Sequence[Build]) -> tuple[str, list[str]]:
    """One source, and the suffix that each variant's file-scope names were given.

    A name that this misses is defined twice, so the build fails and the variants are built one by one.
    """
    parts, suffixes = [], [f"_tk{index}" for index in range(len(builds))]
    for build, suffix in zip(builds, suffixes, strict=True):
        macros = {*_DEFINED.findall(build.text), *dict(build.macros)}
        names = sorted({*_file_scope_names(build.text), *build.kernels} - macros)
        parts += [f"#define {name} {name}{suffix}" for name in names]
        parts += [build.source, *(f"#undef {name}" for name in sorted({*names, *macros}))]
    return "\n".join(parts), suffixes


@lru_cache(maxsize=16)
def _file_scope_names(text: str) -> frozenset[str]:
    outer, depth = [], 0
    for piece in re.split(r"([(){}])", _NOT_CODE.sub(" ", text)):
        depth -= piece in (")", "}")
        if depth == 0:
            outer.append(piece)
        depth += piece in ("(", "{")
    code = re.sub(r"=[^;]*;", "=;", "".join(outer))
    return frozenset(name for found in _DECLARED.findall(code) for name in found if name and not name.startswith("__"))
