"""What the readers of other tuners' results share: their records, units of time and parameters' values."""

import re
import sys
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from typing import Annotated, Any, NamedTuple

from pydantic import AliasChoices, BaseModel, BeforeValidator, Field

from tunekit.problem.objective import Goal, Objective, compact
from tunekit.records import Trial, Value

SCORE = "score"
"""The objective of a file that names none and holds no times."""
_UNITS = {
    1e3: ("s", "sec", "second"),
    1.0: ("ms", "msec", "millisecond", "milisecond"),  # The benchmark hub's files have the second spelling.
    1e-3: ("us", "μs", "usec", "microsecond"),
    1e-6: ("ns", "nsec", "nanosecond"),
}
_MILLISECONDS = {name + plural: scale for scale, names in _UNITS.items() for name in names for plural in ("", "s")}
_HIGHER_IS_BETTER = re.compile(r"fitness|score|throughput|bandwidth|flops|(flop|op|b|bytes?)s?/[sjw]\b", re.IGNORECASE)
_LOWER_IS_BETTER = re.compile(r"time|duration|latency|energy|power|cost|loss|error", re.IGNORECASE)


def _size(recorded: Any) -> Any:
    """A size is part of a problem's id, which must not depend on whether it was written 64, 64.0 or "64"."""
    value = number_or_text(recorded.strip()) if isinstance(recorded, str) else recorded
    return int(value) if isinstance(value, float) and value.is_integer() else value


_Extent = Annotated[int | str, BeforeValidator(_size)]


class Metadata(BaseModel):
    """What was tuned, and where. T4 has no place for it, so tunekit puts Kernel Tuner's keys into `metadata`."""

    kernel_name: str = ""
    device_name: str = Field(default="", validation_alias=AliasChoices("device_name", "device"))
    problem_size: list[_Extent] | _Extent | None = None
    sizes: dict[str, Annotated[Value, BeforeValidator(_size)]] = {}


class Sought(NamedTuple):
    """What a file says that its search sought."""

    name: str
    higher_is_better: bool | None = None

    @property
    def objective(self) -> Objective | None:
        """Few files state a direction, so the usual names imply theirs. None if this one does not."""
        higher, lower = bool(_HIGHER_IS_BETTER.search(self.name)), bool(_LOWER_IS_BETTER.search(self.name))
        if self.higher_is_better is None and higher == lower:
            return None
        return Objective(compact(self.name), higher if self.higher_is_better is None else self.higher_is_better)


class Reading(NamedTuple):
    trial: Trial
    measured: Mapping[str, Any]
    """All else that its row holds by name, whether it is a number or not. `time` is in milliseconds."""


class Run(NamedTuple):
    """What a file holds of one kernel."""

    origin: Metadata
    readings: Iterable[Reading]
    sought: Sequence[Sought] = ()
    goal: Goal | None = None
    """In place of `sought`, in a file that tunekit wrote."""
    units: Mapping[str, str] = {}


def milliseconds_in(unit: str) -> float:
    if (scale := _MILLISECONDS.get(unit.strip().casefold())) is None:
        raise ValueError(f"{unit!r:.40} is no unit of time; use seconds, milliseconds, microseconds or nanoseconds")
    return scale


def number_in(name: str, reading: object) -> float | None:
    """A finite reading, quoted or not. None for anything else, such as a date or the name of a failure."""
    if isinstance(reading, str):
        if re.fullmatch(r"\s*[-+]?[0-9.]*[0-9],[0-9.,]+\s*", reading):
            raise ValueError(f"{name!r:.40} is {reading!r:.40}, where a comma is ambiguous; write it as in 1234.5")
        with suppress(ValueError):
            reading = float(reading)
    if isinstance(reading, int | float) and not isinstance(reading, bool) and abs(reading) <= sys.float_info.max:
        return float(reading)
    return None


def value_of(recorded: Any) -> Value:
    """A tuple or a null becomes the text that Python gives it, which is what Kernel Tuner puts into the source."""
    return recorded if isinstance(recorded, int | float | str) else str(_with_tuples(recorded))


def _with_tuples(value: Any) -> Any:
    return tuple(map(_with_tuples, value)) if isinstance(value, list) else value


def number_or_text(text: str) -> Value:
    """For a file that writes every value as text."""
    if re.fullmatch(r"0|-?[1-9][0-9]{0,19}", text):
        return int(text)
    return float(text) if re.fullmatch(r"-?[0-9]+\.[0-9]+(e[-+]?[0-9]{1,2})?", text) else text


RecordedValue = Annotated[Value, BeforeValidator(value_of)]
