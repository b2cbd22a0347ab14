"""What a search returns, and how it reports progress."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, NamedTuple

from tunekit.formats.notebook import dataframe, html_table
from tunekit.problem.formulas import Formula
from tunekit.records import Subject, Trial
from tunekit.space.export import commented_source, described
from tunekit.space.plan import Launch, WinnerSource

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
    """The configurations that raced, with their samples from the race."""
    space_size: int = 0
    elapsed_s: float = 0.0
    notes: tuple[str, ...] = ()
    """What the user should know, such as why the baseline was kept."""
    figures: Mapping[str, Formula] = field(default_factory=dict)
    adoption: WinnerSource | None = None
    """None in a replay, which has no source."""
    worth: Mapping[str, float] = field(default_factory=dict)
    cut_short: bool = False
    """Whether the time limit ended the search. Another with the same table carries on from there."""

    @property
    def source(self) -> str:
        """The winner's source, ready to build, under a comment with its ranges, conditions and changes."""
        return commented_source(self.adoption, self.worth) if self.adoption else ""

    @property
    def launches(self) -> tuple[Launch, ...]:
        """How to launch `source`: each step's `kernel`, `args`, `global_size`, `local_size` and `offset`."""
        return self.adoption.plan.launches if self.adoption else ()

    @property
    def build_options(self) -> tuple[str, ...]:
        return self.adoption.plan.build.options if self.adoption else ()

    @property
    def changes(self) -> list[Change]:
        """The winner's rewrites, the most valuable first."""
        changes = (
            (Change(name, text, self.worth.get(name)) for name, text in self.adoption.changes) if self.adoption else ()
        )
        return sorted(changes, key=lambda change: -(change.worth or math.inf))

    @property
    def conditions(self) -> tuple[str, ...]:
        """What must hold of a launch for `source` to be right."""
        return self.adoption.conditions if self.adoption else ()

    @property
    def speedup(self) -> float:
        return self.baseline.time_ms / self.best.time_ms

    @property
    def ranked(self) -> list[Trial]:
        """The working trials: the winner, then the others by their best-known time."""
        timed = {trial.config: trial for trial in (*self.trials, *self.finalists, self.baseline) if trial.ok}
        timed.pop(self.best.config, None)
        return [self.best, *sorted(timed.values(), key=lambda trial: trial.time_ms)]

    def metrics(self, trial: Trial | None = None) -> dict[str, float]:
        """The problem's derived figures for a working trial; by default, the winner."""
        trial = trial or self.best
        scope = {**trial.config.params, "time_ms": trial.time_ms}
        return {name: float(formula(scope)) for name, formula in self.figures.items() if trial.ok}

    def to_dict(self) -> dict[str, Any]:
        """Plain data, ready for JSON."""
        return {
            "kernel": self.subject.kernel,
            "device": self.subject.device.name,
            "driver": self.subject.device.driver,
            "global_size": self.subject.global_size,
            "sizes": dict(self.subject.sizes),
            "best": self._row(self.best),
            "baseline": self._row(self.baseline),
            "speedup": self.speedup,
            "launches": [launch._asdict() for launch in self.launches],
            "changes": [change._asdict() for change in self.changes],
            "conditions": self.conditions,
            "space_size": self.space_size,
            "elapsed_s": self.elapsed_s,
            "notes": self.notes,
            "trials": [self._row(trial) for trial in self.trials],
        }

    def standings(self, count: int) -> tuple[list[str], list[list[str]]]:
        """A header and rows to show: the first `count` of `ranked`, and the baseline."""
        baseline = self.baseline
        rows = [
            [
                str(rank),
                f"{trial.config}{' (baseline)' * (trial.config == baseline.config)}",
                f"{trial.time_ms:.4g}",
                f"{baseline.time_ms / trial.time_ms:.2f}×",
                *(f"{value:,.1f}" if value >= 100 else f"{value:.3g}" for value in self.metrics(trial).values()),
            ]
            for rank, trial in enumerate(self.ranked, 1)
            if rank <= count or trial.config == baseline.config
        ]
        return ["#", "Configuration", "ms", "Speed-up", *self.figures], rows

    def to_dataframe(self) -> "pandas.DataFrame":
        """One row per trial, in the order tried, at its best-known time. A failure's time is NaN."""
        timed, rows = {trial.config: trial for trial in self.ranked}, []
        for trial in self.trials:
            row = self._row(timed.get(trial.config, trial) if trial.ok else trial)
            params, metrics = row.pop("params"), row.pop("metrics")
            row |= {"time_ms": row["time_ms"] or math.nan, "reused": trial.reused}
            rows.append((params, metrics | row | {"winner": trial.config == self.best.config}))
        return dataframe(rows, "param_")

    def _repr_html_(self) -> str:
        failed = sum(not trial.ok for trial in self.trials)
        caption = (
            f"{self.subject.kernel} on {self.subject.device.name}: {self.speedup:.2f}× as fast as the baseline, "
            f"from {len(self.trials):,} trials" + f", of which {failed:,} failed" * bool(failed)
        )
        return html_table(
            caption, *self.standings(10), [*map(str, self.changes), *(f"Note: {note}." for note in self.notes)]
        )

    def _row(self, trial: Trial) -> dict[str, Any]:
        return {
            "params": dict(trial.config.params),
            "local_size": trial.config.local_size,
            "status": trial.status.value,
            "time_ms": trial.time_ms if trial.ok else None,
            "metrics": self.metrics(trial),
            "max_error": trial.max_error,
            "message": trial.message,
            "reused": trial.reused,
        }

    def __repr__(self) -> str:
        return (
            f"<Result {self.subject.kernel}: {self.best.config}, {self.best.time_ms:.4g} ms, "
            f"{self.speedup:.2f}× the baseline, {len(self.trials)} trials>"
        )
