"""Kernel Tuner's cache files."""

import json
from collections.abc import Iterator
from itertools import zip_longest
from typing import Annotated, Any

from pydantic import BaseModel, ConfigDict, Field

from tunekit.formats.readings import SCORE, Metadata, Reading, Run, Sought, number_in, value_of
from tunekit.formats.schema import Listed
from tunekit.records import TIME, Config, Status, Trial

_BOOKKEEPING = ("strategy_time", "framework_time")
"""Numbers that describe the tuner, and not the configuration."""


class _Row(BaseModel):
    model_config = ConfigDict(extra="allow")

    time: float | str | None = Field(None, union_mode="left_to_right")
    times: list[float] = []
    error: str = Field("", alias="__error__")
    compile_time: float = 0
    verification_time: float = 0
    benchmark_time: float = 0


class Cache(Metadata):
    tune_params_keys: list[str]
    objective: Annotated[list[str | None], Listed] = Field(default_factory=list)
    objective_higher_is_better: Annotated[list[bool | None], Listed] = Field(default_factory=list)
    cache: dict[str, _Row]

    def runs(self) -> list[Run]:
        stated = zip_longest(self.objective, self.objective_higher_is_better)
        return [Run(self, self._readings(), [Sought(name, higher) for name, higher in stated if name])]

    def _readings(self) -> Iterator[Reading]:
        for key, row in self.cache.items():
            fields = row.model_extra or {}
            if absent := [name for name in self.tune_params_keys if name not in fields]:
                raise ValueError(f"cache.{key}: the parameter {absent[0]!r} has no value")
            config = Config({name: value_of(fields[name]) for name in self.tune_params_keys})
            measured = {name: v for name, v in fields.items() if name not in config.params and name not in _BOOKKEEPING}
            cost_s = (row.compile_time + row.verification_time + row.benchmark_time) / 1e3
            # Before version 1.5, a failure's name stands in place of the objective, which need not be `time`.
            names = (value for value in (row.time, *measured.values()) if isinstance(value, str))
            error = row.error or next((name for name in names if name.endswith("Config")), "")
            if error:
                status = Status.build_failed if error == "CompilationFailedConfig" else Status.launch_failed
                if error != "InvalidConfig":
                    yield Reading(Trial(config, status, message=error, cost_s=cost_s), {})
            elif isinstance(row.time, float):
                trial = Trial(config, Status.ok, tuple(row.times or [row.time]), cost_s=cost_s)
                yield Reading(trial, {TIME: row.time, **measured})
            elif row.time is None and (name := next((n for n in (*self.objective, SCORE) if n and n in measured), "")):
                if not isinstance(measured[name], int | float | None) and number_in(name, measured[name]) is None:
                    raise ValueError(f"cache.{key}: {name!r} must be a number, not {measured[name]!r}")
                yield Reading(Trial(config, Status.ok, tuple(row.times), cost_s=cost_s), measured)
            else:
                raise ValueError(f"cache.{key}: 'time' must be a number of milliseconds, not {row.time!r}")


def parse_unfinished(text: str, error: json.JSONDecodeError) -> Any:
    """Kernel Tuner appends a line per row and closes the braces last. A killed run leaves whole rows, then a part."""
    if '"tune_params_keys"' not in text or "\n" in text[error.pos :]:
        raise error
    try:
        return json.loads(text[: text.rfind("}") + 1] + "}}")
    except json.JSONDecodeError:
        raise error from None
