"""Finds the listed values that no legal configuration has, and says what keeps them out."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tunekit.errors import InputError
from tunekit.problem.expressions import truth
from tunekit.records import Exclusion, Value
from tunekit.space.filters import Hurdle
from tunekit.space.generator import Generator
from tunekit.space.space import Integers, Space, as_column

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
    probes = {name: codes for name in params.values if params.complete and (codes := _probes(params, name)).size}
    if not probes:
        return ()
    codes = np.concatenate([each.reshape(-1, len(params.values)) for each in probes.values()])
    scope = {name: as_column(listed)[codes[:, i]] for i, (name, listed) in enumerate(params.values.items())}
    hurdles, start = generator.filters.hurdles(), 0
    stopped = np.array([_stops(hurdle, scope, len(codes)) for hurdle in hurdles]).T
    for name, probed in probes.items():
        index, by_cause = list(params.values).index(name), dict[tuple[int, ...], list[Value]]()
        for rows in probed:
            tries, start = stopped[start : start + len(rows)], start + len(rows)
            closest = tries[np.where(tries.any(axis=1), tries.sum(axis=1), len(hurdles) + 1).argmin()]
            cause = tuple(np.flatnonzero(closest).tolist())
            by_cause.setdefault(cause, []).append(params.values[name][rows[0, index]])
        found += [_exclusion(name, out, [hurdles[i] for i in cause]) for cause, out in by_cause.items()]
    return tuple(found)


def _probes(params: Space, name: str) -> Integers:
    """(excluded values, companions, parameters): the codes of the configurations to test."""
    index, values = list(params.values).index(name), params.values[name]
    if not len(missing := _missing(params.codes[:, index], len(values))):
        return np.empty((0, 0, 0), int)
    count = min(len(params), _COMPANIONS, max(_MOST_TESTS // len(missing), 1))
    nearest = _nearest_legal(values, missing).tolist()
    companions = {code: _spread(np.flatnonzero(params.codes[:, index] == code), count) for code in set(nearest)}
    codes: Integers = params.codes[np.array([companions[code] for code in nearest])]
    codes[:, :, index] = missing[:, None]
    return codes


def _missing(column: Integers, listed: int) -> NDArray[np.intp]:
    for codes in (column[:: max(len(column) // _FIRST_LOOK, 1)], column):
        if not len(missing := np.flatnonzero(np.bincount(codes, minlength=listed) == 0)):
            break
    return missing


def _nearest_legal(values: Sequence[Value], missing: NDArray[np.intp]) -> NDArray[np.intp]:
    """For each missing code: that of the next smaller legal value, or else of the smallest. Text goes as listed."""
    is_text = any(isinstance(value, str) for value in values)
    keys = np.arange(len(values)) if is_text else as_column(values)
    legal = np.delete(np.arange(len(values)), missing)
    legal = legal[np.argsort(keys[legal])]
    return np.asarray(legal[(np.searchsorted(keys[legal], keys[missing]) - 1).clip(min=0)])


def _spread(rows: NDArray[np.intp], count: int) -> NDArray[np.intp]:
    return np.asarray(rows[np.linspace(0, len(rows) - 1, count).astype(int)])


def _stops(hurdle: Hurdle, scope: Mapping[str, Any], rows: int) -> NDArray[np.bool_]:
    try:
        with np.errstate(all="ignore"):
            stopped = ~np.broadcast_to(truth(hurdle.filters[-1].test(scope)), rows)
            for earlier in hurdle.filters[:-1] if stopped.any() else ():
                stopped &= truth(earlier.test(scope))
    except InputError:  # Another test guards this one, as `A > 0` does a division by A.
        if rows == 1:
            return np.zeros(1, bool)
        halves = slice(rows // 2), slice(rows // 2, rows)
        parts = [(_rows_of(scope, half), len(range(rows)[half])) for half in halves]
        return np.concatenate([_stops(hurdle, *part) for part in parts])
    return stopped


def _rows_of(scope: Mapping[str, Any], rows: slice) -> dict[str, Any]:
    return {name: column[rows] for name, column in scope.items()}


def _exclusion(name: str, values: Sequence[Value], hurdles: Sequence[Hurdle]) -> Exclusion:
    reason = ". Also, ".join(dict.fromkeys(hurdle.reason for hurdle in hurdles)) or "the constraints rule it out"
    is_unexpected = bool(hurdles) and all(hurdle.is_unexpected for hurdle in hurdles)
    return Exclusion(name, tuple(values[:_NAMED_VALUES]), len(values), reason, is_unexpected)
