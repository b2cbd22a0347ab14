"""Guesses what a kernel's tests and loops do in the middle of the range, by following its integers for a few ids.

Nothing may rest on a guess without testing it at run time, so this arithmetic need not wrap as C's does.
"""

import operator
from collections.abc import Callable, Iterable, Mapping
from dataclasses import replace

from tunekit.records import Size
from tunekit.source.caching import remember
from tunekit.source.rewrites.model import IDS, OFFSETS, SIZES, Block, Formula, If, Kernel, Loop, Plain, Statement, Usual

_Values = dict[str, int | None]
_SAMPLES = ((1 / 2, 0), (1 / 2, 1), (2 / 5, 0), (3 / 5, 0))
"""Along each axis: a share of the range, and some work-items more."""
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
    **{"*": operator.mul, "mul24": operator.mul, "&": operator.and_, "|": operator.or_, "^": operator.xor},
    **{"<": operator.lt, "<=": operator.le, ">": operator.gt, ">=": operator.ge, "==": operator.eq, "!=": operator.ne},
    **{"!": operator.not_, "~": operator.invert, "min": min, "max": max, "abs": abs},
}


@remember(64)
def with_guesses(kernel: Kernel, size: Size, offset: Size | None, scalars: tuple[tuple[int, int], ...]) -> Block:
    """The body, with the `outcomes` of its tests and what is `usual` for its loops."""
    samples = []
    for number in range(len(_SAMPLES)):
        values: _Values = {kernel.parameters[index].key: value for index, value in scalars}
        for axis, (length, first) in enumerate(zip((*size, 1, 1)[:3], (*(offset or ()), 0, 0, 0), strict=False)):
            share, more = _SAMPLES[(number + axis * (number // 2)) % len(_SAMPLES)]
            place = min(int(length * share) + more, length - 1)
            values |= {IDS[axis]: first + place, SIZES[axis]: length, OFFSETS[axis]: first}
        samples.append(values)
    return _block(kernel.body, samples)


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


def _block(block: Block, samples: list[_Values]) -> Block:
    return Block(tuple(_statement(statement, samples) for statement in block.statements))


def _statement(statement: Statement, samples: list[_Values]) -> Statement:
    if isinstance(statement, Block):
        return _block(statement, samples)
    if isinstance(statement, If):
        return _if(statement, samples)
    if isinstance(statement, Loop):
        return _loop(statement, samples)
    for values in samples if isinstance(statement, Plain) else ():
        assert isinstance(statement, Plain)
        value = _value(statement.formula, values)
        values |= dict.fromkeys(statement.effects.writes)
        if statement.assigns:
            values[statement.assigns] = value
    return statement


def _if(statement: If, samples: list[_Values]) -> If:
    tests = [_value(statement.test.formula, values) for values in samples]
    unknown = dict.fromkeys(statement.test.effects.writes)
    taken, skipped = ([values | unknown for values in samples] for _ in range(2))
    then, otherwise = _block(statement.then, taken), _block(statement.otherwise, skipped)
    for test, values, yes, no in zip(tests, samples, taken, skipped, strict=True):
        values |= dict.fromkeys(statement.effects.writes) if test is None else yes if test else no
    return If(statement.test, then, otherwise, frozenset(None if test is None else bool(test) for test in tests))


def _loop(loop: Loop, samples: list[_Values]) -> Loop:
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
            values[counter.key] = bound + beyond - 1 if number % 2 else start
    return replace(loop, body=_block(loop.body, inside), usual=usual)


def _shared(values: Iterable[int]) -> int | None:
    first, *others = values
    return first if all(other == first for other in others) else None
