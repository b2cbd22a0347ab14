"""Judges trials by any goal other than the least time."""

import math
import statistics
import time
from collections import deque
from collections.abc import Collection, Iterable, Sequence
from dataclasses import replace
from itertools import accumulate

from tunekit.errors import TuningError
from tunekit.measure.base import Measurer, Opened
from tunekit.measure.observer import Observer
from tunekit.problem.objective import Goal
from tunekit.records import TIME, Config, Status, Trial
from tunekit.search.forecast import Forecast
from tunekit.search.judge import Judge, Settled
from tunekit.search.race import Disqualified, Score, Verdict, plausible
from tunekit.search.scoring import Readings, Scorer, dominates

_CHEAP_S = 0.02
"""Where an observation takes less than this, every trial gets one."""
_RECENT_OBSERVATIONS = 31
"""What an observation takes is the median of so many."""
_OBSERVED_RACE = 14
"""Where it takes longer, a race gets this many."""
_OUTSIDE_LIMITS = 1.25
"""A strategy is told that a trial outside the limits is at least this far behind the leader."""
_SETTLED_SAMPLES, _SETTLED_OBSERVATIONS = 5, 2
"""So many decide on which side of a limit a leader lies, and whether a trial is on the front."""
_SETTLED_LEADERS, _NEAR_LIMIT = 4, 0.9
"""That is settled for so many leaders, among those that would pass if their time were this share of what it read."""


class GoalJudge(Judge):
    def __init__(
        self, measurer: Measurer, goal: Goal, opened: Opened, observers: Sequence[Observer], observes_all: bool
    ) -> None:
        super().__init__(measurer)
        self._scorer, self._observes_all = Scorer(goal, opened), observes_all
        if self._scorer.observed:
            self.units = measurer.open_observers(self._scorer.observed, observers, self._scorer.known)
        self.simplifies = len(goal.objectives) == 1 and not goal.limits
        self._known: dict[Config, Trial] = {}
        """The working trials."""
        self._waiting: list[Trial] = []
        self._bests = self._scorer.bests([])
        self._observing_s = deque[float](maxlen=_RECENT_OBSERVATIONS)
        self._settled: set[Config] = set()
        self._cached_forecast: Forecast | None = None

    def scored(self, trial: Trial) -> Trial:
        return self._scorer.scored(trial)

    async def admit(self, timed: Sequence[Trial]) -> list[Trial]:
        """It makes one costly observation at most, so that the builders get new work in between."""
        ready = [trial for trial in timed if not trial.ok or self._scorer.is_complete(trial)]
        waiting = [*self._waiting, *(trial for trial in timed if trial.ok and not self._scorer.is_complete(trial))]
        self.note(ready)
        observed = {trial.config: trial for trial in await self._observe_some(self._hopeful(waiting))}
        ready, waiting = [*ready, *observed.values()], [trial for trial in waiting if trial.config not in observed]
        self._waiting = self._hopeful(waiting)
        kept = {trial.config for trial in self._waiting}
        return [*ready, *(trial for trial in waiting if trial.config not in kept)]

    def note(self, trials: Sequence[Trial]) -> Trial | None:
        working = [trial for trial in trials if trial.ok]
        self._known |= {trial.config: trial for trial in working}
        if any(map(self._scorer.is_complete, working)):
            self._cached_forecast = None
        bests = self._bests_with(working)
        has_moved, self._bests = bests != self._bests, bests
        contenders = list(self._known.values()) if has_moved else [*filter(None, [self.leader]), *working]
        self.leader = min(self._inside(contenders, bests) or contenders, key=lambda trial: trial.score, default=None)
        return self.leader

    def as_told(self, trial: Trial) -> Trial:
        """Several objectives count by their geometric mean. A trial that was not observed counts by its forecast."""
        if not trial.ok:
            return trial
        is_complete, leader = self._scorer.is_complete(trial), self.leader
        readings = trial.readings if is_complete else self._forecast.likely(trial)
        value = self._blend(trial.config, readings)
        is_outside = self._scorer.broken_limits(trial.config, readings, self._bests)
        if (is_outside or not is_complete) and leader and leader.scores:
            value = max(value, self._blend(leader.config, leader.readings)) * (_OUTSIDE_LIMITS if is_outside else 1)
        if value == math.inf:
            return replace(trial, status=Status.launch_failed, message="the objective has no value for it")
        return replace(trial, samples_ms=(value,))

    async def settle(self, working: Sequence[Trial]) -> Settled:
        self._known = trials = {trial.config: trial for trial in working}
        self._bests, self._cached_forecast, is_complete = self._scorer.bests(working), None, self._scorer.is_complete
        if not is_complete(baseline := working[0]):
            self.note([_working(await self._observed(baseline))])
        while hopeful := self._hopeful([trial for trial in trials.values() if not is_complete(trial)]):
            for trial in await self._observe_some(hopeful):
                _working(trial)
        while doubtful := self._in_time(self._doubtful(list(trials.values()))):
            trials |= await self._sampled_again(doubtful)
        inside = {trial.config for trial in self._inside(trials.values())}
        if not inside:
            raise TuningError(self._why_none(list(trials.values())))
        marked = [replace(t, meets_limits=t.config in inside or not t.scores) for t in trials.values()]
        self._known = {trial.config: trial for trial in marked}
        front = self._front(self._inside(marked)) if len(self._scorer.goal.objectives) > 1 else ()
        return Settled([new for new, old in zip(marked, working, strict=True) if new != old], front)

    def allows(self, champion: Trial, working: Sequence[Trial]) -> bool:
        """A new best or a changed metric may have moved a limit. Like its rivals, it is judged by its trial."""
        own = next((trial for trial in working if trial.config == champion.config and trial.scores), champion)
        return bool(self._inside([self.scored(own)], self._scorer.bests([own, *working])))

    def upholds(self, champion: Trial, working: Sequence[Trial]) -> bool:
        return self.allows(champion, working) and all(trial.meets_limits for trial in self._inside(working))

    def setters(self, trials: Collection[Trial]) -> list[Trial]:
        return [
            min(having, key=lambda trial: trial.readings[name])
            for name in self._scorer.relative.values()
            if (having := [trial for trial in trials if name in trial.readings])
        ]

    def runners(self, working: Sequence[Trial]) -> list[Trial]:
        """Among those that tie exactly in the first objective, the later ones decide."""
        inside = [trial for trial in working if trial.scores and trial.meets_limits]
        scores = [self._scorer.scores(trial.config, trial.readings) for trial in inside]
        least = {each[0]: each for each in sorted(scores, reverse=True)}
        return [self.as_runner(trial) for trial, each in zip(inside, scores, strict=True) if each == least[each[0]]]

    def as_runner(self, trial: Trial) -> Trial:
        self._known.setdefault(trial.config, trial)
        return replace(trial, samples_ms=trial.scores or (math.inf,), scores=None)

    async def sample(self, configs: Sequence[Config]) -> list[float | Trial]:
        samples = await self._samples(configs)
        for sample in (sample for sample in samples if sample.ok):
            self._known.setdefault(sample.config, sample)
        return [t if not t.ok else Score(t.scores[0], t) if t.scores else math.nan for t in samples]

    def sample_ms(self, trial: Trial) -> float:
        return max(1e3 * self._observation_s, super().sample_ms(self._known.get(trial.config, trial)))

    def restored(self, verdict: Verdict) -> Verdict:
        best, baseline, *finalists = map(self._restored, (verdict.best, verdict.baseline, *verdict.finalists))
        return Verdict(best, baseline, tuple(finalists))

    @property
    def _observation_s(self) -> float:
        return statistics.median(self._observing_s or [0.0])

    @property
    def _is_costly(self) -> bool:
        return self._observation_s >= _CHEAP_S

    @property
    def _settling_samples(self) -> int:
        return _SETTLED_OBSERVATIONS if self._is_costly else _SETTLED_SAMPLES

    @property
    def _is_over(self) -> bool:
        """Whether the time is up, and there is something to end with."""
        return bool(self.measurer.is_late and self.leader and self.leader.scores)

    def _bests_with(self, trials: Sequence[Trial]) -> dict[str, float]:
        return {name: min(best, self._bests[name]) for name, best in self._scorer.bests(trials).items()}

    def _restored(self, runner: Trial) -> Trial:
        before = replace(self._known[runner.config], passes=runner.passes)
        samples = [score.sample for score in runner.samples_ms if isinstance(score, Score)]
        return self.scored(_with_samples(before, samples)) if samples else before

    async def _samples(self, configs: Sequence[Config]) -> list[Trial]:
        """One for each, with every reading that the goal needs."""
        began = time.perf_counter()
        if self._scorer.observed:
            samples = await self.measurer.observe(configs)
            self._observing_s.append((time.perf_counter() - began) / len(configs))
            self.race_launches = _OBSERVED_RACE if self._is_costly else None
        else:
            samples = await self.measurer.sample_trials(configs)
        errors = {config: self._known[config].max_error for config in configs if config in self._known}
        return [
            self.scored(replace(t, max_error=errors.get(t.config, 0.0))) if t.ok and plausible(t.time_ms) else t
            for t in samples
        ]

    async def _observed(self, trial: Trial) -> Trial:
        (sample,) = await self._samples([trial.config])
        if not sample.ok:
            return sample
        times = sample.samples_ms if plausible(sample.time_ms) else trial.samples_ms
        return self.scored(replace(trial, samples_ms=times, observed=sample.observed, reused=False))

    async def _observe_some(self, hopeful: Sequence[Trial]) -> list[Trial]:
        """The first of them, or all where that is cheap."""
        observed = []
        for trial in hopeful:
            observed.append(await self._observed(trial))
            self.note(observed[-1:])
            if self._is_costly or self._is_over:
                break
        return observed

    def _in_time(self, doubtful: Sequence[Trial]) -> list[Trial]:
        """As many of them as can be sampled again before the race must begin."""
        left_ms = 1e3 * (self.measurer.deadline - time.perf_counter())
        ends_ms = accumulate(self._settling_samples * self.sample_ms(trial) for trial in doubtful)
        return [trial for trial, end_ms in zip(doubtful, ends_ms, strict=True) if end_ms < left_ms]

    async def _sampled_again(self, trials: Sequence[Trial]) -> dict[Config, Trial]:
        configs = [trial.config for trial in trials] * self._settling_samples
        samples = [_working(sample) for sample in await self._samples(configs)]
        self._settled.update(configs)
        own = {t.config: [s for s in samples[i :: len(trials)] if plausible(s.time_ms)] for i, t in enumerate(trials)}
        return {t.config: self.scored(_with_samples(t, [t, *own[t.config]])) for t in trials}

    def _hopeful(self, unobserved: Sequence[Trial]) -> list[Trial]:
        """Those that an observation could show to matter, the likeliest first."""
        if not unobserved or self._is_over:
            return []
        if self._observes_all or not self._is_costly or not (forecast := self._forecast).is_ready:
            return sorted(unobserved, key=lambda trial: trial.time_ms)
        scorer, bests = self._scorer, self._bests_with(unobserved)
        front = [scorer.scores(t.config, t.readings) for t in self._front(self._inside(self._known.values(), bests))]

        def could_matter(trial: Trial) -> bool:
            for readings in forecast.extremes(trial):
                scores = scorer.scores(trial.config, readings)
                sets_limit = any(readings[name] < bests[best] for best, name in scorer.relative.items())
                is_beaten = any(dominates(other, scores) for other in front)
                if sets_limit or not (is_beaten or scorer.broken_limits(trial.config, readings, bests)):
                    return True
            return forecast.is_novel(trial)

        return sorted(filter(could_matter, unobserved), key=lambda t: self._blend(t.config, forecast.likely(t)))

    def _doubtful(self, trials: Sequence[Trial]) -> list[Trial]:
        """Those whose single samples set a limit, decide whether a leader meets one, or put them on the front."""
        scorer, complete = self._scorer, [trial for trial in trials if trial.scores]
        doubtful: list[Trial] = []
        if scorer.goal.limits:
            bests = scorer.bests(trials)
            hurried = ((t, t.readings | {TIME: _NEAR_LIMIT * t.time_ms}) for t in complete)
            near = [trial for trial, readings in hurried if not scorer.broken_limits(trial.config, readings, bests)]
            for among in (near, self._inside(trials)):
                doubtful += sorted(among, key=lambda trial: trial.score)[:_SETTLED_LEADERS]
            doubtful += self.setters(trials)
        doubtful += self._front(self._inside(trials)) if len(scorer.goal.objectives) > 1 else ()
        fresh = {trial.config: trial for trial in doubtful if trial.config not in self._settled and not trial.reused}
        return list(fresh.values())

    def _inside(self, trials: Iterable[Trial], bests: Readings | None = None) -> list[Trial]:
        """Those that have a score and meet the limits."""
        trials = list(trials)
        bests = self._scorer.bests(trials) if bests is None else bests
        return [t for t in trials if t.ok and t.scores and not self._scorer.broken_limits(t.config, t.readings, bests)]

    def _front(self, trials: Iterable[Trial]) -> tuple[Trial, ...]:
        """Those that no other beats in every objective, from the best in the first."""
        front: list[tuple[tuple[float, ...], Trial]] = []
        scored = ((self._scorer.scores(trial.config, trial.readings), trial) for trial in trials)
        for scores, trial in sorted(scored, key=lambda pair: pair[0]):
            if not any(other == scores or dominates(other, scores) for other, _ in front):
                front.append((scores, trial))
        return tuple(trial for _, trial in front)

    @property
    def _forecast(self) -> Forecast:
        if self._cached_forecast is None:
            observed = list(filter(self._scorer.is_complete, self._known.values()))
            self._cached_forecast = Forecast(self._scorer.observed, observed)
        return self._cached_forecast

    def _blend(self, config: Config, readings: Readings) -> float:
        scores = self._scorer.scores(config, readings)
        return math.exp(statistics.fmean(map(math.log, scores))) if len(scores) > 1 else scores[0]

    def _why_none(self, trials: Sequence[Trial]) -> str:
        scorer = self._scorer
        if not (scored := [trial for trial in trials if trial.scores]):
            objectives = " and ".join(map(str, scorer.goal.objectives))
            return f"the objective {objectives} gives no finite number for any of the {len(trials):,} working trials"
        bests = scorer.bests(trials)
        broken = [scorer.broken_limits(trial.config, trial.readings, bests) for trial in scored]
        nearest = min(range(len(scored)), key=lambda index: (len(broken[index]), scored[index].score))
        readings = ", ".join(f"{name} {value:.4g}" for name, value in scored[nearest].readings.items())
        return (
            f"none of the {len(trials):,} working configurations meets the limits; {scored[nearest].config}, "
            f"for one, breaks {broken[nearest][0]} with {readings}"
        )


def _working(trial: Trial) -> Trial:
    if not trial.ok:
        raise Disqualified([trial])
    return trial


def _with_samples(trial: Trial, samples: Sequence[Trial]) -> Trial:
    names = dict.fromkeys(name for sample in samples for name in sample.observed)
    observed = {name: tuple(value for sample in samples for value in sample.observed.get(name, ())) for name in names}
    times = tuple(time_ms for sample in samples for time_ms in sample.samples_ms)
    return replace(trial, samples_ms=times, observed={**trial.observed, **observed})
