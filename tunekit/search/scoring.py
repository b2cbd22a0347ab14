"""Works out a goal's formulas on a trial's readings."""

import math
import re
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import replace

from tunekit.errors import InputError
from tunekit.measure.base import Opened
from tunekit.problem.expressions import Expression
from tunekit.problem.formulas import LOCAL_NAMES
from tunekit.problem.objective import Goal, compact
from tunekit.records import ERROR, TIME, Config, Trial

Readings = Mapping[str, float]
_BEST = "best_"
_ALIASES = {"time_ms": TIME, "max_error": ERROR}


class _Formula:
    """An expression in which a name may be any text, such as `GFLOP/s`."""

    def __init__(self, text: str, known: Collection[str]) -> None:
        self.text, self._meanings = text, dict(_ALIASES)
        for name in sorted((name for name in known if not name.isidentifier()), key=len, reverse=True):
            self._meanings[stand_in := f"named{len(self._meanings)}_"] = name
            text = re.sub(rf"(?<!\w){re.escape(compact(name))}(?!\w)", stand_in, text)
        self._expression = Expression(text)
        self._meanings = {name: self._meanings.get(name, name) for name in self._expression.names}
        self.names = set(self._meanings.values())

    def __call__(self, scope: Mapping[str, object]) -> float:
        """NaN where it has no value, as after a division by zero."""
        try:
            return float(self._expression({name: scope[meaning] for name, meaning in self._meanings.items()}))
        except (InputError, KeyError, TypeError, ValueError, OverflowError):
            return math.nan


class Scorer:
    def __init__(self, goal: Goal, opened: Opened) -> None:
        self.goal, self._sizes = goal, opened.subject.sizes
        named = [*opened.metrics, *opened.recorded]
        self._objectives = [_Formula(objective.formula, named) for objective in goal.objectives]
        self._limits = [_Formula(limit, named) for limit in goal.limits]
        for limit in (limit for limit in self._limits if not re.search(r"[<>=]|\bin\b", limit.text)):
            raise InputError(f"a limit must be a comparison, such as 'time <= 1.1 * best_time', not {limit.text!r}")
        used = {name for formula in (*self._objectives, *self._limits) for name in formula.names}
        self.known = {TIME, ERROR, *opened.metrics, *opened.space.values, *LOCAL_NAMES, *self._sizes}
        self._metrics = {name: metric for name, metric in opened.metrics.items() if name in used}
        relative = {name for name in used - self.known - {*opened.recorded} if name.startswith(_BEST)}
        if misplaced := sorted(relative & {name for formula in self._objectives for name in formula.names}):
            raise InputError(f"{misplaced[0]} is for limits, such as 'time <= 1.1 * best_time', and not for objectives")
        self.relative = {name: _ALIASES.get(name.removeprefix(_BEST), name.removeprefix(_BEST)) for name in relative}
        """The reading that each `best_` name in the limits is the best of."""
        if unknown := sorted({*self.relative.values()} & (self.known - {TIME, ERROR})):
            raise InputError(f"best_{unknown[0]} is not known, as {unknown[0]} is no reading; use best_time, say")
        self.observed = sorted((used - relative | {*self.relative.values()}) - self.known)
        """The readings that it needs beyond the time and the error."""

    def is_complete(self, trial: Trial) -> bool:
        return trial.ok and all(trial.observed.get(name) for name in self.observed)

    def scored(self, trial: Trial) -> Trial:
        """With its `scores` and `values`, which are empty while a reading is missing or a formula has no value."""
        if not self.is_complete(trial):
            return replace(trial, scores=(), values=()) if trial.ok else trial
        values = self._values(trial.config, trial.readings)
        scores = [self.scores(trial.config, readings)[0] for readings in self._each_sample(trial)]
        if not all(map(math.isfinite, values)):
            return replace(trial, scores=(), values=())
        return replace(trial, scores=tuple(filter(math.isfinite, scores)), values=values)

    def scores(self, config: Config, readings: Readings) -> tuple[float, ...]:
        """One for each objective; infinite where it has no value."""
        pairs = zip(self.goal.objectives, self._values(config, readings), strict=True)
        return tuple(objective.score(value) if math.isfinite(value) else math.inf for objective, value in pairs)

    def bests(self, trials: Iterable[Trial]) -> dict[str, float]:
        """What the `best_` names stand for: the least of each reading among these."""
        known = [trial.readings for trial in trials if trial.ok] if self.relative else []
        return {
            best: min((each[n] for each in known if n in each), default=math.inf) for best, n in self.relative.items()
        }

    def broken_limits(self, config: Config, readings: Readings, bests: Readings) -> list[str]:
        scope = self._scope(config, readings) | dict(bests) if self._limits else {}
        return [limit.text for limit in self._limits if not limit(scope) > 0]

    def _values(self, config: Config, readings: Readings) -> tuple[float, ...]:
        scope = self._scope(config, readings)
        return tuple(formula(scope) for formula in self._objectives)

    def _scope(self, config: Config, readings: Readings) -> dict[str, object]:
        local = dict(zip(LOCAL_NAMES, (*config.local_size, 1, 1), strict=False)) if config.local_size else {}
        scope: dict[str, object] = {**self._sizes, **local, **config.params, **readings}
        for name, metric in self._metrics.items():
            try:
                scope[name] = metric({**config.params, "time_ms": readings[TIME]})
            except InputError:
                scope[name] = math.nan
        return scope

    def _each_sample(self, trial: Trial) -> Sequence[Readings]:
        """A reading with another number of samples than the scarcest observed one counts by its median."""
        columns = {TIME: trial.samples_ms, **{name: trial.observed[name] for name in self.observed}}
        count, medians = min(len(columns[name]) for name in self.observed or [TIME]), trial.readings
        paired = {name: column for name, column in columns.items() if len(column) == count}
        return [medians | {name: column[index] for name, column in paired.items()} for index in range(count)]


def dominates(first: Sequence[float], second: Sequence[float]) -> bool:
    """Whether these scores are nowhere worse than those, and somewhere better."""
    return tuple(first) != tuple(second) and all(a <= b for a, b in zip(first, second, strict=True))
