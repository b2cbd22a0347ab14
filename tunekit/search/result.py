"""What a search returns, and how it reports progress."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

from tunekit.formats.notebook import dataframe, html_table
from tunekit.problem.formulas import Formula
from tunekit.records import Subject, Trial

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
        return html_table(caption, *self.standings(10), [f"Note: {note}." for note in self.notes])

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
