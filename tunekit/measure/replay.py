"""Measures nothing: gives back the trials of a recorded space."""

import math
import tempfile
from collections import deque
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import Self

import numpy as np

from tunekit.errors import InputError
from tunekit.formats.recorded import read_bytes, read_recordings
from tunekit.measure.base import Findings, Measurer, Opened
from tunekit.records import Config, Subject, Trial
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

    def __init__(self, subject: Subject, trials: Sequence[Trial]) -> None:
        if not any(trial.ok for trial in trials):
            raise InputError(f"the recording of {subject.kernel} has no working configuration")
        self.subject = subject
        self.trials = {trial.config: trial for trial in trials}

    @classmethod
    def load(cls, source: str | Path | Table, problem: str | None = None, device: str | None = None) -> Self:
        """Read a table, or a Kernel Tuner cache or T4 file (`.json`, `.t4`). Files may be gzipped (`.gz`).

        Where there are several subjects, `problem` is one's kernel, label or id, and `device` part of a device's name.
        """
        with _as_table(source) as table:
            subjects = [entry.subject for entry in searched(table, select(table.entries(), problem, device))]
            if len(subjects) == 1:
                return cls(subjects[0], without_untimed_checks(table.trials(subjects[0])))
        if not subjects:
            raise InputError(f"{source} holds no trials of a search")
        listed = ", ".join(f"{subject.id[:8]} ({subject.label})" for subject in subjects[:5])
        raise InputError(f"{source} holds {len(subjects)} problems; choose one by its id or label, such as {listed}")

    @cached_property
    def space(self) -> Space:
        space = Space.of(list(self.trials))
        if space.searches_local and len(self.subject.global_size) == space.local.shape[1]:
            return replace(space, global_size=np.broadcast_to(self.subject.global_size, space.local.shape))
        return space

    @cached_property
    def best_ms(self) -> float:
        return min(trial.time_ms for trial in self.trials.values())


@contextmanager
def _as_table(source: str | Path | Table) -> Iterator[Table]:
    if isinstance(source, Table):
        yield source
        return
    path = Path(source).expanduser()
    plain = path.with_suffix("") if path.suffix.lower() == ".gz" else path
    if not path.is_file():
        raise InputError(f"cannot read {path}: there is no such file")
    if plain.suffix.lower() in (".json", ".t4"):
        memory = MemoryTable()
        for subject, trials in read_recordings(path):
            memory.store(subject, trials)
        yield memory
        return
    with tempfile.TemporaryDirectory() as folder:
        if plain != path:
            plain = Path(folder, plain.name)
            plain.write_bytes(read_bytes(path))
        with borrowed(plain) as table:
            yield table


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

    def clock(self) -> float:
        return self._now

    async def open(self) -> Opened:
        self._rng = np.random.default_rng(self._seed)
        return Opened(self._recording.subject, self._recording.space)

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

    def close(self) -> None:
        self._queue.clear()

    def stamp(self, trial: Trial) -> str:
        return self._recording.trials.get(trial.config, trial).stamp

    def _replayed(self, config: Config) -> Trial:
        trial = self._recording.trials[config]
        if len(trial.samples_ms) <= _SAMPLES_PER_TRIAL:
            return trial
        return replace(trial, samples_ms=tuple(self._draw(trial) for _ in range(_SAMPLES_PER_TRIAL)))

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
