"""What a campaign returns."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from tunekit.errors import TunekitError
from tunekit.formats.notebook import dataframe, html_table
from tunekit.problem.objective import Goal
from tunekit.records import TIME, DeviceInfo
from tunekit.search.result import Result
from tunekit.search.speedup import speedup_of
from tunekit.search.wording import Wording, figure
from tunekit.tables.readings import samples_of, time_of

if TYPE_CHECKING:
    import pandas

_FOR_TIME = Wording(Goal(), {})


def explain(error: Exception) -> str:
    """For `Outcome.error`. Errors other than tunekit's come from the user's functions, and need their type."""
    return str(error) if isinstance(error, TunekitError) else repr(error)


@dataclass(frozen=True)
class Outcome:
    """One problem on one kind of device: a result, or why there is none."""

    name: str
    device: DeviceInfo
    result: Result | None = None
    error: str = ""
    worker: str = ""
    """The address of the Dask worker that ran it."""

    def cells(self, wording: Wording = _FOR_TIME) -> list[str]:
        """Its row in `table_of`."""
        if (result := self.result) is None:
            return [self.name, *[""] * (len(_header(wording)) - 2), "failed: " + self.error.partition("\n")[0]]
        best, speedup = result.best, None if math.isnan(result.speedup) else speedup_of(result.best, result.baseline)
        values = [wording.figure(best), *[figure(time_of(best))] * (wording.objective.formula != TIME)]
        gain = [f"{speedup.factor:.2f}×", speedup.span] if speedup else ["", ""]
        return [self.name, *values, *gain, f"{len(samples_of(best)):,}", f"{len(result.trials):,}", str(best.config)]

    def to_dict(self) -> dict[str, Any]:
        result = self.result and self.result.to_dict()
        known = {"name": self.name, "device": self.device.name, "driver": self.device.driver, "worker": self.worker}
        return {**known, "error": self.error or None, "result": result}


def table_of(outcomes: Sequence[Outcome]) -> tuple[list[str], list[list[str]]]:
    """A header and rows, for outcomes that share a goal."""
    wording = next((outcome.result.summary.wording for outcome in outcomes if outcome.result), _FOR_TIME)
    return _header(wording), [outcome.cells(wording) for outcome in outcomes]


def _header(wording: Wording) -> list[str]:
    values = map(wording.heading, dict.fromkeys([wording.objective.formula, TIME]))
    return ["Problem", *values, wording.gain_heading, "95% interval", "Samples", "Tried", "Winner"]


@dataclass(frozen=True, repr=False)
class Campaign:
    """The outcomes of a campaign, finished or under way."""

    outcomes: tuple[Outcome, ...]
    """By kind of device, then as the problems were given. While it is under way, in the order in which they ended."""
    total: int
    """The problems for each kind of device met so far, added up."""
    elapsed_s: float

    @property
    def results(self) -> list[Result]:
        return [outcome.result for outcome in self.outcomes if outcome.result]

    @property
    def failures(self) -> list[Outcome]:
        return [outcome for outcome in self.outcomes if outcome.result is None]

    @property
    def scope(self) -> list[str]:
        """A sentence on what was sought, unless that was the least time."""
        return [sentence for result in self.results[:1] for sentence in result.summary.scope[:1]]

    def by_device(self) -> dict[str, list[Outcome]]:
        """By `DeviceInfo.identity`. Times from different kinds of device say nothing about each other."""
        kinds: dict[str, list[Outcome]] = {}
        for outcome in self.outcomes:
            kinds.setdefault(outcome.device.identity, []).append(outcome)
        return kinds

    def to_dict(self) -> dict[str, Any]:
        """Plain data, ready for JSON."""
        problems = [outcome.to_dict() for outcome in self.outcomes]
        return {"problems": problems, "failed": len(self.failures), "elapsed_s": self.elapsed_s}

    def to_dataframe(self) -> "pandas.DataFrame":
        """One row per outcome, with a column for each named size."""
        rows = []
        for outcome in self.outcomes:
            result = outcome.result
            row = {
                "problem": outcome.name,
                "device": outcome.device.identity,
                "time_ms": result and result.best.time_ms,
                "baseline_ms": result and result.baseline.time_ms,
                "speedup": result and result.speedup,
                "local_size": result and result.best.config.local_size,
                "params": result and dict(result.best.config.params),
                "error": outcome.error,
            }
            if result and (wording := result.summary.wording).sought:
                row["objective"] = result.subject.objective
                row |= {"value": wording.value(result.best), "baseline_value": wording.value(result.baseline)}
            rows.append((result.subject.sizes if result else {}, row))
        return dataframe(rows, "size_")

    def _repr_html_(self) -> str:
        kinds = self.by_device().items()
        return "".join(html_table(kind, *table_of(outcomes), self.scope) for kind, outcomes in kinds)

    def __repr__(self) -> str:
        return f"<Campaign: {len(self.results)} of {self.total} tuned, {len(self.failures)} failed>"
