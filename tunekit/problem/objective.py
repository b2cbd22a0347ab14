"""What a search seeks, as the user states it: the objectives, the limits on readings, and the state of the caches."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple, Self

from tunekit.errors import InputError
from tunekit.records import TIME

_MAXIMISED = "max:"
_LIMIT, _COLD, _SEPARATOR = "if ", "cold cache", "; "
_TINY = 1e-30


class Objective(NamedTuple):
    """A reading, a metric, or a formula of them."""

    formula: str
    is_maximised: bool = False

    @classmethod
    def parse(cls, text: str) -> Self:
        text = compact(text).removeprefix("min:")
        if not (formula := text.removeprefix(_MAXIMISED)) or formula == _COLD or formula.startswith(_LIMIT):
            raise InputError(f"an objective must be a reading, a metric or a formula of them, not {text!r}")
        return cls(TIME if formula == "time_ms" else formula, text.startswith(_MAXIMISED))

    def score(self, value: float) -> float:
        """A positive number that is lower for a better value, as a time is. Ratios between values are kept."""
        positive = value if value > _TINY else _TINY**2 / (2 * _TINY - value)
        return 1 / positive if self.is_maximised else positive

    def value(self, score: float) -> float:
        """The inverse of `score`."""
        positive = 1 / score if self.is_maximised else score
        value = positive if positive > _TINY else 2 * _TINY - _TINY**2 / positive
        return value if abs(value) > _TINY else 0.0

    def __str__(self) -> str:
        return _MAXIMISED * self.is_maximised + self.formula


@dataclass(frozen=True)
class Goal:
    """Its text is what `Subject.objective` holds, and is empty for the least time with warm caches."""

    objectives: tuple[Objective, ...] = (Objective(TIME),)
    """The first decides the winner."""
    limits: tuple[str, ...] = ()
    cold_cache: bool = False

    @classmethod
    def of(
        cls,
        objective: str | Sequence[str] | None = None,
        limits: str | Sequence[str] | None = None,
        cold_cache: bool = False,
    ) -> Self:
        """From the options of these names."""
        if not isinstance(cold_cache, bool):
            raise InputError(f"cold_cache must be True or False, not {cold_cache!r}")
        objectives = tuple(dict.fromkeys(map(Objective.parse, _texts("objective", objective) or [TIME])))
        return cls(objectives, tuple(sorted({compact(text) for text in _texts("limits", limits)})), cold_cache)

    @classmethod
    def parse(cls, text: str) -> Self:
        """The inverse of `str`."""
        parts = text.split(_SEPARATOR) if text else []
        limits = [part.removeprefix(_LIMIT) for part in parts if part.startswith(_LIMIT)]
        return cls.of([p for p in parts if p != _COLD and not p.startswith(_LIMIT)], limits, _COLD in parts)

    @property
    def is_time(self) -> bool:
        """Whether the fastest configuration wins, whatever the caches hold."""
        return self.objectives == (Objective(TIME),) and not self.limits

    def __str__(self) -> str:
        parts = [*map(str, self.objectives), *(_LIMIT + limit for limit in self.limits), *[_COLD] * self.cold_cache]
        return "" if self == Goal() else _SEPARATOR.join(parts)


def compact(text: str) -> str:
    """Without the spaces that mean nothing, so that two spellings of a formula find the same winner."""
    return re.sub(r" ?([^\w ]) ?", r"\1", " ".join(text.split()))


def _texts(option: str, given: object) -> list[str]:
    texts = [] if given is None else list(given) if isinstance(given, list | tuple) else [given]
    if not all(isinstance(text, str) and text.strip() for text in texts):
        raise InputError(f"{option} must be a text such as 'energy', or a list of them, not {given!r}")
    return list(map(str, texts))
