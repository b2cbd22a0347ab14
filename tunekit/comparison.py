"""Runs several strategies on one problem over several seeds, and summarises how soon each finds a good row."""

import math
import statistics
import uuid
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Literal, Self, cast

import numpy as np

from tunekit.api import tune
from tunekit.errors import InputError
from tunekit.measure.blocking import run_inline
from tunekit.measure.replay import Recording
from tunekit.problem.objective import Goal
from tunekit.problem.problem import Problem
from tunekit.records import Config
from tunekit.search.options import Options, check_options, strategy_of
from tunekit.search.replaying import replay_of
from tunekit.search.result import Result
from tunekit.search.strategy import Strategy
from tunekit.search.wording import Wording
from tunekit.space.space import Floats
from tunekit.tables.readings import samples_of

Against = Literal["measurements", "seconds"]


@dataclass(frozen=True)
class Run:
    """One search. Quality is the best known score, such as a time, over the best found so far: 1 is the optimum."""

    quality: Floats
    """After each measurement."""
    seconds: Floats

    @classmethod
    def scored(cls, scores: Sequence[float], best: float, seconds: Sequence[float] | Floats) -> Self:
        return cls(np.maximum.accumulate(best / np.array(scores)), np.maximum.accumulate(seconds))

    def at(self, against: Against, points: Floats) -> Floats:
        """A search that stopped early keeps what it had found."""
        steps = self.seconds if against == "seconds" else np.arange(1, len(self.quality) + 1)
        reached: Floats = np.r_[0, self.quality][np.searchsorted(steps, points, side="right")]
        return reached


@dataclass(frozen=True)
class Comparison:
    title: str
    best: float
    """The best known value of the objective."""
    replayed: bool
    """If so, `seconds` are the recorded costs, one after another, plus the time that the replay itself took."""
    runs: Mapping[str, Sequence[Run]]
    """By strategy, one per seed."""
    wording: Wording = field(default_factory=lambda: Wording(Goal(), {}))

    @property
    def best_ms(self) -> float | None:
        """`best`, where that is a time."""
        return self.best if self.wording.is_speed else None

    @property
    def quality_label(self) -> str:
        objective = self.wording.objective
        label = "Best found {} / best known" if objective.is_maximised else "Best known {} / best found"
        return label.format(objective.formula)

    def quality(self, name: str, against: Against, points: Floats) -> Floats:
        """(seeds, points)."""
        return np.array([run.at(against, points) for run in self.runs[name]])

    def end(self, against: Against) -> float:
        runs = [run for runs in self.runs.values() for run in runs]
        return float(max(run.seconds[-1] if against == "seconds" else len(run.quality) for run in runs))

    def checkpoints(self, against: Against) -> Floats:
        """The end, and a half, a quarter and an eighth of the way there."""
        points = self.end(against) / np.array([8, 4, 2, 1])
        return points if against == "seconds" else np.unique(np.ceil(points))

    def to_dict(self) -> dict[str, Any]:
        """Plain data, ready for JSON."""
        strategies = {
            name: {
                "measurements": self._summary(name, "measurements"),
                "seconds": self._summary(name, "seconds"),
                "runs": [{"quality": run.quality.tolist(), "seconds": run.seconds.tolist()} for run in runs],
            }
            for name, runs in self.runs.items()
        }
        goal = {"objective": str(self.wording.goal), "best": self.best} if self.wording.sought else {}
        return {
            "title": self.title,
            "best_ms": self.best_ms,
            **goal,
            "replayed": self.replayed,
            "strategies": strategies,
        }

    def _summary(self, name: str, against: Against) -> list[dict[str, float]]:
        points = self.checkpoints(against)
        return [
            {"after": float(point), "mean": float(column.mean()), "std": float(column.std())}
            for point, column in zip(points, self.quality(name, against, points).T, strict=True)
        ]


def compare(
    source: Problem | Recording,
    strategies: Sequence[str] | Mapping[str, Strategy | str],
    *,
    budget: int = 100,
    seeds: int = 5,
    watch: Callable[[str, int], None] | None = None,
    **options: Any,
) -> Comparison:
    """Search from cold with each strategy and each seed from 0 up. Nothing is stored.

    Args:
        source: A problem to tune live, or a recording to replay.
        strategies: Names, or instances by the label to show.
        watch: Told the label and the seed as each search begins.
        options: For `tune` or `replay`, such as `objective`, `device` or `pending`.
    """
    named = dict(strategies) if isinstance(strategies, Mapping) else {name: name for name in strategies}
    chosen = {name: strategy_of(strategy) for name, strategy in named.items()}
    if seeds < 1 or not chosen:
        raise InputError("a comparison needs at least one strategy and one seed")
    results: dict[str, list[Result]] = {name: [] for name in chosen}
    if isinstance(source, Problem):
        # Or else the first search alone would pay for starting the worker. The baseline need not meet the limits.
        tune(
            source, budget=1, **{name: value for name, value in options.items() if name not in ("objective", "limits")}
        )
    else:
        pending, given = options.pop("pending", 1), cast(Options, options)
        check_options(given)
        replay = replay_of(source, given)
    for seed in range(seeds):
        # Taking turns at going first spreads start-up costs and drift over the strategies.
        for name in np.roll(list(chosen), -seed).tolist():
            if watch:
                watch(name, seed)
            if isinstance(source, Recording):
                result = run_inline(replay.run(chosen[name], pending, given | {"budget": budget, "seed": seed}))
            else:
                result = tune(_uncached(source), chosen[name], budget=budget, seed=seed, **options)
            results[name].append(result)

    # Each configuration has one score in all runs, so that a lucky sample favours no strategy.
    replayed, wording = isinstance(source, Recording), result.summary.wording
    scores = replay.scores() if replayed else _pooled([result for listed in results.values() for result in listed])
    best = min(scores.values())
    runs = {name: [_run(result, scores, best, replayed) for result in listed] for name, listed in results.items()}
    title = f"{result.subject.kernel} on {result.subject.device.name}"
    title += f", for {wording.sought}" if wording.sought else ""
    return Comparison(title, wording.objective.value(best), replayed, runs, wording)


def _uncached(problem: Problem) -> Problem:
    """With an option that no build has had, so that a search does not find its builds in the driver's cache."""
    options, option = problem.build_options, f"-DTUNEKIT_RUN_{uuid.uuid4().hex}"
    return replace(problem, build_options=f"{options} {option}" if isinstance(options, str) else [*options, option])


def _pooled(results: Sequence[Result]) -> dict[Config, float]:
    """Only samples from within the limits count."""
    samples: dict[Config, list[float]] = {}
    for result in results:
        for trial in (*result.trials, *result.finalists):
            samples.setdefault(trial.config, []).extend(samples_of(trial) if trial.ok and trial.meets_limits else ())
    return {config: statistics.median(scores or [math.inf]) for config, scores in samples.items()}


def _run(result: Result, scores: Mapping[Config, float], best: float, replayed: bool) -> Run:
    seconds = np.array([trial.elapsed_s for trial in result.trials])
    if replayed:
        seconds += np.cumsum([trial.cost_s for trial in result.trials])
    return Run.scored([scores[trial.config] if trial.ok else math.inf for trial in result.trials], best, seconds)
