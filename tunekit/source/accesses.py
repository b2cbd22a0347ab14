"""Finds the accesses to local and private arrays that cannot be proved to stay inside them."""

from collections.abc import Iterator
from typing import NamedTuple

from tunekit.source import builtin_functions as builtin
from tunekit.source.effects import address_from, place_of
from tunekit.source.intervals import Interval, Intervals, combine
from tunekit.source.origins import (
    Array,
    Holders,
    Origin,
    decayed_array,
    is_checked_array,
    is_open_ended,
    is_repeatable,
    origin_of,
    pointer_operand,
)
from tunekit.source.program import Reach
from tunekit.source.tree import CONVERSIONS, Kind, Node


class Index(NamedTuple):
    """`array[index]`, for one dimension of a declared array."""

    array: Node
    position: Node


class Element(NamedTuple):
    """`p[i]` or `*p`."""

    origin: Origin
    place: Node


class Pointee(NamedTuple):
    """The pointer of `p->member`, or one through which a built-in function reaches a single element."""

    origin: Origin
    pointer: Node


class Vector(NamedTuple):
    """`vloadN` or `vstoreN`, which reaches `lanes` elements from `offset * stride` on."""

    origin: Origin
    call: Node
    lanes: int
    stride: int


class GroupCopy(NamedTuple):
    origin: Origin
    pointer: Node
    elements: Node


Access = Index | Element | Pointee | Vector | GroupCopy


class Accesses:
    def __init__(self, reach: Reach) -> None:
        self._reach, self._intervals = reach, Intervals(reach)
        self.holders = Holders(reach)

    def unproved(self) -> Iterator[Access]:
        """An access comes after all those within it."""
        for nodes in self._reach.functions.values():
            for node in reversed(nodes):
                if node.kind == Kind.CALL:
                    found = list(self._of_call(node))
                elif node.kind in (Kind.SUBSCRIPT, Kind.MEMBER) or (node.kind == Kind.UNARY and node.operator == "*"):
                    found = list(self._of_place(node))
                else:
                    continue
                if found and not any(above.kind == Kind.SIZEOF for above in node.ancestors()):
                    yield from found

    def _of_place(self, place: Node) -> Iterator[Access]:
        pointer = pointer_operand(place)
        if not pointer or pointer.type.pointee.space in ("global", "constant") or address_from(place_of(place)):
            return
        array = decayed_array(pointer)
        if array and place.kind == Kind.SUBSCRIPT and is_checked_array(array) and not is_open_ended(array):
            low, high = self._intervals.of(position := _other_operand(place, pointer))
            if low >= 0 and high < array.type.length:
                return
            if not self._is_first_row(array.bare):
                yield Index(array, position)
                return
        origin = origin_of(pointer)
        if self.holders.knows(origin) and not _is_inside(origin, self._place_offset(place), pointer.type.pointee.bytes):
            yield Pointee(origin, pointer) if place.kind == Kind.MEMBER else Element(origin, place)

    def _is_first_row(self, array: Node) -> bool:
        """`a[0][i]` is a common way to walk all of a 2-D array."""
        if array.kind == Kind.SUBSCRIPT and (pointer := pointer_operand(array)):
            return self._intervals.of(_other_operand(array, pointer)) == (0, 0)
        return array.operator == "*"

    def _of_call(self, call: Node) -> Iterator[Access]:
        assert call.callee
        name = call.callee.name
        if call.callee in self._reach.functions or builtin.PURE.fullmatch(name):
            return
        for pointer in call.arguments:
            if pointer.type.kind != "pointer" or not self.holders.knows(origin := origin_of(pointer)):
                continue
            size, offset = pointer.type.pointee.bytes, self._offset(pointer)
            if vector := builtin.VECTOR_ACCESS.fullmatch(name):
                lanes = int(vector["lanes"] or 1)
                stride = lanes + (lanes == 3 and bool(vector["aligned"]))
                if not _is_inside(origin, self._moved(offset, "+", call.arguments[-2], stride * size), lanes * size):
                    yield Vector(origin, call, lanes, stride)
            elif builtin.GROUP_COPY.fullmatch(name):
                if pointer.type.pointee.space == "local" and is_repeatable(elements := call.arguments[2]):
                    yield GroupCopy(origin, pointer, elements)
            elif builtin.ATOMIC.fullmatch(name) or builtin.WRITING.fullmatch(name):
                yield from () if _is_inside(origin, offset, size) else [Pointee(origin, pointer)]

    def _offset(self, pointer: Node) -> Interval | None:
        """In bytes from the start of a declared array, where the pointer is made from it on the spot."""
        if array := decayed_array(pointer):
            return self._place_offset(array)
        if pointer.operator == "&":
            return self._place_offset(pointer.children[0])
        if not (inner := pointer_operand(pointer)):
            return None
        if pointer.operator in ("+", "-"):
            steps = _other_operand(pointer, inner)
            return self._moved(self._offset(inner), pointer.operator, steps, inner.type.pointee.bytes)
        return self._offset(inner) if pointer.kind in CONVERSIONS else None

    def _place_offset(self, place: Node) -> Interval | None:
        if place.kind == Kind.NAME:
            return (0, 0)
        if place.kind == Kind.PARENTHESES:
            return self._place_offset(place.children[0])
        if place.kind == Kind.MEMBER or not (pointer := pointer_operand(place)):
            return None
        if place.kind == Kind.SUBSCRIPT:
            return self._moved(self._offset(pointer), "+", _other_operand(place, pointer), place.type.bytes)
        return self._offset(pointer)

    def _moved(self, offset: Interval | None, sign: str, steps: Node, step_bytes: int) -> Interval | None:
        low, high = self._intervals.of(steps)
        return offset and combine(sign, offset, (low * step_bytes, high * step_bytes))


def _other_operand(node: Node, pointer: Node) -> Node:
    return node.children[node.children[0] is pointer]


def _is_inside(origin: Origin, offset: Interval | None, size: int) -> bool:
    if not isinstance(origin, Array) or offset is None:
        return False
    return offset[0] >= 0 and offset[1] + size <= origin.expression.type.bytes
