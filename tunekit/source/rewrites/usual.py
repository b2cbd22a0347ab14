"""Guesses what a kernel's tests and loops do in the middle of the range, by following its integers for a few ids.

Nothing may rest on a guess without testing it at run time, so this arithmetic need not wrap as C's does.
"""

import operator
from collections.abc import Callable, Iterable, Mapping
from dataclasses import replace
from typing import NamedTuple

from tunekit.records import Size
from tunekit.source.caching import remember
from tunekit.source.rewrites.model import IDS, OFFSETS, SIZES, Block, Formula, If, Kernel, Loop, Plain, Statement, Usual

_Values = dict[str, int | None]
_STEPS = ((0, 0, 0), (1, 0, 0), (0, 1, 0), (0, 0, 1))
"""From the centre of the range, to the samples that follow the first pass of each loop."""
_SHARES = (2 / 5, 3 / 5)
"""Of each axis, for the samples that follow the last pass."""
_WORD_BITS = 64


def _quotient(left: int, right: int) -> int:
    return abs(left) // abs(right) * (-1 if (left < 0) != (right < 0) else 1)


_OPERATIONS: Mapping[str, Callable[..., int]] = {
    "+": lambda left, right=0: left + right,
    "-": lambda left, right=None: -left if right is None else left - right,
    "/": _quotient,
    "%": lambda left, right: left - right * _quotient(left, right),
    "<<": lambda left, right: left << right % _WORD_BITS,
    ">>": lambda left, right: left >> right % _WORD_BITS,
    "&&": lambda left, right: bool(left and right),
    "||": lambda left, right: bool(left or right),
    "?": lambda test, yes, no: yes if test else no,
    "clamp": lambda value, low, high: min(max(value, low), high),
    "mad24": lambda left, right, more: left * right + more,
    "*": operator.mul,
    "mul24": operator.mul,
    "&": operator.and_,
    "|": operator.or_,
    "^": operator.xor,
    "<": operator.lt,
    "<=": operator.le,
    ">": operator.gt,
    ">=": operator.ge,
    "==": operator.eq,
    "!=": operator.ne,
    "!": operator.not_,
    "~": operator.invert,
    "min": min,
    "max": max,
    "abs": abs,
}


class Guesses(NamedTuple):
    body: Block
    """With the `outcomes` of its tests, and what is `usual` for its loops."""
    strides: list[tuple[int, ...]]
    """For each element whose index is known, how far that moves from one work-item to the next along each axis."""


@remember(64)
def guesses(kernel: Kernel, size: Size, offset: Size | None, scalars: tuple[tuple[int, int], ...]) -> Guesses:
    size, offset = (*size, 1, 1)[:3], (*(offset or ()), 0, 0, 0)[:3]
    places = [[length // 2 + step for length, step in zip(size, steps, strict=True)] for steps in _STEPS]
    places += [[int(length * share) for length in size] for share in _SHARES]
    fixed: _Values = {kernel.parameters[index].key: value for index, value in scalars}
    fixed |= dict(zip(SIZES + OFFSETS, size + offset, strict=True))
    samples = [fixed | {IDS[a]: offset[a] + min(place[a], size[a] - 1) for a in range(3)} for place in places]
    walker = _Walker()
    return Guesses(walker.block(kernel.body, samples), walker.strides)


def _value(formula: Formula, values: _Values) -> int | None:
    if not isinstance(formula, tuple):
        return values.get(formula) if isinstance(formula, str) else formula
    operation, operands = _OPERATIONS.get(str(formula[0])), [_value(part, values) for part in formula[1:]]
    if operation is None or None in operands:
        return None
    try:
        result = int(operation(*operands))
    except ZeroDivisionError:
        return None
    return result if result.bit_length() <= _WORD_BITS else None


class _Walker:
    def __init__(self) -> None:
        self.strides: list[tuple[int, ...]] = []

    def block(self, block: Block, samples: list[_Values]) -> Block:
        return Block(tuple(self._statement(statement, samples) for statement in block.statements))

    def _statement(self, statement: Statement, samples: list[_Values]) -> Statement:
        match statement:
            case Block():
                return self.block(statement, samples)
            case If():
                return self._if(statement, samples)
            case Loop():
                return self._loop(statement, samples)
            case Plain():
                self._plain(statement, samples)
        return statement

    def _plain(self, plain: Plain, samples: list[_Values]) -> None:
        for element in plain.elements:
            found = [_value(element.index_formula, values) for values in samples[: len(_STEPS)]]
            if len(indices := [index for index in found if index is not None]) == len(_STEPS):
                self.strides.append(tuple(index - indices[0] for index in indices[1:]))
        for values in samples:
            value = _value(plain.formula, values)
            values |= dict.fromkeys(plain.effects.writes)
            if plain.assigns:
                values[plain.assigns] = value

    def _if(self, statement: If, samples: list[_Values]) -> If:
        tests = [_value(statement.test.formula, values) for values in samples]
        unknown = dict.fromkeys(statement.test.effects.writes)
        taken, skipped = ([values | unknown for values in samples] for _ in range(2))
        then, otherwise = self.block(statement.then, taken), self.block(statement.otherwise, skipped)
        for test, values, yes, no in zip(tests, samples, taken, skipped, strict=True):
            values |= dict.fromkeys(statement.effects.writes) if test is None else yes if test else no
        return If(statement.test, then, otherwise, frozenset(None if test is None else bool(test) for test in tests))

    def _loop(self, loop: Loop, samples: list[_Values]) -> Loop:
        counter, usual = loop.counter, Usual()
        ends = [(_value(counter.start.formula, v), _value(counter.bound.formula, v)) for v in samples if counter]
        for values in samples:
            values |= dict.fromkeys(loop.effects.writes)
        inside = [dict(values) for values in samples]
        known = [(start, bound) for start, bound in ends if start is not None and bound is not None]
        if counter and len(known) == len(samples):
            span, beyond = _shared(bound - start for start, bound in known), int(counter.operator == "<=")
            trips = None if span is None else max(0, -(-(span + beyond) // counter.stride))
            usual = Usual(_shared(start for start, _ in known), _shared(bound for _, bound in known), span, trips)
            for number, (values, (start, bound)) in enumerate(zip(inside, known, strict=True)):
                values[counter.key] = start if number < len(_STEPS) else bound + beyond - 1
        return replace(loop, body=self.block(loop.body, inside), usual=usual)


def _shared(values: Iterable[int]) -> int | None:
    first, *others = values
    return first if all(other == first for other in others) else None
