"""Ends a search: races its leaders, puts the winner through its last checks, and stores it."""

import math
import time
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import replace

import numpy as np

from tunekit.errors import TableError, TuningError
from tunekit.measure.blocking import off_loop
from tunekit.records import Conclusion, Config, Details, Trial, Winner
from tunekit.search.judge import Judge
from tunekit.search.ledger import Ledger, with_verdict
from tunekit.search.race import Disqualified, Race, Verdict
from tunekit.search.ranking import Ranking
from tunekit.search.result import Result
from tunekit.search.resume import Stored
from tunekit.search.time_limit import TimeLimit

_COMPARED_LAUNCHES = 15
"""About what it takes to compare a simpler configuration with the winner."""


class Finish:
    def __init__(
        self,
        ledger: Ledger,
        stored: Stored,
        judge: Judge,
        limit: TimeLimit,
        trials: dict[Config, Trial],
        cut_short: bool,
        request: str,
    ) -> None:
        self.ledger, self.stored, self.judge, self.limit = ledger, stored, judge, limit
        self.measurer, self.opened = ledger.measurer, ledger.opened
        self.subject, self.space = self.opened.subject, self.opened.space
        self.trials, self.cut_short = trials, cut_short
        is_concluded = request and not (cut_short or self.measurer.findings.unverifiable)
        self.conclusion = Conclusion(request, len(trials)) if is_concluded else None
        self.worth: Mapping[str, float] = {}
        self.details, self.front = Details(), tuple[Trial, ...]()

    async def run(self, rng: np.random.Generator, race_launches: int | None) -> Result:
        self.rng, self.race_launches = rng, race_launches
        best, baseline, finalists = await self._decide()
        return Result(
            self.subject,
            best,
            baseline,
            tuple(self.trials.values()),
            finalists,
            len(self.space),
            time.perf_counter() - self.ledger.began,
            self._notes(baseline),
            winner_source=await off_loop(self.measurer.source_of, best.config),
            worth=self.worth,
            cut_short=self.cut_short,
            details=self.details,
            front=self.front,
        )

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
                return await self._choose_winner(working)
            except Disqualified as disqualified:
                failed = self.ledger.store(disqualified.trials)
                self.trials.update({trial.config: trial for trial in failed if trial.config in self.trials})
                self.stored.drop_winner_among(failed)

    async def _choose_winner(self, working: Sequence[Trial]) -> Verdict:
        """Race the leaders, unless the stored winner stands. Then certify the winner, and store it."""
        findings, stored, baseline = self.measurer.findings, self.stored, working[0]
        if stored.winner and self.judge.upholds(stored.winner.best, working) and (verdict := stored.standing(working)):
            self.worth, self.front = stored.winner.worth, stored.winner.front
            self.cut_short &= stored.winner.cut_short
            if not self.conclusion or stored.has_concluded(self.conclusion.request):
                self.conclusion = stored.winner.conclusion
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
        updated, self.front = await self.judge.settle(working)
        if updated:
            self.ledger.refutations.store(updated)
            self.trials |= {trial.config: trial for trial in updated}
        return await self._certify(await self._race([self.trials[trial.config] for trial in working], champion))

    async def _race(self, working: Sequence[Trial], champion: Trial | None) -> Verdict:
        judge, end = self.judge, self.limit.end - self.measurer.certify_s
        race = Race(judge.sample, self.rng, self.subject.device.kind, end, judge.sample_ms)
        may_defend = champion and judge.allows(champion, working)
        champion = judge.as_runner(champion) if champion and may_defend else None
        runners, baseline = judge.runners(working), judge.as_runner(working[0])
        search_s, most = sum(t.cost_s for t in self.trials.values()), self.race_launches
        verdict = await race.run(runners, baseline, champion, search_s, most or judge.race_launches)
        if verdict.best.config.rewrites and judge.simplifies and not self.cut_short:
            from tunekit.search.simplify import Simplifier

            known = [*(trial for trial in self.stored.trials.values() if not trial.ok), *self.trials.values()]
            simplest, self.worth = await Simplifier(self.space, known, race, self._affords).run(verdict.best.config)
            if simplest != verdict.best.config:
                verdict = await race.duel(simplest, baseline, verdict.finalists)
        return judge.restored(verdict)

    def _affords(self, like: Config, count: int) -> bool:
        """Whether the time limit leaves room to build and compare so many configurations like this one."""
        trial = self.trials.get(like) or next(iter(self.trials.values()))
        building_s = math.ceil(count / self.measurer.builders) * trial.cost_s
        return building_s + _COMPARED_LAUNCHES * count * self.judge.sample_ms(trial) / 1e3 < self.limit.left_s

    async def _certify(self, verdict: Verdict) -> Verdict:
        best, baseline = await self.ledger.certify(verdict.best), await self.ledger.certify(verdict.baseline)
        self.front = tuple([await self._certified(trial) for trial in self.front])
        if failed := [trial for trial in (best, baseline, *self.front) if not trial.ok]:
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
            front=self.front,
        )
        winner = await self._described(winner)
        if not (self.measurer.findings.blind and self.stored.winner):  # Such data cannot overturn a stored winner.
            judged = {
                t.config: with_verdict(self.trials.get(t.config) or self.ledger.marked(t), t) for t in (baseline, best)
            }
            self.trials.update({config: trial for config, trial in judged.items() if config in self.trials})
            self.ledger.table.store(self.subject, list(judged.values()), winner)
        return Verdict(best, baseline, verdict.finalists)

    async def _certified(self, trial: Trial) -> Trial:
        """One from the table may not have run in this search."""
        (reading,) = await self.measurer.sample([trial.config])
        return reading if isinstance(reading, Trial) else await self.ledger.certify(trial)

    async def _described(self, winner: Winner) -> Winner:
        """With the details that reports show. What the table knows of the same winner is not measured again."""
        stored = self.stored.winner
        usage = stored.details.usage if stored and stored.best.config == winner.best.config else None
        ranking = Ranking(winner, tuple(self.trials.values()))
        details = await self.measurer.details(winner.best, ranking.shown_trials, usage)
        self.details = replace(details, units=self.judge.units)
        return replace(winner, details=self.details, conclusion=self.conclusion)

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
