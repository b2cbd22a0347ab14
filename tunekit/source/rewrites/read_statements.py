"""Turns a kernel's body into statements of the model. It runs in the parser's process."""

import re
from collections import deque
from dataclasses import replace

from tunekit.source.c_types import Type
from tunekit.source.rewrites.model import Block, Counter, Effects, If, Loop, Plain, Statement, joined
from tunekit.source.rewrites.printing import operand
from tunekit.source.rewrites.read_expressions import Expressions, type_name
from tunekit.source.tree import LOOPS, Kind, Node

_DIRECTIVE = re.compile(rb"^(?:#|_Pragma).*", re.MULTILINE)
_NOT_A_HINT = re.compile(r"#undef|OPENCL|STDC|clang fp|float_control")
_SPECIFIERS = re.compile(rb"([\w\s]+?)\s*(?:\*[\w\s*]*)?")
_INT_BYTES = 4


class Statements:
    def __init__(self, text: bytes, body: Node, expressions: Expressions) -> None:
        self._text, self._expressions = text, expressions
        self._directives = deque(_DIRECTIVE.finditer(text, *body.extent))

    def block(self, node: Node) -> Block:
        if node.kind != Kind.BLOCK:
            return Block(tuple(self._read(node)))
        statements = [*self._directives_before(node.extent[0])]
        statements_within = [statement for child in node.children for statement in self._read(child)]
        return Block((*statements, *statements_within, *self._directives_before(node.extent[1])))

    def _directives_before(self, offset: int) -> list[Plain]:
        found = []
        while self._directives and self._directives[0].start() < offset:
            found.append(Plain(self._directives.popleft()[0].decode(), Effects()))
        return found

    def _read(self, node: Node) -> list[Statement]:
        start, attributes = node.extent[0], ""
        while node.kind == Kind.ATTRIBUTED:
            node = node.children[-1]
        if start < node.extent[0]:
            written = _DIRECTIVE.sub(b"", self._text[self._text.rfind(b"\n", 0, start) + 1 : node.extent[0]])
            attributes = written[written.find(b"__attribute") :].decode().strip() if b"__attribute" in written else ""
        before = self._directives_before(node.extent[0])
        hints = [line for line in before if node.kind in LOOPS and _is_hint(line)]
        hint = "\n".join(filter(None, [*(line.text for line in hints), attributes]))
        statements = self._bare(node, hint)
        self._directives_before(node.extent[1])  # These lie inside an expression, and stay in its text.
        return [*(line for line in before if line not in hints), *statements]

    def _bare(self, node: Node, hint: str) -> list[Statement]:
        if node.kind == Kind.BLOCK:
            return [self.block(node)]
        if node.kind == Kind.IF:
            test, then, *otherwise = node.children
            branches = self.block(then), self.block(otherwise[0]) if otherwise else Block()
            return [If(self._expressions.plain(test), *branches)]
        if node.kind in (Kind.FOR, Kind.WHILE):
            return [self._loop(node, hint)]
        line = self._text[self._text.rfind(b"\n", 0, node.extent[0]) + 1 : node.extent[0]]
        indent = "\n" + " " * (len(line) - len(line.lstrip()))
        plains = self._plain(node)
        return [replace(plain, text=f"{hint}\n{plain.text}".replace(indent, "\n").lstrip()) for plain in plains]

    def _plain(self, node: Node) -> list[Plain]:
        """A declaration of several variables becomes one for each, where that is simple."""
        start, end = node.extent
        end -= self._text[end - 1 : end] == b";"
        variables = node.children
        if node.kind != Kind.DECLARATION or not variables or any(each.kind != Kind.VARIABLE for each in variables):
            return [self._expressions.statement(node, (start, end))] if start < end else []
        if len(variables) == 1:
            return [self._expressions.statement(variables[0], (start, end))]
        specifiers = _SPECIFIERS.fullmatch(self._text, start, variables[0].name_offset)
        if not specifiers or b"__attribute" in self._text[start:end]:
            return [self._expressions.statement(node, (start, end))]
        commas = [self._text.index(b",", variable.extent[1]) for variable in variables[:-1]]
        extents = zip([specifiers.end(1), *(comma + 1 for comma in commas)], [*commas, end], strict=True)
        parts = map(self._expressions.statement, variables, extents)
        return [replace(part, text=f"{specifiers[1].decode()} {part.text}") for part in parts]

    def _loop(self, node: Node, hint: str) -> Loop:
        # libclang leaves out the empty parts of a `for`, so the semicolons tell which is which.
        parts: list[Node | None] = [None, None, None]
        place, done = int(node.kind == Kind.WHILE), node.extent[0]
        for child in node.children[:-1]:
            place += self._text.count(b";", done, child.extent[0])
            parts[place], done = child, child.extent[1] - (child.kind == Kind.DECLARATION)
        start, test, step = parts
        loop = Loop(
            starts=tuple(self._plain(start)) if start else (),
            test=self._expressions.plain(test) if test else None,
            steps=tuple(self._expressions.statement(part) for part in _between_commas(step)) if step else (),
            body=self.block(node.children[-1]),
            hint=hint,
        )
        return replace(loop, counter=self._counter(loop, start, test, step)) if start and test and step else loop

    def _counter(self, loop: Loop, start: Node, test: Node, step: Node) -> Counter | None:
        test, key = test.bare, loop.starts[0].assigns
        if len(loop.starts) != 1 or not key or test.operator not in ("<", "<=") or step.operator not in ("++", "+="):
            return None
        counter, limit = test.children[0].bare, test.children[1]
        for name in (counter, step.children[0]):
            if name.kind != Kind.NAME or self._expressions.keys.get(name.target) != key:
                return None
        first = counter.target.initializer if start.kind == Kind.DECLARATION else start.children[1]
        stride = 1 if step.operator == "++" else step.children[1].constant
        if not first or first.kind == Kind.INITIALIZER_LIST or start.kind == Kind.COMPOUND_ASSIGNMENT:
            return None
        if not (counter.type.is_integer and limit.type.is_integer and counter.type.bytes >= _INT_BYTES):
            return None
        begin, bound, spelled = self._expressions.plain(first), self._expressions.plain(limit), type_name(counter.type)
        ends, changed = joined([begin.effects, bound.effects]), loop.body.effects.writes
        if not ends.is_pure or ends.reads & {key, *changed} or key in changed or loop.steps[0].effects.writes != {key}:
            return None
        if not isinstance(stride, int) or stride < 1 or not spelled:
            return None
        begin, bound = _converted(begin, first, counter.type), _converted(bound, limit, limit.type)
        is_signed = counter.type.kind == limit.type.kind == "signed"
        return Counter(key, spelled, begin, test.operator, bound, stride, is_signed)


def _converted(plain: Plain, node: Node, to: Type) -> Plain:
    """With the conversion that its place implies written out, so that it can be used elsewhere."""
    return plain if node.bare.type.dtype == to.dtype else replace(plain, text=f"({type_name(to)}){operand(plain.text)}")


def _is_hint(directive: Plain) -> bool:
    return not _NOT_A_HINT.search(directive.text)


def _between_commas(node: Node) -> list[Node]:
    return [*_between_commas(node.children[0]), node.children[1]] if node.operator == "," else [node]
