"""The least and the greatest value that an integer expression can have, from constants and counted loops."""

from tunekit.source.effects import Effect, address_from, direct_effect, place_of
from tunekit.source.program import Reach
from tunekit.source.tree import CONVERSIONS, LITERALS, Kind, Node

Interval = tuple[int, int]
"""Both ends are included."""

_ANY = (-(1 << 63), (1 << 64) - 1)
_WIDEST_SHIFT = 31
_LOOP_PARTS = 4
"""The start, the test, the step and the body. libclang leaves out those that are empty."""


class Intervals:
    def __init__(self, reach: Reach) -> None:
        self._reach = reach
        self._known: dict[Node, Interval] = {}
        self._writes: dict[Node, list[Node] | None] = {}

    def of(self, node: Node) -> Interval:
        if node not in self._known:
            whole = self._known[node] = _of_type(node)  # It also answers for a variable that is made from itself.
            found = self._unwrapped(node) if node.type.is_integer else None
            if found and whole[0] <= found[0] <= found[1] <= whole[1]:
                self._known[node] = found
        return self._known[node]

    def _unwrapped(self, node: Node) -> Interval | None:
        """The value before it is made to fit its type."""
        if node.kind in LITERALS or (node.kind == Kind.NAME and node.target.kind == Kind.ENUMERATOR):
            return (value, value) if isinstance(value := node.constant, int) else None
        if node.kind == Kind.NAME:
            return self._variable(node)
        if node.kind == Kind.CAST or (node.kind in CONVERSIONS and len(node.children) == 1):
            return self.of(node.children[-1])
        if node.kind == Kind.CONDITIONAL:
            one, other = map(self.of, node.children[1:])
            return min(one[0], other[0]), max(one[1], other[1])
        if node.kind == Kind.UNARY and node.operator == "-":
            low, high = self.of(node.children[0])
            return -high, -low
        return combine(node.operator, *map(self.of, node.children)) if node.kind == Kind.BINARY else None

    def _variable(self, name: Node) -> Interval | None:
        variable = name.target
        if variable.kind != Kind.VARIABLE or (writes := self._writes_of(variable)) is None:
            return None
        if not writes:
            is_fixed = variable.type.space != "global"  # A kernel that is not reached may change such a one.
            return self.of(first) if is_fixed and (first := variable.initializer) else None
        inner = name
        for outer in name.ancestors():
            is_whole_loop = outer.kind == Kind.FOR and len(outer.children) == _LOOP_PARTS
            if is_whole_loop and inner is outer.children[-1] and (counted := self._counted(outer, variable, writes)):
                return counted
            inner = outer
        return None

    def _writes_of(self, variable: Node) -> list[Node] | None:
        """The operators that change it. None if its address is taken."""
        if variable not in self._writes:
            places = [place_of(name) for name in self._reach.uses[variable]]
            writes = [place.parent for place in places if place.parent and Effect.WRITE in direct_effect(place)]
            self._writes[variable] = None if any(map(address_from, places)) else writes
        return self._writes[variable]

    def _counted(self, loop: Node, variable: Node, writes: list[Node]) -> Interval | None:
        """The values of the counter in the body of `for (i = a; i < b; i += c)`, or of a loop that counts down."""
        start, test, step, body = loop.children
        if [write for write in writes if write is not start and (write is step or loop in write.ancestors())] != [step]:
            return None
        if start.kind == Kind.DECLARATION and variable in start.children:
            first = variable.initializer if len(start.children) == 1 else None
        else:
            first = start.children[1] if start in writes and start.operator == "=" else None
        counter = test.children[0].bare if test.operator in ("<", "<=", ">", ">=") else test
        if not first or counter.kind != Kind.NAME or counter.target is not variable or _can_be_entered(body):
            return None
        if variable.type.space != "private":
            return None
        stride = self.of(step.children[1]) if step.operator in ("+=", "-=") else (1, 1)
        begin, limit, strict = self.of(first), self.of(test.children[1]), "=" not in test.operator
        if step.operator in ("++", "+=") and "<" in test.operator:
            low, high = begin[0], limit[1] - strict
            if begin[0] == begin[1] and stride[0] == stride[1] > 0:
                high -= (high - low) % stride[0]
            reached = low, high + stride[1]
        elif step.operator in ("--", "-=") and ">" in test.operator:
            low, high = limit[0] + strict, begin[1]
            reached = low - stride[1], high
        else:
            return None
        # The counter must not wrap around, in its own type or in that of the comparison.
        fits = all(
            ends[0] <= reached[0] and reached[1] <= ends[1] for ends in map(_of_type, (variable, test.children[0]))
        )
        return (low, max(low, high)) if fits and stride[0] >= 0 else None


def combine(operator: str, left: Interval, right: Interval) -> Interval | None:
    """The result of a binary operator, in integers of unlimited width."""
    if operator == "+":
        return left[0] + right[0], left[1] + right[1]
    if operator == "-":
        return left[0] - right[1], left[1] - right[0]
    if operator == "*":
        products = [one * other for one in left for other in right]
        return min(products), max(products)
    if operator == "&" and (masks := [high for low, high in (left, right) if low >= 0]):
        return 0, min(masks)
    if left[0] < 0 or right[0] < 0:
        return None
    if operator == "/" and right[0]:
        return left[0] // right[1], left[1] // right[0]
    if operator == "%" and right[0]:
        return 0, min(left[1], right[1] - 1)
    if operator == ">>" and right[1] <= _WIDEST_SHIFT:
        return left[0] >> right[1], left[1] >> right[0]
    if operator == "<<" and right[1] <= _WIDEST_SHIFT:
        return left[0] << right[0], left[1] << right[1]
    return None


def _of_type(node: Node) -> Interval:
    bits = 8 * node.type.bytes
    if node.type.kind == "signed":
        return -(1 << bits - 1), (1 << bits - 1) - 1
    return (0, (1 << bits) - 1) if node.type.kind == "unsigned" else (0, 1) if node.type.kind == "bool" else _ANY


def _can_be_entered(body: Node) -> bool:
    """Whether a jump could land inside, past the loop's start and test."""
    inside = set(body.walk())
    cases = (node for node in inside if node.kind in (Kind.CASE, Kind.DEFAULT))
    switches = {next(above for above in case.ancestors() if above.kind == Kind.SWITCH) for case in cases}
    return not switches <= inside or any(node.kind == Kind.LABEL for node in inside)
