"""A build of kernels that notices any access outside a local or private array, and survives it."""

import re
from collections.abc import Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import NamedTuple

from tunekit.source.accesses import Access, Accesses, Element, GroupCopy, Index, Pointee, Vector
from tunekit.source.c_types import Type
from tunekit.source.caching import remember
from tunekit.source.code import Code, NotUnderstood
from tunekit.source.isolation import isolated
from tunekit.source.normal_form import NormalForm
from tunekit.source.origins import Array, Choice, Holder, Origin, origin_of, pointer_operand
from tunekit.source.parameters import Parameters
from tunekit.source.program import program_of
from tunekit.source.tree import Kind, Node

FIRST_SIZE = 2
"""The element of `tunekit_bounds` for the argument at index 0. The two before it take the report."""

_UNKNOWN = "(tunekit_span)(0)"
_UNROLLING = re.compile(r"^[ \t]*#[ \t]*pragma[ \t]+unroll\b.*", re.MULTILINE)
"""Unrolled, the checks of a tiled kernel take seconds to compile."""


class BoundsChecked(NamedTuple):
    text: str
    """Self-contained: it holds the parameters' values, and builds with the code's options."""
    arrays: tuple[str, ...]


def bounds_checked(code: Code, kernels: Sequence[str]) -> BoundsChecked | None:
    """The kernels with one more, last, parameter: `global int *tunekit_bounds`.

    The host zeroes that buffer, and sets element `FIRST_SIZE + i` to the bytes of the local memory at argument `i`.
    The first access outside an array sets element 0 to 1 + its place in `arrays`, and element 1 to the index.
    The result is None if every access is provably inside, or if the source is not understood.
    """
    return _remembered(code, tuple(dict.fromkeys(kernels)))


@remember(16)
def _remembered(code: Code, kernels: tuple[str, ...]) -> BoundsChecked | None:
    try:
        code.check_length()
        return isolated(_checked, code, kernels)
    except NotUnderstood:
        return None


def _checked(code: Code, kernels: Sequence[str]) -> BoundsChecked | None:
    if not any(Accesses(program_of(code).reach(kernels)).unproved()):
        return None
    return _Checks(NormalForm(code, kernels)).add()


class _Checks:
    """A pointer variable gets a companion, its span, which says at run time which array it points into."""

    def __init__(self, form: NormalForm) -> None:
        self._form, self._edits, self._reach = form, form.edits, form.reach
        self._accesses = Accesses(form.reach)
        self._spans = {node: f"tunekit_span_{number}" for node, number in self._accesses.holders.numbers.items()}
        self._arrays: dict[str, int] = {}

    def add(self) -> BoundsChecked:
        if any(self._reach.calls[kernel] for kernel in self._reach.kernels):
            raise NotUnderstood("one of the kernels is called as a function too")
        self._pass_spans()
        # An expression is repeated for its type. By now its calls have their new arguments, but it has no checks yet.
        accesses = list(self._accesses.unproved())
        texts = {node: self._text(node) for access in accesses for node in _typed_parts(access)}
        for access in accesses:
            self._check(access, texts)
        for variable, value in self._accesses.holders.assignments:
            self._follow(variable, value)
        preface = Path(__file__).with_suffix(".cl").read_text("utf-8")
        return BoundsChecked(_UNROLLING.sub("#pragma unroll 1", self._form.text(preface)), tuple(self._arrays))

    def _pass_spans(self) -> None:
        parameters = Parameters(self._form)
        for function, nodes in self._reach.functions.items():
            starts = {node: _UNKNOWN for node in nodes if node.kind == Kind.VARIABLE and node in self._spans}
            for index, node in enumerate(function.parameters):
                if node in self._spans and function in self._reach.kernels:
                    size, element = f"tunekit_bounds[{FIRST_SIZE + index}]", _innermost(node.type.pointee).bytes or 1
                    starts[node] = f"TUNEKIT_SPAN({node.name}, {size}, {self._number(node.name)}, {element})"
                elif node in self._spans:
                    parameters.add(function, f"tunekit_span {self._spans[node]}", partial(self._argument_span, index))
            lines = [f"{self._spans[node]} = {start}" for node, start in starts.items()]
            if function.body and any(node in self._spans for node in nodes):
                declaration = ", ".join(
                    [*lines, *(f"{self._spans[node]}_next" for node in nodes if node in self._spans)]
                )
                self._edits.insert(function.body.extent[0] + 1, f"\n    tunekit_span {declaration};")
        parameters.thread("__global int *tunekit_bounds", "tunekit_bounds")

    def _argument_span(self, index: int, call: Node) -> str:
        return self._span(origin_of(call.arguments[index]))

    def _follow(self, variable: Node, value: Node) -> None:
        """Makes an assignment to a pointer set its span too."""
        origin, span = origin_of(value), self._spans.get(variable)
        if span is None or origin == Holder(variable):
            return
        assert value.parent
        if value.parent is variable:  # After a comma, 0 would be no null pointer without the cast.
            self._edits.wrap(value.extent, f"({span} = {self._span(origin)}, (__typeof__({variable.name} + 0))(", "))")
        else:  # The value may read through the old pointer, so the span changes last.
            before, after = f"({span}_next = {self._span(origin)}, ", f", {span} = {span}_next, {variable.name})"
            self._edits.wrap(value.parent.extent, before, after)

    def _check(self, access: Access, texts: Mapping[Node, str]) -> None:
        edits = self._edits
        match access:
            case Index(array, position):
                number = self._number(_name_of(array))
                edits.wrap(position.extent, f"tunekit_index({array.type.length}, {number}, tunekit_bounds, (", "))")
            case Element(origin, place):
                edits.wrap(place.extent, f"(*{self._inside(origin, f'(&{texts[place]})', place.type)}(&(", "))))")
            case Pointee(origin, pointer):
                edits.wrap(pointer.extent, f"{self._inside(origin, texts[pointer], pointer.type.pointee)}(", "))")
            case Vector(origin, call, lanes, stride):
                offset, pointer = call.arguments[-2:]
                element = pointer.type.pointee
                # vload4(i, p) becomes vload4(0, p + i * 4), with that sum checked.
                edits.wrap(offset.extent, "(size_t)(", f") * {stride}")
                edits.replace((offset.extent[1], pointer.extent[0]), " + ")
                edits.wrap(pointer.extent, "(", ")")
                inside = self._inside(origin, texts[pointer], element, str(lanes))
                edits.wrap((offset.extent[0], pointer.extent[1]), f"0, {inside}(", "))")
                has_room = self._has_room(origin, element, str(lanes))
                edits.wrap(call.extent, f"({has_room} ? ", f" : (__typeof__{texts[call]})0)")
            case GroupCopy(origin, pointer, elements):
                element, count = pointer.type.pointee, self._original(elements)
                edits.wrap(pointer.extent, f"{self._inside(origin, texts[pointer], element, count)}(", "))")
                edits.wrap(elements.extent, f"({self._has_room(origin, element, count)} ? (", ") : 0)")

    def _inside(self, origin: Origin, like: str, element: Type, count: str = "1") -> str:
        """The start of a use of TUNEKIT_INSIDE, up to its last argument."""
        size = f"{count} * {element.bytes}" if count != "1" else f"sizeof(*{like})"
        return f"TUNEKIT_INSIDE({like}, {self._span(origin)}, {size}, {element.bytes & -element.bytes or 1}, "

    def _has_room(self, origin: Origin, element: Type, count: str) -> str:
        return f"tunekit_has_room({self._span(origin)}, {count} * {element.bytes}, tunekit_bounds)"

    def _span(self, origin: Origin) -> str:
        match origin:
            case Array(array):
                text, element = self._original(array), _innermost(array.type).bytes or 1
                return f"TUNEKIT_SPAN({text}, sizeof{text}, {self._number(_name_of(array))}, {element})"
            case Holder(variable):
                return self._spans.get(variable, _UNKNOWN)
            case Choice(condition, if_true, if_false):
                return f"({self._original(condition)} ? {self._span(if_true)} : {self._span(if_false)})"
        return _UNKNOWN

    def _number(self, name: str) -> int:
        return self._arrays.setdefault(name, len(self._arrays) + 1)

    def _text(self, node: Node) -> str:
        has_calls = any(inner.kind == Kind.CALL for inner in node.walk())
        return f"({self._edits.text(node.extent)})" if has_calls else self._original(node)

    def _original(self, node: Node) -> str:
        return f"({self._edits.original[slice(*node.extent)].decode()})"


def _typed_parts(access: Access) -> list[Node]:
    match access:
        case Vector(call=call):
            return [call, call.arguments[-1]]
        case Element(place=node) | Pointee(pointer=node) | GroupCopy(pointer=node):
            return [node]
    return []


def _innermost(array: Type) -> Type:
    return _innermost(array.element) if array.kind == "array" and array.element else array


def _name_of(array: Node) -> str:
    """Such as "tile" or "state.weights", without the subscripts on the way."""
    if array.kind == Kind.NAME or not array.children:
        return array.name or "an array"
    inner = _name_of(pointer_operand(array) or array.children[0])
    return f"{inner}.{array.name}" if array.kind == Kind.MEMBER and array.name else inner
