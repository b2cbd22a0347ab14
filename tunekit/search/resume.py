"""What a table holds for the problem of a search, as far as it still holds on this data and this device."""

import math
import statistics
import time
import zlib
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple

from tunekit.measure.base import Opened
from tunekit.records import UNCHECKED, Config, Status, Trial, Winner
from tunekit.search.ledger import Ledger
from tunekit.search.options import Options
from tunekit.search.race import Verdict, plausible
from tunekit.search.strategy import Strategy
from tunekit.source.text import digest
from tunekit.tables.verdicts import is_refuted


class _Drift(NamedTuple):
    """How far fresh times may lie from stored ones through clocks and load alone."""

    factor: float
    behind_baseline: float
    """The factor by which the winner may now trail the baseline."""
    slack_ms: float


_DRIFTS = {"cpu": _Drift(2.5, 1.25, 0.05)}
_GPU_DRIFT = _Drift(1.3, 1.05, 0.003)
_PASSES = (2, 6)
"""Times that disagree with the table get a second, longer look."""
_LOOK_SHARE = 0.5
"""A look is left out if it would take more than this share of what a time limit has left."""


def request_of(strategy: Strategy | str, opened: Opened, options: Options) -> str:
    """As `Conclusion.request`. It is empty for an instance, whose settings are not known."""
    if not isinstance(strategy, str):
        return ""
    space, limits = opened.space, [int(options.get("budget") or 0), int(options.get("patience") or 0)]
    rows = zlib.crc32(space.local.tobytes(), zlib.crc32(space.codes.tobytes()))
    return digest(strategy.lower(), limits, dict(space.values), rows, opened.reference)


class Stored:
    def __init__(self, ledger: Ledger) -> None:
        self._ledger, self._space = ledger, ledger.opened.space
        self.trials: dict[int, Trial] = {}
        """By row: those that the search may reuse."""
        self.winner: Winner | None = None
        self.notes: list[str] = []
        self._fresh: dict[Config, list[float]] = {}
        self._revisited = self._is_rescored = False

    def read(self) -> None:
        table, opened, stamp = self._ledger.table, self._ledger.opened, self._ledger.measurer.stamp
        stored = table.trials(opened.subject)
        # A trial that names no reference was judged by the baseline, which a search stores first.
        same = {
            opened.reference,
            *([""] if stored and stored[0].config == self._space.config(self._space.baseline) else []),
        }
        for row, trial in zip(self._space.find(t.config for t in stored).tolist(), stored, strict=True):
            if (
                row >= 0
                and trial.stamp == stamp(trial)
                and (trial.status is not Status.wrong or trial.reference in same)
            ):
                self.trials[row] = replace(trial, reused=True)
        if not any(trial.ok for trial in self.trials.values()):
            self.trials.clear()  # The fault may have lain in the data, which no key covers, and been mended since.
        refuted = list(filter(None, map(self._ledger.refutation, self._ledger.refutations.held)))
        for row, trial in zip(self._space.find(t.config for t in refuted).tolist(), refuted, strict=True):
            if row >= 0 and (row not in self.trials or self.trials[row].ok):
                self.trials[row] = replace(trial, reused=True)
        winner = next((entry.winner for entry in table.entries(id=opened.subject.id)), None)
        if (
            winner
            and winner.baseline
            and winner.best.stamp == stamp(winner.best)
            and winner.best.reference != UNCHECKED
        ):
            row, own = self._row(winner.best.config), next((t for t in stored if t.config == winner.best.config), None)
            if row >= 0 and not is_refuted(winner, own) and (row not in self.trials or self.trials[row].ok):
                self.winner = winner

    def rescore(self, scored: Callable[[Trial], Trial]) -> None:
        """A metric's formula is in no key, so it may have changed since."""
        before, self.trials = self.trials, {row: scored(trial) for row, trial in self.trials.items()}
        if self.winner and not math.isclose(scored(self.winner.best).score, self.winner.best.score):
            self.winner = None
        if changed := [trial for row, trial in self.trials.items() if trial.values != before[row].values]:
            self._is_rescored = True
            self._ledger.refutations.store(changed)

    def has_concluded(self, request: str) -> bool:
        """Whether this very search has run to its end before, and as many trials as it left still hold."""
        conclusion = self.winner and self.winner.conclusion
        return bool(conclusion and conclusion.request == request and conclusion.trials <= len(self.trials))

    def working_rows(self) -> Iterator[int]:
        """In the order of storing, so the first has stood in for a failed baseline."""
        return iter([row for row, trial in self.trials.items() if trial.ok])

    async def revisit(self, reference: Config) -> None:
        """Once: check the stored leader against this reference, and time the two. If they are not what the table
        says, its other times are not believed either.
        """
        working = [trial for trial in self.trials.values() if trial.ok]
        if self._revisited or not (working or self.winner):
            return
        leader = self.winner.best if self.winner else min(working, key=lambda trial: trial.score)
        self._revisited, pair = True, list(dict.fromkeys([reference, leader.config]))
        for config in pair:  # One by one, as the first to pass becomes the measurer's reference.
            if not await self._sample([config]):
                return
        if self.winner is None or self._ledger.measurer.findings.blind:
            return
        pass_s = sum(max(self._fresh[config], default=0) for config in pair) / 1e3
        for passes in _PASSES:
            if passes * pass_s > _LOOK_SHARE * (self._ledger.measurer.deadline - time.perf_counter()):
                return
            if not await self._sample(pair * passes) or not (change := self._change(self.winner, reference)):
                return
        self._void(change)

    def standing(self, working: Sequence[Trial]) -> Verdict | None:
        """The stored winner on fresh samples, if the search has brought up nothing that it has not beaten."""
        winner, ledger, reference = self.winner, self._ledger, working[0].config
        if winner is None or winner.baseline is None or winner.baseline.config != reference:
            return None
        if ledger.measurer.findings.blind:  # Such data cannot overturn what better data has shown.
            stands = winner.best.reference == ledger.opened.reference
        else:
            raced = {trial.config for trial in (*winner.finalists, winner.baseline)}
            leader = min(working, key=lambda trial: (not trial.meets_limits, trial.score, trial.config not in raced))
            is_unchanged = all(t.reused for t in working) and not self._is_rescored
            stands = is_unchanged and leader.config in raced and not ledger.measurer.findings.unverifiable
        if not stands:
            return None
        then = [replace(trial, reused=True) for trial in (winner.best, winner.baseline)]
        best, baseline = (replace(t, samples_ms=tuple(self._fresh.get(t.config) or t.samples_ms)) for t in then)
        # The race had more samples, and any other readings.
        if best.time_ms > baseline.time_ms or ledger.measurer.findings.blind or best.scores is not None:
            best, baseline = then
        return Verdict(best, baseline, winner.finalists)

    def drop_winner_among(self, failed: Sequence[Trial]) -> None:
        if self.winner and any(trial.config == self.winner.best.config for trial in failed):
            self.winner = None

    async def _sample(self, configs: Sequence[Config]) -> bool:
        """Whether they all still work."""
        for config, reading in zip(configs, await self._ledger.measurer.sample(configs), strict=True):
            if isinstance(reading, Trial):
                (failed,) = self._ledger.store([reading])
                self._void(f"{config} is now {failed.status}")
                self.trials[self._row(config)] = failed
                return False
            self._fresh.setdefault(config, []).extend([reading] if plausible(reading) else [])
        return True

    def _change(self, winner: Winner, reference: Config) -> str:
        """How the fresh times contradict the stored ones, if they do. A spike can only make a launch slower."""
        drift = _DRIFTS.get(self._ledger.opened.subject.device.kind, _GPU_DRIFT)

        def exceeds(slower: Sequence[float], faster: Sequence[float], factor: float) -> bool:
            return bool(slower and faster) and min(slower) > factor * statistics.median(faster) + drift.slack_ms

        for trial in filter(None, (winner.best, winner.baseline)):
            now, then = self._fresh.get(trial.config, []), trial.samples_ms
            if exceeds(now, then, drift.factor) or exceeds(then, now, drift.factor):
                return f"{trial.config} now takes {statistics.median(now):.3g} ms, not {trial.time_ms:.3g}"
        is_for_time = winner.best.scores is None
        if is_for_time and exceeds(self._fresh[winner.best.config], self._fresh[reference], drift.behind_baseline):
            return f"{winner.best.config} is now slower than the baseline"
        return ""

    def _void(self, why: str) -> None:
        """Failures stand: a configuration that was once wrong is not right because other data hides it."""
        self.trials = {row: trial for row, trial in self.trials.items() if not trial.ok}
        self.winner = None
        self.notes.append(f"the table's results no longer hold, as {why}, so the search was made again")

    def _row(self, config: Config) -> int:
        return int(self._space.find([config])[0])
