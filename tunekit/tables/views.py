"""A table's contents for people and for scripts."""

import math
from collections.abc import Iterable, Sequence
from typing import Any

from tunekit.errors import InputError
from tunekit.records import Entry, Trial
from tunekit.tables import codec

_ID_CHARACTERS = 8


def select(entries: Iterable[Entry], problem: str | None, device: str | None) -> list[Entry]:
    """Those with this kernel or label, or else an id that starts so, on devices whose names hold `device`."""
    found = [entry for entry in entries if (device or "").lower() in entry.subject.device.name.lower()]
    if problem:
        named = [
            entry for entry in found if problem in (entry.subject.kernel, entry.subject.title, entry.subject.label)
        ]
        found = named or [entry for entry in found if entry.subject.id.startswith(problem)]
    if not found and (problem or device):
        asked = " on ".join(repr(word) for word in (problem, device) if word)
        raise InputError(f"nothing in the table matches {asked}; 'tunekit table show' lists what it holds")
    return found


def entry_data(entry: Entry) -> dict[str, Any]:
    winner = entry.winner
    return codec.encode_subject(entry.subject) | {
        "best": winner and trial_data(winner.best),
        "baseline": winner and winner.baseline and trial_data(winner.baseline),
        "speedup": _speedup(entry),
        "padded": winner and winner.padded,
        "wbsm": winner and winner.wbsm,
    }


def trial_data(trial: Trial) -> dict[str, Any]:
    return {"samples_ms": (), "message": ""} | codec.encode_trial(trial) | {"time_ms": _time(trial)}


def entries_text(entries: Iterable[Entry]) -> str:
    rows = [("id", "kernel", "device", "sizes", "time ms", "speed-up", "winner")]
    for entry in entries:
        subject, winner, speedup = entry.subject, entry.winner, _speedup(entry)
        sizes = ",".join(f"{name}={value}" for name, value in subject.sizes.items())
        wbsm = f" wbsm={winner.wbsm}" if winner and winner.wbsm else ""
        rows.append(
            (
                subject.id if subject.id == subject.label else subject.id[:_ID_CHARACTERS],
                subject.title,
                subject.device.name,
                sizes or "×".join(map(str, subject.global_size)),
                _time_text(winner.best) if winner else "",
                f"{speedup:.2f}×" if speedup else "",
                f"{winner.best.config}{wbsm}" if winner else "none yet",
            )
        )
    return _columns(rows)


def trials_text(trials: Iterable[Trial]) -> str:
    """Fastest first, and failures last."""
    rows = [("time ms", "samples", "status", "configuration", "message")]
    for trial in sorted(trials, key=lambda trial: trial.time_ms):
        message = trial.message.strip().partition("\n")[0][:100]
        rows.append((_time_text(trial), str(len(trial.samples_ms)), trial.status, str(trial.config), message))
    return _columns(rows)


def _time(trial: Trial) -> float | None:
    return time if math.isfinite(time := trial.time_ms) else None


def _time_text(trial: Trial) -> str:
    return f"{time:.4g}" if (time := _time(trial)) else ""


def _speedup(entry: Entry) -> float | None:
    if entry.winner is None or entry.winner.baseline is None:
        return None
    before, after = _time(entry.winner.baseline), _time(entry.winner.best)
    return before / after if before and after else None


def _columns(rows: Sequence[Sequence[str]]) -> str:
    """Plain aligned lines, which stay quick for 100,000 rows and suit grep. Empty columns are left out."""
    columns = [[_printable(cell) for cell in column] for column in zip(*rows, strict=True) if any(column[1:])]
    widths = [max(map(len, column)) for column in columns]
    return "\n".join("  ".join(map(str.ljust, row, widths)).rstrip() for row in zip(*columns, strict=True))


def _printable(text: str) -> str:
    return text if text.isprintable() else ascii(text)[1:-1]
