"""T4, the Auto-Tuning Association's format for tuning results."""

import gzip
import json
from collections.abc import Mapping, Sequence
from typing import Annotated, Any, Literal, Self

from pydantic import AliasChoices, BaseModel, BeforeValidator, Field, field_validator, model_validator

from tunekit.formats.readings import (
    Metadata,
    Reading,
    RecordedValue,
    Run,
    Sought,
    milliseconds_in,
    number_in,
    number_or_text,
)
from tunekit.formats.schema import Listed
from tunekit.problem.formulas import LOCAL_NAMES
from tunekit.problem.objective import Goal
from tunekit.records import ERROR, TIME, UNTIMED_MS, Config, Status, Subject, Trial, Value

_INVALIDITY = {
    Status.ok: "correct",
    Status.build_failed: "compile",
    Status.crashed: "runtime",
    Status.launch_failed: "runtime",
    Status.wrong: "correctness",
    Status.timeout: "timeout",
}
_STATUS = {word: status for status, word in _INVALIDITY.items()}
_Word = BeforeValidator(lambda text: text.strip().lower() if isinstance(text, str) else text)
_TIME_NAMES = ("time", "totalduration", "runtime", "duration")
"""What tuners call a launch's time, in lower case."""


class _Metadata(Metadata):
    timeunit: str = Field(default="", validation_alias=AliasChoices("timeunit", "time_unit", "TimeUnit"))
    autotuner: str = Field(default="", exclude=True)
    tunekit_objective: str = ""
    """As `Subject.objective`, since T4 has no place for directions, limits or the state of the caches."""

    @field_validator("timeunit")
    @classmethod
    def _known(cls, unit: str) -> str:
        if unit:
            milliseconds_in(unit)
        return unit


class _Times(BaseModel):
    compilation: float = Field(0, validation_alias=AliasChoices("compilation_time", "compilation"))
    validation: float = 0
    benchmark: float | None = None
    runtimes: list[float] = []


class _Measurement(BaseModel):
    name: str = ""
    value: Any = None
    unit: str | None = None

    @model_validator(mode="after")
    def _known_unit(self) -> Self:
        if self.unit and self.name.lower() in _TIME_NAMES:
            milliseconds_in(self.unit)
        return self


class _Result(BaseModel):
    configuration: dict[str, RecordedValue]
    times: _Times
    invalidity: Annotated[Literal["correct", "compile", "runtime", "correctness", "timeout", "constraints"], _Word]
    measurements: list[_Measurement] = []
    objectives: Annotated[list[str], Listed] = []
    compilation_data: dict[str, Any] = {}
    message: str = ""

    @field_validator("configuration")
    @classmethod
    def _whole_extents(cls, values: dict[str, Value]) -> dict[str, Value]:
        extents = [values.get(name, 0) for name in LOCAL_NAMES]
        if any(isinstance(extent, str) or extent % 1 or not 0 <= extent < 2**31 for extent in extents):
            raise ValueError(f"{', '.join(LOCAL_NAMES)} must be whole numbers, without quotes")
        return values

    @property
    def time(self) -> _Measurement:
        named = {measurement.name.lower(): measurement for measurement in self.measurements}
        return next((named[name] for name in _TIME_NAMES if name in named), _NO_TIME)

    def reading(self, unit: str, values_are_text: bool) -> Reading:
        """`unit` is that of `times`, and of a measured time that states none."""
        params = {name: value for name, value in self.configuration.items() if name not in LOCAL_NAMES}
        if values_are_text:
            params |= {name: number_or_text(value) for name, value in params.items() if isinstance(value, str)}
        local = tuple(int(self.configuration[name]) for name in LOCAL_NAMES if name in self.configuration)
        times, time, status, to_ms = self.times, self.time, _STATUS[self.invalidity], milliseconds_in(unit)
        mean = number_in(time.name, time.value)
        mean_ms = [] if mean is None else [mean * milliseconds_in(time.unit or unit)]
        samples_ms = tuple([sample * to_ms for sample in times.runtimes] or mean_ms)
        cost_ms = (times.compilation + times.validation) * to_ms
        cost_ms += sum(samples_ms) if times.benchmark is None else times.benchmark * to_ms
        config = Config(params, local if any(local) else None)
        trial = Trial(config, status, samples_ms if status is Status.ok else (), self.message, cost_ms / 1e3)
        measured = self.compilation_data | {each.name: each.value for each in self.measurements if each is not time}
        return Reading(trial, measured | {TIME: mean_ms[0] if mean_ms else None})


_NO_TIME = _Measurement()


class T4(BaseModel):
    """A T4 file as Kernel Tuner, KTT, the benchmark hub and tunekit write it."""

    schema_version: Annotated[str, Field(pattern=r"^[01](\.|$)", coerce_numbers_to_str=True)] = "1.0.0"
    metadata: _Metadata = Field(_Metadata(), validation_alias=AliasChoices("metadata", "Metadata"))
    results: list[_Result]

    def runs(self) -> list[Run]:
        results = [result for result in self.results if result.invalidity != "constraints"]
        # A failed row has no time to state a unit with, yet its build took some.
        usual = next((result.time.unit for result in results if result.time.unit), None) or "milliseconds"
        is_ktt = self.metadata.autotuner == "KTT"  # Some of its versions write 32 as "32".
        readings = (result.reading(self.metadata.timeunit or result.time.unit or usual, is_ktt) for result in results)
        names, timed = next(((r.objectives, r.time.name) for r in results if r.objectives), ([], TIME))
        sought = [Sought(TIME if n == timed or (not timed and n.lower() in _TIME_NAMES) else n) for n in names]
        goal = Goal.parse(stated) if (stated := self.metadata.tunekit_objective) else None
        units = {each.name: each.unit for result in results for each in result.measurements if each.unit}
        return [Run(self.metadata, readings, sought, goal, units)]


def format_t4(
    subject: Subject, trials: Sequence[Trial], units: Mapping[str, str] | None = None, *, zipped: bool = False
) -> bytes:
    """A T4 file's contents. A local size becomes `local_x`, `local_y`, `local_z`."""
    rank = max((len(trial.config.local_size or ()) for trial in trials), default=0)
    metadata = _Metadata(
        kernel_name=subject.kernel,
        device_name=subject.device.name,
        problem_size=list(subject.global_size),
        sizes=dict(subject.sizes),
        timeunit="milliseconds",
        tunekit_objective=subject.objective,
    )
    formulas = [objective.formula for objective in Goal.parse(subject.objective).objectives]
    results = [_result(trial, rank, formulas, units or {}) for trial in trials]
    described = metadata.model_dump(exclude=set() if subject.objective else {"tunekit_objective"})
    data = json.dumps({"schema_version": "1.0.0", "metadata": described, "results": results}).encode()
    return gzip.compress(data) if zipped else data


def _result(trial: Trial, rank: int, formulas: Sequence[str], units: Mapping[str, str]) -> dict[str, Any]:
    local = dict(zip(LOCAL_NAMES, trial.config.local_size or (0,) * rank, strict=False))
    # A trial's cost is not split by stage. All but its launches is booked as compiling, which is most of it.
    compiling = max(0.0, trial.cost_s * 1e3 - sum(trial.samples_ms))
    samples_ms = [sample for sample in trial.samples_ms if sample != UNTIMED_MS]
    numbers = dict(zip(formulas, trial.values, strict=False)) | trial.readings
    others = [(name, value) for name, value in numbers.items() if name != TIME and (value or name != ERROR)]
    time = {"name": TIME, "value": trial.time_ms if trial.ok else trial.status.value, "unit": "ms"}
    measurements = [time] * bool(samples_ms or not trial.ok)
    measurements += [{"name": name, "value": value, "unit": units.get(name, "")} for name, value in others]
    return {
        "configuration": {**trial.config.params, **local},
        "times": {"compilation_time": compiling, "runtimes": samples_ms},
        "invalidity": _INVALIDITY[trial.status],
        "correctness": int(trial.ok),
        "objectives": formulas,
        "measurements": measurements,
        **({"message": trial.message} if trial.message else {}),
    }
