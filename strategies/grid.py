"""Translates between the parameters of Optuna's trials and the rows of a space."""

import math
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any, Self

import numpy as np
from optuna.distributions import BaseDistribution, CategoricalDistribution, FloatDistribution, IntDistribution

from tunekit.plugin import Axis, InputError, Rows, Space, Value

Params = Mapping[str, Any]
Legal = Callable[[dict[str, Any]], bool]

_MAX_ROWS = 1 << 18
"""A larger product of values is sampled."""
_MAX_STEPS = 1024
"""A range with more values than these counts as continuous."""
_CONTINUOUS_STEPS = 65


class Grid:
    """A space, with the values that trials have for its axes: those of `choices`, or else its own."""

    def __init__(
        self, space: Space, choices: Mapping[str, Sequence[Any]] | None = None, thinned: Iterable[str] = ()
    ) -> None:
        self.space, self._thinned = space, frozenset(thinned)
        self._axes: dict[str, Axis] = {axis.name: axis for axis in space.axes}
        self._choices = choices or {**space.values, **{axis.name: axis.values for axis in space.axes}}

    @classmethod
    def of(
        cls,
        ranges: Mapping[str, BaseDistribution | Sequence[Any]],
        rng: np.random.Generator,
        legal: Legal | None = None,
        known: Sequence[Params] = (),
    ) -> Self:
        """The legal combinations of these values. If it is only a sample of them, it includes the `known` ones."""
        listed = {name: _listed(name, values) for name, values in ranges.items()}
        choices = {name: values for name, (values, _) in listed.items()}
        thinned = {name for name, (_, is_thinned) in listed.items() if is_thinned}
        sizes = [len(values) for values in choices.values()]
        if complete := math.prod(sizes) <= _MAX_ROWS:
            codes = np.column_stack(np.unravel_index(np.arange(math.prod(sizes)), sizes))
        else:
            whole = [each for each in known if choices.keys() <= each.keys()]
            places = [[_place(choices[n], each[n], n in thinned) for n in choices] for each in whole]
            drawn = rng.integers(sizes, size=(_MAX_ROWS // 4, len(sizes)))
            codes = np.unique(np.vstack([drawn, *(row for row in places if min(row) >= 0)]), axis=0)
        if legal:
            pairs = choices.items()
            rows = ({n: values[code] for (n, values), code in zip(pairs, row, strict=True)} for row in codes.tolist())
            codes = codes[[bool(legal(row)) for row in rows]]
        if not len(codes):
            raise InputError("no combination of these values is legal")
        modelled = {name: tuple(map(_modelled, values)) for name, values in choices.items()}
        return cls(Space(modelled, codes, codes[:, :0], complete=complete), choices, thinned)

    @property
    def varying(self) -> Iterable[str]:
        return self._axes.keys()

    def __contains__(self, name: str) -> bool:
        return name in self._choices

    def value(self, name: str, row: int) -> Any:
        return self._choices[name][self._axes[name].codes[row] if name in self._axes else 0]

    def params(self, row: int) -> dict[str, Any]:
        return {name: self.value(name, row) for name in self._choices}

    def is_whole(self, params: Params) -> bool:
        """Whether they give a value to everything that varies."""
        return self._axes.keys() <= params.keys()

    def agrees(self, params: Params, row: int) -> bool:
        return all(self.value(name, row) == value for name, value in params.items() if name in self._axes)

    def matching(self, params: Params) -> Rows:
        """The rows that have these values."""
        rows = None
        for name in self._axes.keys() & params.keys():
            codes, code = self._axes[name].codes, _place(self._choices[name], params[name], name in self._thinned)
            rows = np.flatnonzero(codes == code) if rows is None else rows[codes[rows] == code]
        return np.arange(len(self.space)) if rows is None else rows


def allows(distribution: BaseDistribution, value: Any) -> bool:
    if not isinstance(distribution, IntDistribution | FloatDistribution):
        return isinstance(distribution, CategoricalDistribution) and value in distribution.choices
    if not (isinstance(value, int | float) and distribution.low <= value <= distribution.high):
        return False
    steps = (value - distribution.low) / distribution.step if distribution.step else 0
    return math.isclose(steps, round(steps), rel_tol=0, abs_tol=1e-6)


def _listed(name: str, values: BaseDistribution | Sequence[Any]) -> tuple[list[Any], bool]:
    """The distinct values, and whether they are only some of a range's."""
    if isinstance(values, IntDistribution | FloatDistribution):
        low, high, step = values.low, values.high, values.step
        if step and (count := round((high - low) / step) + 1) <= _MAX_STEPS:
            return [min(low + index * step, high) for index in range(count)], isinstance(values, FloatDistribution)
        spread = (np.geomspace if values.log else np.linspace)(low, high, _CONTINUOUS_STEPS).tolist()
        stepped = (low + round((value - low) / step) * step if step else value for value in spread)
        return sorted({min(max(value, low), high) for value in stepped}), True
    given = values.choices if isinstance(values, CategoricalDistribution) else values
    if isinstance(given, str) or not isinstance(given, Sequence | np.ndarray) or not len(given):
        raise InputError(f"{name!r} needs a list of values or an Optuna distribution, not {values!r}")
    plain = given.tolist() if isinstance(given, np.ndarray) else list(given)
    return [value for index, value in enumerate(plain) if plain.index(value) == index], False


def _place(values: Sequence[Any], value: Any, is_thinned: bool) -> int:
    """Where a value stands among the values, or -1. In a thinned range, the nearest stands for it."""
    if is_thinned and isinstance(value, int | float) and values[0] <= value <= values[-1]:
        return int(np.abs(np.array(values, float) - value).argmin())
    return values.index(value) if value in values else -1


def _modelled(value: Any) -> Value:
    """To the model, whatever is not a finite number is text."""
    return value if isinstance(value, int | float) and math.isfinite(value) else repr(value)
