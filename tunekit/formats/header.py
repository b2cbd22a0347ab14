"""Winners as a C header with look-up functions, for applications that do not run Python."""

import re
from collections.abc import Iterable
from importlib.resources import files
from string import Template

from tunekit.records import Entry, Size, Subject, Winner


def format_header(entries: Iterable[Entry]) -> str:
    """C99 that is also C++. Where a look-up matches several winners, it finds the last one given."""
    winners = [(entry.subject, entry.winner) for entry in entries if entry.winner][::-1]
    # Both orders are those of `strcmp`, and stable, so the newest of equals comes first.
    ordered = sorted(range(len(winners)), key=lambda age: _key(winners[age][0]))
    labelled = sorted(range(len(winners)), key=lambda row: (_bytes(winners[ordered[row]][0].label), ordered[row]))
    return Template(files(__package__).joinpath("header.h").read_text("utf-8")).substitute(
        count=len(winners),
        rows="".join(f"    {_row(*winners[age])},\n" for age in ordered),
        labelled="".join(f"    {row},\n" for row in labelled),
    )


def _key(subject: Subject) -> tuple[bytes, bytes, Size]:
    return _bytes(subject.kernel), _bytes(subject.device.name), _extents(subject.global_size)


def _extents(size: Size) -> Size:
    return (*map(int, size), 1, 1, 1)[:3]


def _bytes(text: str) -> bytes:
    return text.encode(errors="backslashreplace")


def _string(text: str) -> str:
    """A literal that no text can break out of. `?` is escaped because of trigraphs."""
    escaped = re.sub(rb'[^ -~]|["\\?]', lambda match: b"\\%03o" % match[0][0], _bytes(text))
    return '"' + escaped.decode() + '"'


def _row(subject: Subject, winner: Winner) -> str:
    config = winner.best.config
    sizes = ",".join(f"{name}={value}" for name, value in subject.sizes.items())
    defines = "".join(f"#define {n} {int(v) if isinstance(v, bool) else v}\n" for n, v in config.params.items())
    texts = subject.kernel, subject.device.name, subject.device.driver, subject.label, sizes, defines
    local = _extents(config.local_size) if config.local_size else (0, 0, 0)
    ranges = [f"{{{x}u, {y}u, {z}u}}" for x, y, z in (_extents(subject.global_size), local)]
    return f"{{{', '.join([*map(_string, texts), *ranges])}, {winner.padded:d}, {winner.wbsm or 0:d}}}"
