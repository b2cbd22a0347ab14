"""Picks the winner among a search's leaders, spending samples only where they can change the answer."""

import math
import time
from collections.abc import Awaitable, Callable, Sequence
from dataclasses import replace
from typing import NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from tunekit.opencl.outcomes import HOPELESS
from tunekit.records import Config, Status, Trial
from tunekit.search.drift import MEDIAN_TO_DEVIATION

TIE = 0.005
"""Differences smaller than this share are not worth resolving."""

# Noise is the standard deviation of the logarithm of a time, so 0.02 is about 2%.
_NOISY = 0.02
"""Above this, one sample cannot rank the leaders."""
_NOISIEST = 0.2
"""A larger estimate from so few samples is one spike."""
_NOISE_FLOORS, _LEAST_NOISE = {"cpu": 0.04}, 0.002
"""A few samples can look quieter than the device is."""
_NOISE_MARGIN = 1.25
"""Added to a noisy estimate: one that is too low drops the best, and one that is too high costs only time."""
_GAUGED_LEADERS, _GAUGE_PASSES = 3, (2, 4)
"""A few samples show that a device is quiet; how noisy it is takes more."""

# The allowance: how many launches a race may spend.
_LAUNCH_MS = 0.02
"""What submitting a launch costs, besides running it."""
_FREE_MS, _LEAST_LAUNCHES = 2.0, 12
"""What any race may take, however few launches it has earned."""
_QUIET_LAUNCHES, _RUNNERS_PER_LAUNCH = 10, 8
"""A quiet device earns this many launches, and one more for each so many candidates."""
_ORDINARY_NOISE, _MOST_EXTRA = 0.025, 100
"""Beyond this noise the launches grow with its cube, up to this factor: errors grow, and so does the field."""
_LAUNCHES_PER_TRIAL, _FEWEST_TRIALS = 20, 32
"""A race stays within this many launches for each trial of its search, counting at least this many trials."""
_SEARCH_SHARE, _PATIENCE_MS = 0.3, 1e3
"""It also stays within this share of the search's time, or this long if that is more."""
_AMPLE_LAUNCHES = 40
"""With time for fewer, the noise is gauged only briefly."""
_BRIEF_PASS_S = 0.02
_SECOND_LOOK_PARTS = _DUEL_PARTS = 3
"""The second look at noisy candidates, and the final duel, may each take a third of the allowance."""

# Who runs, and who drops out. Errors are standard errors of the difference between two runners.
_FIELD_NOISES, _LEAST_FIELD_GAP = 4, 0.02
"""A candidate runs if it is within this many times the noise of the runner-up, or within this share."""
_LAUNCHES_PER_RUNNER, _SMALLEST_FIELD = 4, 3
_DROP_ERRORS = 3.5
"""A runner drops out this far behind. It is strict, as every runner is tested in every round."""
_WIN_ERRORS, _CLEAR_ERRORS = 2, 4
"""The leader must beat the baseline by the first. Past the second, either way, more samples would change nothing."""
_QUIET_DUEL_PASSES, _NOISY_DUEL_PASSES, _LEAST_DUEL_LAUNCHES = 2, 5, 8
_QUIET_COMPARED_PASSES, _NOISY_COMPARED_PASSES = 5, 11

# A runner's typical time is a trimmed mean.
_FASTEST_TRIMMED, _SLOWEST_TRIMMED = 0.1, 0.3
"""More of the slow end goes, as a spike only ever adds time."""
_PASSES_FOR_SPREAD = 4
"""With fewer passes, the gauged noise stands for the runners' own spread."""
_TRIMMING_LOSS = 1.15
"""How much less sure a trimmed mean is than a mean."""

TimeLaunches = Callable[[Sequence[Config]], Awaitable[list[float | Trial]]]


def plausible(time_ms: float) -> bool:
    """No launch takes under 100 ns or over a day; a timer that says so is broken."""
    return 1e-4 <= time_ms < 8.64e7


class Score(float):
    """What a race takes for a time under another objective."""

    sample: Trial
    """The readings that gave it."""

    def __new__(cls, score: float, sample: Trial) -> Self:
        made = super().__new__(cls, score)
        made.sample = sample
        return made


class Verdict(NamedTuple):
    best: Trial
    baseline: Trial
    finalists: tuple[Trial, ...]


class Disqualified(Exception):
    """These configurations had passed, but failed when run again."""

    def __init__(self, trials: Sequence[Trial]) -> None:
        self.trials = trials


class Race:
    """Works on logarithms of times, in passes: each pass launches every runner once, in a fresh order."""

    def __init__(
        self,
        sample: TimeLaunches,
        rng: np.random.Generator,
        device_kind: str,
        end: float = math.inf,
        sample_ms: Callable[[Trial], float] = lambda trial: trial.time_ms,
    ) -> None:
        """It takes fewer samples as far as it must to be over at `end`, by `time.perf_counter`.

        `sample_ms` gives what one sample of a runner costs, where its times are scores.
        """
        self._sample, self._rng, self._end, self._sample_ms = sample, rng, end, sample_ms
        self._baseline_runs, self._wall_per_launch = True, 1.0
        """The last passes' wall time over their device time."""
        self._noise = self._floor = _NOISE_FLOORS.get(device_kind, _LEAST_NOISE)
        self._samples: dict[Config, list[float]] = {}
        self._known: dict[Config, Trial] = {}
        self._history: dict[Config, dict[int, float]] = {}
        """Every valid sample since the start, by the number of its pass."""
        self._launches, self._passes_made, self._drift = 0, 0, 0.0

    async def run(
        self, trials: Sequence[Trial], baseline: Trial, champion: Trial | None, search_s: float, most: int | None
    ) -> Verdict:
        """`champion`, an earlier winner, always gets to run. `most` limits the launches, all but the final few.

        A baseline that is not among `trials` is timed for comparison only, and cannot win.
        """
        self._baseline_runs = any(trial.config == baseline.config for trial in trials)
        self._known = {trial.config: trial for trial in (*([champion] if champion else []), *trials)}
        ranked = sorted(self._known.values(), key=lambda trial: trial.time_ms)
        self._known.setdefault(baseline.config, baseline)
        leaders = [trial for trial in ranked[:_GAUGED_LEADERS] if trial.time_ms <= HOPELESS * ranked[0].time_ms]
        if (spare := self._spare_launches(leaders, baseline)) < _LEAST_LAUNCHES:
            return await self._duel(ranked[0], baseline, 0, [])
        await self._gauge(leaders, most if spare > _AMPLE_LAUNCHES else most or int(spare))
        lead_ms = min(_retimed(trial, self._samples[trial.config]).time_ms for trial in leaders)
        hopeless_ms = HOPELESS * max(lead_ms, ranked[0].time_ms)  # Every first sample may have met a passing load.
        ranked = [t for t in ranked if t.config != baseline.config and t.time_ms <= hopeless_ms]
        if not ranked:
            return await self._duel(baseline, baseline, 0, list(self._samples))
        lead_ms = self._sample_ms(replace(leaders[0], samples_ms=(lead_ms,)))
        # Noisy timings earn more launches, as far as they stay cheap beside the search itself.
        earned = _QUIET_LAUNCHES + len(ranked) / _RUNNERS_PER_LAUNCH
        earned *= min(max(self._noise / _ORDINARY_NOISE, 1) ** 3, _MOST_EXTRA)
        affordable_ms = _LAUNCHES_PER_TRIAL * max(len(trials), _FEWEST_TRIALS) * lead_ms
        affordable_ms = min(affordable_ms, max(_PATIENCE_MS, _SEARCH_SHARE * search_s * 1e3))
        earned = min(earned, affordable_ms / (lead_ms + _LAUNCH_MS))
        allowance = int(min(max(earned, _FREE_MS / (lead_ms + _LAUNCH_MS), _LEAST_LAUNCHES), most or math.inf))
        allowance = int(min(allowance, self._launches + self._spare_launches(leaders, baseline)))
        field = await self._qualify(ranked, allowance)
        if champion and champion.config not in (*field, baseline.config):
            field.append(champion.config)
        leader = await self._eliminate(field, allowance)
        return await self._duel(self._known[leader], baseline, allowance // _DUEL_PARTS, list(self._samples))

    async def compare(self, field: Sequence[Config], tie: float) -> tuple[dict[Config, float], float]:
        """After `run`: each one's typical time, infinite if it fails, and the factor within which two tie."""
        field = list(dict.fromkeys(field))
        readings = dict(zip(field, await self._sample(field), strict=True))
        if isinstance(failed := readings[field[0]], Trial):
            raise Disqualified([failed])
        working = {c: Trial(c, Status.ok, (r,)) for c, r in readings.items() if isinstance(r, float)}
        self._known = working | self._known
        passes = _QUIET_COMPARED_PASSES if self._noise < _NOISY else _NOISY_COMPARED_PASSES
        levels, error = self._levels(await self._passes(list(working), passes))
        times = dict.fromkeys(field, math.inf) | dict(zip(working, np.exp(levels).tolist(), strict=True))
        return times, math.exp(max(tie, error))

    async def duel(self, config: Config, baseline: Trial, finalists: tuple[Trial, ...]) -> Verdict:
        """After `compare`: the end of a race for another leader."""
        return await self._duel(self._known[config], baseline, 0, [trial.config for trial in finalists])

    def _pass_s(self, field: Sequence[Config]) -> float:
        return self._wall_per_launch * sum(self._sample_ms(self._known[config]) + _LAUNCH_MS for config in field) / 1e3

    def _passes_in_time(self, field: Sequence[Config]) -> float:
        return max(self._end - time.perf_counter(), 0) / self._pass_s(field)

    def _spare_launches(self, leaders: Sequence[Trial], baseline: Trial) -> float:
        """How many launches of the leaders fit before the duel has to begin."""
        field = [trial.config for trial in leaders]
        duel_s = _QUIET_DUEL_PASSES * self._pass_s([field[0], baseline.config])
        return max(self._passes_in_time(field) - duel_s / self._pass_s(field), 0) * len(field)

    def _finalist(self, config: Config) -> Trial:
        history = self._history.get(config, {})
        return replace(_retimed(self._known[config], list(history.values())), passes=tuple(history))

    async def _gauge(self, leaders: Sequence[Trial], most: int | None) -> None:
        """Estimate the noise, and the drift since the first samples."""
        times = np.log([[trial.time_ms for trial in leaders]])
        for passes in _GAUGE_PASSES:
            times = np.vstack([times, await self._passes([trial.config for trial in leaders], passes)])
            residuals = times - times.mean(axis=0)
            if len(leaders) > 1:  # What a whole pass has in common is drift, which says nothing about who is ahead.
                self._drift = float(np.ptp(residuals.mean(axis=1)))
                residuals -= residuals.mean(axis=1, keepdims=True)
            freedom = (len(times) - 1) * max(len(leaders) - 1, 1)
            self._noise = min(max(math.sqrt((residuals**2).sum() / freedom), self._floor), _NOISIEST)
            if self._noise < _NOISY or most is not None:
                break
        self._noise *= _NOISE_MARGIN if self._noise > _NOISY else 1

    async def _qualify(self, ranked: Sequence[Trial], allowance: int) -> list[Config]:
        """Those that could be the best. A spike can hide it anywhere, so noisy timings get a second look."""
        best = {trial.config: min([trial.time_ms, *self._samples.get(trial.config, ())]) for trial in ranked}
        if self._noise > _NOISY:
            again = [config for config in best if config not in self._samples][: allowance // _SECOND_LOOK_PARTS]
            while again and self._passes_in_time(again) < _SECOND_LOOK_PARTS:  # The slowest come last.
                del again[len(again) * 3 // 4 :]
            for config, logged in zip(again, (await self._passes(again, 1))[0], strict=True):
                best[config] = min(best[config], math.exp(logged))
        order = sorted(best, key=best.__getitem__)
        gap = max(_FIELD_NOISES * self._noise, self._drift, _LEAST_FIELD_GAP)
        slowest_ms = best[order[min(1, len(order) - 1)]] * math.exp(gap)
        places = max((allowance - self._launches) // _LAUNCHES_PER_RUNNER, _SMALLEST_FIELD)
        return [config for config in order if best[config] <= slowest_ms][:places]

    async def _eliminate(self, field: list[Config], allowance: int) -> Config:
        """Double the passes, dropping whoever is clearly behind, or last once the allowance cannot carry them."""
        times = np.empty((0, len(field)))
        while len(field) > 1 and self._passes_in_time(field) >= 1:
            passes = min(max(len(times), 2), max((allowance - self._launches) // len(field), 1))
            passes = int(min(passes, max(self._passes_in_time(field), 1)))
            times = np.vstack([times, await self._passes(field, passes)])
            levels, error = self._levels(times)
            order, left = np.argsort(levels), allowance - self._launches
            if _WIN_ERRORS * error < TIE or left < 2:
                return field[int(order[0])]
            order = order[levels[order] - levels[order[0]] < _DROP_ERRORS * error][: max(left // (2 * len(times)), 2)]
            field, times = [field[index] for index in order], times[:, order]
        return field[0]

    async def _duel(self, best: Trial, baseline: Trial, allowance: int, raced: Sequence[Config]) -> Verdict:
        """Fresh samples, since the leader's own were the ones that made it look best."""
        self._samples, pair = {}, list(dict.fromkeys([best.config, baseline.config]))
        wanted = _QUIET_DUEL_PASSES if self._noise < _NOISY else _NOISY_DUEL_PASSES
        # Out of time, it still makes one pass unless that is long. Then the search's samples must decide.
        passes = int(min(wanted, max(self._passes_in_time(pair), self._pass_s(pair) < _BRIEF_PASS_S)))
        times = await self._passes(pair, passes) if passes else np.log([[self._known[c].time_ms for c in pair]])
        wins = False
        while len(pair) == 2 and self._baseline_runs:
            levels, error = self._levels(times)
            gain = levels[1] - levels[0]
            is_spent = 2 * len(times) >= max(allowance, _LEAST_DUEL_LAUNCHES) or self._passes_in_time(pair) < len(times)
            if abs(gain) > _CLEAR_ERRORS * error or is_spent:
                wins = gain > max(_WIN_ERRORS * error, TIE)
                break
            times = np.vstack([times, await self._passes(pair, len(times))])
        best, baseline = (_retimed(trial, self._samples.get(trial.config, ())) for trial in (best, baseline))
        finalists = tuple(map(self._finalist, dict.fromkeys([*raced, *pair])))
        wins = not self._baseline_runs or (wins and best.time_ms < baseline.time_ms)
        return Verdict(best if wins else baseline, baseline, finalists)

    def _levels(self, times: NDArray[np.float64]) -> tuple[NDArray[np.float64], float]:
        """Each runner's typical time, with drift and spikes removed, and the standard error of a difference."""
        count, runners = times.shape
        residuals = times - np.median(times, axis=0)
        if runners > 2:
            times = times - np.median(residuals, axis=1, keepdims=True)
        kept = slice(round(_FASTEST_TRIMMED * count), max(count - round(_SLOWEST_TRIMMED * count), 1))
        levels = np.sort(times, axis=0)[kept].mean(axis=0)
        if count < _PASSES_FOR_SPREAD:
            return levels, self._noise * math.sqrt(2 / count)
        spread = MEDIAN_TO_DEVIATION * float(
            np.median(np.abs(np.diff(residuals, axis=1) - np.median(np.diff(residuals, axis=1), axis=0)))
        )
        return levels, max(_TRIMMING_LOSS * spread, self._noise / 2) / math.sqrt(count)

    async def _passes(self, field: Sequence[Config], count: int) -> NDArray[np.float64]:
        """(passes, runners) logarithms. A broken reading counts as that runner's slowest."""
        times = np.full((count, len(field)), np.nan)
        order = [(row, int(column)) for row in range(count) for column in self._rng.permutation(len(field))]
        began = time.perf_counter()
        readings = await self._sample([field[column] for _, column in order]) if order else []
        if order and self._launches:  # The first passes may have had to build a champion.
            self._wall_per_launch *= (time.perf_counter() - began) / (count * self._pass_s(field))
        self._launches += len(order)
        if failed := {reading.config: reading for reading in readings if isinstance(reading, Trial)}:
            raise Disqualified(list(failed.values()))
        samples = [self._samples.setdefault(config, []) for config in field]
        histories = [self._history.setdefault(config, {}) for config in field]
        for (row, column), reading in zip(order, readings, strict=True):
            if isinstance(reading, Score) or (isinstance(reading, float) and plausible(reading)):
                samples[column].append(reading)
                times[row, column] = histories[column][self._passes_made + row] = reading
        self._passes_made += count
        slowest = [max(own) if own else self._known[config].time_ms for config, own in zip(field, samples, strict=True)]
        return np.log(np.where(np.isnan(times), slowest, times))


def _retimed(trial: Trial, samples: Sequence[float]) -> Trial:
    return replace(trial, samples_ms=tuple(samples) or trial.samples_ms)
