"""What the terminal, a notebook and the page all say about a search, whether it is fresh or from a table."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import NamedTuple

from tunekit.problem.formulas import Formula
from tunekit.problem.metrics import metric_faults, metrics_of, stored_metrics
from tunekit.records import BANDWIDTH, Details, Subject, Trial, Winner
from tunekit.search.advice import Advice, advise
from tunekit.search.ranking import Ranking, Row
from tunekit.search.readings import UNIT

NEXT = "What to try next"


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
        return advise(self.ranking)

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
        winner, speedup = self.winner, self.ranking.speedup
        if not (winner and winner.baseline and speedup):
            return f"Winner: {winner.best.config}; no baseline was timed." if winner else ""
        config = winner.baseline.config
        untuned = "the baseline" if config.params or config.local_size else "the driver's choice"
        if winner.best.config == config:
            return f"Winner: {untuned}; nothing was faster by more than the noise."
        return f"Winner: {winner.best.config}, {speedup.factor:.2f}× as fast as {untuned} ({speedup.certainty})."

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
            moved, copied = _figure(share * usage.copy_gb_per_s), _figure(usage.copy_gb_per_s)
            said.append(
                f"It moves {moved} GB/s, which is {_figure(100 * share, 2)}% of the device's copy rate, {copied} GB/s."
            )
        return said

    @property
    def headings(self) -> list[str]:
        return [UNIT, "Speed-up", "Samples", *self._metric_names]

    def lines(self, count: int) -> list[Line]:
        """The first `count` rows of the ranking, and the baseline's."""
        return [self._line(place, row) for place, row in self.ranking.shown(count)]

    @property
    def _metric_names(self) -> list[str]:
        return list(self.figures or self.details.metrics)

    def _line(self, place: int, row: Row) -> Line:
        baseline, metrics = self.winner.baseline if self.winner else None, self.metrics(row.trial)
        marks: list[str] = [row.standing] if row.standing in ("winner", "tie") else []
        marks += ["baseline"] if baseline and row.config == baseline.config else []
        speedup = self.ranking.speedup_of(row)
        figures = [f"{row.value:.4g}", f"{speedup:.2f}×" if speedup else "", f"{row.samples:,}"]
        figures += [_figure(metrics[name]) if name in metrics else "" for name in self._metric_names]
        return Line(str(place), str(row.config), marks, figures if row.samples else [""] * len(figures))


def _figure(value: float, digits: int = 3) -> str:
    return f"{value:,.0f}" if abs(value) >= 10**digits - 0.5 else f"{value:.{digits}g}"
