"""What the run-time tuner chose for a launch, and why."""

from dataclasses import dataclass
from enum import StrEnum

from tunekit.records import Config, Size


class Origin(StrEnum):
    """Where a configuration came from, in the order in which they are tried."""

    stored = "stored"
    tuned = "tuned"
    nearest = "nearest"
    learned = "learned"
    static = "static"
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
    """How long this process spent tuning it."""
    retry: int = 0
    """If tuning was put off, the launches after which it is tried again."""

    @property
    def measured(self) -> bool:
        """Whether the configuration was tuned for this launch, now or earlier."""
        return self.origin in (Origin.stored, Origin.tuned)

    def __str__(self) -> str:
        return f"{self.kernel} at {shown(self.global_size)}: {self.config} ({self.origin}: {self.why})"


def shown(size: Size) -> str:
    return "×".join(map(str, size))
