"""Reads from a kernel's source whether it can tell its work-groups apart, and whether it has side effects."""

import re
from collections import defaultdict
from collections.abc import Iterable
from functools import lru_cache

from tunekit.source.text import identifiers

_GROUP_AWARE = re.compile(
    r"get_(enqueued_)?local_\w+|get_group_id|get_num_groups|barrier|(?!reqd_|work_group_size_hint)\w*(work|sub)_group\w*"
    r"|(__)?local|_*asm_*|include|get_|__builtin_(amdgcn|IB)_\w+|__nvvm_\w+"
)
_SIDE_EFFECTS = re.compile(r"printf|enqueue_kernel|(read|write)_pipe")
_INERT = re.compile(r"""//[^\n]*|/\*.*?\*/|"(?:\\.|[^"\\\n])*"|'(?:\\.|[^'\\\n])'""", re.DOTALL)
_DEFINE = re.compile(r"^[ \t]*#[ \t]*define[ \t]+(\w+)(.*)", re.MULTILINE)
_DIRECTIVE = re.compile(r"^[ \t]*#[ \t]*(?!include).*", re.MULTILINE)


def group_word(text: str, kernel: str, options: Iterable[str] = ()) -> str | None:
    """A word through which the kernel's result could depend on the local size, such as `get_local_id`."""
    return _find(_GROUP_AWARE, text, kernel, options)


def side_effect(text: str, kernel: str, options: Iterable[str] = ()) -> str | None:
    """A word through which the kernel acts on more than its buffers, such as `printf`."""
    return _find(_SIDE_EFFECTS, text, kernel, options)


def _find(pattern: re.Pattern[str], text: str, kernel: str, options: Iterable[str]) -> str | None:
    return max(filter(pattern.fullmatch, _reached(text, kernel, " ".join(options))), default=None)


@lru_cache(maxsize=64)
def _reached(text: str, kernel: str, options: str) -> frozenset[str]:
    """The words of the kernel and of the functions and macros that it uses. In any doubt, all the words."""
    text = _INERT.sub(" ", text.replace("\\\n", ""))
    given = identifiers(options.replace("-D", " "))
    bodies: dict[str, list[str]] = defaultdict(list)
    for name, body in _DEFINE.findall(text):
        bodies[name].append(body)
    functions, rest = _split(_DIRECTIVE.sub("", text), {*bodies, *given})
    for name, body in functions:
        bodies[name].append(body)
    reached, pending = set[str](), {kernel, *given, *identifiers(rest)}
    sure = any(name == kernel for name, _ in functions)
    while pending and sure:
        reached |= pending
        used = " ".join(body for word in pending for body in bodies.get(word, ()))
        pending = identifiers(used) - reached
        # Pasting forms names that are written nowhere, but each begins with a piece that is.
        for piece in re.findall(r"(?<![#\w])(\w+)\s*##", used):
            is_argument = re.search(rf"[(,]\s*{piece}\s*[,)]", used) or piece in bodies
            starts = tuple(reached | pending) if is_argument else piece
            pending |= {name for name in bodies if name.startswith(starts)} - reached
    return frozenset(reached if sure else identifiers(text) | given)


def _split(code: str, macros: set[str]) -> tuple[list[tuple[str, str]], str]:
    """The functions by name, and all else. No function is found if the braces do not pair up."""
    functions, rest, depth, start, header = [], [], 0, 0, ""
    for mark in re.finditer(r"[{};]", code):
        if mark[0] == "{" and depth == 0:
            header = code[start : mark.start()]
        depth += {"{": 1, "}": -1, ";": 0}[mark[0]]
        if depth < 0:
            return [], code
        if depth == 0:
            piece, start = code[start : mark.end()], mark.end()
            called = re.findall(r"(\w+)\s*\(", re.sub(r"__attribute__\s*\(\(.*?\)\)", "", header, flags=re.DOTALL))
            if called and called[0] not in macros:
                functions.append((called[0], piece))
            else:
                rest.append(piece)
            header = ""
    return ([], code) if depth else (functions, " ".join([*rest, code[start:]]))
