"""Reads the results that other tuners recorded: Kernel Tuner caches and T4 files."""

import gzip
import json
import math
import zlib
from collections.abc import Iterable, Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any

from pydantic import BaseModel, ConfigDict, Field, ValidationError

from tunekit.errors import InputError
from tunekit.formats.t4 import T4, Metadata
from tunekit.records import Config, DeviceInfo, Status, Subject, Trial
from tunekit.source.text import digest

MAX_BYTES = 1 << 30
"""Of a recording, after decompression."""


class _Row(BaseModel):
    model_config = ConfigDict(extra="allow")

    time: float | str | None = None
    times: list[float] = []
    error: str = Field("", alias="__error__")
    compile_time: float = 0
    verification_time: float = 0
    benchmark_time: float = 0


class _Cache(Metadata):
    tune_params_keys: list[str]
    cache: dict[str, _Row]

    def trials(self) -> Iterator[Trial]:
        for key, row in self.cache.items():
            fields = row.model_extra or {}
            params = {name: fields.get(name, fields) for name in self.tune_params_keys}
            for name, value in params.items():
                if not isinstance(value, int | float | str):
                    raise ValueError(f"cache.{key}: the parameter {name!r} needs a number or text")
            cost_s = (row.compile_time + row.verification_time + row.benchmark_time) / 1e3
            # Before version 1.5, a failure's name stands in place of the objective, which need not be `time`.
            names = (value for value in (row.time, *fields.values()) if isinstance(value, str))
            error = row.error or next((name for name in names if name.endswith("Config")), "")
            if error:
                status = Status.build_failed if error == "CompilationFailedConfig" else Status.launch_failed
                if error != "InvalidConfig":
                    yield Trial(Config(params), status, message=error, cost_s=cost_s)
            elif isinstance(row.time, float):
                yield Trial(Config(params), Status.ok, tuple(row.times or [row.time]), cost_s=cost_s)
            else:
                raise ValueError(f"cache.{key}: 'time' must be a number of milliseconds, not {row.time!r}")


def read_recordings(path: str | Path, *, kernel: str = "") -> list[tuple[Subject, list[Trial]]]:
    """The subjects in a Kernel Tuner cache or a T4 file, gzipped or not, each with one trial per configuration.

    `kernel` replaces the kernel's name, by which a warm start finds the trials. The file's name stands in for a kernel
    or device that the file does not name.
    """
    path = Path(path)
    data = read_bytes(path)
    origin: Metadata
    try:
        document = _parse(data.decode("utf-8-sig"))
        if isinstance(document, dict) and "cache" in document:
            origin = cache = _Cache.model_validate(document)
            trials = _distinct(cache.trials())
        elif isinstance(document, dict) and "results" in document:
            t4 = T4.model_validate(document)
            origin, trials = t4.metadata, _distinct(t4.trials())
        else:
            raise ValueError("this is neither a Kernel Tuner cache (no 'cache' key) nor a T4 file (no 'results' key)")
    except ValidationError as error:
        first = error.errors()[0]
        raise InputError(f"{path}: {'.'.join(map(str, first['loc']))}: {first['msg']}") from None
    except UnicodeDecodeError:
        raise InputError(f"{path}: this is not UTF-8 text; save it as UTF-8, or name it .gz if it is gzipped") from None
    except json.JSONDecodeError as error:
        raise InputError(f"{path}, line {error.lineno}: this is not valid JSON: {error.msg}") from None
    except (ValueError, OverflowError, RecursionError) as error:
        raise InputError(f"{path}: {error}") from None
    return [(_subject(origin, kernel, path.name.split(".")[0], trials[0].config.params), trials)]


def read_bytes(path: Path) -> bytes:
    """A recording's content, decompressed if its name ends in `.gz`."""
    try:
        with gzip.open(path) if path.suffix.lower() == ".gz" else path.open("rb") as file:
            chunks: list[bytes] = []
            while chunk := file.read(1 << 20):
                chunks.append(chunk)
                if file.tell() > MAX_BYTES:
                    raise InputError(f"{path} holds more than the limit of {MAX_BYTES >> 20} MiB for a recording")
            return b"".join(chunks)
    except (OSError, EOFError, zlib.error) as error:
        raise InputError(f"cannot read {path}: {getattr(error, 'strerror', None) or error}") from None


def _parse(text: str) -> Any:
    text = text.rstrip()
    try:
        return json.loads(text)
    except json.JSONDecodeError as error:
        # Kernel Tuner appends a line per row and closes the braces last. A killed run leaves whole rows, then a part.
        if '"tune_params_keys"' not in text or "\n" in text[error.pos :]:
            raise
        try:
            return json.loads(text[: text.rfind("}") + 1] + "}}")
        except json.JSONDecodeError:
            raise error from None


def _distinct(trials: Iterable[Trial]) -> list[Trial]:
    """The last trial of each configuration, without the readings that no timer can give."""
    kept: dict[Config, Trial] = {}
    for trial in trials:
        samples = tuple(sample for sample in trial.samples_ms if 0 < sample < math.inf)
        if trial.ok and not samples:
            trial = replace(trial, status=Status.launch_failed, message="no valid time was recorded")
        cost_s = trial.cost_s if 0 < trial.cost_s < math.inf else 0.0
        kept[trial.config] = replace(trial, samples_ms=samples, cost_s=cost_s, strategy="imported")
    if not kept:
        raise ValueError("it holds no measurements")
    if len({frozenset(config.params) for config in kept}) > 1:
        raise ValueError("its configurations do not all have the same parameters")
    return list(kept.values())


def _subject(origin: Metadata, kernel: str, stem: str, params: Iterable[str]) -> Subject:
    kernel, device = kernel or origin.kernel_name or stem, origin.device_name or stem
    listed = origin.problem_size if isinstance(origin.problem_size, list) else [origin.problem_size]
    extents = tuple(extent for extent in listed if isinstance(extent, int))
    code = digest("recorded", kernel, sorted(params))
    launch = digest(code, device, listed)
    return Subject(
        id=digest(launch, sorted(origin.sizes.items())),
        launch=launch,
        code=code,
        label="_".join([kernel, *map(str, extents), *device.split()]),
        kernel=kernel,
        device=DeviceInfo(device),
        global_size=extents if len(extents) == len(listed) else (),
        sizes=origin.sizes,
    )
