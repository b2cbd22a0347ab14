"""Keeps a guide informed of an Optuna study's trials."""

import math

import numpy as np
from optuna import Study
from optuna.study import StudyDirection
from optuna.trial import FrozenTrial, TrialState

from .features import Floats
from .grid import Grid, Params
from .guide import Guide

ABANDONED = "abandoned"
"""The attribute `status` of a trial that was given up, which says nothing about its parameters."""


class StudyReader:
    """Each trial is read until it has finished, and then never again."""

    def __init__(self, study: Study, grid: Grid, guide: Guide) -> None:
        self.study, self.grid, self._guide = study, grid, guide
        self._sign = -1 if study.direction is StudyDirection.MAXIMIZE else 1
        self.chosen: dict[int, int] = {}
        """The row of each running trial that has one, by the trial's number."""
        self.lacks_rows = False
        """Whether a trial has come that the grid, being a sample, does not hold."""
        self._is_first_reading = True
        self._finished: set[int] = set()
        self._losses: dict[int, float] = {}
        """By row: its best value, negated if the study maximises. It is infinite for a failure."""
        self._times: Floats = np.empty(0)

    def catch_up(self) -> None:
        count = len(self._finished)
        for trial in self.study.get_trials(deepcopy=False):
            if trial.number not in self._finished:
                self._read(trial)
        self._is_first_reading = False
        if len(self._finished) > count and self._losses:
            rows, times = list(self._losses), _as_times(np.array(list(self._losses.values())))
            changed = np.flatnonzero(times[: len(self._times)] != self._times).tolist()
            for place in [*changed, *range(len(self._times), len(times))]:
                self._guide.note(rows[place], times[place])
            self._times = times

    def choose(self, trial: FrozenTrial) -> None:
        """Give a running trial a row that agrees with the values that it has, or was enqueued with."""
        given, guide = _values(trial), self._guide
        fixed = {name: value for name, value in given.items() if name in self.grid.varying}
        if not fixed and guide.free.any():
            self.chosen[trial.number] = guide.propose()
            return
        rows = self.grid.matching(fixed)
        if not len(rows):  # The user has enqueued values that no row has. The others are still chosen well.
            rows = self.grid.matching({})
        if len(free := rows[guide.free[rows]]):
            self.chosen[trial.number] = guide.propose(among=free)
        else:
            self.chosen[trial.number] = min(rows.tolist(), key=lambda row: self._losses.get(row, math.inf))

    def proposals(self) -> dict[int, Params]:
        """The values that the running trials have been promised."""
        return {number: self.grid.params(row) for number, row in self.chosen.items()}

    def adopt(self, proposals: dict[int, Params]) -> None:
        """Keep another reader's promises, as far as this grid can."""
        for number, params in proposals.items():
            if self.grid.is_whole(params) and len(rows := self.grid.matching(params)):
                self.chosen[number] = int(rows[0])
                self._guide.note(self.chosen[number])

    def _read(self, trial: FrozenTrial) -> None:
        if trial.state is TrialState.WAITING or (trial.state is TrialState.RUNNING and trial.number in self.chosen):
            return
        row = self._row(trial)
        if trial.state is TrialState.RUNNING:
            if row is not None:
                self.chosen[trial.number] = row
                if row not in self._losses:
                    self._guide.note(row)
            return
        self._finished.add(trial.number)
        if (promised := self.chosen.pop(trial.number, row)) is not None and promised != row:
            self._guide.forget(promised)
        if row is not None and trial.user_attrs.get("status") == ABANDONED:
            self._guide.forget(row)
        elif row is not None:
            self._losses[row] = min(self._loss(trial), self._losses.get(row, math.inf))

    def _row(self, trial: FrozenTrial) -> int | None:
        values, row = _values(trial), self.chosen.get(trial.number)
        if row is not None and self.grid.agrees(values, row):
            return row
        if not self.grid.is_whole(values):
            return None
        rows = self.grid.matching(values)
        self.lacks_rows |= not (len(rows) or self.grid.space.complete or self._is_first_reading)
        return int(rows[0]) if len(rows) else None

    def _loss(self, trial: FrozenTrial) -> float:
        is_infeasible = any(value > 0 for value in getattr(trial, "constraints", {}).values())  # Optuna 4 has none.
        if trial.state is not TrialState.COMPLETE or trial.value is None or is_infeasible:
            return math.inf
        return self._sign * trial.value


def _values(trial: FrozenTrial) -> Params:
    enqueued = trial.system_attrs.get("fixed_params", {}) if trial.state is TrialState.RUNNING else {}
    return {**enqueued, **trial.params}


def _as_times(losses: Floats) -> Floats:
    """Positive numbers in the same order, as the model learns from ratios. Times stay as they are, and rates invert."""
    finite = losses[np.isfinite(losses)]
    if not len(finite):
        return np.where(losses < 0, 1, losses)
    losses = losses.clip(min=finite.min())
    if finite.min() > 0:
        return losses
    if finite.max() < 0:
        return np.where(losses < 0, -1 / losses, losses)
    times: Floats = losses - finite.min() + (np.median(finite) - finite.min() or np.ptp(finite) or 1)
    return times
