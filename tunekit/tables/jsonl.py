"""A table in a JSON Lines file, which grows until it is pruned: a header, then a line per subject, trial and winner."""

import json
import os
import re
import threading
import warnings
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any, BinaryIO, Unpack

from tunekit.errors import TableError, TunekitWarning
from tunekit.records import Config, Entry, Subject, Trial, Winner
from tunekit.tables import codec
from tunekit.tables.base import Batch, Table, Where
from tunekit.tables.disk import explained, replace_file, write_lock
from tunekit.tables.forks import between_forks
from tunekit.tables.memory import MemoryTable

_FORMAT = "tunekit-table"
_HEADER = codec.dumps({"format": _FORMAT, "version": codec.VERSION}).encode()
_CUT = b" <cut short>"
"""Closes a line that a killed writer left unfinished, so that readers can tell it from damage."""
_OWN_ROW = re.compile(rb'\{"id":"([ !#-\[\]-~]*)","(trial|winner)":')
"""How our own trial and winner lines start. They are filed by this, and parsed only when their subject is asked for."""
_HEADER_BYTES = 4096


def _parse(line: bytes) -> dict[str, Any]:
    try:
        return dict(json.loads(line))
    except codec.DAMAGE:
        return {}


def _id_of(line: bytes) -> str | None:
    if match := _OWN_ROW.match(line):
        return match[1].decode()
    row = _parse(line)
    found = row["subject"].get("id") if isinstance(row.get("subject"), dict) else row.get("id")
    return found if isinstance(found, str) else None


class JsonLinesTable(Table):
    """Appends under a lock, and before each answer reads only what has been appended since the last."""

    def __init__(self, path: str | os.PathLike[str]) -> None:
        self.path = Path(path).absolute()
        self._lock = threading.Lock()
        self._forget()
        with explained("read", self.path):
            if self.path.exists():
                with self.path.open("rb") as file:
                    self._check_header(file.readline(_HEADER_BYTES))

    @classmethod
    def recognises(cls, path: Path) -> bool:
        """Whether the file starts as a JSON Lines table of any version does."""
        with path.open("rb") as file:
            return _parse(file.readline(_HEADER_BYTES)).get("format") == _FORMAT

    def store(self, subject: Subject, trials: Sequence[Trial] = (), winner: Winner | None = None) -> None:
        self.store_all([Batch(subject, trials, winner)])

    def store_all(self, batches: Iterable[Batch]) -> None:
        batches = list(batches)  # The caller's code must not run under the locks.
        with between_forks(), self._lock:
            if not self._lines:
                self._refresh()  # The long first read keeps no other writer waiting.
            with write_lock(self.path), self.path.open("a+b") as file:
                start = self._line_ending(self._read(file))
                file.write(start + "".join(f"{codec.dumps(row)}\n" for row in self._rows(batches)).encode())

    def remove(self, subjects: Iterable[Subject]) -> None:
        """The other lines stay as they are, so that version control shows only what has gone."""
        gone = {subject.id for subject in subjects}
        with between_forks(), self._lock:
            if gone and self.path.exists():
                with write_lock(self.path), self.path.open("rb") as file:
                    self._read(file)  # It refuses a file that has become another's.
                    file.seek(0)
                    kept = b"".join(line for line in file if _id_of(line) not in gone)
                    file.close()  # Windows replaces no file that is open.
                    replace_file(self.path, kept.decode(errors="replace"))
                    self._forget()

    def trials(self, subject: Subject) -> list[Trial]:
        return list({trial.config: trial for trial in self._decoded(self._lines_of(subject))}.values())

    def trial(self, subject: Subject, config: Config) -> Trial | None:
        lines = self._lines_of(subject)
        for pattern in codec.config_patterns(config):
            lines = [numbered for numbered in lines if pattern.search(numbered[1])]
        return next((trial for trial in self._decoded(reversed(lines)) if trial.config == config), None)

    def entries(self, **where: Unpack[Where]) -> list[Entry]:
        with between_forks(), self._lock:
            self._refresh()
            for entry in self._index.entries(**where) if self._winner_lines else ():
                self._read_winner(entry.subject)
            return self._index.entries(**where)

    def _read_winner(self, subject: Subject) -> None:
        """The latest that is sound."""
        for number, line in reversed(self._winner_lines.pop(subject.id, [])):
            try:
                self._index.store(subject, winner=codec.decode_winner(json.loads(line)["winner"]))
                return
            except codec.DAMAGE:
                self._skip(number, line)

    def _lines_of(self, subject: Subject) -> list[tuple[int, bytes]]:
        with between_forks(), self._lock:
            self._refresh()
            return list(self._trial_lines.get(subject.id, ()))

    def _decoded(self, lines: Iterable[tuple[int, bytes]]) -> Iterator[Trial]:
        for number, line in lines:
            try:
                yield codec.decode_trial(json.loads(line)["trial"])
            except codec.DAMAGE:
                self._skip(number, line)

    def _forget(self) -> None:
        self._index = MemoryTable()
        self._subjects: dict[str, Subject] = {}
        self._trial_lines: dict[str, list[tuple[int, bytes]]] = {}
        self._winner_lines: dict[str, list[tuple[int, bytes]]] = {}
        """Those that have not been read yet."""
        self._offset = self._lines = self._inode = 0
        self._admits_goals = False
        self._last = b""
        """The line that ends at `_offset`. If the file no longer has it there, someone has rewritten the file."""

    def _refresh(self) -> None:
        with explained("read", self.path):
            try:
                with self.path.open("rb") as file:
                    self._read(file)
            except FileNotFoundError:
                self._forget()

    def _read(self, file: BinaryIO) -> bytes:
        """Take in the new lines, and return the last if it has no line end."""
        inode = os.fstat(file.fileno()).st_ino
        file.seek(self._offset - len(self._last))
        if inode != self._inode or file.read(len(self._last)) != self._last:
            self._forget()
            self._inode = inode
            file.seek(0)
        for line in file:
            ended = line.endswith(b"\n")
            if not self._lines:
                self._check_header(line)
            elif ended or _parse(line):
                self._take(self._lines + 1, line)
            if not ended:
                return line
            self._offset, self._lines, self._last = self._offset + len(line), self._lines + 1, line
        return b""

    def _check_header(self, line: bytes) -> None:
        if _HEADER.startswith(line):  # Empty, or cut short.
            return
        header = _parse(line)
        if header.get("format") != _FORMAT:
            raise TableError(f"{self.path}, line 1: this is not a tunekit table in JSON Lines; name another file")
        self._take_version(header)

    def _take_version(self, header: codec.Data) -> None:
        codec.check_version(self.path, header.get("version"))
        self._admits_goals |= header["version"] == codec.GOALS_VERSION

    def _take(self, number: int, line: bytes) -> None:
        if match := _OWN_ROW.match(line):
            lines = self._trial_lines if match[2] == b"trial" else self._winner_lines
            if lines is self._trial_lines or match[1].decode() in self._subjects:
                lines.setdefault(match[1].decode(), []).append((number, line))
                return
        row = _parse(line)
        try:
            if "subject" in row:
                subject = codec.decode_subject(row["subject"])
                self._index.store(subject)
                self._subjects[subject.id] = subject
            elif "trial" in row:
                self._trial_lines.setdefault(row["id"], []).append((number, line))
            elif row.get("format") == _FORMAT:  # The version has risen, or files were joined end to end.
                self._take_version(row)
            else:
                self._index.store(self._subjects[row["id"]], winner=codec.decode_winner(row["winner"]))
                self._winner_lines.pop(row["id"], None)
        except codec.DAMAGE:
            self._skip(number, line)

    def _skip(self, number: int, line: bytes) -> None:
        if line.strip() and not line.rstrip().endswith(_CUT):
            warnings.warn(f"{self.path}, line {number} is damaged and was skipped", TunekitWarning, stacklevel=2)

    def _line_ending(self, unfinished: bytes) -> bytes:
        """What must follow the file's last bytes before a new row can start."""
        if not self._lines:
            return (_HEADER[len(unfinished) :] if _HEADER.startswith(unfinished) else b"") + b"\n"
        if not unfinished:
            return b""
        return b"\n" if _parse(unfinished) else _CUT + b"\n"

    def _rows(self, batches: Iterable[Batch]) -> Iterator[codec.Data]:
        written: dict[str, Subject] = {}
        admits_goals = self._admits_goals
        for subject, trials, winner in batches:
            if subject.objective and not admits_goals:
                admits_goals = True
                yield {"format": _FORMAT, "version": codec.GOALS_VERSION}
            if written.get(subject.id, self._subjects.get(subject.id)) != subject:
                written[subject.id] = subject
                yield {"subject": codec.encode_subject(subject)}
            for trial in trials:
                yield {"id": subject.id, "trial": codec.encode_trial(trial)}
            if winner:
                yield {"id": subject.id, "winner": codec.encode_winner(winner)}
