"""A table's contents for people and for scripts."""

import re
from collections.abc import Iterable, Sequence
from dataclasses import replace
from enum import StrEnum
from itertools import chain, repeat
from typing import Any

from tunekit.errors import InputError
from tunekit.problem.objective import Goal
from tunekit.records import TIME, UNTIMED_MS, Entry, Subject, Trial, Value, Winner
from tunekit.tables import codec
from tunekit.tables.base import Table
from tunekit.tables.goals import named
from tunekit.tables.readings import has_ratio, samples_of, time_of, value_of
from tunekit.tables.verdicts import is_checked_only, standing

_ID_CHARACTERS = 8
_MESSAGE_CHARACTERS = 100


class EntryState(StrEnum):
    """How far an entry has got."""

    tuned = "tuned"
    refuted = "refuted"
    checked_only = "checked only"
    unfinished = "unfinished"


def state_of(table: Table, entry: Entry) -> EntryState:
    if entry.winner:
        return EntryState.tuned if standing(table, entry).winner else EntryState.refuted
    return EntryState.checked_only if is_checked_only(table, entry) else EntryState.unfinished


def select(entries: Iterable[Entry], problem: str | None, device: str | None) -> list[Entry]:
    """Those with this kernel or label, or else an id that starts so, on devices whose names hold `device`."""
    found = [entry for entry in entries if (device or "").lower() in entry.subject.device.name.lower()]
    if problem:
        exact = [
            entry for entry in found if problem in (entry.subject.kernel, entry.subject.title, entry.subject.label)
        ]
        found = exact or [entry for entry in found if entry.subject.id.startswith(problem)]
    if not found and (problem or device):
        asked = " on ".join(repr(word) for word in (problem, device) if word)
        raise InputError(f"nothing in the table matches {asked}; 'tunekit table show' lists what it holds")
    return found


def of_size(entries: Iterable[Entry], texts: Sequence[str]) -> list[Entry]:
    """Each text gives some named sizes, as in `m=64,n=32`, or all of an entry's in their order, as in `64x32`."""
    found = [entry for entry in entries if all(_has_size(entry.subject, text) for text in texts)]
    if texts and not found:
        raise InputError(f"no such entry has the size {','.join(texts)}; 'tunekit table show' lists their sizes")
    return found


def _has_size(subject: Subject, text: str) -> bool:
    if "=" in text:
        pairs = [part.partition("=") for part in text.split(",") if part.strip()]
        return all(_is_value(word, subject.sizes.get(name.strip())) for name, _, word in pairs)
    words, values = re.split("[xX×]", text), list(subject.sizes.values() or subject.global_size)
    return len(words) == len(values) and all(map(_is_value, words, values))


def _is_value(word: str, value: Value | None) -> bool:
    try:
        return float(word) == value or word.strip() == value
    except ValueError:
        return value is not None and word.strip().lower() == str(value).lower()


def of_goal(entries: Sequence[Entry], goal: str) -> list[Entry]:
    if not (found := [entry for entry in entries if entry.subject.objective == goal]):
        raise InputError(f"nothing in the table is for {named(goal)}; 'tunekit table show' lists what it holds")
    return found


def entry_data(table: Table, entry: Entry) -> dict[str, Any]:
    """A refuted winner has a key of its own, so that a script which reads `best` cannot serve it."""
    state = state_of(table, entry)
    winner, refuted = (None, entry.winner) if state is EntryState.refuted else (entry.winner, None)
    return codec.encode_subject(entry.subject) | {
        "objective": entry.subject.objective or TIME,
        "state": state,
        "refuted": refuted and trial_data(refuted.best),
        "best": winner and trial_data(winner.best),
        "baseline": winner and winner.baseline and trial_data(winner.baseline),
        "failed_baseline": winner and winner.failed_baseline and trial_data(winner.failed_baseline),
        "speedup": _speedup(winner),
        "front": [trial_data(trial) for trial in winner.front] if winner else [],
        "units": dict(winner.details.units) if winner else {},
        "padded": winner and winner.padded,
        "wbsm": winner and winner.wbsm,
    }


def trial_data(trial: Trial) -> dict[str, Any]:
    defaults = {"samples_ms": (), "message": "", "reference": "", "max_error": 0.0}
    return defaults | codec.encode_trial(_as_measured(trial)) | {"time_ms": time_of(trial)}


def entries_text(table: Table, entries: Iterable[Entry]) -> str:
    rows = [("id", "kernel", "device", "sizes", "objective", "value", "time ms", "speed-up", "max error", "winner")]
    cells = ((*subject_cells(e.subject), *goal_cells(table, e), *outcome_cells(table, e)) for e in entries)
    return columns([*rows, *cells])


def goal_cells(table: Table, entry: Entry) -> tuple[str, str]:
    """Its goal, and its winner's values beside the baseline's. Both are empty for the least time with warm caches."""
    goal, winner = entry.subject.objective, entry.winner
    if not (winner and winner.best.values and standing(table, entry).winner):
        return goal, ""
    units = [winner.details.units.get(objective.formula, "") for objective in Goal.parse(goal).objectives]
    was = f" (baseline {_values_text(winner.baseline)})" if winner.baseline and winner.baseline.values else ""
    front = f", {len(winner.front)} on the front" * bool(winner.front)
    return goal, _values_text(winner.best, units) + was + front


def subject_cells(subject: Subject) -> tuple[str, str, str, str]:
    """Its id, kernel, device and sizes."""
    sizes = ",".join(f"{name}={value}" for name, value in subject.sizes.items())
    short_id = subject.id if subject.id == subject.label else subject.id[:_ID_CHARACTERS]
    return short_id, subject.title, subject.device.name, sizes or "×".join(map(str, subject.global_size))


def outcome_cells(table: Table, entry: Entry) -> tuple[str, str, str, str]:
    """Its winner's time, speed-up, largest error and configuration."""
    state = state_of(table, entry)
    winner = entry.winner if state is EntryState.tuned else None
    speedup = _speedup(winner)
    return (
        _time_text(winner.best) if winner else "",
        f"{speedup:.2f}×" if speedup else "",
        _error_text(winner.best) if winner else "",
        _winner_text(entry.winner, state),
    )


def trials_text(trials: Iterable[Trial]) -> str:
    """The best first, then those outside the limits, and failures last."""
    rows = [("value", "time ms", "samples", "status", "max error", "configuration", "message")]
    for trial in sorted(trials, key=lambda trial: (not trial.ok, not trial.meets_limits, trial.score, trial.time_ms)):
        message = trial.message.strip().partition("\n")[0][:_MESSAGE_CHARACTERS]
        figures = _values_text(trial), _time_text(trial), str(len(_as_measured(trial).samples_ms or samples_of(trial)))
        status = trial.status if trial.meets_limits else "outside limits"
        rows.append((*figures, status, _error_text(trial), str(trial.config), message))
    return columns(rows)


def _as_measured(trial: Trial) -> Trial:
    return replace(trial, samples_ms=()) if trial.time_ms == UNTIMED_MS else trial


def _winner_text(winner: Winner | None, state: EntryState) -> str:
    if winner is None:
        return state if state is EntryState.checked_only else "none yet"
    if state is EntryState.refuted:
        return f"refuted: {winner.best.config}"
    wbsm = f" wbsm={winner.wbsm}" if winner.wbsm else ""
    failed = f" (baseline: {winner.failed_baseline.status})" if winner.failed_baseline else ""
    return f"{winner.best.config}{wbsm}{failed}"


def _values_text(trial: Trial, units: Sequence[str] = ()) -> str:
    pairs = zip(trial.values, chain(units, repeat("")), strict=False)
    return ", ".join(f"{value:.4g} {unit}".strip() for value, unit in pairs)


def _error_text(trial: Trial) -> str:
    return f"{trial.max_error:.2g}" if trial.max_error else ""


def _time_text(trial: Trial) -> str:
    return f"{time:.4g}" if (time := time_of(trial)) else ""


def _speedup(winner: Winner | None) -> float | None:
    """For another objective than time, the gain in that."""
    if winner and winner.baseline and has_ratio(winner.best) and has_ratio(winner.baseline):
        return value_of(winner.baseline) / value_of(winner.best)
    return None


def columns(rows: Sequence[Sequence[str]]) -> str:
    """Plain aligned lines, which stay quick for 100,000 rows and suit grep. Empty columns are left out."""
    columns = [[_printable(cell) for cell in column] for column in zip(*rows, strict=True) if any(column[1:])]
    widths = [max(map(len, column)) for column in columns]
    return "\n".join("  ".join(map(str.ljust, row, widths)).rstrip() for row in zip(*columns, strict=True))


def _printable(text: str) -> str:
    return text if text.isprintable() else ascii(text)[1:-1]
