"""Keeps an element of a buffer in a variable while a loop updates it."""

from collections.abc import Iterator
from dataclasses import replace
from itertools import chain, count

from tunekit.source.rewrites import restrict
from tunekit.source.rewrites.draft import Draft, Offer
from tunekit.source.rewrites.interface import Settings
from tunekit.source.rewrites.model import (
    OWN_MEMORY,
    Block,
    Effects,
    Element,
    If,
    Loop,
    Plain,
    Statement,
    heading,
    loops,
    name_of,
    slot,
    transformed,
    walk,
)
from tunekit.source.rewrites.printing import listed


def offers(draft: Draft) -> Iterator[Offer]:
    buffers = [parameter.key for parameter in restrict.separate(draft)]
    if any(_accumulators(draft, loop, buffers) for loop in loops(draft.body)):
        yield Offer({"accumulate": True}, 5)


def apply(draft: Draft, settings: Settings) -> None:
    kept: dict[str, None] = {}
    numbers = chain([""], map(str, count(2)))

    def change(statement: Statement) -> list[Statement]:
        if not isinstance(statement, Loop) or not (elements := _accumulators(draft, statement, draft.restricted)):
            return [statement]
        kept.update(dict.fromkeys(name_of(element.pointer) for element in elements))
        suffix = next(numbers)
        keys = [draft.namer.new(f"{name_of(element.pointer)}_value{suffix}") + "#" for element in elements]
        return [_around(statement, dict(zip(keys, elements, strict=True)))]

    draft.body = transformed(draft.body, change)
    if kept:
        draft.changes.append(("accumulate", f"Kept the element of {listed(kept)} that a loop updates in a variable."))


def _accumulators(draft: Draft, loop: Loop, buffers: list[str]) -> list[Element]:
    """Of each buffer, the one element that the loop touches, if every pass does."""
    if not draft.kernel.is_structured or loop.body.effects.jumps or not loop.test or not loop.test.effects.is_pure:
        return []
    touched = [element for each in walk(loop) for part in heading(each) for element in part.elements]
    always = [element for each in loop.body.statements if isinstance(each, Plain) for element in each.elements]
    in_heading = {key for part in heading(loop) for key in part.effects.reads}
    changing = loop.body.effects.writes.union(*(step.effects.writes for step in loop.steps))
    found: dict[str, Element] = {}
    for parameter, argument in zip(draft.kernel.parameters, draft.kernel.facts.arguments, strict=True):
        if (
            parameter.key not in buffers
            or not parameter.only_indexed
            or not argument.read
            or parameter.key in in_heading
        ):
            continue
        places = {"".join(element.text.split()) for element in touched if element.pointer == parameter.key}
        for element in always:
            is_fixed = element.index_effects.is_pure and not element.index_effects.reads & changing and len(places) == 1
            if element.pointer == parameter.key and element.is_certain and element.is_written and is_fixed:
                found[parameter.key] = element
    return list(found.values())


def _around(loop: Loop, accumulators: dict[str, Element]) -> Block:
    """The test comes first, as an element need not exist if the loop makes no pass."""
    before, after = [], []
    for key, element in accumulators.items():
        reads = element.index_effects.reads | {key, OWN_MEMORY}
        load = f"{element.type_name} {slot(key)} = {element.text}"
        before.append(Plain(load, Effects(reads, frozenset([key]), loads=True), declares=True, elements=(element,)))
        after.append(Plain(f"{element.text} = {slot(key)}", Effects(reads, stores=True), elements=(element,)))
    keys = {element.pointer: key for key, element in accumulators.items()}

    def change(statement: Statement) -> list[Statement]:
        if isinstance(statement, Loop):
            starts, steps = (
                tuple(_using(part, keys) for part in parts) for parts in (statement.starts, statement.steps)
            )
            return [
                replace(statement, starts=starts, test=statement.test and _using(statement.test, keys), steps=steps)
            ]
        if isinstance(statement, If):
            return [replace(statement, test=_using(statement.test, keys))]
        return [_using(statement, keys) if isinstance(statement, Plain) else statement]

    assert loop.test
    inner = replace(loop, starts=(), body=transformed(loop.body, change), counter=None)
    return Block((*loop.starts, If(loop.test, Block((*before, inner, *after)))))


def _using(plain: Plain, keys: dict[str, str]) -> Plain:
    """With variables in place of the elements. It still counts as a store, which errs on the safe side."""
    text, used = plain.text, set()
    for element in plain.elements:
        if element.pointer in keys:
            text = text.replace(element.text, slot(keys[element.pointer]))
            used.add(keys[element.pointer])
    if not used:
        return plain
    effects = plain.effects._replace(reads=plain.effects.reads | used)
    return Plain(
        text, effects, declares=plain.declares, elements=tuple(e for e in plain.elements if e.pointer not in keys)
    )
