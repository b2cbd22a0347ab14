"""What a search returns, and how it reports progress."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import TYPE_CHECKING, Any, NamedTuple

from tunekit.formats.notebook import dataframe, html_table
from tunekit.problem.formulas import Formula
from tunekit.records import TIME, Config, Details, Launch, Subject, Trial, Winner
from tunekit.search.advice import Advice
from tunekit.search.ranking import MOST_SHOWN, Row
from tunekit.search.summary import FRONT, NEXT, Summary
from tunekit.space.export import commented_source, described
from tunekit.space.plan import WinnerSource
from tunekit.spelling import printable
from tunekit.tables.readings import has_ratio, time_of, value_of

if TYPE_CHECKING:
    import pandas


@dataclass(frozen=True)
class Progress:
    """Given to a `progress` callback after each batch, once that batch is stored."""

    subject: Subject
    trials: Sequence[Trial]
    """The batch."""
    done: int
    total: int
    best: Trial | None
    units: Mapping[str, str] = field(default_factory=dict)
    """Of the readings that are observed."""


class Change(NamedTuple):
    """One rewrite of a winner."""

    name: str
    text: str
    worth: float | None
    """The winner's time without it, over its time with it. None if it does not work without."""

    def __str__(self) -> str:
        return described(self.name, self.text, self.worth)


@dataclass(frozen=True, repr=False)
class Result:
    """The outcome of a search. `best` and `baseline` were timed side by side, on fresh samples."""

    subject: Subject
    best: Trial
    baseline: Trial
    trials: tuple[Trial, ...]
    """One per configuration, in the order tried."""
    finalists: tuple[Trial, ...] = ()
    """The configurations that raced, with all their samples from the race, as they were taken."""
    space_size: int = 0
    elapsed_s: float = 0.0
    notes: tuple[str, ...] = ()
    """What the user should know, such as why the baseline was kept."""
    figures: Mapping[str, Formula] = field(default_factory=dict)
    """The problem's metrics, as formulas."""
    winner_source: WinnerSource | None = None
    """None in a replay, which has no source."""
    worth: Mapping[str, float] = field(default_factory=dict)
    """By rewrite, as in `Change`."""
    cut_short: bool = False
    """Whether the time limit ended the search. Another with the same table carries on from there."""
    details: Details = field(default_factory=Details)
    front: tuple[Trial, ...] = ()
    """With several objectives: the trials that no other beats in all of them, from the best in the first."""

    @property
    def source(self) -> str:
        """The winner's source, ready to build, under a comment with its ranges, conditions and changes."""
        return commented_source(self.winner_source, self.worth) if self.winner_source else ""

    @property
    def launches(self) -> tuple[Launch, ...]:
        """How to launch `source`: each step's `kernel`, `args`, `global_size`, `local_size` and `offset`."""
        return self.winner_source.plan.launches if self.winner_source else ()

    @property
    def build_options(self) -> tuple[str, ...]:
        return self.winner_source.plan.build.options if self.winner_source else ()

    @property
    def changes(self) -> list[Change]:
        """The winner's rewrites, the most valuable first."""
        changes = (
            (Change(name, text, self.worth.get(name)) for name, text in self.winner_source.changes)
            if self.winner_source
            else ()
        )
        return sorted(changes, key=lambda change: -(change.worth or math.inf))

    @property
    def conditions(self) -> tuple[str, ...]:
        """What must hold of a launch for `source` to be right."""
        return self.winner_source.conditions if self.winner_source else ()

    @cached_property
    def summary(self) -> Summary:
        winner = Winner(
            self.best, self.baseline, self.finalists, cut_short=self.cut_short, details=self.details, front=self.front
        )
        return Summary(self.subject, winner, self.trials, self.notes, self.figures)

    @property
    def speedup(self) -> float:
        """The winner's gain over the baseline in the objective, as a factor. NaN unless both values are above 0."""
        if self.best.scores is not None and not (has_ratio(self.best) and has_ratio(self.baseline)):
            return math.nan
        return value_of(self.baseline) / value_of(self.best)

    @property
    def outcome(self) -> str:
        """The winner's value and its gain, in a few words."""
        return printable(self.summary.wording.outcome(self.best, self.speedup))

    @property
    def speedup_interval(self) -> tuple[float, float] | None:
        """With 95% confidence. None if the baseline won."""
        return speedup.interval if (speedup := self.summary.ranking.speedup) else None

    @property
    def ranked(self) -> list[Trial]:
        """The working trials with their samples corrected for drift: the winner, then the others from the best."""
        return [row.trial for row in self.summary.ranking.rows]

    @property
    def ties(self) -> list[Trial]:
        """Those of `ranked` that cannot be told from the winner."""
        return [row.trial for row in self.summary.ranking.rows if row.standing == "tie"]

    @property
    def advice(self) -> list[Advice]:
        """What to try next."""
        return self.summary.advice

    def metrics(self, trial: Trial | None = None) -> dict[str, float]:
        """The problem's derived figures for a working trial; by default, the winner."""
        return self.summary.metrics(trial or self.best)

    def to_dict(self) -> dict[str, Any]:
        """Plain data, ready for JSON."""
        summary, usage = self.summary, self.details.usage
        return {
            "kernel": self.subject.kernel,
            "device": self.subject.device.name,
            "driver": self.subject.device.driver,
            "global_size": self.subject.global_size,
            "sizes": dict(self.subject.sizes),
            "best": self._row(self.best),
            "baseline": self._row(self.baseline),
            "speedup": None if math.isnan(self.speedup) else self.speedup,
            "speedup_interval": self.speedup_interval,
            "ranking": [self._row(row.measured) for _, row in summary.ranking.shown()],
            "usage": usage and {**usage._asdict(), "copy_share": summary.copy_share},
            "advice": [advice._asdict() for advice in self.advice],
            "launches": [launch._asdict() for launch in self.launches],
            "changes": [change._asdict() for change in self.changes],
            "conditions": self.conditions,
            "space_size": self.space_size,
            "elapsed_s": self.elapsed_s,
            "notes": [*dict.fromkeys([*self.notes, *summary.notes])],
            "trials": [self._row(trial) for trial in self.trials],
            **self._goal_data(),
        }

    def _goal_data(self) -> dict[str, Any]:
        wording, goal = self.summary.wording, self.summary.wording.goal
        if not wording.sought:
            return {}
        return {
            "objectives": [
                {"formula": each.formula, "maximised": each.is_maximised, "unit": wording.unit(each.formula)}
                for each in goal.objectives
            ],
            "limits": goal.limits,
            "cold_cache": goal.cold_cache,
            "units": {TIME: wording.unit(TIME), **self.details.units},
            "unobserved": len(self.summary.unobserved),
            "front": [self._row(trial) | self._readings(trial) for trial in self.front],
        }

    def standings(self, count: int) -> tuple[list[str], list[list[str]]]:
        """A header and rows to show: the first `count` of the ranking, and the baseline."""
        rows = [
            [place, f"{config} ({', '.join(marks)})" if marks else config, *figures]
            for place, config, marks, figures in self.summary.lines(count)
        ]
        return ["#", "Configuration", *self.summary.headings], rows

    def to_dataframe(self) -> "pandas.DataFrame":
        """One row per trial, in the order tried, at its time on the winner's scale. A failure's time is NaN."""
        rows = []
        for trial in self.trials:
            row = self._row(trial)
            params, metrics = row.pop("params"), row.pop("metrics")
            row |= {name: row[name] or math.nan for name in ("time_ms", "measured_ms")}
            if "values" in row:
                values, readings = row.pop("values"), row.pop("readings")
                metrics |= {name: value for name, value in (readings | values).items() if name != TIME}
                row["value"] = math.nan if row["value"] is None else row["value"]
                row |= {"front": any(trial.config == each.config for each in self.front)} if self.front else {}
            rows.append((params, metrics | row | {"winner": trial.config == self.best.config}))
        return dataframe(rows, "param_")

    def _repr_html_(self) -> str:
        failed, summary = sum(not trial.ok for trial in self.trials), self.summary
        gain = f"{summary.wording.compared(self.speedup)} the baseline" if summary.wording.is_speed else self.outcome
        caption = (
            f"{self.subject.kernel} on {self.subject.device.name}: {gain}, "
            f"from {len(self.trials):,} trials" + f", of which {failed:,} failed" * bool(failed)
        )
        below = [" ".join([summary.verdict, *summary.scope, *summary.usage]), *map(str, self.changes)]
        below += [f"Note: {note}." for note in summary.notes]
        ranking = html_table(caption, *self.standings(MOST_SHOWN), below, {NEXT: [f"{each}." for each in self.advice]})
        return ranking + (html_table(f"{FRONT}:", *summary.front_table()) if self.front else "")

    @cached_property
    def _rows(self) -> dict[Config, Row]:
        return {row.config: row for row in self.summary.ranking.rows}

    def _row(self, trial: Trial) -> dict[str, Any]:
        row = self._rows.get(trial.config) if trial.ok else None
        is_scored = not self.summary.wording.goal.is_time
        unranked = trial if is_scored and trial.ok else None
        shown, measured = (row.trial, row.measured) if row else (unranked, unranked)
        data = {
            "params": dict(trial.config.params),
            "local_size": trial.config.local_size,
            "status": trial.status.value,
            "time_ms": shown and time_of(shown),
            "measured_ms": measured and time_of(measured),
            "samples": row.samples if row else 0,
            "standing": row.standing if row else unranked and "unranked",
            "metrics": self.metrics(shown) if shown else {},
            "max_error": trial.max_error,
            "message": trial.message,
            "reused": trial.reused,
        }
        if is_scored:
            data["value"] = row and self.summary.wording.value(row.trial)
            data["meets_limits"] = row and row.standing != "outside"
            data |= self._readings(measured or trial)
        return data

    def _readings(self, trial: Trial) -> dict[str, dict[str, float]]:
        """As they were measured, with the objectives' values that follow from them."""
        formulas = (objective.formula for objective in self.summary.wording.goal.objectives)
        readings = {name: value for name, value in trial.readings.items() if name != TIME or time_of(trial)}
        return {"values": dict(zip(formulas, trial.values, strict=False)), "readings": readings}

    def __repr__(self) -> str:
        sought = f", for {sought}" if (sought := self.summary.wording.sought) else ""
        found = f"{self.best.config}, {self.outcome}, {len(self.trials)} trials{sought}"
        return printable(f"<Result {self.subject.kernel}: {found}>")
