"""The words, units and figures in which a search's goal is shown."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Self

from tunekit.problem.objective import Goal, Objective, compact
from tunekit.records import TIME, Subject, Trial
from tunekit.tables.readings import time_of, value_of

TIME_UNIT = "ms"


@dataclass(frozen=True)
class Wording:
    goal: Goal
    units: Mapping[str, str]
    """Of the readings that were observed."""

    @classmethod
    def of(cls, subject: Subject, units: Mapping[str, str]) -> Self:
        return cls(Goal.parse(subject.objective), units)

    @property
    def objective(self) -> Objective:
        """The one that decides the winner."""
        return self.goal.objectives[0]

    @property
    def is_speed(self) -> bool:
        """Whether the winner is the fastest, if only within limits."""
        return self.objective == Objective(TIME)

    def unit(self, formula: str) -> str:
        """Empty for a metric or a formula, whose unit only the user knows."""
        units = {compact(name): unit for name, unit in self.units.items()} | {TIME: TIME_UNIT}
        return units.get(compact(formula), "")

    def label(self, formula: str) -> str:
        """For an axis."""
        name = "kernel time" if formula == TIME else formula
        return f"{name}, {unit}" if (unit := self.unit(formula)) else name

    def heading(self, formula: str) -> str:
        """For a column."""
        return TIME_UNIT if formula == TIME else self.label(formula)

    @property
    def gain_heading(self) -> str:
        return "Speed-up" if self.is_speed else "Gain"

    @property
    def better(self) -> str:
        return "was faster" if self.is_speed else f"gave {_direction(self.objective)} {self.objective.formula}"

    def value(self, trial: Trial) -> float | None:
        """Of the first objective, the right way up."""
        return self.objective.value(score) if (score := value_of(trial)) < math.inf else None

    def figure(self, trial: Trial) -> str:
        return figure(self.value(trial))

    def amount(self, value: float) -> str:
        """Such as `0.25 ms` or `energy 12 mJ`."""
        formula = self.objective.formula
        return " ".join(filter(None, [formula * (formula != TIME), figure(value), self.unit(formula)]))

    def brief(self, trial: Trial) -> str:
        """Its value, and its time if that is something else."""
        value, time_ms = self.value(trial), time_of(trial)
        parts = [] if value is None or self.objective.formula == TIME else [self.amount(value)]
        return " in ".join(parts + ([f"{figure(time_ms)} {TIME_UNIT}"] if time_ms else []))

    def compared(self, factor: float) -> str:
        """What goes before the name of another trial, whose score is `factor` times this one's."""
        if self.is_speed:
            return f"{factor:.2f}× as fast as"
        ratio = factor if self.objective.is_maximised else 1 / factor
        if ratio >= 2 or ratio < 0.01:
            return f"with {ratio:.3g}× the {self.objective.formula} of"
        return f"with {100 * abs(ratio - 1):.2g}% {'more' if ratio > 1 else 'less'} {self.objective.formula} than"

    def outcome(self, best: Trial, factor: float) -> str:
        """A winner and its gain, in a few words. `factor` is NaN where the values have no ratio."""
        if math.isnan(factor):
            return self.brief(best)
        gain = f"{factor:.2f}×" if self.is_speed or factor == 1 else self.compared(factor)
        return f"{self.brief(best)}, {gain} the baseline"

    @property
    def sought(self) -> str:
        """Such as `the least energy, where time<2, with cold caches`. Empty for the least time with warm ones."""
        goal = self.goal
        aims = " and ".join(
            f"the {'most' if each.is_maximised else 'least'} {each.formula}" for each in goal.objectives
        )
        limits = f", where {' and '.join(goal.limits)}" * bool(goal.limits)
        return aims + limits + ", with cold caches" * goal.cold_cache if str(goal) else ""


def figure(value: float | None) -> str:
    if value is None or not math.isfinite(value):
        return ""
    return f"{value:.4g}"


def _direction(objective: Objective) -> str:
    return "more" if objective.is_maximised else "less"
