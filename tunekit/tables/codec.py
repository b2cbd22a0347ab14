"""Records as JSON, in the one form that every kind of table stores. Fields at their defaults are left out."""

import json
import math
import re
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

from tunekit.errors import TableError
from tunekit.records import (
    Conclusion,
    Config,
    Details,
    DeviceInfo,
    Exclusion,
    Launch,
    Makeup,
    MetricValues,
    Recipe,
    Size,
    Status,
    Subject,
    Trial,
    Usage,
    Value,
    Varying,
    Winner,
)

VERSION = 1
"""Of the stored form of a new table. A table gets a later one once it holds what an older release would misread."""
GOALS_VERSION = 2
"""Of a table with a `Subject.objective`. Release 0.1 would serve that subject's winner as the one for time."""
DAMAGE = (ValueError, LookupError, TypeError, AttributeError, RecursionError)
"""What parsing and decoding raise for a row that no table wrote."""

Data = dict[str, Any]

dumps = json.JSONEncoder(separators=(",", ":"), check_circular=False, default=lambda number: number.item()).encode
"""JSON on one line of ASCII. NumPy's numbers are written as Python's."""

_TRIAL_EXTRAS = (
    "samples_ms",
    "message",
    "cost_s",
    "elapsed_s",
    "strategy",
    "stamp",
    "reference",
    "max_error",
    "source_digest",
    "bit_exact",
    "passes",
    "values",
)
_PLAIN_TEXT = re.compile(r"[\w .,+-]*", re.ASCII)
"""Text that every writer of JSON spells alike."""
_PLAIN_NUMBERS = 1e-3, 1e9
"""Between these magnitudes no writer of JSON uses an exponent."""
_SUBJECT_KEYS = ("id", "launch", "code", "label", "kernel", "operation")
_DEVICE_FIELDS = [name for name, field in DeviceInfo.__dataclass_fields__.items() if field.compare]
_DEVICE_TEXTS, _DEVICE_NUMBERS = (
    [name for name in _DEVICE_FIELDS if DeviceInfo.__annotations__[name] is kind] for kind in (str, int)
)


def check_version(path: Path, version: object) -> None:
    if not isinstance(version, int | float):
        raise TableError(f"{path} gives its table format as {version!r}; write it as a number, without quotes")
    if version not in (VERSION, GOALS_VERSION):
        raise TableError(
            f"{path} has table format {version!r}, and this tunekit reads formats up to {GOALS_VERSION}; "
            "upgrade tunekit to use this newer table, or name another one"
        )


def config_key(config: Config) -> str:
    """Equal exactly when the configurations are: in any order of parameters, and with 1, 1.0 and True alike."""
    params = [(n, v if isinstance(v, str) or v % 1 else int(v)) for n, v in sorted(config.params.items())]
    return dumps([config.local_size, params])


def config_patterns(config: Config) -> Iterator[re.Pattern[bytes]]:
    """What the JSON of any trial of this configuration holds, so that most others can be passed over unparsed."""
    local = config.local_size
    spellings = [("local_size", "null" if local is None else r"\[\s*" + r"\s*,\s*".join(map(str, local)) + r"\s*\]")]
    spellings += [(name, _spellings(value)) for name, value in config.params.items() if _PLAIN_TEXT.fullmatch(name)]
    for name, value in spellings:
        if value:
            yield re.compile(rf'"{re.escape(name)}"\s*:\s*(?:{value})\s*[,}}]'.encode())


def _spellings(value: Value) -> str:
    """A pattern for the values that equal this one; empty if they are too many to list."""
    if isinstance(value, str):
        return f'"{re.escape(value)}"' if _PLAIN_TEXT.fullmatch(value) else ""
    if value and not _PLAIN_NUMBERS[0] <= abs(value) <= _PLAIN_NUMBERS[1]:
        return ""
    if value % 1:
        return re.escape(dumps(value))
    return {0: "false|-?", 1: "true|"}.get(int(value), "") + rf"{int(value)}(?:\.0)?"


def _encode_config(config: Config) -> Data:
    return {"params": dict(config.params), "local_size": config.local_size}


def _decode_config(data: Mapping[str, Any]) -> Config:
    local = data["local_size"]
    return Config(dict(data["params"]), None if local is None else tuple(map(int, local)))


def encode_trial(trial: Trial) -> Data:
    data: Data = {**_encode_config(trial.config), "status": trial.status}
    data |= {name: value for name in _TRIAL_EXTRAS if (value := getattr(trial, name))}
    data |= {"observed": dict(trial.observed)} if trial.observed else {}
    data |= {} if trial.scores is None else {"scores": trial.scores}
    data |= {} if trial.meets_limits else {"meets_limits": False}
    if not math.isfinite(trial.max_error):  # JSON has no such numbers, and `float` reads their names.
        data["max_error"] = str(trial.max_error)
    return data


def _decode_times(samples: Any) -> tuple[float, ...]:
    times = tuple(map(float, samples))
    if not math.isfinite(sum(times)):
        raise ValueError("a time is not a finite number")
    return times


def decode_trial(data: Mapping[str, Any]) -> Trial:
    return Trial(
        _decode_config(data),
        Status(data["status"]),
        _decode_times(data.get("samples_ms", ())),
        data.get("message") or "",
        data.get("cost_s") or 0.0,
        data.get("elapsed_s") or 0.0,
        data.get("strategy") or "",
        data.get("stamp", ""),
        reference=data.get("reference", ""),
        max_error=float(data.get("max_error", 0.0)),
        source_digest=data.get("source_digest", ""),
        bit_exact=data.get("bit_exact", False),
        passes=tuple(map(int, data.get("passes", ()))),
        observed={name: tuple(map(float, samples)) for name, samples in data.get("observed", {}).items()},
        scores=tuple(map(float, data["scores"])) if "scores" in data else None,
        values=tuple(map(float, data.get("values", ()))),
        meets_limits=data.get("meets_limits", True),
    )


def encode_winner(winner: Winner) -> Data:
    return {
        "best": encode_trial(winner.best),
        "baseline": winner.baseline and encode_trial(winner.baseline),
        "finalists": [encode_trial(trial) for trial in winner.finalists],
        "padded": winner.padded,
        "wbsm": winner.wbsm,
        **({"failed_baseline": encode_trial(winner.failed_baseline)} if winner.failed_baseline else {}),
        **({"proven": True} if winner.proven else {}),
        **({"worth": dict(winner.worth)} if winner.worth else {}),
        **({"varying_scalars": sorted(winner.varying.scalars)} if winner.varying.scalars else {}),
        **({"varying_offset": True} if winner.varying.offset else {}),
        **({"cut_short": True} if winner.cut_short else {}),
        **({"details": details} if (details := _encode_details(winner.details)) else {}),
        **({"recipe": _encode_recipe(winner.recipe)} if winner.recipe else {}),
        **({"front": [encode_trial(trial) for trial in winner.front]} if winner.front else {}),
        **({"conclusion": winner.conclusion._asdict()} if winner.conclusion else {}),
    }


def decode_winner(data: Mapping[str, Any]) -> Winner:
    return Winner(
        decode_trial(data["best"]),
        data["baseline"] and decode_trial(data["baseline"]),
        tuple(map(decode_trial, data["finalists"])),
        data["padded"],
        data["wbsm"],
        decode_trial(failed) if (failed := data.get("failed_baseline")) else None,
        data.get("proven", False),
        dict(data.get("worth", {})),
        Varying(frozenset(data.get("varying_scalars", ())), data.get("varying_offset", False)),
        data.get("cut_short", False),
        recipe=_decode_recipe(recipe) if (recipe := data.get("recipe")) else None,
        details=_decode_details(data.get("details", {})),
        front=tuple(map(decode_trial, data.get("front", ()))),
        conclusion=Conclusion(ended["request"], int(ended["trials"])) if (ended := data.get("conclusion")) else None,
    )


def _encode_details(details: Details) -> Data:
    data = {
        "usage": details.usage and details.usage._asdict(),
        "ranges": dict(details.ranges),
        "exclusions": [exclusion._asdict() for exclusion in details.exclusions],
        "metrics": dict(details.metrics),
        "units": dict(details.units),
        "metric_values": [
            {**_encode_config(config), "time_ms": time_ms, "values": dict(values)}
            for config, time_ms, values in details.metric_values
        ],
    }
    return {name: value for name, value in data.items() if value}


def _decode_details(data: Mapping[str, Any]) -> Details:
    usage = data.get("usage")
    copy_rate = float(usage["copy_gb_per_s"]) if usage and usage["copy_gb_per_s"] else None
    return Details(
        Usage(int(usage["local_bytes"]), int(usage["private_bytes"]), copy_rate) if usage else None,
        {name: (float(low), float(high)) for name, (low, high) in data.get("ranges", {}).items()},
        tuple(
            Exclusion(each["name"], tuple(each["values"]), int(each["total"]), each["reason"], each["is_unexpected"])
            for each in data.get("exclusions", ())
        ),
        {name: str(text) for name, text in data.get("metrics", {}).items()},
        tuple(
            MetricValues(_decode_config(each), float(each["time_ms"]), {n: float(v) for n, v in each["values"].items()})
            for each in data.get("metric_values", ())
        ),
        {name: str(unit) for name, unit in data.get("units", {}).items()},
    )


def _encode_recipe(recipe: Recipe) -> Data:
    return {name: value for name in Recipe.__dataclass_fields__ if (value := getattr(recipe, name))} | {
        "makeup": recipe.makeup._asdict(),
        "files_digest": f"{recipe.files_digest:016x}",  # Other readers of JSON would round so large a number.
        "launches": [launch._asdict() for launch in recipe.launches],
    }


def _decode_recipe(data: Mapping[str, Any]) -> Recipe:
    makeup = Makeup(*(data["makeup"][name] for name in Makeup._fields))
    return Recipe(
        makeup._replace(parameters=tuple(makeup.parameters)),
        int(data["files_digest"], 16),
        tuple(map(_decode_launch, data["launches"])),
        tuple((int(position), int(nbytes)) for position, nbytes in data.get("local_bytes", ())),
        tuple((int(i), value if isinstance(value, int) else float(value)) for i, value in data.get("computed", ())),
        tuple((int(position), int(value)) for position, value in data.get("integers", ())),
        _size(data.get("offset")),
        data.get("text", ""),
        tuple(data.get("conditions", ())),
        data.get("declared_right", False),
        data.get("is_local_size_only", False),
        data.get("defines", ""),
        data.get("needs_sizes", False),
        data.get("launch_needs_sizes", False),
    )


def _decode_launch(data: Mapping[str, Any]) -> Launch:
    args, whole = tuple(map(int, data["args"])), tuple(map(int, data["global_size"]))
    return Launch(data["kernel"], args, whole, _size(data["local_size"]), _size(data["offset"]))


def _size(extents: Any) -> Size | None:
    return None if extents is None else tuple(map(int, extents))


def encode_subject(subject: Subject) -> Data:
    return {name: getattr(subject, name) for name in _SUBJECT_KEYS} | {
        "device": {name: getattr(subject.device, name) for name in _DEVICE_FIELDS},
        "global_size": subject.global_size,
        "sizes": dict(subject.sizes),
        **({"objective": subject.objective} if subject.objective else {}),
    }


def decode_subject(data: Mapping[str, Any]) -> Subject:
    device = {name: value for name, value in data["device"].items() if name in _DEVICE_FIELDS}
    device["max_work_item_sizes"] = tuple(map(int, device["max_work_item_sizes"]))
    device |= {name: int(device[name]) for name in _DEVICE_NUMBERS if name in device}
    texts = (*(data[name] for name in _SUBJECT_KEYS), *(device.get(name, "") for name in _DEVICE_TEXTS))
    if set(map(type, texts)) != {str}:
        raise TypeError("a name or a key is not text")
    return Subject(
        **{name: data[name] for name in _SUBJECT_KEYS},
        device=DeviceInfo(**device),
        global_size=tuple(map(int, data["global_size"])),
        sizes=dict(data["sizes"]),
        objective=str(data.get("objective", "")),
    )
