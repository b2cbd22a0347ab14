"""What the terminal, a notebook and the page all say about a search, whether it is fresh or from a table."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import NamedTuple

from tunekit.problem.formulas import Formula
from tunekit.problem.metrics import metric_faults, metrics_of, stored_metrics
from tunekit.problem.objective import compact
from tunekit.records import BANDWIDTH, ERROR, TIME, Details, Subject, Trial, Winner
from tunekit.search.advice import Advice, advise
from tunekit.search.ranking import Ranking, Row
from tunekit.search.wording import Wording, figure
from tunekit.tables.readings import time_of

NEXT = "What to try next"
FRONT = "Pareto front"
_MARKS = {"winner": "winner", "tie": "tie", "outside": "outside the limits"}


class Line(NamedTuple):
    """One row of the ranking, as text."""

    place: str
    config: str
    marks: list[str]
    figures: list[str]
    """Under `Summary.headings`."""


@dataclass(frozen=True)
class Summary:
    subject: Subject
    winner: Winner | None
    trials: Sequence[Trial]
    all_notes: Sequence[str] = ()
    figures: Mapping[str, Formula] = field(default_factory=dict)
    """The problem's own metrics, if it is at hand. Otherwise the stored ones serve."""

    @cached_property
    def ranking(self) -> Ranking:
        return Ranking(self.winner, self.trials)

    @cached_property
    def advice(self) -> list[Advice]:
        return advise(self.ranking, self.wording)

    @cached_property
    def wording(self) -> Wording:
        return Wording.of(self.subject, self.details.units)

    @property
    def front(self) -> tuple[Trial, ...]:
        return self.winner.front if self.winner else ()

    @cached_property
    def unobserved(self) -> list[Trial]:
        """The working trials that were timed and got no observation."""
        has_observer = any(trial.observed for trial in self.trials)
        return [
            trial for trial in self.trials if has_observer and trial.ok and trial.scores == () and not trial.observed
        ]

    @property
    def scope(self) -> list[str]:
        """Sentences on what was sought, and on the working trials that could not win. None for the least time."""
        if not (sought := self.wording.sought):
            return []
        unobserved, outside = len(self.unobserved), sum(row.standing == "outside" for row in self.ranking.rows)
        valueless = sum(trial.ok and trial.scores == () for trial in self.trials) - unobserved
        said = [f"Tuned for {sought}."]
        if outside:
            said.append(f"{_trials(outside)} outside the limits.")
        if unobserved:
            why = "the timing gave no hope of winning" + ", or the search ran out of time" * self._may_be_cut_short
            said.append(f"{_trials(unobserved)} timed but not observed, as {why}.")
        if valueless:
            said.append(f"{_trials(valueless)} left unranked, as the objective gives no finite number there.")
        return said

    @property
    def _may_be_cut_short(self) -> bool:
        return self.winner is None or self.winner.cut_short

    @property
    def notes(self) -> list[str]:
        """Less those that the advice repeats."""
        said = {advice.text for advice in self.advice}
        faults = metric_faults(self.figures, self.winner.best) if self.winner else []
        return [note for note in (*self.all_notes, *faults) if note not in said]

    @property
    def details(self) -> Details:
        return self.winner.details if self.winner else Details()

    def metrics(self, trial: Trial) -> dict[str, float]:
        return metrics_of(self.figures, trial) if self.figures else stored_metrics(self.details, self.subject, trial)

    @property
    def copy_share(self) -> float | None:
        """The winner's bandwidth over the rate at which the device copies."""
        if self.winner and (usage := self.details.usage) and usage.copy_gb_per_s:
            bandwidth = self.metrics(self.winner.best).get(BANDWIDTH)
            return None if bandwidth is None else bandwidth / usage.copy_gb_per_s
        return None

    @property
    def verdict(self) -> str:
        """Who won and by how much. Empty without a winner."""
        winner, speedup, wording = self.winner, self.ranking.speedup, self.wording
        if not (winner and winner.baseline and (speedup or winner.best.scores)):
            return f"Winner: {winner.best.config}; no baseline was timed." if winner else ""
        config = winner.baseline.config
        untuned = "the baseline" if config.params or config.local_size else "the driver's choice"
        if winner.best.config == config:
            nothing = "nothing within the limits" if wording.goal.limits else "nothing"
            return f"Winner: {untuned}; {nothing} {wording.better} by more than the noise."
        outside = "" if winner.baseline.meets_limits else ", which is outside the limits"
        if speedup is None:
            theirs = wording.figure(winner.baseline) or "no value"
            ours = wording.brief(winner.best)
            return f"Winner: {winner.best.config}, with {ours}, against {theirs} for {untuned}{outside}."
        certainty = speedup.certainty if wording.is_speed else f"a gain of {speedup.factor:.2f}×, {speedup.certainty}"
        return f"Winner: {winner.best.config}, {wording.compared(speedup.factor)} {untuned}{outside} ({certainty})."

    @property
    def usage(self) -> list[str]:
        """Sentences on what the winner takes of the device."""
        if (usage := self.details.usage) is None:
            return []
        local = f"{usage.local_bytes:,} bytes of local memory per group" if usage.local_bytes else "no local memory"
        if usage.local_bytes and (capacity := self.subject.device.local_mem_bytes):
            local += f" (the device has {capacity:,})"
        private = f"{usage.private_bytes:,} bytes of private memory per work-item"
        said = [f"By the driver's count it uses {local} and {private if usage.private_bytes else 'no private memory'}."]
        if usage.copy_gb_per_s and (share := self.copy_share) is not None:
            moved, copied = _rounded(share * usage.copy_gb_per_s), _rounded(usage.copy_gb_per_s)
            said.append(
                f"It moves {moved} GB/s, which is {_rounded(100 * share, 2)}% of the device's copy rate, {copied} GB/s."
            )
        return said

    @property
    def headings(self) -> list[str]:
        wording = self.wording
        return [*map(wording.heading, self._columns), wording.gain_heading, "Samples", *self._metric_names]

    def front_table(self) -> tuple[list[str], list[list[str]]]:
        """A header and a row for each trial of the front, with the readings that put it there."""
        rows = [[str(trial.config), *map(figure, self._numbers(trial))] for trial in self.front]
        return ["Configuration", *map(self.wording.heading, self._columns)], rows

    def lines(self, count: int) -> list[Line]:
        """The first `count` rows of the ranking, and the baseline's."""
        return [self._line(place, row) for place, row in self.ranking.shown(count)]

    @property
    def _metric_names(self) -> list[str]:
        return [name for name in self.figures or self.details.metrics if compact(name) not in self._columns]

    @cached_property
    def _columns(self) -> list[str]:
        """The objectives, the time and the other readings."""
        goal = self.wording.goal
        limited = [ERROR] * any(re.search(rf"\b(max_|best_)?{ERROR}\b", limit) for limit in goal.limits)
        names = [*(each.formula for each in goal.objectives), TIME, *self.details.units, *limited]
        is_timed = goal.is_time or any(map(time_of, self.trials))
        return [name for name in dict.fromkeys(map(compact, names)) if name != TIME or is_timed]

    def _numbers(self, trial: Trial) -> list[float | None]:
        """Under `_columns`."""
        first, *others = (each.formula for each in self.wording.goal.objectives)
        known: dict[str, float | None] = {compact(name): value for name, value in trial.readings.items()}
        known |= dict(zip(others, trial.values[1:], strict=False))
        known |= {TIME: time_of(trial), first: self.wording.value(trial)}
        return [known.get(name) for name in self._columns]

    def _line(self, place: int, row: Row) -> Line:
        baseline, metrics = self.winner.baseline if self.winner else None, self.metrics(row.trial)
        marks: list[str] = [_MARKS[row.standing]] if row.standing in _MARKS else []
        marks += ["baseline"] if baseline and row.config == baseline.config else []
        speedup = self.ranking.speedup_of(row)
        figures = [*map(figure, self._numbers(row.trial)), f"{speedup:.2f}×" if speedup else "", f"{row.samples:,}"]
        figures += [_rounded(metrics[name]) if name in metrics else "" for name in self._metric_names]
        return Line(str(place), str(row.config), marks, figures if row.samples else [""] * len(figures))


def _trials(count: int) -> str:
    return "1 trial was" if count == 1 else f"{count:,} trials were"


def _rounded(value: float, digits: int = 3) -> str:
    return f"{value:,.0f}" if abs(value) >= 10**digits - 0.5 else f"{value:.{digits}g}"
