"""What a search returns, and how it reports progress."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from tunekit.formulas import Formula
from tunekit.records import Subject, Trial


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

    def _row(self, trial: Trial) -> dict[str, Any]:
        return {
            "params": dict(trial.config.params),
            "local_size": trial.config.local_size,
            "status": trial.status.value,
            "time_ms": trial.time_ms if trial.ok else None,
            "metrics": self.metrics(trial),
            "message": trial.message,
            "reused": trial.reused,
        }

    def __repr__(self) -> str:
        return (
            f"<Result {self.subject.kernel}: {self.best.config}, {self.best.time_ms:.4g} ms, "
            f"{self.speedup:.2f}× the baseline, {len(self.trials)} trials>"
        )
