"""The one loop: it joins a measurer, a strategy and a table, and owns the budget, resuming and the final race."""

import math
import time
from collections.abc import Mapping, Sequence
from contextlib import closing, suppress
from dataclasses import replace
from itertools import chain
from typing import Unpack

import numpy as np

from tunekit.errors import InputError, TableError, TuningError
from tunekit.measure.base import Measurer, Opened
from tunekit.measure.blocking import off_loop
from tunekit.records import Config, Details, Trial, Winner
from tunekit.search.ledger import Ledger, with_verdict
from tunekit.search.options import Options, check_options, strategy_of
from tunekit.search.priors import WarmStart
from tunekit.search.race import Disqualified, Race, Verdict
from tunekit.search.ranking import Ranking
from tunekit.search.result import Progress, Result
from tunekit.search.resume import Stored
from tunekit.search.strategy import Search, Strategy
from tunekit.search.time_limit import TimeLimit
from tunekit.tables import borrowed
from tunekit.tables.base import Table

_GAIN = 0.99
"""A time must fall below this share of the best so far to renew the patience."""
_COMPARED_LAUNCHES = 15


async def search(measurer: Measurer, strategy: Strategy | str = "normal", **options: Unpack[Options]) -> Result:
    """Run one search to its end, and close the measurer."""
    began = time.perf_counter()
    with closing(measurer):
        check_options(options)
        chosen = await off_loop(strategy_of, strategy)
        with borrowed(options.get("table")) as table:
            return await _Loop(measurer, await measurer.open(), chosen, table, options, began).run()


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
        self.untold: list[tuple[int, Trial]] = []
        self.best: Trial | None = None
        self.worth: Mapping[str, float] = {}
        self.details = Details()
        self.cut_short, self.clock_zero = False, measurer.clock() - (time.perf_counter() - began)
        self.limit = TimeLimit(began, options.get("time_limit_s"))
        measurer.deadline = self.limit.end
        self.last_gain = (0, math.inf)
        """How many trials there were at the last gain that renews the patience, and its time."""

    async def run(self) -> Result:
        await off_loop(self._prepare)
        try:
            await self._begin()
            await self._explore()
        finally:
            self.strategy.finish()
        best, baseline, finalists = await self._decide()
        trials, elapsed_s = tuple(self.trials.values()), time.perf_counter() - self.began
        notes, source = self._notes(baseline), await off_loop(self.measurer.source_of, best.config)
        return Result(
            self.subject,
            best,
            baseline,
            trials,
            finalists,
            len(self.space),
            elapsed_s,
            notes,
            adoption=source,
            worth=self.worth,
            cut_short=self.cut_short,
            details=self.details,
        )

    def _prepare(self) -> None:
        if not self.options.get("retune"):
            self.stored.read()
        self.strategy.start(self.search)

    async def _begin(self) -> None:
        """The baseline goes first, as later outputs are checked against it. Then come this strategy's stored trials."""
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
        resumed = [row for row, t in stored.trials.items() if t.strategy == self.name and not self.search.taken[row]]
        self._take(resumed[: budget - len(self.trials)])

    async def _explore(self) -> None:
        measurer, baseline = self.measurer, next((trial for trial in self.trials.values() if trial.ok), None)
        while True:
            if self.best:  # Until something works, there is no winner to end with.
                baseline = baseline or self.best
                measurer.deadline = self.limit.end_of_search(self.best, baseline, measurer.certify_s)
                measurer.is_watched = True
            remaining, is_late = self._limit() - len(self.trials) - len(self.pending), measurer.is_late
            is_open = not (is_late or measurer.findings.unverifiable)
            room = min(remaining, measurer.room(remaining)) if is_open and remaining > 0 else 0
            rows = await off_loop(self._consult, room)
            has_dropped = self._abandon(everything=is_late and bool(self.best))
            self.cut_short |= is_late and (remaining > 0 or has_dropped)
            configs = self._take(rows)
            if self.pending:
                await self._measure(configs)
            elif not (rows or has_dropped):
                measurer.is_watched = False
                return

    def _limit(self) -> int:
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
        self._record([(self.pending.pop(trial.config), trial) for trial in await self.ledger.measure(configs)])

    def _record(self, arrived: Sequence[tuple[int, Trial]]) -> None:
        for row, trial in arrived:
            self.trials[trial.config] = trial
            self.search.time_ms[row] = time_ms = trial.time_ms
            if time_ms < (self.best.time_ms if self.best else math.inf):
                self.best = trial
            if time_ms < _GAIN * self.last_gain[1]:
                self.last_gain = len(self.trials), time_ms
        self.untold += arrived
        if arrived and (report := self.options.get("progress")):
            report(Progress(self.subject, [t for _, t in arrived], len(self.trials), self.search.budget, self.best))

    async def _decide(self) -> Verdict:
        while True:
            working = [trial for trial in self.trials.values() if trial.ok]
            if not working:
                first = next(iter(self.trials.values()))
                raise TuningError(
                    f"none of the {len(self.trials)} configurations tried works. "
                    f"The first ({first.config}) is {first.status}:\n{first.message}"
                )
            try:
                return await self._crown(working)
            except Disqualified as disqualified:
                failed = self.ledger.store(disqualified.trials)
                self.trials.update({trial.config: trial for trial in failed if trial.config in self.trials})
                self.stored.drop_winner_among(failed)

    async def _crown(self, working: Sequence[Trial]) -> Verdict:
        """Race the leaders, unless the stored winner stands. Then certify the winner, and store it."""
        findings, stored, baseline = self.measurer.findings, self.stored, working[0]
        if verdict := stored.standing(working):
            assert stored.winner
            self.worth = stored.winner.worth
            self.cut_short &= stored.winner.cut_short
            is_news = stored.winner.best.reference != self.opened.reference or self.cut_short != stored.winner.cut_short
            source = await off_loop(self.measurer.source_of, stored.winner.best.config)
            if is_news or stored.winner.best.config.rewrites or (source and source.recipe != stored.winner.recipe):
                await self._certify(Verdict(stored.winner.best, stored.winner.baseline or baseline, verdict.finalists))
            elif (described := await self._described(stored.winner)) != stored.winner:
                with suppress(TableError):  # A table that can only be read still gives its winner.
                    self.ledger.table.store(self.subject, winner=described)
            return verdict
        champion = replace(stored.winner.best, reused=True) if stored.winner else None
        if findings.unverifiable:
            working, champion = [baseline], None
        elif findings.blind:
            working, champion = [baseline, *(t for t in working[1:] if self.measurer.is_proven(t.config))], None
        race = Race(self.measurer.sample, self.rng, self.subject.device.kind, self.limit.end - self.measurer.certify_s)
        search_s = sum(trial.cost_s for trial in self.trials.values())
        verdict = await race.run(working, baseline, champion, search_s, self.options.get("race_launches"))
        if verdict.best.config.rewrites and not self.cut_short:
            from tunekit.search.simplify import Simplifier

            known = [*(trial for trial in stored.trials.values() if not trial.ok), *self.trials.values()]
            simplest, self.worth = await Simplifier(self.space, known, race, self._affords).run(verdict.best.config)
            if simplest != verdict.best.config:
                verdict = await race.duel(simplest, baseline, verdict.finalists)
        return await self._certify(verdict)

    def _affords(self, like: Config, count: int) -> bool:
        """Whether the time limit leaves room to build and compare so many configurations like this one."""
        trial = self.trials.get(like) or self.best
        assert trial
        building_s = math.ceil(count / self.measurer.builders) * trial.cost_s
        return building_s + _COMPARED_LAUNCHES * count * trial.time_ms / 1e3 < self.limit.left_s

    async def _certify(self, verdict: Verdict) -> Verdict:
        best, baseline = await self.ledger.certify(verdict.best), await self.ledger.certify(verdict.baseline)
        if failed := [trial for trial in (best, baseline) if not trial.ok]:
            raise Disqualified(failed)
        intended = self.trials[self.space.config(self.space.baseline)]
        source = await off_loop(self.measurer.source_of, best.config)
        winner = Winner(
            best,
            baseline,
            verdict.finalists,
            self.opened.padded,
            failed_baseline=None if intended.ok else intended,
            proven=self.measurer.is_proven(best.config),
            worth=self.worth if best.config.rewrites else {},
            varying=self.opened.varying,
            cut_short=self.cut_short,
            recipe=source.recipe if source else None,
        )
        winner = await self._described(winner)
        if not (self.measurer.findings.blind and self.stored.winner):  # Such data cannot overturn a stored winner.
            judged = {
                t.config: with_verdict(self.trials.get(t.config) or self.ledger.marked(t), t) for t in (baseline, best)
            }
            self.trials.update({config: trial for config, trial in judged.items() if config in self.trials})
            self.ledger.table.store(self.subject, list(judged.values()), winner)
        return Verdict(best, baseline, verdict.finalists)

    async def _described(self, winner: Winner) -> Winner:
        """With the details that reports show. What the table knows of the same winner is not measured again."""
        stored = self.stored.winner
        usage = stored.details.usage if stored and stored.best.config == winner.best.config else None
        ranking = Ranking(winner, tuple(self.trials.values()))
        self.details = await self.measurer.details(winner.best, ranking.shown_trials, usage)
        return replace(winner, details=self.details)

    def _notes(self, baseline: Trial) -> tuple[str, ...]:
        notes = [*self.stored.notes, *self.measurer.findings.notes]
        notes += [str(exclusion) for exclusion in self.details.exclusions if exclusion.is_unexpected]
        if baseline.config != (intended := self.space.config(self.space.baseline)):
            status = self.trials[intended].status
            notes.append(f"the baseline ({intended}) is {status}, so {baseline.config} stands in for it")
        if blind := self.measurer.findings.blind:
            notes.append(
                f"the baseline {blind}, which checks nothing, so no configuration that could be wrong may win here; "
                "give data that shows a result, or expected outputs"
            )
        if not self.space.complete:
            notes.append(f"the legal set is too large to list; a random sample of {len(self.space):,} was searched")
        return tuple(notes)
