"""What a campaign returns."""

from dataclasses import dataclass
from typing import Any

from tunekit.records import DeviceInfo
from tunekit.result import Result


@dataclass(frozen=True)
class Outcome:
    """One problem on one kind of device: a result, or why there is none."""

    name: str
    device: DeviceInfo
    result: Result | None = None
    error: str = ""
    worker: str = ""
    """The address of the Dask worker that ran it."""

    def to_dict(self) -> dict[str, Any]:
        result = self.result and self.result.to_dict()
        known = {"name": self.name, "device": self.device.name, "driver": self.device.driver, "worker": self.worker}
        return {**known, "error": self.error or None, "result": result}


@dataclass(frozen=True, repr=False)
class Campaign:
    """The outcomes of a campaign, finished or under way."""

    outcomes: tuple[Outcome, ...]
    """By kind of device, then as the problems were given. While it is under way, in the order in which they ended."""
    total: int
    """Problems × the kinds of device met so far."""
    elapsed_s: float

    @property
    def results(self) -> list[Result]:
        return [outcome.result for outcome in self.outcomes if outcome.result]

    @property
    def failures(self) -> list[Outcome]:
        return [outcome for outcome in self.outcomes if outcome.result is None]

    def to_dict(self) -> dict[str, Any]:
        """Plain data, ready for JSON."""
        problems = [outcome.to_dict() for outcome in self.outcomes]
        return {"problems": problems, "failed": len(self.failures), "elapsed_s": self.elapsed_s}

    def __repr__(self) -> str:
        return f"<Campaign: {len(self.results)} of {self.total} tuned, {len(self.failures)} failed>"
