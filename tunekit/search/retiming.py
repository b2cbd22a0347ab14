"""Checks a stored winner again, and times it beside its baseline until it is clear whether it has slowed."""

import math
from collections.abc import Sequence
from contextlib import closing
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from tunekit.measure.base import Measurer, Opened
from tunekit.records import Config, Recipe, Trial, Winner
from tunekit.search.checking import check
from tunekit.search.race import Disqualified, Race, plausible
from tunekit.tables.memory import MemoryTable

_LEAST_S, _LEAST_ACCUSING_S, _MOST_S = 0.5, 3.0, 15.0
"""Timing outlasts a burst of load. It goes on for longer before it calls a winner slower, and longest in doubt."""
LEAST_PASSES = 60
_CLEAR_ERRORS = 4
_QUARTILES_TO_ERROR = 0.93
"""The standard error of a median is this times the interquartile range, over the root of the count."""


class Retimed(NamedTuple):
    """The trials of the fresh check. If both are ok, they hold samples that were taken in pairs."""

    best: Trial
    baseline: Trial
    own_baseline: Trial
    """The problem's. It is `baseline`, unless that stood in for it or the defaults have changed."""
    blind: str
    """As in `Findings`."""
    proven: bool
    recipe: Recipe | None


async def retime(measurer: Measurer, winner: Winner, least_speedup: float, least_passes: int = LEAST_PASSES) -> Retimed:
    """Stores nothing, and closes the measurer. Timing ends once the speed-up is clearly above or below this one."""
    with closing(measurer):
        lent, scratch = _Lent(measurer, await measurer.open()), MemoryTable()
        subject, space = lent.opened.subject, lent.opened.space
        own = space.config(space.baseline)
        pair = [winner.best.config, winner.baseline.config if winner.baseline else own]
        await check(lent, pair[:1], scratch, pair[1] if winner.failed_baseline else own)
        if scratch.trial(subject, pair[1]) is None:
            await check(lent, pair[1:], scratch, own)
        checked = {trial.config: trial for trial in scratch.trials(subject)}
        if all(checked[config].ok for config in pair):
            try:
                samples = await _samples(measurer, lent.opened, pair, least_speedup, least_passes)
                checked |= {config: replace(checked[config], samples_ms=samples[config]) for config in pair}
            except Disqualified as disqualified:
                checked |= {trial.config: trial for trial in disqualified.trials}
        best, baseline = (checked[config] for config in pair)
        source = measurer.source_of(best.config) if best.ok else None
        proven, recipe = best.ok and measurer.is_proven(best.config), source.recipe if source else None
        return Retimed(best, baseline, checked[own], measurer.findings.blind, proven, recipe)


async def _samples(
    measurer: Measurer, opened: Opened, pair: Sequence[Config], least_speedup: float, least_passes: int
) -> dict[Config, tuple[float, ...]]:
    readings: dict[Config, list[float]] = {config: [] for config in pair}

    async def recorded(configs: Sequence[Config]) -> list[float | Trial]:
        taken = await measurer.sample(configs)
        for config, reading in zip(configs, taken, strict=True):
            if isinstance(reading, Trial):
                raise Disqualified([reading])
            readings[config].append(reading)
        return taken

    race, began = Race(recorded, np.random.default_rng(), opened.subject.device.kind), measurer.clock()
    while True:
        await (race.compare(pair, 0.0) if len(readings) > 1 else recorded(pair))  # One alone makes no race.
        passes = [each for each in zip(*readings.values(), strict=True) if all(map(plausible, each))]
        elapsed_s = measurer.clock() - began
        if elapsed_s > _MOST_S or (len(passes) >= least_passes and _is_clear(passes, least_speedup, elapsed_s)):
            return {config: tuple(each[column] for each in passes) for column, config in enumerate(readings)}


def _is_clear(passes: Sequence[Sequence[float]], least_speedup: float, elapsed_s: float) -> bool:
    if elapsed_s < _LEAST_S:
        return False
    times = np.log(passes)
    low, middle, high = np.quantile(times[:, -1] - times[:, 0], [0.25, 0.5, 0.75]) - math.log(least_speedup)
    margin = _CLEAR_ERRORS * _QUARTILES_TO_ERROR * (high - low) / math.sqrt(len(passes))
    return bool(middle > margin or (middle < -margin and elapsed_s >= _LEAST_ACCUSING_S))


class _Lent(Measurer):
    """An open measurer for `check`, which would otherwise open and close it."""

    def __init__(self, measurer: Measurer, opened: Opened) -> None:
        self._measurer, self.opened, self.findings = measurer, opened, measurer.findings

    async def open(self) -> Opened:
        return self.opened

    async def measure(self, configs: Sequence[Config]) -> list[Trial]:
        trials = await self._measurer.measure(configs)
        while len(trials) < len(configs):  # A slow build gives none at first.
            trials += await self._measurer.measure([])
        return trials

    async def sample(self, configs: Sequence[Config]) -> list[float | Trial]:
        return await self._measurer.sample(configs)

    async def certify(self, trial: Trial) -> Trial:
        return await self._measurer.certify(trial)

    def stamp(self, trial: Trial) -> str:
        return self._measurer.stamp(trial)
