"""Evaluates the condition of an `#if` when some of its names have no known value."""

import operator
import re
from collections.abc import Callable

Lookup = Callable[[str], int | None]

_TOKEN = re.compile(r"\w+|&&|\|\||[<>=!]=|<<|>>|\S")
_SIGNED_NUMBER = re.compile(r"(0|[1-9]\d{0,17}|0[xX][\da-fA-F]{1,15})[lL]*")
_MOST_TOKENS = 200
_LIMIT = 1 << 63
_LEVELS: tuple[dict[str, Callable[[int, int], int]], ...] = (
    {"||": lambda left, right: bool(left or right)},
    {"&&": lambda left, right: bool(left and right)},
    {"==": operator.eq, "!=": operator.ne},
    {"<": operator.lt, "<=": operator.le, ">": operator.gt, ">=": operator.ge},
    {"+": operator.add, "-": operator.sub},
    {"*": operator.mul},
)
"""From the loosest binding to the tightest. Any other operator makes a condition unknown."""
_BINDING = {symbol: level for level, symbols in enumerate(_LEVELS) for symbol in symbols}


def number(text: str) -> int | None:
    """None for anything but a signed literal: unsigned arithmetic has other rules."""
    found = _SIGNED_NUMBER.fullmatch(text)
    return int(found[1], 0) if found else None


def evaluate(condition: str, value_of: Lookup, is_defined: Lookup) -> int | None:
    """None where the result is not certain."""
    tokens = _TOKEN.findall(condition)[::-1]

    def operand() -> int | None:
        token = tokens.pop()
        if token == "!":
            return None if (value := operand()) is None else not value
        if token == "defined":
            return is_defined(tokens.pop() if tokens[-1] != "(" else [tokens.pop() for _ in "(x)"][1])
        if token == "(":
            value = expression(0)
            if tokens.pop() == ")":
                return value
        elif token.isidentifier():
            return value_of(token)
        elif token[0].isdigit():
            return number(token)
        raise ValueError(token)

    def expression(loosest: int) -> int | None:
        left = operand()
        while tokens and (level := _BINDING.get(tokens[-1], -1)) >= loosest:
            symbol = tokens.pop()
            right = expression(level + 1)
            if left is not None and right is not None:
                left = result if abs(result := _LEVELS[level][symbol](left, right)) < _LIMIT else None
            elif symbol == "&&" and 0 in (left, right):
                left = 0
            else:
                left = 1 if symbol == "||" and (left or right) else None
        return left

    try:
        value = expression(0) if len(tokens) <= _MOST_TOKENS else None
    except (IndexError, ValueError):
        return None
    return None if tokens else value
