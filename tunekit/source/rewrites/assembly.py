"""Writes a draft out as a whole program."""

from collections.abc import Iterable
from itertools import takewhile

from tunekit.source.rewrites.draft import Draft
from tunekit.source.rewrites.interface import AXES
from tunekit.source.rewrites.interleaving import Interleaving
from tunekit.source.rewrites.model import Block, Effects, If, Loop, Plain, Require, Statement, fill, slot, walk
from tunekit.source.rewrites.placement import Placement
from tunekit.source.rewrites.printing import function

_INLINE = "inline __attribute__((always_inline))"


def assemble(draft: Draft) -> str:
    kernel = draft.kernel
    is_moved = draft.is_padded or any(axis.launched != number for number, axis in enumerate(draft.axes))
    if draft.versions or any(axis.copies > 1 for axis in draft.axes):
        helpers, body = _Split(draft).parts()
    else:
        start = _placed(Placement(draft)) if is_moved else []
        helpers, body = "", _after_directives(draft.body, [*start, *_constants(draft, draft.body)])
    heading = f"{kernel.head}({', '.join(draft.declarations.values())}){kernel.tail}"
    text = function("\n".join([*draft.attributes, heading]), _after_directives(body, map(_code, draft.opening)))
    return fill(kernel.before + helpers + text + kernel.after, draft.names)


class _Split:
    """The body and its versions become functions, in which `return` and changed parameters concern one call only."""

    def __init__(self, draft: Draft) -> None:
        self._draft, self._placement = draft, Placement(draft)
        reads = draft.body.effects.reads
        self._parameters = [p for p in draft.kernel.parameters if p.key in reads and p.key not in draft.constants]
        self._helpers: list[str] = []

    def parts(self) -> tuple[str, Block]:
        draft, placement = self._draft, self._placement
        start = _declared(placement)
        tries = [self._version(name, body) for name, body in draft.versions]
        if draft.is_interleaved:
            inside = self._inside(placement.step(number, axis.copies - 1) for number, axis in enumerate(draft.axes))
            calls = [" && ".join([*inside, self._call(name, placement.names)]) for name in tries]
            is_certain = not inside and not any(isinstance(each, Require) for each in walk(draft.versions[-1].body))
            last = [_code(calls.pop())] if is_certain else self._each_copy([])
            statements = [*start, *(_code(f"if ({call}) return") for call in calls), *last]
        else:
            statements = [*start, *self._each_copy(tries)]
        return "".join(self._helpers), Block(tuple(statements))

    def _version(self, name: str, body: Block) -> str:
        draft, placement = self._draft, self._placement
        ids = [placement.ids(number)[: None if draft.is_interleaved else 1] for number in range(len(draft.axes))]
        statements = Interleaving(draft, body, ids).body().statements
        return self._function("bool", name, Block((*_constants(draft, body), *statements, _code("return true"))))

    def _each_copy(self, tries: list[str]) -> list[Statement]:
        draft = self._draft
        item = self._function("void", "item", _after_directives(draft.body, _constants(draft, draft.body)))
        counters = {n: draft.namer.new(f"copy_{AXES[n]}") for n, axis in enumerate(draft.axes) if axis.copies > 1}
        ids = [self._placement.step(number, counters.get(number, 0)) for number in range(len(draft.axes))]
        tests = [*self._inside(ids), *(f"!{self._call(name, ids)}" for name in tries)]
        statement: Statement = _code(self._call(item, ids))
        if tests:
            statement = If(_code(" && ".join(tests)), Block((statement,)))
        # After an interleaved version these loops are the rare case, and not worth the time to build unrolled. But
        # Intel's CPU runtime gave wrong results at an image's border when it was told so.
        hint = "#pragma unroll 1" * draft.is_gpu if draft.is_interleaved else "#pragma unroll"
        for number, counter in counters.items():
            start, test = _code(f"uint {counter} = 0"), _code(f"{counter} < {draft.axes[number].copies}")
            statement = Loop((start,), test, (_code(f"{counter}++"),), Block((statement,)), hint)
        return [statement]

    def _inside(self, ids: Iterable[str]) -> list[str]:
        ends = self._placement.ends
        return [f"{place} < {ends[number]}" for number, place in enumerate(ids) if number in ends]

    def _function(self, result: str, role: str, body: Block) -> str:
        name = self._draft.namer.new(f"{self._draft.kernel.name}_{role}")
        parameters = [*(p.text for p in self._parameters), *(f"size_t {each}" for each in self._placement.names)]
        self._helpers.append(function(f"{_INLINE} {result} {name}({', '.join(parameters)})", body))
        return name

    def _call(self, name: str, ids: Iterable[str]) -> str:
        return f"{name}({', '.join([*(slot(parameter.key) for parameter in self._parameters), *ids])})"


def _declared(placement: Placement) -> list[Plain]:
    pairs = zip(placement.names, placement.firsts, strict=True)
    return [_code(f"const size_t {name} = {first}") for name, first in pairs]


def _placed(placement: Placement) -> list[Plain]:
    outside = " || ".join(f"{placement.names[number]} >= {end}" for number, end in placement.ends.items())
    return [*_declared(placement), *([_code(f"if ({outside}) return")] if outside else [])]


def _constants(draft: Draft, body: Block) -> list[Plain]:
    return [_code(text) for key, text in draft.constants.items() if key in body.effects.reads]


def _after_directives(body: Block, opening: Iterable[Plain]) -> Block:
    """A pragma such as FP_CONTRACT must stay at the start of its block."""
    leading = list(takewhile(lambda each: isinstance(each, Plain) and each.is_directive, body.statements))
    return Block((*leading, *opening, *body.statements[len(leading) :]))


def _code(text: str) -> Plain:
    return Plain(text, Effects())
