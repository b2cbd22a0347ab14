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
from tunekit.formats.readings import SCORE, Metadata, Reading, Run, Sought, number_in
from tunekit.formats.t4 import T4
from tunekit.problem.keys import for_objective
from tunekit.problem.objective import Goal, Objective, compact
from tunekit.records import ERROR, TIME, Config, DeviceInfo, Status, Subject, Trial
from tunekit.source.text import digest

MAX_BYTES = 1 << 30
"""Of a recording, after decompression."""
_EMPTY = "it holds no measurements"


@dataclass(frozen=True)
class Recorded:
    """One subject of a file, filed under its objective, with one trial per configuration."""

    subject: Subject
    trials: list[Trial]
    """Their other numbers are in `Trial.observed`. One that was recorded with a score alone has no time."""
    units: Mapping[str, str]
    undirected: str
    """Its objective's name, if the file does not say whether more or less is better. It is then filed under time."""
    _numbers: Mapping[Config, Mapping[str, float]]

    @property
    def objective(self) -> Objective:
        """Of several, the first."""
        return Goal.parse(self.subject.objective).objectives[0]

    def numbers(self, config: Config) -> dict[str, float]:
        """Every finite number that was measured for a configuration, by name. One that failed has none.

        `time` is in milliseconds. The others, such as `GFLOP/s` or `energy`, are in the file's own units.
        """
        return dict(self._numbers[config])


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
    names = {name for reading in readings.values() for name in reading.measured}
    sought = [each for each in run.sought if each.name in names] or [Sought(TIME if TIME in names else SCORE)]
    objectives = [each.objective for each in sought if each.name in names]
    undirected = next((each.name for each in sought if each.objective is None and not run.goal), "")
    goal = run.goal or Goal.of([] if undirected else [str(objective) for objective in objectives])
    scoring = [each.name for each in sought]
    trials = [_scored(_trial(reading, scoring), reading.measured, goal) for reading in readings.values()]
    subject = for_objective(_subject(run.origin, kernel, stem, trials[0].config.params), str(goal))
    return Recorded(subject, trials, run.units, undirected, {config: r.measured for config, r in readings.items()})


def _plausible(reading: Reading) -> Reading:
    """With its numbers alone, and without the times that no timer can give."""
    trial = reading.trial
    found = {name: number_in(name, value) for name, value in reading.measured.items() if trial.ok}
    numbers = {name: number for name, number in found.items() if number is not None}
    samples = tuple(sample for sample in trial.samples_ms if 0 < sample < math.inf)
    cost_s = trial.cost_s if 0 < trial.cost_s < math.inf else 0.0
    trial = replace(trial, samples_ms=samples, cost_s=cost_s, strategy="imported")
    if numbers.get(TIME, 0) <= 0:
        numbers.pop(TIME, None)
        numbers |= {TIME: trial.time_ms} if trial.ok and samples else {}
    return Reading(trial, numbers)


def _trial(reading: Reading, objectives: Iterable[str]) -> Trial:
    """A row that was not timed counts as working only if it has the value of an objective."""
    trial, numbers = reading
    if trial.ok and not (trial.samples_ms or any(name in numbers for name in objectives if name != TIME)):
        return replace(trial, status=Status.launch_failed, message="no valid time was recorded")
    observed = {name: (value,) for name, value in numbers.items() if name not in (TIME, ERROR, *trial.config.params)}
    return (
        replace(trial, observed=observed, max_error=numbers.get(ERROR, 0.0)) if observed or ERROR in numbers else trial
    )


def _scored(trial: Trial, numbers: Mapping[str, float], goal: Goal) -> Trial:
    """So that it can guide a search for that goal, and be ranked by it in a report."""
    if goal.is_time or not trial.ok:
        return trial
    known = {ERROR: 0.0} | {compact(name): value for name, value in numbers.items()}
    if not all(objective.formula in known for objective in goal.objectives):
        return replace(trial, scores=())
    values = tuple(known[objective.formula] for objective in goal.objectives)
    return replace(trial, scores=(goal.objectives[0].score(values[0]),), values=values)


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
