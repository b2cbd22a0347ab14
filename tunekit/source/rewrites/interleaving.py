"""Writes a body once for several work-items: shared code once, and the rest for each in turn.

Any such order is one in which the work-items could have run anyway.
"""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from itertools import product

from tunekit.source.rewrites.dependence import Dependence
from tunekit.source.rewrites.draft import Draft
from tunekit.source.rewrites.interface import AXES
from tunekit.source.rewrites.model import IDS, MARK, Block, Effects, If, Loop, Plain, Require, Statement, name_of, slot
from tunekit.source.rewrites.printing import INDENT, lines, operand

_Copy = tuple[int, ...]
"""Its number along each axis."""


class Interleaving:
    def __init__(self, draft: Draft, body: Block, ids: Sequence[Sequence[str]]) -> None:
        """`ids` has, for each axis, the id of each copy."""
        self._draft, self._body, self._ids = draft, body, ids
        self._axes = frozenset(axis for axis, copies in enumerate(ids) if len(copies) > 1)
        self._dependence = Dependence(body, self._axes)
        self._variables = {
            key: sorted(self._dependence.of_keys([key])) for key in body.effects.writes | body.effects.reads
        }
        self._names: dict[_Copy, dict[str, str]] = {}
        self._values = 0

    def body(self) -> Block:
        copies: list[Statement] = []
        for key, text, *_ in self._draft.kernel.parameters:
            if self._variables.get(key):
                declaration = text.replace("restrict", "") if "__restrict" not in text else text
                copies += self._repeated(Plain(f"{declaration} = {name_of(key)}", Effects(frozenset([key]))))
        return Block((*copies, *self._block(self._body).statements))

    def _block(self, block: Block) -> Block:
        return Block(tuple(new for old in block.statements for new in self._statement(old)))

    def _statement(self, statement: Statement) -> Sequence[Statement]:
        if isinstance(statement, Block):
            return [self._block(statement)]
        if isinstance(statement, Require):
            tests = [part.text for part in self._repeated(statement.test)]
            text = (
                f"\n{INDENT}{'&&' if statement.outcome else '||'} ".join(map(operand, tests))
                if len(tests) > 1
                else tests[0]
            )
            return [Require(replace(statement.test, text=text), statement.outcome)]
        if isinstance(statement, Plain):
            return self._plain(statement)
        if not self._dependence.is_shared(statement):
            whole = Plain("\n".join(lines(statement)), statement.effects, is_complete=True)
            return self._repeated(whole)
        if isinstance(statement, If):
            return [If(statement.test, self._block(statement.then), self._block(statement.otherwise))]
        starts, steps = (
            tuple(c for p in parts for c in self._repeated(p)) for parts in (statement.starts, statement.steps)
        )
        return [Loop(starts, statement.test, steps, self._block(statement.body), statement.hint)]

    def _plain(self, plain: Plain) -> list[Plain]:
        if plain.text == "return":
            return [replace(plain, text="return true")]
        if not plain.store or not self._axes:
            return self._repeated(plain)
        place, operator, value = plain.store
        if not place.index_effects.is_pure or value.effects.writes or value.effects.stores:
            return self._repeated(plain)
        if operator == "=" and not value.effects.loads:
            return self._repeated(plain)
        # All copies load before any stores, as the compiler cannot know that they touch different elements.
        self._values += 1
        key = self._draft.namer.new(f"{name_of(place.pointer)}_new{self._values if self._values > 1 else ''}") + "#"
        self._variables[key] = sorted(self._axes)
        self._names.clear()
        steps = [f"{place.type_name} {slot(key)} = {operand(value.text) if ',' in value.text else value.text}"]
        if operator != "=":
            steps = [f"{place.type_name} {slot(key)} = {place.text}", f"{slot(key)} {operator} {value.text}"]
        steps.append(f"{place.text} = {slot(key)}")
        return [copy for step in steps for copy in self._repeated(replace(plain, text=step))]

    def _repeated(self, plain: Plain) -> list[Plain]:
        parts, copies = plain.text.split(MARK), []
        keys = parts[1::2]
        for copy in self._copies(plain.effects):
            names = self._names_in(copy)
            parts[1::2] = [names.get(key) or slot(key) for key in keys]
            copies.append(Plain("".join(parts), plain.effects, is_complete=plain.is_complete))
        return copies

    def _copies(self, effects: Effects) -> Iterator[_Copy]:
        axes = self._dependence.of(effects)
        counts = [len(ids) if axis in axes else 1 for axis, ids in enumerate(self._ids)]
        return (copy[::-1] for copy in product(*map(range, reversed(counts))))

    def _names_in(self, copy: _Copy) -> Mapping[str, str]:
        if copy not in self._names:
            names = self._names[copy] = {}
            for key, axes in sorted(self._variables.items()):
                if axes and key not in IDS and name_of(key):
                    label = "".join(f"{AXES[axis] * (len(self._axes) > 1)}{copy[axis]}" for axis in axes)
                    names[key] = self._draft.namer.new(f"{name_of(key)}_{label}")
            names |= {IDS[axis]: ids[copy[axis]] for axis, ids in enumerate(self._ids) if len(ids) > 1}
        return self._names[copy]
