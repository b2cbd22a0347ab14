"""What the run-time tuner chose for a launch, and why."""

from dataclasses import dataclass, replace
from enum import Enum, StrEnum, auto
from typing import Any, NamedTuple

from tunekit.records import Config, Size, Subject, Winner, shown_size
from tunekit.runtime.watch import Watch
from tunekit.spelling import printable

REMEMBERED = 4096
"""The most launches or answers that any cache of the tuner holds."""


class Origin(StrEnum):
    """Where a configuration came from, in the order in which they are tried."""

    stored = "stored"
    tuned = "tuned"
    nearest = "nearest"
    learned = "learned"
    static = "static"
    similar = "similar"
    """From a similar device. It goes before the built-in rules, but after the user's."""
    driver = "driver"
    """The driver's local size, with the problem's default parameters if it has any."""


@dataclass(frozen=True)
class Answer:
    kernel: str
    global_size: Size
    config: Config
    origin: Origin
    why: str
    before_ms: float | None = None
    """The untuned launch, timed beside `after_ms`. Both are None unless this very launch was measured."""
    after_ms: float | None = None
    spent_s: float = 0.0
    """How long this process spent tuning or checking it."""
    retry: int = 0
    """If tuning or a check was put off, the launches after which it is tried again."""
    changes: tuple[str, ...] = ()
    """If the table has winners for the kernel, but none with this launch's keys: what differs from the closest."""

    @property
    def measured(self) -> bool:
        """Whether the configuration was tuned for this launch, now or earlier."""
        return self.origin in (Origin.stored, Origin.tuned)

    def timed_as(self, winner: Winner) -> "Answer":
        baseline = winner.baseline
        return replace(self, before_ms=baseline.time_ms, after_ms=winner.best.time_ms) if baseline else self

    def __str__(self) -> str:
        return printable(f"{self.kernel} at {shown_size(self.global_size)}: {self.config} ({self.origin}: {self.why})")


class Miss(NamedTuple):
    """Why the table has no winner that serves a launch, although it has some for the kernel."""

    changes: tuple[str, ...]
    """As in `Answer`."""
    why: str

    def explain(self, answer: Answer) -> Answer:
        why = answer.why if answer.origin is Origin.stored else f"{answer.why}; the table missed, as {self.why}"
        return replace(answer, changes=self.changes, why=why)


class SearchState(Enum):
    """What the table says of the search for a launch."""

    due = auto()
    """There has been none, or it was cut short."""
    blind = auto()
    """It ran on data that could check nothing."""
    over = auto()
    """It has ended, or none can be made."""


class Decision(NamedTuple):
    """An answer, ready to run."""

    answer: Answer
    runner: Any
    """As `Request.runner` gives it."""
    watch: Watch | None = None
    """Set if calls with other integer scalars may need another answer."""
    is_baseline: bool = False
    crowded: bool = False
    """The baseline runs because too many sets of scalars have been seen."""
    search: SearchState = SearchState.over


@dataclass
class PutOff(Exception):
    """A launch cannot be tuned or checked now."""

    reason: str
    retry: int = 0
    """As in `Answer`."""
    may_check: bool = False
    """Only tuning is ruled out."""
    crowded: bool = False

    def about(self, outcome: str) -> "PutOff":
        """With the reason as a whole sentence, which starts with this."""
        return replace(self, reason=f"{outcome}{' yet' * bool(self.retry)}, as {self.reason}")


class Inconclusive(Exception):
    """On this launch's data a wrong configuration would pass its check."""


def winner_at(subject: Subject, other: Subject) -> str:
    """How an answer for `subject` names the winner of `other`."""
    named = ", ".join(f"{name}={value}" for name, value in other.sizes.items() if value != subject.sizes.get(name))
    return f"the winner at {named or shown_size(other.global_size)}"
