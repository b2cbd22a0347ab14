"""The one loop: it joins a measurer, a strategy and a table, and owns the budget, resuming and the time limit."""

import math
import time
from collections.abc import Sequence
from contextlib import closing
from dataclasses import replace
from itertools import chain
from typing import Unpack

import numpy as np

from tunekit.errors import InputError
from tunekit.measure.base import Measurer, Opened
from tunekit.measure.blocking import off_loop
from tunekit.problem.keys import for_objective
from tunekit.records import Config, Trial
from tunekit.search.finish import Finish
from tunekit.search.judge import Judge
from tunekit.search.ledger import Ledger
from tunekit.search.options import Options, check_options, goal_of, strategy_of
from tunekit.search.priors import WarmStart
from tunekit.search.result import Progress, Result
from tunekit.search.resume import Stored, request_of
from tunekit.search.strategy import Search, Strategy
from tunekit.search.time_limit import TimeLimit
from tunekit.tables import borrowed
from tunekit.tables.base import Table
from tunekit.tables.goals import check_holds

_GAIN = 0.99
"""A time must fall below this share of the best so far to renew the patience."""


async def search(measurer: Measurer, strategy: Strategy | str = "normal", **options: Unpack[Options]) -> Result:
    """Run one search to its end, and close the measurer."""
    began = time.perf_counter()
    with closing(measurer):
        check_options(options)
        chosen = await off_loop(strategy_of, strategy)
        goal = goal_of(options)
        measurer.cold_cache = goal.cold_cache
        with borrowed(options.get("table")) as table:
            check_holds(table, str(goal))
            opened = await measurer.open()
            opened = replace(opened, subject=for_objective(opened.subject, str(goal)))
            request = request_of(strategy, opened, options)
            return await _Loop(measurer, opened, chosen, table, options, began).run(request)


class _Loop:
    def __init__(
        self, measurer: Measurer, opened: Opened, strategy: Strategy, table: Table, options: Options, began: float
    ) -> None:
        self.measurer, self.strategy, self.options, self.began = measurer, strategy, options, began
        self.opened, self.subject, self.space = opened, opened.subject, opened.space
        self.name = type(strategy).__name__
        self.ledger = Ledger(measurer, opened, table, self.name, began)
        budget = options.get("budget")
        self.warm_start = WarmStart(table, self.subject, self.space)
        self.rng, choices = np.random.default_rng(options.get("seed")).spawn(2)
        self.search = Search(
            self.space,
            self.subject,
            budget=min(budget or strategy.default_budget(self.space), len(self.space)),
            rng=choices,
            spend_all=budget is not None,
            priors=self.warm_start if options.get("warm_start", True) else tuple,
        )
        self.stored = Stored(self.ledger)
        self.trials: dict[Config, Trial] = {}
        self.pending: dict[Config, int] = {}
        """The rows that the measurer is working on."""
        self.timed: dict[Config, int] = {}
        """The rows that have a time, and wait for the judge, which may want to observe them first."""
        self.untold: list[tuple[int, Trial]] = []
        """The trials that the strategy has yet to hear of."""
        self.best: Trial | None = None
        self.judge = Judge(measurer)
        self.cut_short, self.clock_zero = False, measurer.clock() - (time.perf_counter() - began)
        self.limit = TimeLimit(began, options.get("time_limit_s"))
        measurer.deadline = self.limit.end
        self.last_gain = (0, math.inf)
        """How many trials there were at the last gain that renews the patience, and its time."""

    async def run(self, request: str) -> Result:
        await off_loop(self._prepare)
        try:
            await self._begin()
            await (self._retrace() if self.stored.has_concluded(request) else self._explore())
        finally:
            self.strategy.finish()
        finish = Finish(self.ledger, self.stored, self.judge, self.limit, self.trials, self.cut_short, request)
        return await finish.run(self.rng, self.options.get("race_launches"))

    def _prepare(self) -> None:
        if not (goal := goal_of(self.options)).is_time:
            from tunekit.search.goal_judge import GoalJudge

            observers = self.options.get("observers") or ()
            self.judge = GoalJudge(self.measurer, goal, self.opened, observers, self.strategy.thorough)
        if self.subject.objective:
            self.ledger.check_table()
        if not self.options.get("retune"):
            self.stored.read()
            if not goal.is_time:
                self.stored.rescore(self.judge.scored)
        self.strategy.start(self.search)

    async def _begin(self) -> None:
        """The baseline goes first, as later outputs are checked against it. Then come this strategy's stored trials,
        and any other's that set a limit.
        """
        stored, budget = self.stored, self.search.budget
        if not stored.trials:
            self.measurer.room(budget - 1)  # Builders start meanwhile.
        for row in chain(self.space.references(), stored.working_rows()):
            if self.best or len(self.trials) >= budget:
                break
            if not self.search.taken[row]:
                if row in stored.trials and stored.trials[row].ok:
                    await stored.revisit(self.space.config(row))
                if configs := self._take([row]):
                    await self._measure(configs)
        if self.best:
            await stored.revisit(self.best.config)
        setters = self.space.find(trial.config for trial in self.judge.setters(stored.trials.values())).tolist()
        own = (row for row, trial in stored.trials.items() if trial.strategy == self.name)
        resumed = [row for row in dict.fromkeys(chain(setters, own)) if not self.search.taken[row]]
        self._take(resumed[: budget - len(self.trials)])

    async def _explore(self) -> None:
        measurer, baseline = self.measurer, next((trial for trial in self.trials.values() if trial.ok), None)
        while True:
            if self.best:  # Until something works, there is no winner to end with.
                baseline = baseline or self.best
                costs_ms = self.judge.sample_ms(self.best), self.judge.sample_ms(baseline)
                measurer.deadline = self.limit.end_of_search(*costs_ms, measurer.certify_s)
                measurer.is_watched = True
            remaining = self._most_trials() - len(self.trials) - len(self.pending) - len(self.timed)
            is_late = measurer.is_late
            is_open = not (is_late or measurer.findings.unverifiable)
            room = min(remaining, measurer.room(remaining)) if is_open and remaining > 0 else 0
            rows = await off_loop(self._consult, room)
            has_dropped = self._abandon(everything=is_late and bool(self.best))
            self.cut_short |= is_late and (remaining > 0 or has_dropped)
            configs = self._take(rows)
            if self.pending or self.timed:
                await self._measure(configs)
            elif not (rows or has_dropped):
                measurer.is_watched = False
                return

    async def _retrace(self) -> None:
        """In place of exploring: follow the strategy only as far as it asks for rows that the table holds."""
        while len(self.trials) < min(self.search.budget, len(self.stored.trials)):
            rows = await off_loop(self._consult, 1)
            if not (rows and rows[0] in self.stored.trials):
                return
            self._take(rows)

    def _most_trials(self) -> int:
        """The budget, or less once a warm start has paid. A strategy that reads no priors is never cut short."""
        patience = self.options.get("patience")
        if patience and any(prior.subject.device == self.subject.device for prior in self.warm_start.given):
            return min(self.search.budget, self.last_gain[0] + patience)
        return self.search.budget

    def _consult(self, room: int) -> list[int]:
        """Tell the strategy what has arrived, and ask it for more."""
        self.search.elapsed_s, self.search.builders = self.measurer.clock() - self.clock_zero, self.measurer.builders
        for row, trial in self.untold:
            self.strategy.tell(row, trial)
        self.untold.clear()
        rows = [int(row) for row in self.strategy.ask(room)] if room > 0 else []
        fresh = all(0 <= row < len(self.space) and not self.search.taken[row] for row in rows)
        if not fresh or len(set(rows)) < len(rows) or len(rows) > max(room, 0):
            raise InputError(f"strategy {self.name} must propose at most {room} distinct, untaken rows, not {rows}")
        return rows

    def _abandon(self, everything: bool) -> bool:
        """Stop waiting for the builds that the strategy has given up. Returns whether there were any."""
        rows = set(map(int, self.pending.values() if everything or not self.pending else self.strategy.abandon()))
        dropped = self.measurer.abandon([c for c, row in self.pending.items() if row in rows]) if rows else ()
        for config in dropped:
            del self.pending[config]
        return bool(dropped)

    def _take(self, rows: Sequence[int]) -> list[Config]:
        """Reuse the rows that are stored, and return the others' configurations."""
        self.search.taken[list(rows)] = True
        self._record([(row, self.stored.trials[row]) for row in rows if row in self.stored.trials])
        fresh = {self.space.config(row): row for row in rows if row not in self.stored.trials}
        self.pending.update(fresh)
        return list(fresh)

    async def _measure(self, configs: Sequence[Config]) -> None:
        timed = await self.ledger.measure(configs, self.judge.scored) if self.pending else []
        self.timed |= {trial.config: self.pending.pop(trial.config) for trial in timed}
        judged = await self.judge.admit(timed)
        if observed := [trial for trial in judged if trial.observed or not trial.ok] if self.judge.units else []:
            marked = {trial.config: trial for trial in self.ledger.store(observed)}
            judged = [marked.get(trial.config, trial) for trial in judged]
        self._record([(self.timed.pop(trial.config), trial) for trial in judged])

    def _record(self, arrived: Sequence[tuple[int, Trial]]) -> None:
        if not arrived:
            return
        trials, count = [trial for _, trial in arrived], len(self.trials)
        self.trials |= {trial.config: trial for trial in trials}
        self.best = self.judge.note(trials)
        for place, (row, trial) in enumerate(arrived, count + 1):
            self.untold.append((row, told := self.judge.as_told(trial)))
            self.search.time_ms[row] = told.time_ms
            if told.time_ms < _GAIN * self.last_gain[1]:
                self.last_gain = place, told.time_ms
        if report := self.options.get("progress"):
            report(Progress(self.subject, trials, len(self.trials), self.search.budget, self.best, self.judge.units))
