"""Finds along which axes of the range each variable may differ between work-items that run in step."""

from collections.abc import Iterable, Iterator

from tunekit.source.rewrites.model import (
    IDS,
    OWN_MEMORY,
    Block,
    Effects,
    If,
    Kernel,
    Loop,
    Require,
    Statement,
    heading,
    walk,
    within,
)

Axes = frozenset[int]


class Dependence:
    """Code is run once for each combination of the ids that it depends on, so what it writes depends on them all."""

    def __init__(self, body: Block, axes: Axes) -> None:
        self._keys: dict[str, Axes] = {IDS[axis]: frozenset([axis]) for axis in axes} | {OWN_MEMORY: axes}
        has_grown = True
        while has_grown:
            has_grown = False
            for effects in [unit.effects for unit in self.units(body)]:
                found = self.of(effects)
                for key in effects.writes:
                    has_grown |= found != self._keys.get(key, frozenset())
                    self._keys[key] = found

    def of(self, effects: Effects) -> Axes:
        return self.of_keys(effects.reads)

    def of_keys(self, keys: Iterable[str]) -> Axes:
        return frozenset[int]().union(*(self._keys[key] for key in keys if key in self._keys))

    def is_shared(self, statement: Statement) -> bool:
        """Whether all work-items take the same way through its own test, so that they can share one `if` or loop."""
        if isinstance(statement, If):
            return not self.of(statement.test.effects)
        if isinstance(statement, Loop):
            is_alike = not (statement.test and self.of(statement.test.effects))
            return is_alike and not any(
                unit.effects.jumps and self.of(unit.effects) for unit in self.units(statement.body)
            )
        return isinstance(statement, Block)

    def units(self, statement: Statement) -> Iterator[Statement]:
        """The pieces that are repeated whole."""
        if not self.is_shared(statement):
            yield statement
            return
        yield from heading(statement)
        for inner in within(statement):
            yield from self.units(inner)


def can_interleave(kernel: Kernel, body: Block, axes: Axes) -> bool:
    dependence = Dependence(body, axes)
    for unit in dependence.units(body):
        if "return" in unit.effects.jumps and (dependence.of(unit.effects) or heading(unit)[0].text != "return"):
            return False  # It would end the other copies too.
        if unit.effects.stores and any(isinstance(inner, Require) for inner in walk(unit)):
            return False  # One copy would give up after another has stored.
    # A parameter that is written as an array cannot be declared again as a variable.
    return not any("[" in each.text and dependence.of_keys([each.key]) for each in kernel.parameters)
