"""The one evaluator for expressions in problems and files: Python's arithmetic on numbers or on NumPy columns."""

import ast
import math
import operator
import re
from collections.abc import Callable, Mapping
from functools import reduce
from typing import Any

import numpy as np

from tunekit.errors import InputError, suggest

MAX_CHARACTERS = 10_000
MAX_ITEMS = 100_000
"""List items that one evaluation may create or visit."""
MAX_STEPS = 500_000
MAX_INTEGER = 2**62

_ARITHMETIC: dict[type, Callable[[Any, Any], Any]] = {
    ast.Add: operator.add,
    ast.Sub: operator.sub,
    ast.Mult: operator.mul,
    ast.Div: operator.truediv,
    ast.FloorDiv: operator.floordiv,
    ast.Mod: operator.mod,
    ast.Pow: operator.pow,
    ast.LShift: operator.lshift,
    ast.RShift: operator.rshift,
    ast.BitAnd: operator.and_,
    ast.BitOr: operator.or_,
    ast.BitXor: operator.xor,
}
_COMPARISONS: dict[type, Callable[[Any, Any], Any]] = {
    ast.Eq: operator.eq,
    ast.NotEq: lambda a, b: (a != b) & (a == a) & (b == b),  # False for NaN, like the others
    ast.Lt: operator.lt,
    ast.LtE: operator.le,
    ast.Gt: operator.gt,
    ast.GtE: operator.ge,
    ast.In: lambda a, items: _is_among(a, items),
    ast.NotIn: lambda a, items: _is_among(a, items) ^ True,
}
_SCALAR_BYTES = {"char": 1, "short": 2, "half": 2, "int": 4, "float": 4, "long": 8, "double": 8}


def _sizeof(type_name: str) -> int:
    match = re.fullmatch(rf"(?:unsigned |u)?({'|'.join(_SCALAR_BYTES)})(2|3|4|8|16)?", str(type_name))
    if not match:
        raise ValueError(f"sizeof takes the name of an OpenCL type, such as 'float4', not {type_name!r:.40}")
    return _SCALAR_BYTES[match[1]] * (4 if match[2] == "3" else int(match[2] or 1))


def _either(scalar: Callable[..., Any], column: Callable[..., Any]) -> Callable[..., Any]:
    return lambda *args: (column if any(isinstance(arg, np.ndarray) for arg in args) else scalar)(*args)


def _extreme(scalar: Callable[..., Any], column: Callable[..., Any]) -> Callable[..., Any]:
    pick = _either(lambda *args: scalar(args), lambda *args: reduce(column, args))
    return lambda *args: pick(*(_items(args[0]) if len(args) == 1 else args))


def _items(value: Any) -> Any:
    if not isinstance(value, list | range):
        raise TypeError("a list is needed where it has a single value")
    return value


def _is_among(value: Any, items: Any) -> Any:
    """`in`, also for a list of columns among lists of numbers: `(a, b) in [(1, 2), (4, 8)]`."""
    if not isinstance(value, list):
        return reduce(operator.or_, (value == item for item in _items(items)), False)
    rows = (row for row in _items(items) if len(_items(row)) == len(value))
    return reduce(operator.or_, (reduce(operator.and_, map(operator.eq, value, row), True) for row in rows), False)


_FUNCTIONS: dict[str, Callable[..., Any]] = {
    "abs": abs,
    "ceil": _either(math.ceil, np.ceil),
    "ceil_div": lambda a, b: -_arithmetic(ast.FloorDiv, -a, b),
    "floor": _either(math.floor, np.floor),
    "int": _either(int, np.trunc),
    "len": lambda items: len(_items(items)),
    "list": lambda items: list(_items(items)),
    "log2": _either(math.log2, np.log2),
    "max": _extreme(max, np.maximum),
    "min": _extreme(min, np.minimum),
    "range": range,
    "round_up": lambda a, b: _arithmetic(ast.Mult, -_arithmetic(ast.FloorDiv, -a, b), b),
    "sizeof": _either(_sizeof, np.vectorize(_sizeof)),
    "sqrt": _either(math.sqrt, np.sqrt),
}


def truth(value: Any) -> Any:
    """`bool`, for a number or a column. NaN, which marks a division by zero in a column, is false."""
    if not isinstance(value, np.ndarray):
        return bool(value)
    return value if value.dtype == bool else value.astype(bool) & (value == value)


def _magnitude(value: Any) -> float:
    return float(max(value.max(initial=0), -value.min(initial=0)) if isinstance(value, np.ndarray) else abs(value))


def _number(value: Any) -> Any:
    if isinstance(value, np.ndarray) and value.dtype.kind in "biuf":
        return value.astype(np.int64) if value.dtype == bool else value
    if isinstance(value, int | float):
        return value
    raise TypeError("arithmetic needs numbers")


def _is_integer(value: Any) -> bool:
    return value.dtype.kind in "iu" if isinstance(value, np.ndarray) else isinstance(value, int)


def _arithmetic(kind: type, left: Any, right: Any) -> Any:
    if kind is ast.Add and isinstance(left, list) and isinstance(right, list):
        return left + right
    left, right = _number(left), _number(right)
    if kind in (ast.Mult, ast.Pow, ast.LShift) and _is_integer(left) and _is_integer(right):
        a, b = math.log2(_magnitude(left) or 1), _magnitude(right)
        bits = a + math.log2(b or 1) if kind is ast.Mult else a * b if kind is ast.Pow else a + b
        if bits > math.log2(MAX_INTEGER):
            raise OverflowError("a number exceeds the limit of 2**62")
    divides = kind in (ast.Div, ast.FloorDiv, ast.Mod)
    if divides and np.ndarray in (type(left), type(right)) and not np.all(right):
        right = np.where(right == 0, np.nan, right)
    if kind is ast.Pow and np.ndarray in (type(left), type(right)) and np.any(right < 0):
        right = right * 1.0  # NumPy refuses negative powers of integers.
    result = _ARITHMETIC[kind](left, right)
    if isinstance(result, complex):
        raise ValueError("a negative number has no fractional power")
    return result


class _Evaluation:
    """One walk over a tree, with its allowance of work."""

    def __init__(self, names: Mapping[str, Any]) -> None:
        self.names = names
        self.items = self.steps = 0

    def __call__(self, node: ast.expr) -> Any:
        self.steps += 1
        value = self._value(node)
        if isinstance(value, list | range):
            count = len(value[: MAX_ITEMS + 1])
            # Lists that hold one list many times are small, but take long to compare or print.
            for inner in (item for item in value if isinstance(item, list | range)) if type(value) is list else ():
                count += len(inner)
                if count <= MAX_ITEMS and any(isinstance(item, list | range) for item in inner):
                    raise ValueError("its lists are nested more than two deep")
            self.items += count
            if count > MAX_ITEMS or self.items > MAX_ITEMS * 4:
                raise OverflowError(f"its lists exceed the limit of {MAX_ITEMS:,} items")
        elif isinstance(value, int) and value.bit_length() > 64:
            raise OverflowError("a number exceeds the limit of 64 bits")
        if self.steps > MAX_STEPS:
            raise OverflowError(f"it exceeds the limit of {MAX_STEPS:,} steps")
        return value

    def _value(self, node: ast.expr) -> Any:
        match node:
            case ast.Constant(value=bool() | int() | float() | str() as value):
                return value
            case ast.Name(id=name):
                if name not in self.names:
                    raise ValueError(f"{name!r} is not defined; {suggest(name, self.names)}")
                return self.names[name]
            case ast.BinOp(left, op, right) if type(op) in _ARITHMETIC:
                return _arithmetic(type(op), self(left), self(right))
            case ast.UnaryOp(ast.Not(), operand):
                return truth(self(operand)) ^ True
            case ast.UnaryOp(ast.USub() | ast.UAdd() as op, operand):
                return _number(self(operand)) * (-1 if isinstance(op, ast.USub) else 1)
            case ast.BoolOp(op, [first, *rest]):
                result = self(first)
                for operand in rest:
                    result = self._join(isinstance(op, ast.Or), result, operand)
                return result
            case ast.Compare(left, ops, comparators) if all(type(op) in _COMPARISONS for op in ops):
                values = [self(operand) for operand in (left, *comparators)]
                links = zip(ops, values, values[1:], strict=False)
                return reduce(operator.and_, (_COMPARISONS[type(op)](a, b) for op, a, b in links))
            case ast.IfExp(test, body, orelse):
                chosen = truth(self(test))
                if isinstance(chosen, np.ndarray):
                    return np.where(chosen, self(body), self(orelse))
                return self(body if chosen else orelse)
            case ast.List(elts) | ast.Tuple(elts):
                return [self(element) for element in elts]
            case ast.Subscript(sequence, index):
                items, at = _items(self(sequence)), self(index)
                return np.asarray(items)[_number(at)] if isinstance(at, np.ndarray) else items[at]
            case ast.Call(ast.Name(id=name), args, []):
                if name not in _FUNCTIONS:
                    raise ValueError(f"there is no function {name!r}; {suggest(name, _FUNCTIONS)}")
                return _FUNCTIONS[name](*map(self, args))
            case ast.ListComp(element, generators):
                return self._comprehend(element, generators)
        raise ValueError(f"{ast.unparse(node)!r} is not plain arithmetic")

    def _join(self, is_or: bool, left: Any, operand: ast.expr) -> Any:
        if not isinstance(left, np.ndarray):
            return left if bool(left) == is_or else self(operand)
        right = self(operand)
        if left.dtype == bool and np.asarray(right).dtype == bool:
            return left | right if is_or else left & right
        return np.where(truth(left) == is_or, left, right)

    def _comprehend(self, element: ast.expr, generators: list[ast.comprehension]) -> list[Any]:
        if not generators:
            return [self(element)]
        first, outer, result = generators[0], self.names, []
        if not isinstance(first.target, ast.Name):
            raise ValueError("a list comprehension takes one name after each 'for'")
        items, self.names = _items(self(first.iter)), (inner := dict(outer))
        for inner[first.target.id] in items:
            if all(self(condition) for condition in first.ifs):
                result += self._comprehend(element, generators[1:])
        self.names = outer
        return result


class Expression:
    """Parsed once, then called with a mapping from names to numbers, text, lists or NumPy columns."""

    def __init__(self, text: str) -> None:
        self.text = text.strip()
        if len(text) > MAX_CHARACTERS:
            raise InputError(f"an expression of {len(text):,} characters exceeds the limit of {MAX_CHARACTERS:,}")
        try:
            self._line = " ".join(line.partition("#")[0] for line in self.text.splitlines()).strip()
            self._tree = ast.parse(self._line, mode="eval").body
        except (SyntaxError, ValueError, RecursionError, MemoryError) as error:
            hint = "; write 'and', 'or' and 'not' as in Python" if "&&" in text or "||" in text else ""
            raise self._error(f"{getattr(error, 'msg', 'it is nested too deeply')}{hint}") from None
        nodes = list(ast.walk(self._tree))
        called = {id(node.func) for node in nodes if isinstance(node, ast.Call)}
        found = [node for node in nodes if isinstance(node, ast.Name) and id(node) not in called]
        self.names = frozenset(n.id for n in found) - {n.id for n in found if isinstance(n.ctx, ast.Store)}
        """The names that it reads."""

    def __call__(self, names: Mapping[str, Any]) -> Any:
        try:
            with np.errstate(all="ignore"):
                value = _Evaluation(names)(self._tree)
        except RecursionError:
            raise self._error("it is nested too deeply") from None
        except (ArithmeticError, LookupError, TypeError, ValueError, AttributeError) as error:
            raise self._error(str(error)) from None
        return list(value) if isinstance(value, range) else value

    def conjuncts(self) -> list["Expression"]:
        """The parts of `a and b and c`, each of which can filter a space as soon as its own names are set."""
        if isinstance(self._tree, ast.BoolOp) and isinstance(self._tree.op, ast.And):
            return [Expression(ast.get_source_segment(self._line, part) or "") for part in self._tree.values]
        return [self]

    def _error(self, reason: str) -> InputError:
        shown = self.text if len(self.text) <= 120 else self.text[:117] + "..."
        return InputError(f"cannot evaluate {shown!r}: {reason}")
