"""A number, expression or Python function of a problem's parameters, behind one interface."""

import inspect
import numbers
from collections.abc import Callable, Collection, Mapping
from typing import Any

import numpy as np

from tunekit.errors import InputError, suggest
from tunekit.problem.expressions import Expression

Spec = int | float | str | Callable[..., Any]
LOCAL_NAMES = ("local_x", "local_y", "local_z")
"""What formulas call the extents of the local size."""


class Formula:
    """Evaluates a `Spec` on one configuration's values, or on NumPy columns of many.

    A function names the variables that it needs (`lambda BX, BY: ...`), or takes one mapping of the parameters.
    """

    _MAPPED: tuple[str, ...] = ()
    """What the mapping holds besides the parameters and sizes."""

    def __init__(
        self, spec: Spec, what: str, params: Collection[str], sizes: Mapping[str, Any], extra: Collection[str] = ()
    ) -> None:
        self.what, self._sizes = what, sizes
        self._function: Callable[..., Any] | None = None
        self._expression: Expression | None = None
        known, read = {*params, *sizes, *extra}, set[str]()
        if isinstance(spec, str):
            self._expression = Expression(spec)
            read = set(self._expression.names)
        elif callable(spec):
            self._function = spec
            try:
                arguments = inspect.signature(spec).parameters.values()
            except ValueError:
                raise InputError(f"{what} must be a function whose arguments name parameters, not {spec!r}") from None
            named = [a for a in arguments if a.kind not in (a.VAR_KEYWORD, a.VAR_POSITIONAL)]
            read = {a.name for a in named if a.name in known or a.default is a.empty}
            self._check_names(read - known)
            self._takes_mapping = len(read) == 1 and not read <= known
            if self._takes_mapping:
                read = {*params, *sizes, *self._MAPPED}
            elif any(a.kind is a.VAR_KEYWORD for a in arguments):
                read |= set(params)
        elif not isinstance(spec, numbers.Real):
            raise InputError(f"{what} must be a number, an expression or a function, not {spec!r}")
        if unknown := sorted(read - known):
            self._check_names(unknown)
            raise InputError(
                f"{what} uses {unknown[0]!r}, which is in neither params nor sizes; {suggest(unknown[0], known)}"
            )
        self._read = sorted(read)
        self.names = frozenset(read - set(sizes))
        """The variables that its value depends on."""
        self.sizes_read = frozenset(read & set(sizes))
        self._constant: Any = None
        if not self.names:
            self._constant = self._evaluate({}) if isinstance(spec, str) or callable(spec) else spec

    @property
    def is_function(self) -> bool:
        return self._function is not None and bool(self.names)

    @property
    def plain_size(self) -> str | None:
        """The named size that it is, if it is nothing more."""
        text = self._expression.text.strip() if self._expression else None
        return text if text in self._sizes else None

    @property
    def key(self) -> object:
        """Equal for formulas that give equal values. What a function gives is covered by `Problem.stamp`."""
        if not self.names:
            return float(self._constant)
        if self._expression is None:
            return "function"
        return "".join(self._expression.text.split()), [(n, self._sizes[n]) for n in self._read if n in self._sizes]

    def __call__(self, values: Mapping[str, Any]) -> Any:
        if not self.names:
            return self._constant
        if self._function is None or not any(isinstance(values[name], np.ndarray) for name in self.names):
            return self._evaluate(values)
        names = list(self.names)
        each = np.frompyfunc(lambda *row: self._evaluate(dict(zip(names, row, strict=True))), len(names), 1)
        return np.array(each(*(values[name] for name in names)).tolist())

    def extent(self, values: Mapping[str, Any]) -> int:
        """Its value as a size."""
        value: Any = self(values)
        is_number = isinstance(value, numbers.Real)
        if not (is_number and 1 <= value < 2**63 and value % 1 == 0):
            raise InputError(f"{self.what} must be a whole number of at least 1, not {value!r}")
        return int(value)

    def _check_names(self, unknown: Collection[str]) -> None:
        """For a kind of formula that can say more about some unknown name."""

    def _evaluate(self, values: Mapping[str, Any]) -> Any:
        scope = {name: self._sizes[name] if name in self._sizes else values[name] for name in self._read}
        if self._function is None:
            assert self._expression is not None
            return self._expression(scope)
        try:
            return self._function(scope) if self._takes_mapping else self._function(**scope)
        except Exception as error:
            if isinstance(error, KeyError):
                self._check_names([str(key) for key in error.args])
            raise InputError(f"{self.what} raised {error!r} for {scope}") from error


class Metric(Formula):
    """A figure that is derived from a trial's time."""

    _MAPPED = ("time_ms",)

    def __init__(self, spec: Spec, what: str, params: Mapping[str, Any], sizes: Mapping[str, Any]) -> None:
        """`params` gives some value of each, so that a function that looks `time` up is told before the search."""
        super().__init__(spec, what, params, sizes, self._MAPPED)
        if "time" in getattr(getattr(spec, "__code__", None), "co_consts", ()):
            try:
                self({**params, "time_ms": 1.0})
            except InputError as error:
                if error.__cause__ is None:  # Any other fault may come from these values alone.
                    raise

    def _check_names(self, unknown: Collection[str]) -> None:
        if "time" in unknown:
            raise InputError(f"{self.what} asks for 'time'; use 'time_ms', the time in milliseconds") from None


class Quantity(Formula):
    """A formula that must give a number."""

    def _evaluate(self, values: Mapping[str, Any]) -> Any:
        result = super()._evaluate(values)
        is_column = self._function is None and isinstance(result, np.ndarray)
        if not (is_column and result.dtype.kind in "biuf"):
            for value in result.ravel().tolist() if is_column else [result]:
                if not isinstance(value, numbers.Real | np.bool_):
                    advice = "; each axis needs a formula of its own" if isinstance(value, tuple | list) else ""
                    raise InputError(f"{self.what} must give one number, not {value!r}{advice}")
        return result
