"""Runs a search on a recording, for the recording's own goal or for another that its readings can serve."""

import math
import re
from dataclasses import replace
from typing import NamedTuple

from tunekit.errors import InputError
from tunekit.measure.replay import Recording, ReplayMeasurer
from tunekit.problem.objective import Goal
from tunekit.records import UNTIMED_MS, Config, Trial
from tunekit.search.loop import search
from tunekit.search.options import Options
from tunekit.search.result import Result
from tunekit.search.scoring import Scorer
from tunekit.search.strategy import Strategy
from tunekit.tables.readings import time_of

_TIME_NAME = re.compile(r"(?<![\w.])(best_)?time(_ms)?\b")


class Replay(NamedTuple):
    goal: Goal
    recording: Recording
    """Less the rows that worked but lack a reading which the goal needs."""
    left_out: int

    async def run(self, strategy: Strategy | str, pending: int, options: Options) -> Result:
        goal, recording = self.goal, self.recording
        stated: Options = {
            "objective": list(map(str, goal.objectives)),
            "limits": goal.limits,
            "cold_cache": goal.cold_cache,
        }
        measurer = ReplayMeasurer(recording, seed=options.get("seed"), pending=pending)
        if self.left_out:
            measurer.findings.notes.append(f"left out {self.left_out:,} recorded row(s) that lack a needed reading")
        result = await search(measurer, strategy, **(options | stated))
        if goal.is_time:
            return result
        groups = (result.trials, result.finalists, result.front, (result.best, result.baseline))
        trials, finalists, front, (best, baseline) = (tuple(map(_as_recorded, group)) for group in groups)
        result = replace(result, trials=trials, finalists=finalists, front=front, best=best, baseline=baseline)
        return replace(result, figures=recording.opened.metrics)

    def scores(self) -> dict[Config, float]:
        """What each row is worth by all its samples; infinite if it cannot win."""
        trials = self.recording.trials
        if self.goal.is_time:
            return {config: trial.time_ms for config, trial in trials.items()}
        scorer = Scorer(self.goal, self.recording.opened)
        bests = scorer.bests(trials.values())
        return {
            config: math.inf if scorer.broken_limits(config, trial.readings, bests) else scorer.scored(trial).score
            for config, trial in trials.items()
        }


def replay_of(recording: Recording, options: Options) -> Replay:
    goal, trials = _goal(recording, options), list(recording.trials.values())
    needed = [] if goal.is_time else Scorer(goal, recording.opened).observed
    recording.check_readings(needed)
    needs_time = goal.is_time or bool(_TIME_NAME.search(str(goal)))
    kept = [
        trial
        for trial in trials
        if not trial.ok or ((time_of(trial) or not needs_time) and all(map(trial.observed.get, needed)))
    ]
    if not any(trial.ok for trial in kept):
        lacking = " and ".join(["time"] * needs_time + needed)
        raise InputError(f"no working row of the recording of {recording.subject.kernel} has {lacking}")
    if len(kept) < len(trials) or any(trial.ok and not trial.samples_ms for trial in kept):
        timed = [replace(t, samples_ms=(UNTIMED_MS,)) if t.ok and not t.samples_ms else t for t in kept]
        recording = Recording(recording.subject, timed, recording.details)
    return Replay(goal, recording, len(trials) - len(kept))


def _goal(recording: Recording, options: Options) -> Goal:
    """The recording's limits belong to its objective, so they do not apply to another."""
    own, objective, limits = Goal.parse(recording.subject.objective), options.get("objective"), options.get("limits")
    goal = Goal.of(objective, limits, options.get("cold_cache", own.cold_cache))
    if goal.cold_cache != own.cold_cache:
        state = "cold" if own.cold_cache else "warm"
        raise InputError(f"{recording.subject.kernel} was recorded with {state} caches, which a replay cannot change")
    if objective:
        return goal
    if name := recording.undirected:
        raise InputError(
            f"the recording was tuned for {name!r}, and does not say whether more or less is better; "
            f"give the objective {name!r} for less, or 'max:{name}' for more"
        )
    return replace(own, limits=own.limits if limits is None else goal.limits)


def _as_recorded(trial: Trial) -> Trial:
    return trial if time_of(trial) else replace(trial, samples_ms=())
