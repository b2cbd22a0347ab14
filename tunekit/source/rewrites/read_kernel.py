"""Makes the model of a kernel. It runs in the parser's process."""

import re
from collections.abc import Mapping
from dataclasses import replace

from tunekit.source.code import Code, NotUnderstood
from tunekit.source.directives import words
from tunekit.source.edits import Edits, Extent
from tunekit.source.facts import KernelFacts
from tunekit.source.normal_form import NormalForm
from tunekit.source.parameters import Parameters
from tunekit.source.rewrites.interface import AXES
from tunekit.source.rewrites.model import HELPER_LOOP, IDS, Block, Kernel, Parameter, Plain, fill, slot, walk
from tunekit.source.rewrites.printing import Namer
from tunekit.source.rewrites.read_expressions import RANGE_QUESTION, Expressions, mark_question, question
from tunekit.source.rewrites.read_statements import Statements
from tunekit.source.tree import LOOPS, Kind, Node

_UNSTRUCTURED = (Kind.LABEL, Kind.TYPEDEF, Kind.STRUCT, Kind.UNION, Kind.ENUM, Kind.STATEMENT_EXPRESSION)
_DEEPEST = 64
"""The rewrites recurse over statements, in a process whose stack is not theirs to use up."""
_OWN_NAME = {"__func__", "__FUNCTION__", "__PRETTY_FUNCTION__"}
_UNDEFINITIONS = re.compile(r"(?:#undef .*\n)*")
"""A normal form begins with those of the options' macros."""
_PICKER = """size_t %s(uint axis, size_t x, size_t y, size_t z, size_t beyond) {
    return axis == 0 ? x : axis == 1 ? y : axis == 2 ? z : beyond;
}
"""


def read_kernel(code: Code, name: str, facts: KernelFacts) -> Kernel:
    return _Reader(NormalForm(code, [name]), facts).read()


class _Reader:
    def __init__(self, form: NormalForm, facts: KernelFacts) -> None:
        self._form, self._facts, self._reach, self._text = form, facts, form.reach, form.program.text
        self._kernel = form.reach.kernels[0]
        assert self._kernel.body
        self._body = self._kernel.body
        self._functions = [node for node in form.program.declarations if node.kind == Kind.FUNCTION]
        self._words = frozenset(words(self._text.decode()))
        self._namer = Namer(self._words)

    def read(self) -> Kernel:
        self._check_uncalled()
        if _depth(self._body) > _DEEPEST:
            raise NotUnderstood("its statements are too deeply nested")
        kernel, asking = self._model({}, None), self._asking()
        tables = [node for node in self._body.walk() if node.kind == Kind.VARIABLE and _is_table(node)]
        if why := self._immovable(kernel, asking, tables):
            return replace(kernel, immovable=why)
        copies = {function: self._namer.new(f"{function.name}_at") for function in asking}
        functions = (function for function in self._reach.calls if RANGE_QUESTION.fullmatch(function.name))
        odd = [call for function in functions for call in self._reach.calls[function] if not question(call)]
        picker = self._namer.new("pick_axis")
        movable = self._model(copies, picker) if copies or odd else kernel
        if any(call.arguments for call in odd):
            before = _UNDEFINITIONS.sub(lambda found: found[0] + _PICKER % picker, movable.before, count=1)
            movable = replace(movable, before=before)
        return replace(kernel, movable=self._without_tables(movable, tables) if tables else movable)

    def _check_uncalled(self) -> None:
        name = self._kernel.name
        for function in self._functions:
            if function.name != name and name in words(self._slice(function.extent)):
                nodes = self._form.program.nodes(function)
                if any(node.kind == Kind.NAME and node.target is self._kernel for node in nodes):
                    raise NotUnderstood(f"{function.name} calls it")

    def _asking(self) -> list[Node]:
        """The helpers that ask about the range, themselves or through others."""
        found = [f for f in self._reach.calls if f not in self._reach.functions and RANGE_QUESTION.fullmatch(f.name)]
        for function in found:
            for call in self._reach.calls[function]:
                if (caller := [*call.ancestors()][-1]) not in found:
                    found.append(caller)
        return [function for function in self._reach.functions if function in found and function is not self._kernel]

    def _looping_helpers(self) -> frozenset[str]:
        reached = self._reach.functions
        takers = [f for f in reached if f is not self._kernel and any(p.type.is_integer for p in f.parameters)]
        found = [function for function in takers if any(node.kind in LOOPS for node in reached[function])]
        for function in found:
            callers = {[*call.ancestors()][-1] for call in self._reach.calls.get(function, ())}
            found += [taker for taker in takers if taker in callers and taker not in found]
        return frozenset(function.name for function in found)

    def _immovable(self, kernel: Kernel, asking: list[Node], tables: list[Node]) -> str | None:
        facts = self._facts
        if use := facts.group_use or facts.side_effect or next(iter(facts.variables), None):
            return f"it uses {use}"
        if kernel.is_pinned:
            return "it requires a group size"
        if any(words(self._slice(function.extent)) & _OWN_NAME for function in (self._kernel, *asking)):
            return "it uses a function's name"
        if any(node.kind == Kind.FUNCTION for nodes in self._reach.functions.values() for node in nodes):
            return "it declares a function inside another"
        if any(words(self._slice(function.extent)) & {"kernel", "__kernel"} for function in asking):
            return "it calls a kernel that asks about the range"
        named = (node.target for table in tables for node in table.walk() if node.kind == Kind.NAME)
        is_tied = any(node in self._expressions.keys and node not in tables for node in named)
        if tables and (is_tied or not kernel.is_structured or any(t.parent not in self._body.children for t in tables)):
            return "it declares constant memory that cannot leave it"
        return None

    def _model(self, copies: Mapping[Node, str], picker: str | None) -> Kernel:
        kernel, nodes = self._kernel, self._reach.functions[self._kernel]
        expressions = self._expressions = Expressions(self._text, self._reach, copies, picker)
        body = Statements(self._text, self._body, expressions).block(self._body)
        (start, end), around = self._lines(kernel), self._surroundings(copies, picker)
        opening, closing = Parameters(self._form).list_of(kernel)
        headings = [node for node in self._functions if node.name == kernel.name]
        said = words(" ".join(self._slice(self._lines(node)).partition("{")[0] for node in headings))
        reached = (node for nodes in self._reach.functions.values() for node in nodes)
        return Kernel(
            name=kernel.name,
            facts=self._facts,
            before=around.text((0, start)),
            head=self._slice((start, opening - 1)),
            parameters=tuple(map(self._parameter, kernel.parameters, self._parameter_extents(opening, closing))),
            tail=self._slice((closing + 1, self._body.extent[0])).rstrip(),
            body=body,
            after=around.text((end, len(self._text))),
            words=self._words | set(copies.values()) | {picker or ""},
            has_prototype=len(headings) > 1,
            is_pinned=any("reqd_work_group_size" in word for word in said),
            loads_pointers=any(map(_is_shared_pointer, reached)),
            is_structured=not any(node.kind in _UNSTRUCTURED for node in nodes)
            and not any(isinstance(each, Plain) and each.is_directive for each in walk(body))
            and not any("typeof" in word for word in words(self._slice(kernel.extent))),
            looping_helpers=self._looping_helpers(),
            immovable=None,
        )

    def _parameter_extents(self, opening: int, closing: int) -> list[Extent]:
        commas = [self._text.rindex(b",", 0, node.extent[0]) for node in self._kernel.parameters[1:]]
        return list(zip([opening, *(comma + 1 for comma in commas)], [*commas, closing], strict=True))

    def _parameter(self, node: Node, extent: Extent) -> Parameter:
        expressions, space = self._expressions, node.type.pointee.space if node.type.kind == "pointer" else None
        above = [use.parent and use.parent.parent for use in self._reach.uses[node]]
        only_indexed = all(each and expressions.element(each, each) for each in above)
        return Parameter(expressions.keys[node], expressions.text([node], extent).strip(), space, only_indexed)

    def _surroundings(self, copies: Mapping[Node, str], picker: str | None) -> Edits:
        """The rest of the program. Other kernels may need the helpers as they are, so copies take the ids."""
        around, edits = Edits(self._text), Edits(self._text)
        self._form.edits = edits
        ids, parameters = [self._namer.new(f"id_{axis}") for axis in AXES], Parameters(self._form)
        for function, nodes in self._reach.functions.items():
            if function in copies:
                parameters.add(function, ", ".join(f"size_t {name}" for name in ids), lambda _: ", ".join(ids))
            for node in nodes if function is not self._kernel else ():
                if node.kind == Kind.CALL and function in copies:
                    mark_question(node, edits, picker)
                elif node.kind == Kind.NAME and node.target in copies:
                    edits.replace(node.extent, copies[node.target])
                elif self._is_unhinted_innermost_loop(node):
                    (edits if function in copies else around).insert(node.extent[0], slot(HELPER_LOOP))
        for heading in (node for node in self._functions if node.target in copies):
            edits.replace((heading.name_offset, heading.name_offset + len(heading.name)), copies[heading.target])
            copy = edits.text(self._lines(heading))
            for key, name in zip(IDS, ids, strict=True):
                copy = copy.replace(slot(key), name)
            around.wrap(self._lines(heading), "", copy)
        return around

    def _is_unhinted_innermost_loop(self, node: Node) -> bool:
        if node.kind not in LOOPS or (node.parent and node.parent.kind == Kind.ATTRIBUTED):
            return False
        starts_line = not self._text[self._lines(node)[0] : node.extent[0]].strip()
        return starts_line and sum(inner.kind in LOOPS for inner in node.walk()) == 1

    def _without_tables(self, kernel: Kernel, tables: list[Node]) -> Kernel:
        """Only a kernel may declare constant memory in its body, so that goes to file scope."""
        names = {self._expressions.keys[table]: self._namer.new(f"{kernel.name}_{table.name}") for table in tables}
        moved = [
            each for each in kernel.body.statements if isinstance(each, Plain) and each.effects.writes & set(names)
        ]
        return replace(
            kernel,
            before=kernel.before + "".join(f"{fill(each.text, names)};\n" for each in moved),
            body=Block(tuple(each for each in kernel.body.statements if each not in moved)),
            words=kernel.words | set(names.values()),
            renamed=tuple(names.items()),
        )

    def _lines(self, node: Node) -> Extent:
        start, end = node.extent
        return self._text.rfind(b"\n", 0, start) + 1, self._text.index(b"\n", end) + 1

    def _slice(self, extent: Extent) -> str:
        return self._text[slice(*extent)].decode()


def _depth(statement: Node) -> int:
    return 1 + max((_depth(child) for child in statement.children if not child.is_expression), default=0)


def _is_table(variable: Node) -> bool:
    return variable.type.space == "constant"


def _is_shared_pointer(node: Node) -> bool:
    if node.kind in (Kind.MEMBER, Kind.SUBSCRIPT, Kind.UNARY):
        return node.type.kind == "pointer" and node.type.space in ("global", "constant", "generic")
    is_cast = node.kind == Kind.CAST and node.type.kind == "pointer"
    return is_cast and node.children[-1].type.is_integer and node.children[-1].constant != 0
