"""What the user asked of one run. Child processes get it through the environment."""

import json
from collections.abc import Sequence
from dataclasses import asdict, dataclass
from fnmatch import fnmatchcase
from typing import Any, Self

from tunekit.measure.timeouts import TIMEOUT_S

VARIABLE = "TUNEKIT_RUN"
CAPTURE_BYTES = 1 << 30
"""By default, the most that the captures of a profile may hold."""
_LEAST_ALLOWANCE_S, _SHARE_OF_PROGRAM = 2.0, 0.25
_BUDGETED_S = 3600.0
"""A budget that the user gives is spent in full, so it takes the default allowance's place."""


@dataclass(frozen=True)
class RunSettings:
    folder: str = ""
    """Where the processes of this run leave their profiles and captures."""
    began: float = 0.0
    """By `time.time`."""
    table: str | None = None
    """None only profiles."""
    read_tables: Sequence[str] = ()
    """Those that are only read."""
    strategy: str = "normal"
    on_sight: bool = False
    """Every launch is tuned when it is first seen, and there is no allowance."""
    tunes: bool = True
    tune_for: float | None = None
    rewrite: bool = True
    only: Sequence[str] = ()
    skip: Sequence[str] = ()
    any_local_size: Sequence[str] = ()
    budget: int | None = None
    time_limit_s: float | None = None
    timeout_s: float = TIMEOUT_S
    in_process: bool = False
    objective: str | Sequence[str] | None = None
    limits: str | Sequence[str] | None = None
    cold_cache: bool = False
    capture_bytes: int = 0
    """For a profile: how much its captures may hold."""

    @property
    def by_allowance(self) -> bool:
        return self.table is not None and self.tunes and not self.on_sight

    @property
    def tables(self) -> list[str | None]:
        return [self.table, *self.read_tables]

    @property
    def goal_options(self) -> dict[str, Any]:
        return {"objective": self.objective, "limits": self.limits, "cold_cache": self.cold_cache}

    def allowance_s(self, program_s: float) -> float:
        """How long tuning may take, for a program that has run this long."""
        if self.tune_for is not None:
            return self.tune_for
        return _BUDGETED_S if self.budget else max(_LEAST_ALLOWANCE_S, _SHARE_OF_PROGRAM * program_s)

    def wants(self, kernel: str) -> bool:
        return (not self.only or _matches(kernel, self.only)) and not _matches(kernel, self.skip)

    def vouches_for(self, kernel: str) -> bool:
        return _matches(kernel, self.any_local_size)

    def dumps(self) -> str:
        return json.dumps(asdict(self), default=lambda number: number.item())  # The options may be NumPy's numbers.

    @classmethod
    def loads(cls, text: str) -> Self:
        return cls(**json.loads(text))


def _matches(kernel: str, patterns: Sequence[str]) -> bool:
    return any(fnmatchcase(kernel, pattern) for pattern in patterns)
