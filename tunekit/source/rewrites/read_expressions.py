"""Turns a piece of the syntax tree into text with slots, and finds what it does. It runs in the parser's process."""

import re
from collections.abc import Mapping
from dataclasses import replace

from tunekit.source import builtin_functions as builtin
from tunekit.source.c_types import Type
from tunekit.source.directives import STRING
from tunekit.source.edits import Edits, Extent
from tunekit.source.effects import Effect, address_from, direct_effect, place_of
from tunekit.source.origins import pointer_operand
from tunekit.source.program import Reach
from tunekit.source.rewrites.model import IDS, MARK, OFFSETS, OWN_MEMORY, SIZES, Effects, Element, Formula, Plain, slot
from tunekit.source.tree import CONVERSIONS, LITERALS, LOOPS, Kind, Node

RANGE_QUESTION = re.compile(r"get_global_(?:id|size|offset|linear_id)")
ALL_IDS = ", ".join(map(slot, IDS))

_STRING = re.compile(STRING)
_PER_AXIS = re.compile(r"get_global_(?:id|size|offset)|get_local_size")
_JUMPS = {Kind.BREAK: "break", Kind.CONTINUE: "continue", Kind.RETURN: "return"}
_ALWAYS_EVALUATING = (*CONVERSIONS, Kind.UNARY, Kind.BINARY, Kind.COMPOUND_ASSIGNMENT)
_DEEPEST_FORMULA = 24
_TYPE_NAMES = {
    "i1": "char",
    "i2": "short",
    "i4": "int",
    "i8": "long",
    "f4": "float",
    "f8": "double",
    "u1": "uchar",
    "u2": "ushort",
    "u4": "uint",
    "u8": "ulong",
}


def type_name(of: Type) -> str | None:
    """Of a number or a vector."""
    lane = _TYPE_NAMES.get(of.dtype or "")
    return f"{lane}{of.length}" if lane and of.kind == "vector" else lane


def mark_question(call: Node, edits: Edits, picker: str | None) -> None:
    """Puts slots in place of a call that asks about the range. `picker` names a function that chooses by axis."""
    name = call.callee.name if call.callee and not call.callee.body else ""
    if key := question(call):
        edits.replace(call.extent, slot(key))
    elif picker and name == "get_global_linear_id":
        x, y, z = (f"({slot(IDS[axis])} - {slot(OFFSETS[axis])})" for axis in range(3))
        edits.replace(call.extent, f"(({z} * {slot(SIZES[1])} + {y}) * {slot(SIZES[0])} + {x})")
    elif picker and RANGE_QUESTION.fullmatch(name):
        answers = "".join(f", {slot(f'{name}({axis})')}" for axis in range(3))
        edits.replace(call.children[0].extent, picker)
        edits.insert(call.extent[1] - 1, f"{answers}, {int(name == 'get_global_size')}")


def question(call: Node) -> str | None:
    """The key of a call that asks about one axis, which is written as a number."""
    if not call.callee or call.callee.body or not _PER_AXIS.fullmatch(call.callee.name):
        return None
    axis = call.arguments[0]
    is_literal = not any(node.kind in (Kind.NAME, Kind.CALL) for node in axis.walk())
    return f"{call.callee.name}({axis.constant})" if is_literal and axis.constant in (0, 1, 2) else None


class Expressions:
    def __init__(self, text: bytes, reach: Reach, copies: Mapping[Node, str], picker: str | None) -> None:
        """`copies` names the helpers' copies that take the ids as arguments."""
        self._text, self._reach, self._copies, self._picker = text, reach, copies, picker
        nodes = reach.functions[reach.kernels[0]]
        variables = (node for node in nodes if node.kind in (Kind.VARIABLE, Kind.PARAMETER))
        self.keys = {node: f"{node.name}#{number}" for number, node in enumerate(variables)}
        changeable = (node for node in self.keys if node.type.space != "constant")
        self.escaped = {node for node in changeable if any(address_from(place_of(use)) for use in reach.uses[node])}
        """The variables whose address is taken."""
        self._helpers: dict[Node, Effect] = {}

    def text(self, nodes: list[Node], extent: Extent) -> str:
        edits, marked = Edits(self._text), set()
        for node in nodes:
            if node.kind == Kind.CALL and node.callee and node.callee in self._copies:
                edits.replace(node.children[0].extent, self._copies[node.callee])
                edits.insert(node.extent[1] - 1, f", {ALL_IDS}" if node.arguments else ALL_IDS)
            elif node.kind == Kind.CALL:
                mark_question(node, edits, self._picker)
            elif (variable := node.target if node.kind == Kind.NAME else node) in self.keys:
                start = node.name_offset
                if start not in marked:  # The operand of `typeof` lies below each variable that shares it.
                    marked.add(start)
                    edits.replace((start, start + len(variable.name.encode())), slot(self.keys[variable]))
        text = edits.text(extent)
        # libclang ends `(float4)(0)` before its last parenthesis.
        code = _STRING.sub("", text)
        return text + ")" * (code.count("(") - code.count(")"))

    def plain(self, node: Node, extent: Extent | None = None) -> Plain:
        nodes = list(node.walk())
        text = self.text(nodes, extent or node.extent).strip()
        elements = tuple(filter(None, (self.element(inner, node) for inner in nodes)))
        return Plain(text, self._effects(nodes, text), self._formula(node), elements=elements)

    def statement(self, node: Node, extent: Extent | None = None) -> Plain:
        """For code whose value is not used: it may be an assignment, or the declaration of one variable."""
        plain, operator = replace(self.plain(node, extent), formula=None), node.operator
        if node.kind == Kind.VARIABLE:
            return self._assigning(replace(plain, declares=True), node, self._formula(node.initializer))
        if operator != "=" and node.kind != Kind.COMPOUND_ASSIGNMENT:
            return replace(plain, declares=node.kind == Kind.DECLARATION)
        left, right = node.children
        if left.kind == Kind.NAME:
            value = self._formula(right)
            value = value if operator == "=" else (operator[:-1], self._formula(left), value)
            return self._assigning(plain, left.target, value)
        element = self.element(left, node)
        return replace(plain, store=(element, operator, self.plain(right))) if element else plain

    def _assigning(self, plain: Plain, variable: Node, value: Formula) -> Plain:
        is_followed = variable in self.keys and variable not in self.escaped
        return replace(plain, assigns=self.keys[variable], formula=value) if is_followed else plain

    def element(self, node: Node, root: Node) -> Element | None:
        if node.kind != Kind.SUBSCRIPT or node.type.space not in ("global", "constant"):
            return None
        name, spelled, place = node.children[0].bare, type_name(node.type), place_of(node)
        if name.kind != Kind.NAME or name.target not in self.keys or not spelled or address_from(place):
            return None
        if name.type.kind != "pointer" or name.extent[0] != node.extent[0]:
            return None
        inner, above, is_certain = list(node.children[1].walk()), node, True
        while above is not root and above.parent:
            above = above.parent
            is_certain &= above.kind in (*_ALWAYS_EVALUATING, Kind.VARIABLE) and above.operator not in ("&&", "||")
        text = self.text(list(node.walk()), node.extent)
        is_written = place is node and Effect.WRITE in direct_effect(place)
        index, formula = self._effects(inner, text), self._formula(node.children[1])
        return Element(self.keys[name.target], text, spelled, index, formula, is_written, is_certain)

    def _effects(self, nodes: list[Node], text: str) -> Effects:
        reads, writes, jumps, memory, is_own = set(text.split(MARK)[1::2]), set(), set(), Effect.NONE, False
        for node in nodes:
            if (variable := node.target if node.kind == Kind.NAME else node) in self.keys:
                is_own |= variable in self.escaped
                if node is variable or variable in self.escaped or Effect.WRITE in direct_effect(place_of(node)):
                    writes.add(self.keys[variable])
            elif node.kind in _JUMPS:
                catching = () if node.kind == Kind.RETURN else LOOPS + (Kind.SWITCH,) * (node.kind == Kind.BREAK)
                if not any(above.kind in catching and above in nodes for above in node.ancestors()):
                    jumps.add(_JUMPS[Kind(node.kind)])
            elif node.kind == Kind.COMPOUND_LITERAL:
                is_own |= address_from(place_of(node)) is not None
            else:
                memory |= self._memory_effect(node)
        stores = Effect.WRITE in memory
        reads |= {OWN_MEMORY} if is_own or stores else set()
        return Effects(frozenset(reads), frozenset(writes), frozenset(jumps), is_own or bool(memory), stores)

    def _memory_effect(self, node: Node) -> Effect:
        """A write to private memory counts as a read: it is undone when the work-item starts again."""
        if node.kind == Kind.CALL and node.callee:
            return self._call_effect(node, node.callee)
        if node.kind == Kind.NAME and node.target.kind == Kind.VARIABLE and node.type.space == "global":
            return direct_effect(place_of(node))
        is_access = node.kind in (Kind.SUBSCRIPT, Kind.MEMBER) or (node.kind == Kind.UNARY and node.operator == "*")
        if not is_access or not (pointer := pointer_operand(node)) or address_from(place := place_of(node)):
            return Effect.NONE
        return Effect.READ if pointer.type.pointee.space == "private" else direct_effect(place)

    def _call_effect(self, call: Node, callee: Node) -> Effect:
        if callee in self._reach.functions:
            if callee not in self._helpers:
                self._helpers[callee] = Effect.NONE
                for node in self._reach.functions[callee]:
                    self._helpers[callee] |= self._memory_effect(node)
            return self._helpers[callee]
        if builtin.PURE.fullmatch(callee.name):
            return Effect.NONE
        is_private = any(argument.type.pointee.space == "private" for argument in call.arguments[-1:])
        is_private = is_private and call.arguments[-1].type.kind == "pointer"
        is_harmless = builtin.READING.fullmatch(callee.name) or (builtin.WRITING.fullmatch(callee.name) and is_private)
        return Effect.READ if is_harmless else Effect.ANY

    def _formula(self, node: Node | None, depth: int = 0) -> Formula:
        if not node or not node.is_expression or depth > _DEEPEST_FORMULA:
            return None
        if not (node.type.is_integer or node.type.kind == "bool"):
            return None
        if node.kind == Kind.NAME and node.target in self.keys:
            return None if node.target in self.escaped else self.keys[node.target]
        if node.kind in (*LITERALS, Kind.NAME):
            return value if isinstance(value := node.constant, int) else None
        if node.kind == Kind.CALL and node.callee:
            if node.callee.body:  # The source's own function may have a builtin's name.
                return None
            operands = (self._formula(argument, depth + 1) for argument in node.arguments)
            return question(node) or (node.callee.name, *operands)
        if node.kind in CONVERSIONS and node.children:
            return self._formula(node.children[-1], depth + (node.kind == Kind.CAST))
        operator = "?" if node.kind == Kind.CONDITIONAL else node.operator
        return (operator, *(self._formula(child, depth + 1) for child in node.children)) if operator else None
