"""Follows a pointer, an image or a variable to everything that reads or writes its memory."""

from enum import Flag, auto

from tunekit.source import builtin_functions as builtin
from tunekit.source.program import Reach
from tunekit.source.tree import CONVERSIONS, Kind, Node


class Effect(Flag):
    NONE = 0
    READ = auto()
    WRITE = auto()
    ANY = READ | WRITE


_HANDLES = ("pointer", "image", "pipe")


def place_of(node: Node) -> Node:
    """The largest expression that is still a part of the object that `node` denotes, or the value loaded from it.

    So from `s` it gives `s.a[i].x`. What happens to that expression is what happens to the object.
    """
    while parent := node.parent:
        kind = node.type.kind
        if parent.kind == Kind.IMPLICIT and kind == "array":
            if not (parent.parent and parent.parent.kind == Kind.SUBSCRIPT):
                break
            parent = parent.parent
        elif not (
            parent.kind == Kind.PARENTHESES
            or (parent.kind == Kind.MEMBER and kind == "structure")
            or (parent.kind in (Kind.IMPLICIT, Kind.SUBSCRIPT) and kind == "vector")
            or parent.operator == "__extension__"
        ):
            break
        node = parent
    return node


def address_from(place: Node) -> Node | None:
    """The pointer that is made from a `place_of`, if that is what becomes of it."""
    parent = place.parent
    taken = parent and (parent.kind == Kind.IMPLICIT if place.type.kind == "array" else parent.kind == Kind.UNARY)
    return parent if taken and parent and parent.operator in ("", "&") else None


def direct_effect(place: Node) -> Effect:
    """What is done to a `place_of` whose address is not taken."""
    parent = place.parent
    if parent is None or parent.kind == Kind.SIZEOF:
        return Effect.NONE
    if parent.children[0] is place:
        if (operator := parent.operator) == "=":
            return Effect.WRITE
        if parent.kind == Kind.COMPOUND_ASSIGNMENT or operator in ("++", "--"):
            return Effect.ANY
    # These two pass a place on unloaded, as `_Generic` and `__builtin_choose_expr` do.
    chosen = parent.kind == Kind.GENERIC or (parent.kind == Kind.IMPLICIT and len(parent.children) > 1)
    return Effect.ANY if chosen else Effect.READ


def effect_through(parameter: Node, reach: Reach) -> Effect:
    """What may be done to the memory that a pointer or an image refers to."""
    return _Follower(reach).follow([parameter], Effect.NONE)


def effect_on(variable: Node, reach: Reach) -> Effect:
    """What may be done to the variable itself."""
    follower, effect = _Follower(reach), Effect.NONE
    for name in reach.uses[variable]:
        effect |= follower.object(name)
    return follower.follow([], effect)


class _Follower:
    """It ignores the order of statements, and so errs only towards more effects."""

    def __init__(self, reach: Reach) -> None:
        self._reach = reach
        self._holders: list[Node] = []
        """Variables and parameters that may hold the pointer, and functions that may return it."""

    def follow(self, holders: list[Node], effect: Effect) -> Effect:
        self._holders += holders
        seen = set()
        while self._holders and effect != Effect.ANY:
            if (holder := self._holders.pop()) not in seen:
                seen.add(holder)
                for node in (self._reach.calls if holder.kind == Kind.FUNCTION else self._reach.uses)[holder]:
                    effect |= self._pointer(node)
        return effect

    def object(self, node: Node) -> Effect:
        place = place_of(node)
        address = address_from(place)
        return self._pointer(address) if address else direct_effect(place)

    def _pointer(self, node: Node) -> Effect:
        """The effect of all that is done with the value of `node`."""
        while parent := node.parent:
            kind, operator = parent.kind, parent.operator
            if kind in (Kind.SUBSCRIPT, Kind.MEMBER) or (kind == Kind.UNARY and operator == "*"):
                return self.object(parent)
            if kind == Kind.CALL:
                return self._argument(parent, parent.arguments.index(node))
            if kind == Kind.VARIABLE:
                return self._store(parent)
            if kind == Kind.RETURN:
                self._holders.append([*parent.ancestors()][-1])
                return Effect.NONE
            if not parent.is_expression:
                is_result = any(above.kind == Kind.STATEMENT_EXPRESSION for above in node.ancestors())
                return Effect.ANY if is_result else Effect.NONE
            if kind == Kind.SIZEOF or (kind == Kind.CONDITIONAL and parent.children[0] is node):
                return Effect.NONE
            if kind == Kind.UNARY and operator == "&":
                return Effect.ANY
            if operator == "=" and parent.children[1] is node:
                left = parent.children[0].bare
                if left.kind != Kind.NAME or self._store(left.target):
                    return Effect.ANY
            elif not operator and kind not in CONVERSIONS and kind != Kind.CONDITIONAL:
                return Effect.ANY
            elif parent.type.kind not in _HANDLES:  # A comparison is harmless, but an integer can be a pointer again.
                return Effect.NONE if operator or parent.type.kind in ("bool", "void") else Effect.ANY
            node = parent
        return Effect.ANY

    def _store(self, variable: Node) -> Effect:
        if variable.type.kind not in _HANDLES or variable.type.space not in ("private", None):
            return Effect.ANY
        self._holders.append(variable)
        return Effect.NONE

    def _argument(self, call: Node, index: int) -> Effect:
        callee = call.callee
        assert callee
        if callee in self._reach.functions:
            return self._store(callee.parameters[index]) if index < len(callee.parameters) else Effect.ANY
        if builtin.PURE.fullmatch(callee.name):
            return Effect.NONE
        if builtin.GROUP_COPY.fullmatch(callee.name):
            return Effect.READ if index else Effect.WRITE
        if builtin.READING.fullmatch(callee.name):
            return Effect.READ
        return Effect.WRITE if builtin.WRITING.fullmatch(callee.name) else Effect.ANY
