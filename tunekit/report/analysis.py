"""What a report says about one problem's trials. It is all worked out per device, and nothing is drawn here."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from tunekit.problem.formulas import LOCAL_NAMES
from tunekit.records import REWRITE, Status, Subject, Trial, Value, Winner
from tunekit.search.result import Result

Floats = NDArray[np.float64]
_ERROR_LINE = re.compile(r"^.*\berror\b.*$", re.IGNORECASE | re.MULTILINE)
_POSITION = re.compile(r"(?<!\S)\S*?:\d+:\d+:\s*")
_NUMBER = re.compile(r"(?<![\w.])-?(?:0x[\da-f]+|\d[\d,]*(?:\.\d+)?(?:e[-+]?\d+)?)", re.IGNORECASE)


class Cause(NamedTuple):
    status: Status
    headline: str
    trials: list[Trial]


class Grid(NamedTuple):
    xs: list[int]
    ys: list[int]
    time_ms: Floats
    """(ys, xs): the best of any trial with these extents; NaN where none worked."""


@dataclass(frozen=True)
class TunedProblem:
    """One problem on one kind of device."""

    subject: Subject
    winner: Winner | None
    trials: Sequence[Trial]
    notes: Sequence[str] = ()

    @cached_property
    def working(self) -> list[Trial]:
        return [trial for trial in self.trials if trial.ok and trial.samples_ms and trial.time_ms > 0]

    @cached_property
    def time_ms(self) -> Floats:
        return np.array([trial.time_ms for trial in self.working])

    @property
    def speedup(self) -> float | None:
        winner = self.winner
        if winner and winner.baseline and winner.baseline.samples_ms and 0 < winner.best.time_ms < np.inf:
            return winner.baseline.time_ms / winner.best.time_ms
        return None

    def leaders(self, count: int) -> list[Trial]:
        """The winner, if there is one, and then the fastest."""
        fastest = tuple(self.working[index] for index in np.argsort(self.time_ms, kind="stable")[: 20 * count])
        if (winner := self.winner) is None:
            return list(fastest[:count])
        return Result(self.subject, winner.best, winner.baseline or winner.best, fastest, winner.finalists).ranked[
            :count
        ]

    def grid(self) -> Grid | None:
        """Over the first two extents of the local size, if they vary."""
        sized = [index for index, trial in enumerate(self.working) if trial.config.local_size]
        extents = np.array([(*(self.working[index].config.local_size or ()), 1)[:2] for index in sized]).reshape(-1, 2)
        (xs, columns), (ys, rows) = (np.unique(axis, return_inverse=True) for axis in extents.T)
        if len(xs) * len(ys) < 2:
            return None
        cells = np.full((len(ys), len(xs)), np.nan)
        np.fmin.at(cells, (rows, columns), self.time_ms[sized])
        return Grid(xs.tolist(), ys.tolist(), cells)

    def importance(self) -> dict[str, float]:
        """Per varying parameter or extent: the share of the variance of log time that it explains alone.

        This is epsilon squared, which takes away what a parameter with many values would explain by chance.
        """
        configs, count = [trial.config for trial in self.working], len(self.working)
        if count < 8 or not (total := float(np.var(logs := np.log(self.time_ms)))) > 1e-12:
            return {}
        names = dict.fromkeys(name for config in configs for name in config.params)
        off = {name: False for name in names if name.startswith(REWRITE)}
        columns = {name: [c.params.get(name, off.get(name)) for c in configs] for name in names}
        for axis, name in enumerate(LOCAL_NAMES):
            extents: list[Value | None] = [(*c.local_size, 1, 1)[axis] if c.local_size else None for c in configs]
            if all(extents != columns[param] for param in names):  # It may only repeat a parameter.
                columns[name] = extents
        shares = {}
        for name, column in columns.items():
            codes = {value: code for code, value in enumerate(dict.fromkeys(column))}
            if len(codes.keys() - {None}) > 1 and len(codes) < count:
                groups = np.array([codes[value] for value in column])
                left = logs - (np.bincount(groups, logs) / np.bincount(groups))[groups]
                shares[name] = max(1 - float(left @ left) / (count - len(codes)) / (total * count / (count - 1)), 0)
        return dict(sorted(shares.items(), key=lambda item: -item[1]))

    def clock_s(self) -> Floats | None:
        """When each working trial arrived, with resumed runs laid end to end. None if that was not recorded."""
        elapsed = np.array([0.0 if trial.reused else trial.elapsed_s for trial in self.working])
        if any(trial.reused for trial in self.working):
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
