"""Ranks a search's working configurations on one scale: that of the winner's last samples."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Literal, NamedTuple

from tunekit.records import Config, Trial, Winner
from tunekit.search.drift import race_levels, scatter_of, search_drifts
from tunekit.search.race import TIE
from tunekit.search.speedup import Speedup, speedup_of, student
from tunekit.tables.readings import has_ratio, has_value, samples_of, scaled, time_of, value_of

MOST_SHOWN = 10
_MEDIAN_ERROR = 1.25
"""A median's standard error over a mean's."""

Standing = Literal["winner", "tie", "behind", "unconfirmed", "outside"]
"""A tie cannot be told from the winner. An unconfirmed row looks clearly better, but never raced against it.

A row that is outside the limits cannot win, whatever its value.
"""


class Row(NamedTuple):
    measured: Trial
    """With its latest samples, as they were taken."""
    value: float
    """Their median, corrected for drift."""
    standing: Standing = "behind"
    time_factor: float = 1.0
    """What corrects its time for drift, where its value is a score."""

    @property
    def config(self) -> Config:
        return self.measured.config

    @property
    def samples(self) -> int:
        return len(samples_of(self.measured))

    @property
    def trial(self) -> Trial:
        """With its samples corrected for drift."""
        trial, measured = self.measured, value_of(self.measured)
        if self.time_factor != 1:
            trial = replace(trial, samples_ms=tuple(self.time_factor * sample for sample in trial.samples_ms))
        return trial if self.value == measured else scaled(trial, self.value / measured)


@dataclass(frozen=True)
class Ranking:
    """The same for a fresh result and for a table's entry. Without a timed winner, the trials rank as they are."""

    winner: Winner | None
    trials: Sequence[Trial]

    @cached_property
    def speedup(self) -> Speedup | None:
        winner = self.winner
        if winner and winner.baseline and has_ratio(winner.best) and has_ratio(winner.baseline):
            return speedup_of(winner.best, winner.baseline)
        return None

    @cached_property
    def rows(self) -> list[Row]:
        """The winner, then every other configuration that has a value, from the best. Those outside the limits last."""
        rows = self._by_value()
        if all(row.measured.scores is None for row in rows):
            return rows
        outside = {trial.config for trial in (*self.trials, *(row.measured for row in rows)) if not trial.meets_limits}
        times = {row.config: row.value for row in self._by_time()._by_value()}
        for index, row in enumerate(rows):
            is_outside = row.config in outside and row.standing != "winner"
            factor = times[row.config] / time_ms if (time_ms := time_of(row.measured)) else 1.0
            rows[index] = row._replace(standing="outside" if is_outside else row.standing, time_factor=factor)
        return sorted(rows, key=lambda row: row.standing == "outside")

    def _by_time(self) -> "Ranking":
        def timed(trial: Trial) -> Trial:
            return replace(trial, scores=None, values=())

        if winner := self.winner:
            finalists = tuple(map(timed, winner.finalists))
            winner = Winner(timed(winner.best), winner.baseline and timed(winner.baseline), finalists)
        return Ranking(winner, [timed(trial) for trial in self.trials])

    def _by_value(self) -> list[Row]:
        winner, searched = self.winner, list(filter(has_value, self.trials))
        if winner is None or not has_value(winner.best):
            others = [Row(t, value_of(t)) for t in searched if not (winner and t.config == winner.best.config)]
            return [*([Row(winner.best, math.inf, "winner")] if winner else []), *sorted(others, key=_value)]
        best, top = winner.best, value_of(winner.best)
        final = {t.config: t for t in (winner.baseline, best) if t and has_value(t)}
        raced = {trial.config: trial for trial in winner.finalists if has_value(trial)}
        if not all(map(has_ratio, (*searched, *raced.values(), *final.values()))):  # Drift is a factor.
            latest = ({trial.config: trial for trial in searched} | raced | final).values()
            others = [Row(t, value_of(t), "behind" if value_of(t) > top else "tie") for t in latest if t is not best]
            return [Row(best, top, "winner"), *sorted(others, key=_value)]
        levels = _anchored(race_levels(list(raced.values())), final, best)
        drifts, drift_error = search_drifts(searched, levels)
        deviation, freedom = scatter_of([*(final | raced).values()])
        reach, own_share = student(freedom), _variance_share(raced.get(best.config, best))

        def row(trial: Trial, level: float, has_raced: bool) -> Row:
            gap, noise = level - math.log(top), deviation if has_raced else max(deviation, drift_error)
            margin = max(reach * noise * math.sqrt(own_share + _variance_share(trial)), TIE)
            ahead: Standing = "tie" if has_raced else "unconfirmed"
            standing: Standing = "behind" if gap > margin else "tie" if gap >= -margin else ahead
            return Row(trial, _snapped(math.exp(level), value_of(trial)), standing)

        rows = [
            row(t, math.log(value_of(t)) + d, False)
            for t, d in zip(searched, drifts, strict=True)
            if t.config not in levels
        ]
        rows += [row(trial, levels[config], True) for config, trial in raced.items() if config not in final]
        # The winner has beaten the baseline by the race's own test, unless a table holds one from elsewhere.
        rows += [Row(t, value_of(t), "behind" if value_of(t) > top else "tie") for t in final.values() if t is not best]
        return [Row(best, top, "winner"), *sorted(rows, key=_value)]

    @cached_property
    def confirmed(self) -> list[Row]:
        return [row for row in self.rows if row.standing != "unconfirmed"]

    def speedup_of(self, row: Row) -> float | None:
        return (
            self.speedup.factor * self.rows[0].value / row.value if self.speedup and has_ratio(row.measured) else None
        )

    def shown(self, count: int = MOST_SHOWN) -> list[tuple[int, Row]]:
        """The first `count` confirmed rows and the baseline, each with its place."""
        baseline = self.winner.baseline.config if self.winner and self.winner.baseline else None
        return [(place, row) for place, row in enumerate(self.confirmed, 1) if place <= count or row.config == baseline]

    def shown_trials(self) -> list[Trial]:
        return [row.trial for _, row in self.shown()]


def _anchored(levels: dict[Config, float], final: dict[Config, Trial], best: Trial) -> dict[Config, float]:
    """Moves the race's levels to the scale of the final samples, through the winner, or else the baseline.

    If neither was stored among the finalists, the race's leader is taken to be level with the winner.
    """
    exact = {config: math.log(value_of(trial)) for config, trial in final.items()}
    anchor = next((config for config in (best.config, *final) if config in levels), None)
    shift = exact[anchor] - levels[anchor] if anchor else exact[best.config] - min(levels.values(), default=0.0)
    return {config: level + shift for config, level in levels.items()} | exact


def _variance_share(trial: Trial) -> float:
    """The variance of its median, over that of one sample."""
    return min(_MEDIAN_ERROR**2 / len(samples_of(trial)), 1)


def _snapped(corrected: float, measured: float) -> float:
    """Where nothing drifted, a value stays as it was measured, without the rounding of logarithms."""
    return measured if math.isclose(corrected, measured) else corrected


def _value(row: Row) -> float:
    return row.value
