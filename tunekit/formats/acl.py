"""The tuning file of Arm Compute Library: an optional header, then `key;x;y;z` or `key;x;y;z;wbsm` per kernel."""

import csv
import re
import warnings
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

from tunekit.errors import InputError, TunekitWarning
from tunekit.files import read_text
from tunekit.records import Config, Size, Status, Trial, Winner

MAX_BYTES = 256 << 20

_INTEGER = re.compile(r"([+-]?[0-9]{1,9})(?:[.,]0{1,2})?")  # A spreadsheet may show 4 as 4.00. 1.000 may be a thousand.
_UNWRITABLE = re.compile(r'[;"\x00-\x1f\xa0\ufeff\ud800-\udfff]|^\s|\s$|^$')
_TOTAL = re.compile(r"(?:grand |sub-?)?(?:totals?|sum):?", re.IGNORECASE)
_ARMS_KEY = re.compile(r".*_MP[0-9]+")
_FORMULA = re.compile(r"(?:^|,)\s*[=+\-@]")


class Row(NamedTuple):
    local_size: Size | None
    """Always three extents, as the file does not say how many are in use. None is the driver's choice."""
    wbsm: int | None = None


@dataclass
class AclFile:
    rows: dict[str, Row] = field(default_factory=dict)
    header: str = ""
    """`lws`, `lws wbsm`, or empty as before v21.02."""


def row_of(winner: Winner) -> Row:
    local = winner.best.config.local_size
    return Row(local and (*local, 1, 1)[:3], winner.wbsm)


def as_winner(row: Row) -> Winner:
    return Winner(Trial(Config({}, row.local_size), Status.ok), wbsm=row.wbsm)


def obstacle(key: str, config: Config) -> str | None:
    """Why a file cannot hold this configuration under this key, if it cannot. It has no way to escape anything."""
    if config.params:
        return f"Arm's file holds local sizes only, not parameters such as {next(iter(config.params))}"
    if _UNWRITABLE.search(key):
        return "a key in Arm's file cannot be empty, hold ';', '\"' or a control character, or start or end in a space"
    if _FORMULA.search(key):
        return "a spreadsheet would take its key for a formula"
    if _TOTAL.fullmatch(key):
        return "its key would be taken for a spreadsheet's row of totals"
    return None


def read_acl(path: Path) -> AclFile:
    """Any generation of the file. Of two rows with one key the first counts, as in Arm's library."""
    found = AclFile()
    lines = read_text(path, MAX_BYTES).replace("\xa0", " ").split("\n")
    for number, line in enumerate(lines, 1):
        try:
            cells = _cells(line)
            words = " ".join(cells).lower().split()
            if not (found.rows or found.header) and words in (["lws"], ["lws", "wbsm"]):
                found.header = " ".join(words)
            elif cells and _is_total(cells, found.rows):
                warnings.warn(f"{path}, line {number} is a row of totals and was skipped", TunekitWarning, stacklevel=2)
            elif cells and (number, cells) != (1, ["sep="]):  # `sep=;` tells Excel the separator.
                width = 5 if "wbsm" in found.header else 4
                if number == len(lines) and len(cells) < width and (found.rows or found.header):
                    warnings.warn(f"{path}, line {number} is cut short and was skipped", TunekitWarning, stacklevel=2)
                else:
                    found.rows.setdefault(cells[0], _row(cells, width))
        except (ValueError, csv.Error) as error:
            raise InputError(f"{path}, line {number}: {line[:80]!r} is not a row of Arm's table: {error}") from None
    return found


def _cells(line: str) -> list[str]:
    split = next(csv.reader([line], delimiter=";", skipinitialspace=True)) if '"' in line else line.split(";")
    cells = [cell.strip() for cell in split]
    while cells and not cells[-1]:
        cells.pop()
    return cells


def _is_total(cells: list[str], above: dict[str, Row]) -> bool:
    """By its name; or in any language, as the one row with no key of Arm's, and with the sums of the others' sizes."""
    if _TOTAL.fullmatch(cells[0]):
        return True
    if _ARMS_KEY.fullmatch(cells[0]) or not all(map(_ARMS_KEY.fullmatch, above)):
        return False
    sizes = [row.local_size for row in above.values() if row.local_size]
    sums = [sum(extents) for extents in zip(*sizes, strict=True)]
    return len(sizes) > 1 and [(match := _INTEGER.fullmatch(text)) and int(match[1]) for text in cells[1:4]] == sums


def _row(cells: list[str], width: int) -> Row:
    key, *fields = cells
    if len(cells) == 5 and width == 4:
        raise ValueError("a fifth field needs 'lws wbsm' as the file's first line")
    if len(cells) != width or not key or ";" in key:
        raise ValueError(f"write key;x;y;z{';wbsm' * (width == 5)}, with semicolons between the fields")
    numbers = []
    for text in fields:
        if not (match := _INTEGER.fullmatch(text)):
            raise ValueError(f"{text[:40]!r} is not a whole number")
        numbers.append(int(match[1]))
    local = tuple(numbers[:3])
    if any(local) and min(local) < 1:
        raise ValueError("x, y and z must each be at least 1, or all be 0 for the driver's choice")
    return Row(local if any(local) else None, numbers[3] if width == 5 else None)


def format_acl(file: AclFile) -> str:
    """The text, without a header unless it had or needs one: only that form loads in every release."""
    header = "lws wbsm" if any(row.wbsm is not None for row in file.rows.values()) else file.header
    if not header and re.search("lws|wbsm", next(iter(file.rows), "")):
        header = "lws"  # Arm's library would take that first row for the header.
    lines = [header] if header else []
    for key, (local, wbsm) in file.rows.items():
        numbers = [*(local or (0, 0, 0)), *([wbsm or 0] if "wbsm" in header else [])]
        lines.append(";".join([key, *map(str, numbers)]))
    return "".join(f"{line}\n" for line in lines)
