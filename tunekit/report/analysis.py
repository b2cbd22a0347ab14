"""What a report says about one problem's trials. It is all worked out per device, and nothing is drawn here."""

import re
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from tunekit.records import Status, Trial
from tunekit.search.columns import importance, varying_settings
from tunekit.search.drift import is_in_order
from tunekit.search.summary import Summary
from tunekit.space.space import Floats
from tunekit.tables.readings import has_ratio, has_value, value_of

_ERROR_LINE = re.compile(r"^.*\berror\b.*$", re.IGNORECASE | re.MULTILINE)
_POSITION = re.compile(r"(?<!\S)\S*?:\d+:\d+:\s*")
_NUMBER = re.compile(r"(?<![\w.])-?(?:0x[\da-f]+|\d[\d,]*(?:\.\d+)?(?:e[-+]?\d+)?)", re.IGNORECASE)


class Cause(NamedTuple):
    status: Status
    headline: str
    trials: list[Trial]


class LocalSizeGrid(NamedTuple):
    xs: list[int]
    ys: list[int]
    values: Floats
    """(ys, xs): the best of any trial with these extents; NaN where none worked within the limits."""


@dataclass(frozen=True)
class TunedProblem(Summary):
    """One problem on one kind of device."""

    @cached_property
    def working(self) -> list[Trial]:
        return list(filter(has_value, self.trials))

    @cached_property
    def values(self) -> Floats:
        """The scores of the working trials, corrected for drift."""
        corrected = {row.config: row.value for row in self.ranking.rows if row.samples}
        return np.array([corrected.get(trial.config) or value_of(trial) for trial in self.working])

    @cached_property
    def inside(self) -> NDArray[np.bool_]:
        """For each working trial: whether it meets the limits."""
        return np.array([trial.meets_limits for trial in self.working], bool)

    @cached_property
    def has_ratios(self) -> bool:
        return all(map(has_ratio, self.working))

    @property
    def speedup(self) -> float | None:
        return self.ranking.speedup.factor if self.ranking.speedup else None

    def grid(self) -> LocalSizeGrid | None:
        """Over the first two extents of the local size, if they vary."""
        sized = [index for index, trial in enumerate(self.working) if trial.config.local_size]
        extents = np.array([(*(self.working[index].config.local_size or ()), 1)[:2] for index in sized]).reshape(-1, 2)
        (xs, columns), (ys, rows) = (np.unique(axis, return_inverse=True) for axis in extents.T)
        if len(xs) * len(ys) < 2:
            return None
        cells = np.full((len(ys), len(xs)), np.nan)
        np.fmin.at(cells, (rows, columns), np.where(self.inside, self.values, np.nan)[sized])
        return None if np.isnan(cells).all() else LocalSizeGrid(xs.tolist(), ys.tolist(), cells)

    def importance(self) -> dict[str, float]:
        """Of the logarithm of the value, or else of its rank."""
        values = (
            self.values
            if self.has_ratios
            else np.exp(np.unique(self.values, return_inverse=True)[1] / len(self.values))
        )
        return importance(varying_settings([trial.config for trial in self.working]), values.tolist())

    def clock_s(self) -> Floats | None:
        """When each working trial arrived, with resumed runs laid end to end. None if that was not recorded."""
        elapsed = np.array([0.0 if trial.reused else trial.elapsed_s for trial in self.working])
        if any(trial.reused for trial in self.working) or (elapsed.any() and not is_in_order(self.working)):
            return elapsed if elapsed.any() else None
        if elapsed.any():
            steps = np.diff(elapsed, prepend=0)
            return np.where(steps < 0, elapsed, steps).cumsum()
        costs = np.array([trial.cost_s for trial in self.trials]).cumsum()
        worked = set(map(id, self.working))
        return costs[[id(trial) in worked for trial in self.trials]] if costs.any() else None

    @cached_property
    def causes(self) -> list[Cause]:
        """The failures, the commonest first. Messages that differ only in their numbers and positions are one cause."""
        causes: dict[object, Cause] = {}
        for trial in self.trials:
            if not trial.ok:
                found = _ERROR_LINE.search(trial.message)
                line = _POSITION.sub("", (found[0] if found else trial.message.strip().partition("\n")[0])[:400])
                key = trial.status, _NUMBER.sub("#", line)
                causes.setdefault(key, Cause(trial.status, line.strip(), [])).trials.append(trial)
        return sorted(causes.values(), key=lambda cause: -len(cause.trials))
