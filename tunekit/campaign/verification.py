"""What `tunekit verify` has found, for people and for scripts."""

from dataclasses import dataclass, field
from enum import StrEnum
from typing import Any

from tunekit.records import TIME, Config, Subject
from tunekit.spelling import printable
from tunekit.tables.changes import Changes
from tunekit.tables.views import columns

_HEADER = (
    *("state", "problem", "value", "stored value", "time ms", "stored ms"),
    *("speed-up", "stored speed-up", "samples", "winner"),
)


class State(StrEnum):
    ok = "ok"
    missing = "missing"
    """The table has no winner for this size or device."""
    stale = "stale"
    """It has one only for another version of the problem."""
    wrong = "wrong"
    slower = "slower"
    worse = "worse"
    """In an objective other than time, or it breaks a limit."""
    error = "error"
    """The problem cannot be loaded, built, checked or timed."""


@dataclass(frozen=True)
class Finding:
    """On one winner, or on the lack of one."""

    name: str
    state: State
    why: str = ""
    changes: Changes = field(default_factory=dict)
    """Of the problem, since the table's closest winner was found."""
    subject: Subject | None = None
    config: Config | None = None
    time_ms: float | None = None
    baseline_ms: float | None = None
    speedup: float | None = None
    """Over its baseline: in the objective where that was read, and otherwise in time."""
    stored_ms: float | None = None
    stored_speedup: float | None = None
    slowdown: float | None = None
    """What was held against the threshold."""
    samples: int = 0
    values: tuple[float, ...] = ()
    """Of its objectives, unless the only one is time."""
    stored_values: tuple[float, ...] = ()

    def to_dict(self) -> dict[str, Any]:
        config = self.config and {"params": dict(self.config.params), "local_size": self.config.local_size}
        subject = self.subject and {"id": self.subject.id, "kernel": self.subject.kernel, "sizes": self.subject.sizes}
        objective = self.subject and (self.subject.objective or TIME)
        return vars(self) | {
            "objective": objective,
            "changes": dict(self.changes),
            "subject": subject,
            "config": config,
        }


@dataclass(frozen=True)
class Verification:
    device: str
    threshold: float
    findings: tuple[Finding, ...]
    notes: tuple[str, ...] = ()
    """What was not verified."""

    @property
    def ok(self) -> bool:
        return all(finding.state is State.ok for finding in self.findings)

    def __bool__(self) -> bool:
        """So that a plain `assert verify(...)` can fail."""
        return self.ok

    def to_dict(self) -> dict[str, Any]:
        return {"ok": self.ok} | vars(self) | {"findings": [finding.to_dict() for finding in self.findings]}

    def __str__(self) -> str:
        rows: list[tuple[str, ...]] = [_HEADER]
        for each in self.findings:
            times = (f"{ms:.4g}" if ms else "" for ms in (each.time_ms, each.stored_ms))
            gains = (f"{gain:.2f}×" if gain else "" for gain in (each.speedup, each.stored_speedup))
            values = (", ".join(f"{value:.4g}" for value in side) for side in (each.values, each.stored_values))
            rows.append(
                (each.state, each.name, *values, *times, *gains, str(each.samples or ""), str(each.config or ""))
            )
        reasons = [f"{each.name}: {each.state}: {each.why}" for each in self.findings if each.why]
        passed = sum(each.state is State.ok for each in self.findings)
        summary = f"{'Passed' if self.ok else 'FAILED'}: {passed} of {len(self.findings)} hold on {self.device}."
        return printable("\n".join([columns(rows), *reasons, *self.notes, summary]))
