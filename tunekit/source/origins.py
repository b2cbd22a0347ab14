"""Traces a pointer back to the local or private array that it was made from."""

from collections import defaultdict
from typing import NamedTuple

from tunekit.source import builtin_functions as builtin
from tunekit.source.effects import address_from, place_of
from tunekit.source.program import Reach
from tunekit.source.tree import CONVERSIONS, Kind, Node

_UNREPEATABLE = (Kind.SUBSCRIPT, Kind.COMPOUND_ASSIGNMENT, Kind.STATEMENT_EXPRESSION)


class Array(NamedTuple):
    expression: Node
    """It names the array, and can be repeated."""


class Holder(NamedTuple):
    """Whatever a pointer variable was last given."""

    variable: Node


class Choice(NamedTuple):
    condition: Node
    if_true: "Origin"
    if_false: "Origin"


Origin = Array | Holder | Choice | None


def is_checked_array(node: Node) -> bool:
    return node.type.kind == "array" and node.type.length > 0 and node.type.space not in ("global", "constant")


def decayed_array(pointer: Node) -> Node | None:
    """The array that stands for this pointer."""
    inner = pointer.children[0] if pointer.kind == Kind.IMPLICIT and pointer.children else pointer
    return inner if inner.type.kind == "array" else None


def pointer_operand(node: Node) -> Node | None:
    """Of a subscript, a sum, `*` or `->`."""
    return next((child for child in node.children if child.type.kind == "pointer"), None)


def is_repeatable(expression: Node) -> bool:
    """Whether evaluating it once more changes nothing, and reads through no pointer."""
    for node in expression.walk():
        if node.kind in _UNREPEATABLE or node.operator in ("=", "++", "--"):
            return False
        if node.kind in (Kind.MEMBER, Kind.UNARY) and pointer_operand(node):
            return False
        if node.kind == Kind.CALL and not (
            node.callee and not node.callee.body and builtin.PURE.fullmatch(node.callee.name)
        ):
            return False
    return True


def origin_of(pointer: Node | None) -> Origin:
    while pointer:
        operator = pointer.operator
        if array := decayed_array(pointer):
            return owner_of(array)
        if pointer.type.kind != "pointer":
            break
        if pointer.kind == Kind.NAME:
            return Holder(pointer.target)
        if operator == "&":
            return owner_of(pointer.children[0])
        if pointer.kind == Kind.CONDITIONAL and is_repeatable(pointer.children[0]):
            return Choice(pointer.children[0], *map(origin_of, pointer.children[1:]))
        if operator == "=" or pointer.kind == Kind.CAST or (pointer.kind in CONVERSIONS and len(pointer.children) == 1):
            pointer = pointer.children[-1]
        else:
            pointer = pointer_operand(pointer) if operator in ("+", "-", "+=", "-=", "++", "--") else None
    return None


def owner_of(place: Node) -> Origin:
    """The array that a place lies in. A row belongs to the whole array, so that a flat pointer may walk all of it."""
    if place.kind == Kind.PARENTHESES:
        return owner_of(place.children[0])
    if place.kind in (Kind.NAME, Kind.MEMBER) and is_checked_array(place) and _is_named(place):
        return Array(place)
    if place.kind == Kind.MEMBER and not pointer_operand(place):
        return owner_of(place.children[0]) if place.children else None
    is_pointed_to = place.kind in (Kind.SUBSCRIPT, Kind.MEMBER) or place.operator == "*"
    return origin_of(pointer_operand(place)) if is_pointed_to else None


def is_open_ended(array: Node) -> bool:
    """A member with one element is the old way to say that a structure goes on."""
    return array.kind == Kind.MEMBER and array.type.length == 1 and pointer_operand(array) is not None


def _is_named(place: Node) -> bool:
    """Whether it is a variable, or a member of one, or a member of what one points to."""
    if is_open_ended(place):
        return False
    while place.kind == Kind.MEMBER and place.children:
        is_arrow, place = pointer_operand(place) is not None, place.children[0].bare
        if is_arrow:
            break
    return place.kind == Kind.NAME


def leaves(origin: Origin) -> list[Array | Holder]:
    if isinstance(origin, Choice):
        return leaves(origin.if_true) + leaves(origin.if_false)
    return [origin] if origin else []


class Holders:
    """The pointer variables that may point into an array, and whose every change can be seen."""

    def __init__(self, reach: Reach) -> None:
        self.assignments: list[tuple[Node, Node]] = []
        """Each pointer variable with each value that it is given, as its first value or by `=`."""
        for nodes in reach.functions.values():
            for node in nodes:
                if node.kind == Kind.VARIABLE and node.type.kind == "pointer" and (first := node.initializer):
                    self.assignments.append((node, first))
                elif node.kind == Kind.BINARY and node.operator == "=" and node.type.kind == "pointer":
                    left = node.children[0].bare
                    self.assignments += [(left.target, node.children[1])] if left.kind == Kind.NAME else []
        passed = [
            pair
            for function in reach.functions
            for call in reach.calls[function]
            for pair in zip(function.parameters, call.arguments, strict=False)
            if pair[0].type.kind == "pointer"
        ]
        # The key None gathers the variables that are given an array itself.
        takers: dict[Node | None, list[Node]] = defaultdict(list)
        for variable, value in (*self.assignments, *passed):
            for leaf in leaves(origin_of(value)):
                takers[leaf.variable if isinstance(leaf, Holder) else None].append(variable)
        arguments = [
            node for kernel in reach.kernels for node in kernel.parameters if node.type.pointee.space == "local"
        ]
        braced = {variable for variable, value in self.assignments if value.kind == Kind.INITIALIZER_LIST}
        self.numbers: dict[Node, int] = {}
        """A different number for each."""
        pending = [*arguments, *takers[None]]
        for variable in pending:
            if variable in self.numbers or variable in braced or variable.type.space != "private":
                continue
            if not any(address_from(place_of(name)) for name in reach.uses[variable]):
                self.numbers[variable] = len(self.numbers)
                pending += takers[variable]

    def knows(self, origin: Origin) -> bool:
        return any(isinstance(leaf, Array) or leaf.variable in self.numbers for leaf in leaves(origin))
