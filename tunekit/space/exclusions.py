"""Finds the listed values that no legal configuration has, and says what keeps them out."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tunekit.errors import InputError
from tunekit.problem.expressions import truth
from tunekit.records import Exclusion, Value
from tunekit.space.generator import Generator, Hurdle
from tunekit.space.space import Integers, as_column

_NAMED_VALUES = 6
_COMPANIONS = 32
"""How many legal configurations an excluded value is tried in."""
_MOST_TESTS = 2048
_FIRST_LOOK = 4096
"""So many rows hold every value of most parameters, which spares a pass over millions."""


def exclusions(generator: Generator) -> tuple[Exclusion, ...]:
    """Each value is put in place of its nearest legal one, in some configurations. The one that comes closest to
    staying legal gives the reason.

    Of a legal set that was only sampled, nothing can be said.
    """
    params, found = generator.params, list[Exclusion]()
    for index, (name, values) in enumerate(params.values.items() if params.complete else ()):
        if not len(missing := _missing(params.codes[:, index], len(values))):
            continue
        count = min(len(params), _COMPANIONS, max(_MOST_TESTS // len(missing), 1))
        nearest = _nearest_legal(values, missing).tolist()
        companions = {code: _spread(np.flatnonzero(params.codes[:, index] == code), count) for code in set(nearest)}
        codes = params.codes[np.concatenate([companions[code] for code in nearest])]
        codes[:, index] = missing.repeat(count)
        scope = {each: as_column(listed)[codes[:, i]] for i, (each, listed) in enumerate(params.values.items())}
        hurdles = [hurdle for hurdle in generator.hurdles() if name in hurdle.filters[-1].names]
        stopped = np.array([_stops(hurdle, scope, len(codes)) for hurdle in hurdles]).T.reshape(len(missing), count, -1)
        by_cause: dict[tuple[int, ...], list[Value]] = {}
        for code, tries in zip(missing.tolist(), stopped, strict=True):
            closest = tries[np.where(tries.any(axis=1), tries.sum(axis=1), len(hurdles) + 1).argmin()]
            by_cause.setdefault(tuple(np.flatnonzero(closest).tolist()), []).append(values[code])
        found += [_exclusion(name, out, [hurdles[i] for i in cause]) for cause, out in by_cause.items()]
    return tuple(found)


def _missing(column: Integers, listed: int) -> NDArray[np.intp]:
    for codes in (column[:: max(len(column) // _FIRST_LOOK, 1)], column):
        if not len(missing := np.flatnonzero(np.bincount(codes, minlength=listed) == 0)):
            break
    return missing


def _nearest_legal(values: Sequence[Value], missing: NDArray[np.intp]) -> NDArray[np.intp]:
    """For each missing code: that of the next smaller legal value, or else of the smallest. Text goes as listed."""
    is_text = any(isinstance(value, str) for value in values)
    keys = np.arange(len(values)) if is_text else as_column(values)
    legal = np.setdiff1d(np.arange(len(values)), missing)
    legal = legal[np.argsort(keys[legal])]
    return np.asarray(legal[(np.searchsorted(keys[legal], keys[missing]) - 1).clip(min=0)])


def _spread(rows: NDArray[np.intp], count: int) -> NDArray[np.intp]:
    return np.asarray(rows[np.linspace(0, len(rows) - 1, count).astype(int)])


def _stops(hurdle: Hurdle, scope: Mapping[str, Any], rows: int) -> NDArray[np.bool_]:
    try:
        with np.errstate(all="ignore"):
            *earlier, last = (np.broadcast_to(truth(each.test(scope)), rows) for each in hurdle.filters)
    except InputError:  # Another test guards this one, as `A > 0` does a division by A.
        if rows == 1:
            return np.zeros(1, bool)
        halves = slice(rows // 2), slice(rows // 2, rows)
        parts = [(_rows_of(scope, half), len(range(rows)[half])) for half in halves]
        return np.concatenate([_stops(hurdle, *part) for part in parts])
    return np.asarray(np.logical_and.reduce([*earlier, ~last]))


def _rows_of(scope: Mapping[str, Any], rows: slice) -> dict[str, Any]:
    return {name: column[rows] for name, column in scope.items()}


def _exclusion(name: str, values: Sequence[Value], hurdles: Sequence[Hurdle]) -> Exclusion:
    reason = ". Also, ".join(dict.fromkeys(hurdle.reason for hurdle in hurdles)) or "the constraints rule it out"
    is_unexpected = bool(hurdles) and all(hurdle.is_unexpected for hurdle in hurdles)
    return Exclusion(name, tuple(values[:_NAMED_VALUES]), len(values), reason, is_unexpected)
