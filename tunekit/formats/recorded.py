"""Reads the results that other tuners recorded: Kernel Tuner caches, KTT's results and T4 files."""

import gzip
import json
import math
import zlib
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from pydantic import ValidationError

from tunekit.errors import InputError
from tunekit.formats.kernel_tuner import Cache, parse_unfinished
from tunekit.formats.ktt import Ktt, parse_xml
from tunekit.formats.readings import TIME, Metadata, Objective, Reading, Run, is_number
from tunekit.formats.t4 import T4
from tunekit.records import Config, DeviceInfo, Status, Subject, Trial
from tunekit.source.text import digest

MAX_BYTES = 1 << 30
"""Of a recording, after decompression."""
_EMPTY = "it holds no measurements"


@dataclass(frozen=True)
class Recorded:
    """One subject of a file, with one trial per configuration."""

    subject: Subject
    trials: list[Trial]
    objective: Objective
    """Of several, the first."""
    _measured: Mapping[Config, Mapping[str, Any]]

    def numbers(self, config: Config) -> dict[str, float]:
        """Every finite number that was measured for a configuration, by name. One that failed has none.

        `time` is in milliseconds. The others, such as `GFLOP/s` or `energy`, are in the file's own units.
        """
        return {name: float(value) for name, value in self._measured[config].items() if is_number(value)}


def read_recordings(path: str | Path, *, kernel: str = "") -> list[tuple[Subject, list[Trial]]]:
    """What a table can hold of `read_recorded`."""
    return [(each.subject, each.trials) for each in read_recorded(path, kernel=kernel)]


def read_recorded(path: str | Path, *, kernel: str = "") -> list[Recorded]:
    """The subjects in a Kernel Tuner cache, a KTT result file or a T4 file, gzipped or not.

    `kernel` replaces the kernel's name, by which a warm start finds the trials. The file's name stands in for a kernel
    or device that the file does not name.
    """
    path = Path(path)
    data, stem = read_bytes(path), path.name.split(".")[0]
    try:
        text = data.decode("utf-8-sig").rstrip()
        runs = _runs(parse_xml(text) if path.name.lower().endswith((".xml", ".xml.gz")) else _parse(text), stem)
        if not runs:
            raise ValueError(_EMPTY)
        return [_recorded(run, kernel, stem) for run in runs]
    except ValidationError as error:
        first = error.errors()[0]
        reason = first["msg"].removeprefix("Value error, ")
        raise InputError(f"{path}: {'.'.join(map(str, first['loc']))}: {reason}") from None
    except UnicodeDecodeError:
        raise InputError(f"{path}: this is not UTF-8 text; save it as UTF-8, or name it .gz if it is gzipped") from None
    except json.JSONDecodeError as error:
        raise InputError(f"{path}, line {error.lineno}: this is not valid JSON: {error.msg}") from None
    except (ValueError, OverflowError, RecursionError) as error:
        raise InputError(f"{path}: {error}") from None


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
    try:
        return json.loads(text)
    except json.JSONDecodeError as error:
        return parse_unfinished(text, error)


def _runs(document: Any, stem: str) -> list[Run]:
    keys = document if isinstance(document, dict) else ()
    if "cache" in keys:
        return Cache.model_validate(document).runs()
    if "results" in keys:
        return T4.model_validate(document).runs()
    if "Results" in keys:
        return Ktt.model_validate(document).runs(stem)
    raise ValueError(
        "this is neither a Kernel Tuner cache (no 'cache' key), a T4 file (no 'results' key) nor KTT's results "
        "(no 'Results' key)"
    )


def _recorded(run: Run, kernel: str, stem: str) -> Recorded:
    """The last reading of each configuration counts."""
    readings = {reading.trial.config: _plausible(reading) for reading in run.readings}
    if not readings:
        raise ValueError(_EMPTY)
    if len({frozenset(config.params) for config in readings}) > 1:
        raise ValueError("its configurations do not all have the same parameters")
    trials = [trial for trial, _ in readings.values()]
    subject = _subject(run.origin, kernel, stem, trials[0].config.params)
    return Recorded(subject, trials, run.objective, {config: each.measured for config, each in readings.items()})


def _plausible(reading: Reading) -> Reading:
    """Without the times that no timer can give. A row that worked but was not timed keeps its other numbers."""
    trial, measured = reading.trial, dict(reading.measured) if reading.trial.ok else {}
    samples = tuple(sample for sample in trial.samples_ms if 0 < sample < math.inf)
    cost_s = trial.cost_s if 0 < trial.cost_s < math.inf else 0.0
    trial = replace(trial, samples_ms=samples, cost_s=cost_s, strategy="imported")
    if trial.ok and not samples:
        trial = replace(trial, status=Status.launch_failed, message="no valid time was recorded")
    if not (is_number(measured.get(TIME)) and measured[TIME] > 0):
        measured[TIME] = trial.time_ms
    return Reading(trial, measured)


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
