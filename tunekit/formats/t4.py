"""T4, the Auto-Tuning Association's format for tuning results."""

import gzip
import json
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Annotated, Any, Literal

from pydantic import AliasChoices, BaseModel, BeforeValidator, Field, field_validator

from tunekit.errors import InputError
from tunekit.problem.formulas import LOCAL_NAMES
from tunekit.records import Config, Status, Subject, Trial, Value

_INVALIDITY = {
    Status.ok: "correct",
    Status.build_failed: "compile",
    Status.crashed: "runtime",
    Status.launch_failed: "runtime",
    Status.wrong: "correctness",
    Status.timeout: "timeout",
}
_STATUS = {word: status for status, word in _INVALIDITY.items()}
# The benchmark hub's files spell it "miliseconds".
_MILLISECONDS = {"seconds": 1e3, "milliseconds": 1.0, "miliseconds": 1.0, "microseconds": 1e-3, "nanoseconds": 1e-6}
_Word = BeforeValidator(lambda text: text.strip().lower() if isinstance(text, str) else text)


class Metadata(BaseModel):
    """What was tuned, and where. T4 has no place for it, so tunekit puts Kernel Tuner's keys into `metadata`."""

    kernel_name: str = ""
    device_name: str = ""
    problem_size: list[int | str] | int | str | None = None
    sizes: dict[str, Value] = {}


class _Metadata(Metadata):
    timeunit: Annotated[str, _Word] = "milliseconds"

    @field_validator("timeunit")
    @classmethod
    def _known(cls, unit: str) -> str:
        if unit not in _MILLISECONDS:
            raise ValueError("use seconds, milliseconds, microseconds or nanoseconds")
        return unit


class _Times(BaseModel):
    compilation: float = Field(0, validation_alias=AliasChoices("compilation_time", "compilation"))
    validation: float = 0
    benchmark: float | None = None
    runtimes: list[float] = []


class _Measurement(BaseModel):
    name: str = ""
    value: Any = None


class _Result(BaseModel):
    configuration: dict[str, Value]
    times: _Times
    invalidity: Annotated[Literal["correct", "compile", "runtime", "correctness", "timeout", "constraints"], _Word]
    measurements: list[_Measurement] = []
    message: str = ""

    @field_validator("configuration")
    @classmethod
    def _whole_extents(cls, values: dict[str, Value]) -> dict[str, Value]:
        extents = [values.get(name, 0) for name in LOCAL_NAMES]
        if any(isinstance(extent, str) or extent % 1 or not 0 <= extent < 2**31 for extent in extents):
            raise ValueError(f"{', '.join(LOCAL_NAMES)} must be whole numbers")
        return values

    def trial(self, to_ms: float) -> Trial:
        params = {name: value for name, value in self.configuration.items() if name not in LOCAL_NAMES}
        local = tuple(int(self.configuration[name]) for name in LOCAL_NAMES if name in self.configuration)
        times, status = self.times, _STATUS[self.invalidity]
        means = [m.value for m in self.measurements if m.name in ("time", "TotalDuration")]
        samples = times.runtimes or [mean for mean in means[:1] if isinstance(mean, int | float)]
        cost = times.compilation + times.validation + (sum(samples) if times.benchmark is None else times.benchmark)
        samples_ms = tuple(sample * to_ms for sample in samples) if status is Status.ok else ()
        return Trial(
            Config(params, local if any(local) else None), status, samples_ms, self.message, cost * to_ms / 1e3
        )


class T4(BaseModel):
    """A T4 file as Kernel Tuner, KTT, the benchmark hub and tunekit write it."""

    schema_version: Annotated[str, Field(pattern=r"^[01]\.")] = "1.0.0"
    metadata: _Metadata = _Metadata()
    results: list[_Result]

    def trials(self) -> Iterator[Trial]:
        to_ms = _MILLISECONDS[self.metadata.timeunit]
        return (result.trial(to_ms) for result in self.results if result.invalidity != "constraints")


def write_t4(subject: Subject, trials: Sequence[Trial], path: str | Path) -> None:
    """Write trials as T4, gzipped if the name ends in `.gz`. A local size becomes `local_x`, `local_y`, `local_z`."""
    path = Path(path)
    rank = max((len(trial.config.local_size or ()) for trial in trials), default=0)
    metadata = _Metadata(
        kernel_name=subject.kernel,
        device_name=subject.device.name,
        problem_size=list(subject.global_size),
        sizes=dict(subject.sizes),
    )
    results = [_result(trial, rank) for trial in trials]
    data = json.dumps({"schema_version": "1.0.0", "metadata": metadata.model_dump(), "results": results}).encode()
    try:
        path.write_bytes(gzip.compress(data) if path.suffix.lower() == ".gz" else data)
    except OSError as error:
        raise InputError(f"cannot write {path}: {error.strerror}") from None


def _result(trial: Trial, rank: int) -> dict[str, Any]:
    local = dict(zip(LOCAL_NAMES, trial.config.local_size or (0,) * rank, strict=False))
    # A trial's cost is not split by stage. All but its launches is booked as compiling, which is most of it.
    compiling = max(0.0, trial.cost_s * 1e3 - sum(trial.samples_ms))
    return {
        "configuration": {**trial.config.params, **local},
        "times": {"compilation_time": compiling, "runtimes": trial.samples_ms},
        "invalidity": _INVALIDITY[trial.status],
        "correctness": int(trial.ok),
        "objectives": ["time"],
        "measurements": [{"name": "time", "value": trial.time_ms if trial.ok else trial.status.value, "unit": "ms"}],
        **({"message": trial.message} if trial.message else {}),
    }
