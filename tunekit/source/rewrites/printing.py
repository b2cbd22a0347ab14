"""Writes statements of the model as indented OpenCL C, and finds names for what is new."""

import re
from collections.abc import Collection, Iterable

from tunekit.source.rewrites.model import MARK, Block, If, Loop, Plain, Require, Statement

INDENT = "    "
_OPERAND = re.compile(rf"\w+|{MARK}[^{MARK}]*{MARK}")
_CALLEE = re.compile(r"^\w+(?=\()")
_INT_RANGE = range(-(2**31) + 1, 2**31)


class Namer:
    def __init__(self, taken: Collection[str]) -> None:
        self._taken = taken
        self._given: dict[str, str] = {}
        self._used: set[str] = set()

    def new(self, wanted: str) -> str:
        """A name that the program does not have. The same wish gets the same name."""
        if wanted not in self._given:
            name = wanted
            while name in self._taken or name in self._used:
                name += "_"
            self._given[wanted] = name
            self._used.add(name)
        return self._given[wanted]


def operand(text: str) -> str:
    """In parentheses, unless it plainly needs none."""
    return text if _OPERAND.fullmatch(text) or _is_enclosed(_CALLEE.sub("", text)) else f"({text})"


def _is_enclosed(text: str) -> bool:
    depth = 0
    for character in text[:-1]:
        depth += (character == "(") - (character == ")")
        if depth == 0:
            return False
    return text[:1] == "(" and "'" not in text and '"' not in text


def literal(value: int) -> str:
    if value in _INT_RANGE:
        return str(value)
    if value == -(2**63):
        return "LONG_MIN"
    return f"{value}UL" if value >= 2**63 else f"{value}L"


def listed(items: Iterable[str]) -> str:
    """In words: "a, b and c"."""
    *others, last = items
    return f"{', '.join(others)} and {last}" if others else last


def function(heading: str, body: Block) -> str:
    return "\n".join(_braced(heading, body)) + "\n"


def lines(statement: Statement) -> list[str]:
    match statement:
        case Block():
            return _braced("", statement)
        case If(test, then, otherwise) if otherwise.statements and not then.statements:
            return _braced(f"if (!{operand(test.text)})", otherwise)
        case If(test, then, otherwise):
            first = _braced(f"if ({test.text})", then)
            if len(otherwise.statements) == 1 and isinstance(chained := otherwise.statements[0], If):
                opening, *rest = lines(chained)
                return [*first[:-1], f"}} else {opening}", *rest]
            return [*first[:-1], *_braced("} else", otherwise)] if otherwise.statements else first
        case Loop():
            return _loop(statement)
        case Require(test, outcome):
            failure = f"!{operand(test.text)}" if outcome else test.text
            return f"if ({failure}) return false;".split("\n")
    return (statement.text + ("" if statement.is_directive or statement.is_complete else ";")).split("\n")


def _braced(heading: str, block: Block) -> list[str]:
    inner = (line for statement in block.statements for line in lines(statement))
    return [f"{heading} {{".lstrip(), *(line if line[:1] == "#" else INDENT + line for line in inner), "}"]


def _loop(loop: Loop) -> list[str]:
    if len(loop.starts) > 1:
        return lines(Block((*loop.starts[:-1], Loop(loop.starts[-1:], loop.test, loop.steps, loop.body, loop.hint))))
    test = loop.test.text if loop.test else ""
    if test and not loop.starts and not loop.steps:
        heading = f"while ({test})"
    else:
        heading = f"for ({_commas(loop.starts)}; {test}; {_commas(loop.steps)})"
    return [*loop.hint.splitlines(), *_braced(heading, loop.body)]


def _commas(parts: Iterable[Plain]) -> str:
    return ", ".join(part.text for part in parts)
