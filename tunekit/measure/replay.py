"""Measures nothing: gives back the trials of a recorded space."""

import math
import os
import tempfile
from collections import deque
from collections.abc import Callable, Collection, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import Self

import numpy as np

from tunekit.errors import InputError, suggest
from tunekit.files import user_path
from tunekit.formats.recorded import Recorded, read_bytes, read_recorded
from tunekit.measure.base import Findings, Measurer, Opened
from tunekit.measure.observer import Observer
from tunekit.problem.metrics import stored_formulas
from tunekit.problem.objective import Goal, compact
from tunekit.records import ERROR, TIME, Config, Details, Entry, Status, Subject, Trial, Usage
from tunekit.space.space import Space
from tunekit.tables import borrowed
from tunekit.tables.base import Table
from tunekit.tables.memory import MemoryTable
from tunekit.tables.verdicts import searched, without_untimed_checks
from tunekit.tables.views import select

_SAMPLES_PER_TRIAL = 3
_WAIT_S = 0.25
"""How long simulated builders are waited for, before the strategy may abandon some."""


class Recording:
    """A subject's recorded trials, whose configurations are the whole space. The first is the baseline."""

    def __init__(
        self, subject: Subject, trials: Sequence[Trial], details: Details | None = None, undirected: str = ""
    ) -> None:
        """`details` give units and metrics. `undirected` is as in `Recorded`."""
        if not any(trial.ok for trial in trials):
            raise InputError(f"the recording of {subject.kernel} has no working configuration")
        self.subject, self.details, self.undirected = subject, details or Details(), undirected
        functions = {compact(name): name for name, text in self.details.metrics.items() if not text}
        names = [functions.get(objective.formula) for objective in Goal.parse(subject.objective).objectives]
        self.trials = {trial.config: _unscored(trial, names) for trial in trials}

    @classmethod
    def load(
        cls, source: str | Path | Table, problem: str | None = None, device: str | None = None, goal: Goal | None = None
    ) -> Self:
        """Read a table, a Kernel Tuner cache, KTT's results or a T4 file (`.json`, `.xml`, `.t4`), gzipped or not.

        Where there are several subjects, `problem` is one's kernel, label or id, and `device` part of a device's name.
        Of one problem's searches for several goals, that for `goal` is taken, which by default is the least time.
        """
        with _as_table(source) as (table, files):
            entries = _for_goal(searched(table, select(table.entries(), problem, device)), goal or Goal())
            if len(entries) == 1:
                subject, winner = entries[0].subject, entries[0].winner
                if file := files.get(subject.id):
                    return cls(subject, file.trials, Details(units=file.units), file.undirected)
                return cls(subject, without_untimed_checks(table.trials(subject)), winner.details if winner else None)
        if not entries:
            raise InputError(f"{source} holds no trials of a search")
        subjects = (entry.subject for entry in entries[:5])
        listed = ", ".join(f"{s.id[:8]} ({', '.join(filter(None, [s.label, s.objective]))})" for s in subjects)
        raise InputError(f"{source} holds {len(entries)} problems; choose one by its id or label, such as {listed}")

    @cached_property
    def opened(self) -> Opened:
        metrics = stored_formulas(self.details, self.space.values, self.subject)
        recorded = dict.fromkeys(name for trial in self.trials.values() for name in trial.observed)
        return Opened(self.subject, self.space, metrics=metrics, recorded=list(recorded))

    def check_readings(self, names: Sequence[str]) -> None:
        for name in (name for name in names if name not in self.opened.recorded):
            known = [TIME, ERROR, *self.opened.recorded, *self.opened.metrics]
            raise InputError(f"the recording of {self.subject.kernel} has no {name!r}; {suggest(name, known)}")

    @cached_property
    def space(self) -> Space:
        space = Space.of(list(self.trials))
        if space.searches_local and len(self.subject.global_size) == space.local.shape[1]:
            return replace(space, global_size=np.broadcast_to(self.subject.global_size, space.local.shape))
        return space

    @cached_property
    def best_ms(self) -> float:
        return min(trial.time_ms for trial in self.trials.values())


def _unscored(trial: Trial, metrics: Sequence[str | None]) -> Trial:
    """A replay judges anew. `metrics` names the objectives that were Python functions, which are now readings."""
    if trial.scores is None:
        return trial
    kept = {name: (value,) for name, value in zip(metrics, trial.values, strict=False) if name}
    return replace(trial, observed=kept | dict(trial.observed), scores=None, values=(), meets_limits=True)


def _for_goal(entries: list[Entry], goal: Goal) -> list[Entry]:
    """One problem's search for this goal, or else those for its objectives. Several problems are left to the user."""
    if len({(entry.subject.launch, *entry.subject.sizes.items()) for entry in entries}) > 1:
        return entries
    goals = [(entry, Goal.parse(entry.subject.objective)) for entry in entries]
    alike = [entry for entry, own in goals if own.objectives == goal.objectives]
    return [entry for entry, own in goals if own == goal] or alike or entries


@contextmanager
def _as_table(source: str | Path | Table) -> Iterator[tuple[Table, dict[str, Recorded]]]:
    """For another tuner's file, the table lists its subjects, and their contents come beside it by id."""
    if isinstance(source, Table):
        yield source, {}
        return
    path = user_path(source)
    plain = path.with_suffix("") if path.suffix.lower() == ".gz" else path
    if not os.path.isfile(path):  # noqa: PTH113 - a name may be too long
        raise InputError(f"cannot read {path}: there is no such file")
    if plain.suffix.lower() in (".json", ".t4", ".xml"):
        memory, files = MemoryTable(), {recorded.subject.id: recorded for recorded in read_recorded(path)}
        for recorded in files.values():
            memory.store(recorded.subject)
        yield memory, files
        return
    with tempfile.TemporaryDirectory() as folder:
        if plain != path:
            plain = Path(folder, plain.name)
            plain.write_bytes(read_bytes(path))
        with borrowed(plain) as table:
            yield table, {}


class ReplayMeasurer(Measurer):
    """Draws each sample from the configuration's recorded ones, so a replay has the recorded noise.

    `pending` configurations are kept under way and finish in order. Its clock counts their recorded costs in turn.
    """

    def __init__(self, recording: Recording, *, seed: int | None = None, pending: int = 1) -> None:
        if pending < 1:
            raise InputError(f"pending must be at least 1, not {pending}")
        self.findings = Findings()
        self._recording, self._seed, self._pending = recording, seed, pending
        self._queue: deque[Config] = deque()
        self._now = 0.0
        self._observed: Sequence[str] = ()

    def clock(self) -> float:
        return self._now

    async def open(self) -> Opened:
        self._rng = np.random.default_rng(self._seed)
        return self._recording.opened

    def room(self, remaining: int) -> int:
        return self._pending - len(self._queue)

    async def measure(self, configs: Sequence[Config]) -> list[Trial]:
        self._queue.extend(configs)
        trial = self._replayed(self._queue.popleft())
        self._now += trial.cost_s
        return [trial]

    async def sample(self, configs: Sequence[Config]) -> list[float | Trial]:
        trials = [self._recording.trials[config] for config in configs]
        return [self._draw(trial) if trial.ok else trial for trial in trials]

    def open_observers(self, names: Sequence[str], given: Sequence[Observer], known: Collection[str]) -> dict[str, str]:
        self._recording.check_readings(names)
        self._observed = names
        return {name: self._recording.details.units.get(name, "") for name in names}

    async def observe(self, configs: Sequence[Config]) -> list[Trial]:
        return [self._observation(self._recording.trials[config]) for config in configs]

    async def details(self, best: Trial, shown: Callable[[], Sequence[Trial]], usage: Usage | None) -> Details:
        """A table that takes the replayed trials needs the metrics too, if they decided anything."""
        metrics = self._recording.details.metrics if best.scores is not None else {}
        return Details(metrics={name: text for name, text in metrics.items() if text})

    def close(self) -> None:
        self._queue.clear()

    def stamp(self, trial: Trial) -> str:
        return self._recording.trials.get(trial.config, trial).stamp

    def _replayed(self, config: Config) -> Trial:
        trial = self._recording.trials[config]
        if len(trial.samples_ms) <= _SAMPLES_PER_TRIAL:
            return trial
        return replace(trial, samples_ms=tuple(self._draw(trial) for _ in range(_SAMPLES_PER_TRIAL)))

    def _observation(self, trial: Trial) -> Trial:
        """Readings that were taken together are drawn together."""
        if not trial.ok:
            return trial
        if lacking := [name for name in self._observed if not trial.observed.get(name)]:
            return Trial(trial.config, Status.launch_failed, message=f"no {lacking[0]} was recorded")
        place = self._rng.random()
        observed = {name: (each[int(place * len(each))],) for name, each in trial.observed.items() if each}
        return Trial(
            trial.config, Status.ok, (trial.samples_ms[int(place * len(trial.samples_ms))],), observed=observed
        )

    def _draw(self, trial: Trial) -> float:
        return trial.samples_ms[self._rng.integers(len(trial.samples_ms))]


class ParallelReplayMeasurer(ReplayMeasurer):
    """Simulates `builders` builders. Each takes a configuration's recorded cost, so they finish out of order."""

    def __init__(self, recording: Recording, *, seed: int | None = None, builders: int) -> None:
        if builders < 1:
            raise InputError(f"builders must be at least 1, not {builders}")
        super().__init__(recording, seed=seed)
        self.builders = builders
        self._ends: dict[Config, float] = {}
        self._wait_s = math.inf  # The baseline is waited for in full.

    def room(self, remaining: int) -> int:
        return self.builders - len(self._ends)

    async def measure(self, configs: Sequence[Config]) -> list[Trial]:
        self._ends |= {config: self._now + self._recording.trials[config].cost_s for config in configs}
        self._now = min(self._now + self._wait_s, *self._ends.values())
        trials = [self._replayed(c) for c in self.abandon([c for c, end in self._ends.items() if end <= self._now])]
        if any(trial.ok for trial in trials):
            self._wait_s = _WAIT_S
        return trials

    def abandon(self, configs: Sequence[Config]) -> list[Config]:
        return [config for config in configs if self._ends.pop(config, None) is not None]

    def close(self) -> None:
        self._ends.clear()
