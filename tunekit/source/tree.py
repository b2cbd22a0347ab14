"""The syntax tree of one declaration. Only its shape is copied from libclang; all else is asked for when needed."""

from collections.abc import Iterator
from enum import IntEnum

from tunekit.source import libclang
from tunekit.source.c_types import Type, read_type
from tunekit.source.libclang import Cursor, clang


class Kind(IntEnum):
    """The values of libclang's CXCursorKind that OpenCL C can produce and tunekit tells apart."""

    STRUCT = 2
    UNION = 3
    ENUM = 5
    ENUMERATOR = 7
    FUNCTION = 8
    VARIABLE = 9
    PARAMETER = 10
    TYPEDEF = 20
    IMPLICIT = 100
    """A conversion or a load, but also a vector's components and `as_type`: libclang does not say which."""
    NAME = 101
    MEMBER = 102
    CALL = 103
    BLOCK_LITERAL = 105
    INTEGER = 106
    STRING = 109
    CHARACTER = 110
    PARENTHESES = 111
    UNARY = 112
    SUBSCRIPT = 113
    BINARY = 114
    COMPOUND_ASSIGNMENT = 115
    CONDITIONAL = 116
    CAST = 117
    COMPOUND_LITERAL = 118
    INITIALIZER_LIST = 119
    STATEMENT_EXPRESSION = 121
    GENERIC = 122
    SIZEOF = 136
    ATTRIBUTED = 200
    """A statement with `#pragma unroll` or an attribute before it."""
    LABEL = 201
    BLOCK = 202
    CASE = 203
    DEFAULT = 204
    IF = 205
    SWITCH = 206
    WHILE = 207
    DO = 208
    FOR = 209
    CONTINUE = 212
    BREAK = 213
    RETURN = 214
    ASM = 215
    DECLARATION = 231


CONVERSIONS = (Kind.PARENTHESES, Kind.IMPLICIT, Kind.CAST)
LITERALS = (Kind.INTEGER, Kind.CHARACTER, Kind.SIZEOF)
LOOPS = (Kind.FOR, Kind.WHILE, Kind.DO)

_EXPRESSIONS = range(100, 200)
_EXPRESSIONS_AND_STATEMENTS = range(100, 300)
_REFERENCES = range(40, 100)
_ATTRIBUTES = range(400, 500)
_EVALUATED_INTEGER, _EVALUATED_STRING = 1, 4
_TRANSPARENT = (Kind.PARENTHESES, Kind.IMPLICIT)
_MAY_BE_ARRAYS = (Kind.VARIABLE, Kind.MEMBER, Kind.SUBSCRIPT, Kind.STRING, Kind.COMPOUND_LITERAL, Kind.INITIALIZER_LIST)


class Unit:
    """Owns libclang's memory for one parse, which lives as long as any of its nodes."""

    def __init__(self, handle: int) -> None:
        self.handle = handle
        self.types: dict[int, Type] = {}
        self.declarations: dict[int, Node] = {}
        self._dispose = clang.disposeTranslationUnit

    def __del__(self) -> None:
        self._dispose(self.handle)

    def declaration(self, cursor: Cursor) -> "Node":
        """The one node of a declaration, so that nodes can be compared by identity."""
        if cursor.declaration not in self.declarations:
            self.declarations[cursor.declaration] = Node(self, cursor, None)
        return self.declarations[cursor.declaration]


class Node:
    __slots__ = ("_name", "_target", "_type", "children", "cursor", "kind", "parent", "unit")

    def __init__(self, unit: Unit, cursor: Cursor, parent: "Node | None") -> None:
        self.unit, self.cursor, self.parent = unit, cursor, parent
        self.kind: int = cursor.kind
        self.children: list[Node] = []
        self._name: str | None = None
        self._target: Node | None = None
        self._type: Type | None = None

    def grow(self) -> list["Node"]:
        """Fills in all that lies below a declaration at file scope, and lists it with parents before children."""
        unit, nodes, path, keys = self.unit, [], [self], [self.cursor.declaration]

        def take(cursor: Cursor, above: Cursor) -> None:
            kind = cursor.kind
            if kind in _REFERENCES:
                return
            key = above.statement if above.kind in _EXPRESSIONS_AND_STATEMENTS else above.declaration
            while keys[-1] != key:
                del keys[-1], path[-1]
            parent = path[-1]
            if kind in _EXPRESSIONS_AND_STATEMENTS:
                node = Node(unit, cursor, parent)
                keys.append(cursor.statement)
            elif kind in _ATTRIBUTES:
                node = Node(unit, cursor, parent)
                keys.append(0)
            else:
                node = unit.declaration(cursor)
                node.parent, node.children = parent, []
                keys.append(cursor.declaration)
            parent.children.append(node)
            path.append(node)
            nodes.append(node)

        self.children = []
        libclang.visit(self.cursor, take, deep=True)
        return nodes

    @property
    def name(self) -> str:
        if self._name is None:
            self._name = libclang.string(clang.getCursorSpelling(self.cursor))
        return self._name

    @property
    def target(self) -> "Node":
        """What a name or a member refers to: its definition, where it has one."""
        if self._target is None:
            cursor = clang.getCursorReferenced(self.cursor)
            known = self.unit.declarations.get(cursor.declaration)
            if known is None or known.parent is None or known.kind == Kind.FUNCTION:
                definition = clang.getCursorDefinition(cursor)
                found = definition.kind == cursor.kind
                known = self.unit.declaration(definition if found else clang.getCanonicalCursor(cursor))
            self._target = known
        return self._target

    @property
    def type(self) -> Type:
        if self._type is None:
            raw, types = clang.getCursorType(self.cursor), self.unit.types
            found = types.get(raw.identity) or types.setdefault(raw.identity, read_type(raw))
            # libclang gives a parameter that is written as an array that type, and so every expression made from it.
            self._type = found.decayed() if found.kind == "array" and not self._may_be_array() else found
        return self._type

    def _may_be_array(self) -> bool:
        if self.kind == Kind.NAME:
            return self.target.kind == Kind.VARIABLE
        if self.kind == Kind.PARENTHESES:
            return self.children[0].type.kind == "array"
        return self.kind in _MAY_BE_ARRAYS or self.operator == "*"

    @property
    def operator(self) -> str:
        """Such as "+=". It is empty for a node that is no operator."""
        if self.kind == Kind.UNARY:
            return libclang.string(clang.getUnaryOperatorKindSpelling(clang.getCursorUnaryOperatorKind(self.cursor)))
        if self.kind in (Kind.BINARY, Kind.COMPOUND_ASSIGNMENT):
            return libclang.string(clang.getBinaryOperatorKindSpelling(clang.getCursorBinaryOperatorKind(self.cursor)))
        return ""

    @property
    def constant(self) -> int | bytes | None:
        """The integer or string that the compiler can work out for an expression, or for a variable's first value."""
        result = clang.Cursor_Evaluate(self.cursor)
        if not result:
            return None
        kind, value = clang.EvalResult_getKind(result), None
        if kind == _EVALUATED_INTEGER:
            value = clang.EvalResult_getAsLongLong(result)
        elif kind == _EVALUATED_STRING:
            value = clang.EvalResult_getAsStr(result)
        clang.EvalResult_dispose(result)
        return value

    @property
    def extent(self) -> tuple[int, int]:
        """Its first byte and the byte after its last. These are exact only where no macro made it."""
        extent = clang.getCursorExtent(self.cursor)
        return libclang.offset(clang.getRangeStart(extent)), libclang.offset(clang.getRangeEnd(extent))

    @property
    def name_offset(self) -> int:
        """Where a declaration's name begins."""
        return libclang.offset(clang.getCursorLocation(self.cursor))

    @property
    def is_expression(self) -> bool:
        return self.kind in _EXPRESSIONS

    @property
    def bare(self) -> "Node":
        """The expression without the parentheses and the implicit conversions around it."""
        node = self
        while node.kind in _TRANSPARENT and len(node.children) == 1:
            inner = node.children[0]
            if node.kind == Kind.IMPLICIT and inner.type.kind == "vector" and node.type[:2] != inner.type[:2]:
                break  # It picks components.
            node = inner
        return node

    @property
    def initializer(self) -> "Node | None":
        """Of a variable. Its other children are the sizes of arrays and the operands of `typeof`."""
        statement = clang.Cursor_getVarDeclInitializer(self.cursor).statement
        given = [child for child in self.children if child.is_expression]
        return given[-1] if statement and given else None

    @property
    def parameters(self) -> list["Node"]:
        return [child for child in self.children if child.kind == Kind.PARAMETER]

    @property
    def body(self) -> "Node | None":
        return next((child for child in self.children if child.kind == Kind.BLOCK), None)

    @property
    def callee(self) -> "Node | None":
        """The function that a call names. None for a call of a block."""
        name = self.children[0]
        while name.kind in _TRANSPARENT and name.children:
            name = name.children[0]
        return name.target if name.kind == Kind.NAME and name.target.kind == Kind.FUNCTION else None

    @property
    def arguments(self) -> list["Node"]:
        return self.children[1:]

    def ancestors(self) -> Iterator["Node"]:
        node = self.parent
        while node:
            yield node
            node = node.parent

    def walk(self) -> Iterator["Node"]:
        """This node and all below it, with parents before children."""
        pending = [self]
        while pending:
            yield (node := pending.pop())
            pending += reversed(node.children)
