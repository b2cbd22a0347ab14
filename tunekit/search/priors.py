"""Reads a warm start from a table."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from itertools import islice

import numpy as np

from tunekit.problem.objective import Goal
from tunekit.records import Config, Entry, Subject
from tunekit.search.strategy import Prior
from tunekit.space.space import Space
from tunekit.tables.base import Table
from tunekit.tables.readings import time_of
from tunekit.tables.verdicts import is_checked_only

MAX_PRIORS = 32


class WarmStart:
    """Reads the priors when a strategy first asks for them."""

    def __init__(self, table: Table, subject: Subject, space: Space) -> None:
        self._read: Callable[[], list[Prior]] | None = partial(read_priors, table, subject, space)
        self.given: list[Prior] = []
        """What the strategy has been given so far."""

    def __call__(self) -> list[Prior]:
        if self._read:
            self.given, self._read = self._read(), None
        return self.given


def read_priors(table: Table, subject: Subject, space: Space) -> list[Prior]:
    """What the table holds for the same kernel and objective on other sizes or devices, the nearest first."""
    others = [entry for entry in table.entries(kernel=subject.kernel) if entry.subject.id != subject.id]
    others = [entry for entry in others if _can_guide(entry, subject)]
    others.sort(key=lambda entry: distance(subject, entry.subject))
    priors = []
    for other in islice((entry.subject for entry in others if not is_checked_only(table, entry)), MAX_PRIORS):
        trials = table.trials(other)
        if other.objective != subject.objective:
            trials = [replace(t, scores=None, meets_limits=True) for t in trials if time_of(t) or not t.ok]
        trials = [trial for trial in trials if trial.scores != () and trial.meets_limits]
        rows = space.find(trial.config for trial in trials)
        if not space.searches_local and (rows < 0).any():  # A recording may lack the local size that follows.
            bare = Space(space.values, space.codes, space.local[:, :0])
            rows = bare.find(Config(trial.config.params) for trial in trials)
        rows, first = np.unique(rows, return_index=True)
        times = np.array([trials[index].score for index in first], float)[rows >= 0]
        if np.isfinite(times).any():
            priors.append(Prior(other, rows[rows >= 0], times))
    return priors


def _can_guide(entry: Entry, subject: Subject) -> bool:
    """An imported recording, which has no winner, also guides a search for time, whatever it was tuned for."""
    if entry.subject.objective == subject.objective:
        return True
    return not (subject.objective or entry.winner or Goal.parse(entry.subject.objective).cold_cache)


def distance(a: Subject, b: Subject) -> float:
    """Doublings between two subjects' sizes, plus one for each other difference."""
    named = [(a.sizes[name], b.sizes[name]) for name in a.sizes if name in b.sizes]
    total = float(a.device.identity != b.device.identity) + abs(len(a.global_size) - len(b.global_size))
    for x, y in named or zip(a.global_size, b.global_size, strict=False):
        numeric = not isinstance(x, str) and not isinstance(y, str) and x > 0 and y > 0
        total += abs(np.log2(float(x) / float(y))) if numeric else x != y
    return total
