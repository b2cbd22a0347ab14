"""The one loop: it joins a measurer, a strategy and a table, and owns the budget, resuming and the final race."""

import math
import numbers
import time
from collections.abc import Callable, Sequence
from contextlib import closing
from dataclasses import replace
from functools import cache, partial
from os import PathLike
from typing import TypedDict, Unpack

import numpy as np

from tunekit import registry
from tunekit.errors import InputError, TuningError, suggest
from tunekit.measure.base import Measurer, Opened
from tunekit.measure.blocking import off_loop
from tunekit.records import Config, Status, Trial, Winner
from tunekit.search.priors import read_priors
from tunekit.search.race import Disqualified, Race, Verdict, plausible
from tunekit.search.result import Progress, Result
from tunekit.search.strategy import Search, Strategy
from tunekit.tables import borrowed
from tunekit.tables.base import Table


class Options(TypedDict, total=False):
    """The keyword options of every search."""

    table: Table | str | PathLike[str] | None
    """Where trials and the winner are kept, and resumed from. By default nothing is kept."""
    budget: int | None
    """The most distinct configurations to hold, the baseline and resumed trials included."""
    time_limit_s: float | None
    """Propose nothing new after this long. What is pending, and the final race, still finish."""
    seed: int | None
    warm_start: bool
    """Whether the table's trials on other sizes and devices may guide the strategy. They do by default."""
    patience: int | None
    """Where other sizes on this device guide the strategy, stop after this many configurations without a gain."""
    progress: Callable[[Progress], None] | None
    race_launches: int | None
    """The most launches to spend on telling the leaders apart. By default that follows the noise."""


def strategy_of(strategy: Strategy | str) -> Strategy:
    made = registry.load("strategies", strategy)() if isinstance(strategy, str) else strategy
    if not isinstance(made, Strategy):
        raise InputError(f"strategy must be a name or an instance of tunekit.Strategy, not {strategy!r}")
    return made


def check_options(options: Options) -> None:
    for name in options.keys() - Options.__annotations__.keys():
        hint = suggest(name, [*Options.__annotations__, "strategy", "timeout_s", "device"])
        raise InputError(f"there is no option {name!r}; {hint}")
    for name, least in (("budget", 1), ("patience", 1), ("race_launches", 1), ("seed", 0)):
        value = options.get(name)
        if value is not None and not (isinstance(value, numbers.Integral) and int(value) >= least):
            raise InputError(f"{name} must be a whole number of at least {least}, not {value!r}")
    if (limit := options.get("time_limit_s")) is not None:
        check_seconds("the time limit", limit)
    if (report := options.get("progress")) and not callable(report):
        raise InputError(f"progress must be a function that takes each report, not {report!r}")


def check_seconds(what: str, value: object) -> None:
    if not (isinstance(value, numbers.Real) and 0 < float(value) < math.inf):
        raise InputError(f"{what} must be a number of seconds above 0, not {value!r}")


async def search(measurer: Measurer, strategy: Strategy | str = "normal", **options: Unpack[Options]) -> Result:
    """Run one search to its end, and close the measurer."""
    began = time.perf_counter()
    with closing(measurer):
        check_options(options)
        chooser = await off_loop(strategy_of, strategy)
        with borrowed(options.get("table")) as table:
            return await _Loop(measurer, await measurer.open(), chooser, table, options, began).run()


class _Loop:
    def __init__(
        self, measurer: Measurer, opened: Opened, strategy: Strategy, table: Table, options: Options, began: float
    ) -> None:
        self.measurer, self.strategy, self.table, self.options, self.began = measurer, strategy, table, options, began
        self.subject, self.space, self.padded = opened.subject, opened.space, opened.padded
        self.name = type(strategy).__name__
        budget = options.get("budget")
        self.priors = priors = cache(partial(read_priors, table, self.subject, self.space))
        self.rng, choices = np.random.default_rng(options.get("seed")).spawn(2)
        self.search = Search(
            self.space,
            self.subject,
            budget=min(budget or strategy.default_budget(self.space), len(self.space)),
            rng=choices,
            spend_all=budget is not None,
            priors=priors if options.get("warm_start", True) else tuple,
        )
        self.trials: dict[Config, Trial] = {}
        self.stored: dict[int, Trial] = {}
        self.pending: dict[Config, int] = {}
        self.untold: list[tuple[int, Trial]] = []
        self.best: Trial | None = None
        self.last_gain = (0, math.inf)
        """How many trials there were at the last gain that renews the patience, and its time."""

    async def run(self) -> Result:
        previous = await off_loop(self._begin)
        try:
            await self._measure_baseline()
            await self._explore()
        finally:
            self.strategy.finish()
        best, baseline, finalists = await self._decide(previous)
        notes = list(self.measurer.findings.notes)
        if baseline.config != (intended := self.space.config(self.space.baseline)):
            failed = self.trials[intended]
            notes.append(f"the baseline ({intended}) is {failed.status}, so {baseline.config} stands in for it")
        if self.measurer.findings.idle:
            notes.append("the baseline changed no buffer, so the output check could show little")
        if not self.space.complete:
            notes.append(f"the legal set is too large to list; a random sample of {len(self.space):,} was searched")
        trials = tuple(self.trials.values())
        elapsed_s = time.perf_counter() - self.began
        return Result(self.subject, best, baseline, trials, finalists, len(self.space), elapsed_s, tuple(notes))

    def _begin(self) -> Winner | None:
        stored = self.table.trials(self.subject)
        for row, trial in zip(self.space.find(t.config for t in stored).tolist(), stored, strict=True):
            if row >= 0 and trial.stamp == self.measurer.stamp(trial):
                self.stored[row] = replace(trial, reused=True)
        if not any(trial.ok for trial in self.stored.values()):
            self.stored.clear()  # The fault may have lain in the data, which no key covers, and been mended since.
        self.strategy.start(self.search)
        winner = next((entry.winner for entry in self.table.entries(id=self.subject.id)), None)
        if winner is None or winner.baseline is None or winner.best.stamp != self.measurer.stamp(winner.best):
            return None
        return winner if self.space.find([winner.best.config])[0] >= 0 else None

    async def _measure_baseline(self) -> None:
        """It goes first, as later outputs are checked against it. Then come this strategy's stored trials."""
        baseline = self.space.baseline
        resumed = [row for row, trial in self.stored.items() if trial.strategy == self.name and row != baseline]
        if baseline not in self.stored:
            await self._measure(self._take([baseline]))
        self._take(([baseline] if baseline in self.stored else []) + resumed[: self.search.budget - 1])
        if not self.best and (configs := self._take(self._stand_in())):
            await self._measure(configs)
        reference = next((trial for trial in self.trials.values() if trial.ok), None)
        if reference and reference.reused and (failed := await self._recheck(reference)):
            self._disqualify(failed)

    def _stand_in(self) -> list[int]:
        """Where the driver's choice fails, a small group is likeliest to be right: large ones overflow."""
        space = self.space
        if not space.searches_local or len(self.trials) >= self.search.budget:
            return []
        sizes = space.local.prod(axis=1)
        same = (space.codes == space.codes[space.baseline]).all(axis=1)
        rows = np.flatnonzero(same & (sizes > 0) & ~self.search.taken)
        return [int(row) for row in rows[np.argsort(abs(np.log(sizes[rows] / 16)), kind="stable")[:1]]]

    async def _explore(self) -> None:
        deadline = self.began + (self.options.get("time_limit_s") or math.inf)
        while True:
            remaining = self._limit() - len(self.trials) - len(self.pending)
            is_open = time.perf_counter() < deadline and not self.measurer.findings.unverifiable
            room = min(remaining, self.measurer.room(remaining)) if is_open and remaining > 0 else 0
            rows = await off_loop(self._consult, room)
            configs = self._take(rows)
            if self.pending:
                await self._measure(configs)
            elif not rows:
                return

    def _limit(self) -> int:
        """The budget, or less once a warm start has paid. A strategy that reads no priors is never cut short."""
        patience, device = self.options.get("patience"), self.subject.device
        if patience and self.priors.cache_info().currsize and any(p.subject.device == device for p in self.priors()):
            return min(self.search.budget, self.last_gain[0] + patience)
        return self.search.budget

    def _consult(self, room: int) -> list[int]:
        """Tell the strategy what has arrived, and ask it for more."""
        for row, trial in self.untold:
            self.strategy.tell(row, trial)
        self.untold.clear()
        rows = [int(row) for row in self.strategy.ask(room)] if room > 0 else []
        fresh = all(0 <= row < len(self.space) and not self.search.taken[row] for row in rows)
        if not fresh or len(set(rows)) < len(rows) or len(rows) > max(room, 0):
            raise InputError(f"strategy {self.name} must propose at most {room} distinct, untaken rows, not {rows}")
        return rows

    def _take(self, rows: Sequence[int]) -> list[Config]:
        """Reuse the rows that are stored, and return the others' configurations."""
        self.search.taken[list(rows)] = True
        self._record([(row, self.stored[row]) for row in rows if row in self.stored])
        fresh = {self.space.config(row): row for row in rows if row not in self.stored}
        self.pending.update(fresh)
        return list(fresh)

    async def _measure(self, configs: Sequence[Config]) -> None:
        trials = [await self._with_valid_time(trial) for trial in await self.measurer.measure(configs)]
        trials = self._store(trials)
        self._record([(self.pending.pop(trial.config), trial) for trial in trials])

    async def _with_valid_time(self, trial: Trial) -> Trial:
        if not trial.ok or (trial.samples_ms and all(map(plausible, trial.samples_ms))):
            return trial
        readings = [*trial.samples_ms, *await self.measurer.sample([trial.config] * 3)]
        if valid := tuple(r for r in readings if isinstance(r, float) and plausible(r)):
            return replace(trial, samples_ms=valid)
        return Trial(trial.config, Status.launch_failed, message="the device's timer gave no valid reading")

    def _store(self, trials: Sequence[Trial]) -> list[Trial]:
        """Without leaving the event loop, so that a cancellation cannot come between measuring and storing."""
        elapsed_s, stamp = time.perf_counter() - self.began, self.measurer.stamp
        stamped = [replace(t, elapsed_s=elapsed_s, strategy=self.name, stamp=stamp(t)) for t in trials]
        self.table.store(self.subject, stamped)
        return stamped

    def _record(self, arrived: Sequence[tuple[int, Trial]]) -> None:
        for row, trial in arrived:
            self.trials[trial.config] = trial
            self.search.time_ms[row] = time_ms = trial.time_ms
            if time_ms < (self.best.time_ms if self.best else math.inf):
                self.best = trial
            if time_ms < 0.99 * self.last_gain[1]:
                self.last_gain = len(self.trials), time_ms
        self.untold += arrived
        if arrived and (report := self.options.get("progress")):
            report(Progress(self.subject, [t for _, t in arrived], len(self.trials), self.search.budget, self.best))

    async def _recheck(self, stored: Trial) -> list[Trial]:
        """Its failure, if it no longer passes its check."""
        return [reading for reading in await self.measurer.sample([stored.config]) if isinstance(reading, Trial)]

    def _disqualify(self, failed: Sequence[Trial]) -> None:
        self.trials.update({trial.config: trial for trial in self._store(failed) if trial.config in self.trials})

    async def _decide(self, previous: Winner | None) -> Verdict:
        while True:
            working = [trial for trial in self.trials.values() if trial.ok]
            if not working:
                first = next(iter(self.trials.values()))
                raise TuningError(
                    f"none of the {len(self.trials)} configurations tried works. "
                    f"The first ({first.config}) is {first.status}:\n{first.message}"
                )
            baseline = working[0]
            if self.measurer.findings.unverifiable:
                working, previous = [baseline], None
            try:
                return await self._race(working, baseline, previous)
            except Disqualified as disqualified:
                self._disqualify(disqualified.trials)
                if previous and any(trial.config == previous.best.config for trial in disqualified.trials):
                    previous = None

    async def _race(self, working: Sequence[Trial], baseline: Trial, previous: Winner | None) -> Verdict:
        champion = replace(previous.best, reused=True) if previous else None
        if previous and champion and previous.baseline and all(trial.reused for trial in working):
            raced = {trial.config for trial in (*previous.finalists, previous.baseline)}
            if min(working, key=lambda t: t.time_ms).config in raced and previous.baseline.config == baseline.config:
                # Nothing new has come up, so the stored winner stands once it has passed its check again.
                if failed := await self._recheck(champion):
                    raise Disqualified(failed)
                return Verdict(champion, replace(previous.baseline, reused=True), previous.finalists)
        race = Race(self.measurer.sample, self.rng, self.subject.device.kind)
        search_s = sum(trial.cost_s for trial in self.trials.values())
        verdict = await race.run(working, baseline, champion, search_s, self.options.get("race_launches"))
        self.table.store(self.subject, winner=Winner(*verdict, padded=self.padded))
        return verdict
