"""Checks a stored winner again, and times it beside its baseline until it is clear whether it has slowed."""

from collections.abc import Callable, Sequence
from contextlib import closing
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from tunekit.errors import InputError
from tunekit.measure.base import Measurer
from tunekit.measure.observer import Observer
from tunekit.problem.objective import Goal
from tunekit.records import ERROR, Config, Recipe, Trial, Winner
from tunekit.search.checking import check_opened
from tunekit.search.race import Disqualified, plausible
from tunekit.search.scoring import Scorer
from tunekit.tables.memory import MemoryTable

_LEAST_S, _LEAST_ACCUSING_S, _MOST_S = 0.5, 3.0, 15.0
"""Timing outlasts a burst of load. It goes on for longer before it calls a winner slower, and longest in doubt."""
LEAST_PASSES, _LEAST_OBSERVED_PASSES = 60, 5
_PASSES_AT_ONCE = 5
_LATER_LOOK = 1.3
"""The samples are weighed again once they have grown by this factor."""
_TIME = Goal()

HasSlowed = Callable[[Trial, Trial], bool | None]
"""Whether the winner has slowed, by its samples so far and the baseline's. None in doubt."""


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
    unobserved: str
    """Why the goal's readings cannot be taken here, if so. The trials then have only times."""
    broken_limits: list[str]
    """Those that the winner met with its stored error, and does not with today's."""


async def retime(
    measurer: Measurer,
    winner: Winner,
    has_slowed: HasSlowed,
    least_passes: int = LEAST_PASSES,
    goal: Goal = _TIME,
    observers: Sequence[Observer] = (),
) -> Retimed:
    """Stores nothing, and closes the measurer."""
    with closing(measurer):
        measurer.cold_cache = goal.cold_cache
        opened, scratch = await measurer.open(), MemoryTable()
        subject, space = opened.subject, opened.space
        timer = _PairTimer(measurer, None if goal.is_time else Scorer(goal, opened), observers)
        own = space.config(space.baseline)
        pair = [winner.best.config, winner.baseline.config if winner.baseline else own]
        await check_opened(measurer, opened, pair[:1], scratch, pair[1] if winner.failed_baseline else own)
        if scratch.trial(subject, pair[1]) is None:
            await check_opened(measurer, opened, pair[1:], scratch, own)
        checked = {trial.config: trial for trial in scratch.trials(subject)}
        if all(checked[config].ok for config in pair):
            try:
                sampled = await timer.run([checked[c] for c in dict.fromkeys(pair)], has_slowed, least_passes)
            except Disqualified as disqualified:
                sampled = list(disqualified.trials)
            checked |= {trial.config: trial for trial in sampled}
        best, baseline = (checked[config] for config in pair)
        source = measurer.source_of(best.config) if best.ok else None
        proven, recipe = best.ok and measurer.is_proven(best.config), source.recipe if source else None
        broken = timer.broken_limits(winner.best, best.max_error)
        return Retimed(best, baseline, checked[own], measurer.findings.blind, proven, recipe, timer.unobserved, broken)


class _PairTimer:
    """Takes passes, each a launch of the winner and one of the baseline in a fresh order, as a race does."""

    def __init__(self, measurer: Measurer, scorer: Scorer | None, observers: Sequence[Observer]) -> None:
        self._measurer, self._scorer, self._rng = measurer, scorer, np.random.default_rng()
        self._observes, self.unobserved = False, ""
        if scorer and scorer.observed:
            try:
                self._observes = bool(measurer.open_observers(scorer.observed, observers, scorer.known))
            except InputError:
                self.unobserved = f"no observer reads {' and '.join(scorer.observed)} here"

    async def run(self, trials: Sequence[Trial], has_slowed: HasSlowed, least_passes: int) -> list[Trial]:
        passes, began = list[list[Trial]](), self._measurer.clock()
        next_look: float = _LEAST_OBSERVED_PASSES if self._observes else least_passes
        while (elapsed_s := self._measurer.clock() - began) <= _MOST_S:
            if len(passes) >= next_look and elapsed_s >= _LEAST_S:
                next_look, sampled = _LATER_LOOK * len(passes), self._with_samples(trials, passes)
                verdict = has_slowed(sampled[0], sampled[-1])
                if verdict is False or (verdict and elapsed_s >= _LEAST_ACCUSING_S):
                    break
            passes += await self._passes([trial.config for trial in trials])
        return self._with_samples(trials, passes)

    def broken_limits(self, stored: Trial, error: float) -> list[str]:
        if not (scorer := self._scorer):
            return []
        before = scorer.broken_limits(stored.config, stored.readings, {})
        now = scorer.broken_limits(stored.config, stored.readings | {ERROR: error}, {})
        return [limit for limit in now if limit not in before]

    async def _passes(self, configs: Sequence[Config]) -> list[list[Trial]]:
        """Those in which the timer worked."""
        count, width = 1 if self._observes else _PASSES_AT_ONCE, len(configs)
        order = [configs[column] for _ in range(count) for column in self._rng.permutation(width)]
        samples = await (self._measurer.observe if self._observes else self._measurer.sample_trials)(order)
        if failed := [sample for sample in samples if not sample.ok]:
            raise Disqualified(failed)
        passes = ({sample.config: sample for sample in samples[at : at + width]} for at in range(0, len(order), width))
        return [[each[c] for c in configs] for each in passes if all(plausible(s.time_ms) for s in each.values())]

    def _with_samples(self, trials: Sequence[Trial], passes: Sequence[Sequence[Trial]]) -> list[Trial]:
        sampled = []
        for column, trial in enumerate(trials):
            own = [each[column] for each in passes]
            observed = {name: tuple(s.readings[name] for s in own) for name in (own[0].observed if own else ())}
            timed = replace(trial, samples_ms=tuple(sample.time_ms for sample in own), observed=observed)
            sampled.append(self._scorer.scored(timed) if self._scorer and own else timed)
        return sampled
