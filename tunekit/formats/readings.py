"""What the readers of other tuners' results share: their records, units of time and parameters' values."""

import re
import sys
from collections.abc import Iterable, Mapping
from typing import Annotated, Any, NamedTuple

from pydantic import AliasChoices, BaseModel, BeforeValidator, Field

from tunekit.records import Trial, Value

TIME = "time"
"""The name of a launch's time among a row's numbers, where it is in milliseconds whatever the file calls it."""
_UNITS = {
    1e3: ("s", "sec", "second"),
    1.0: ("ms", "msec", "millisecond", "milisecond"),  # The benchmark hub's files have the second spelling.
    1e-3: ("us", "μs", "usec", "microsecond"),
    1e-6: ("ns", "nsec", "nanosecond"),
}
_MILLISECONDS = {name + plural: scale for scale, names in _UNITS.items() for name in names for plural in ("", "s")}
_HIGHER_IS_BETTER = re.compile(r"fitness|throughput|bandwidth|flops|(flop|op|b|bytes?)s?/[sjw]\b", re.IGNORECASE)
_LOWER_IS_BETTER = re.compile(r"time|duration|latency|energy|power|cost|loss|error", re.IGNORECASE)


class Metadata(BaseModel):
    """What was tuned, and where. T4 has no place for it, so tunekit puts Kernel Tuner's keys into `metadata`."""

    kernel_name: str = ""
    device_name: str = Field(default="", validation_alias=AliasChoices("device_name", "device"))
    problem_size: list[int | str] | int | str | None = None
    sizes: dict[str, Value] = {}


class Objective(NamedTuple):
    """What the recorded search sought."""

    name: str = TIME
    higher_is_better: bool | None = False
    """None if the file does not say, and the name does not tell."""

    @classmethod
    def named(cls, name: str, higher_is_better: bool | None = None) -> "Objective":
        """Few files state a direction, so the usual names imply theirs."""
        higher, lower = bool(_HIGHER_IS_BETTER.search(name)), bool(_LOWER_IS_BETTER.search(name))
        return cls(name, higher if higher_is_better is None and higher != lower else higher_is_better)


class Reading(NamedTuple):
    trial: Trial
    measured: Mapping[str, Any]
    """All else that its row holds by name, whether it is a number or not."""


class Run(NamedTuple):
    """What a file holds of one kernel."""

    origin: Metadata
    readings: Iterable[Reading]
    objective: Objective = Objective()


def milliseconds_in(unit: str) -> float:
    if (scale := _MILLISECONDS.get(unit.strip().casefold())) is None:
        raise ValueError(f"{unit!r:.40} is no unit of time; use seconds, milliseconds, microseconds or nanoseconds")
    return scale


def is_number(value: object) -> bool:
    return isinstance(value, int | float) and not isinstance(value, bool) and abs(value) <= sys.float_info.max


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
