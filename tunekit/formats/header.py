"""Winners as a C header with look-up functions, for applications that do not run Python."""

import math
import re
import sys
from collections.abc import Iterable, Iterator, Sequence
from importlib.resources import files
from string import Template

from tunekit.records import Config, DeviceInfo, Entry, Launch, Makeup, Recipe, Size, Status, Subject, Trial, Winner

_LONGEST_LITERAL = 4000
"""Bytes. C99 promises no more than 4,095 in one string."""
_LONG_LONG = 1 << 64
_NO_RECIPE = Recipe(Makeup("", "", (), False, "", ""), 0, ())
_SPARE = Subject("", "", "", "", "", DeviceInfo("")), Winner(Trial(Config(), Status.ok))


def format_header(entries: Iterable[Entry]) -> str:
    """C99 that is also C++. Where a look-up matches several winners, it finds the last one given."""
    # Both orders are those of `strcmp`, and stable, so the newest of equals comes first.
    winners = [(entry.subject, entry.winner) for entry in entries if entry.winner][::-1]
    ordered = sorted(range(len(winners)), key=lambda age: _key(winners[age][0]))
    plain = (row for row, age in enumerate(ordered) if not winners[age][1].best.config.rewrites)
    labelled = sorted(plain, key=lambda row: (_bytes(winners[ordered[row]][0].label), ordered[row]))
    arrays = _Arrays()
    rows = [_row(*pair, arrays) for pair in (*(winners[age] for age in ordered), _SPARE)]
    return Template(files(__package__).joinpath("header.h").read_text("utf-8")).substitute(
        count=len(winners),
        parts=arrays.definitions(),
        rows="".join(f"    {row},\n" for row in rows),
        labelled="".join(f"    {row},\n" for row in labelled),
    )


def count_hidden(entries: Iterable[Entry]) -> int:
    """How many winners no query can tell from a newer one."""
    keys = [_query(entry.subject, entry.winner) for entry in entries if entry.winner and entry.subject.kernel]
    return len(keys) - len(set(keys))


class _Arrays:
    """The arrays that rows point to. Equal ones are written once, as many sizes may share one long source."""

    def __init__(self) -> None:
        self._names: dict[tuple[str, str], str] = {}

    def of(self, kind: str, items: Iterable[str], separator: str = ", ") -> str:
        """The two fields that stand for these items: their count and their address."""
        if not (listed := list(items)):
            return "0u, NULL"
        name = self._names.setdefault((kind, separator.join(listed)), f"tunekit_part_{len(self._names)}")
        return f"{len(listed)}u, {name}"

    def definitions(self) -> str:
        return "".join(f"static const {kind} {name}[] = {{{items}}};\n" for (kind, items), name in self._names.items())


def _key(subject: Subject) -> tuple[bytes, bytes, Size]:
    return _bytes(subject.kernel), _bytes(subject.device.name.strip()), _extents(subject.global_size)


def _query(subject: Subject, winner: Winner) -> object:
    recipe = winner.recipe or _NO_RECIPE
    built = recipe.files_digest, recipe.makeup.options, subject.device.driver, bool(recipe.conditions)
    return _key(subject), *subject.sizes.items(), built, recipe.offset, _needed_integers(winner, recipe)


def _row(subject: Subject, winner: Winner, arrays: _Arrays) -> str:
    config, recipe, device = winner.best.config, winner.recipe or _NO_RECIPE, subject.device
    sizes = ",".join(f"{name}={value}" for name, value in subject.sizes.items())
    macros = "".join(f"#define {n} {int(v) if isinstance(v, bool) else v}\n" for n, v in config.params.items())
    return _braces(
        *map(_string, (subject.kernel, device.name.strip(), device.driver.strip(), subject.label, sizes)),
        _range(subject.global_size),
        _range(recipe.offset or (), 0),
        f"0x{recipe.files_digest:016x}ull",
        _string(recipe.defines if winner.recipe else macros),
        _string(recipe.makeup.options),
        arrays.of("char *const", _pieces(recipe.text), ",\n    "),
        _local_size(config.local_size),
        f"{winner.padded:d}",
        f"{winner.wbsm or 0:d}",
        arrays.of("tunekit_launch", [_launch(launch, arrays) for launch in recipe.launches]),
        arrays.of("tunekit_integer", _integers(recipe.local_bytes)),
        arrays.of("tunekit_computed", (_computed(*pair) for pair in recipe.computed)),
        f"{bool(config.rewrites):d}",
        f"{_is_right_at_any_size(winner, recipe):d}",
        f"{recipe.needs_sizes:d}",
        f"{recipe.launch_needs_sizes:d}",
        arrays.of("tunekit_integer", _integers(_needed_integers(winner, recipe))),
        _string("\n".join(recipe.conditions)),
    )


def _is_right_at_any_size(winner: Winner, recipe: Recipe) -> bool:
    """A local size that is its own baseline counts as proven, which says nothing of what the kernel can see."""
    config = winner.best.config
    has_beaten = winner.baseline is not None and winner.baseline.config != config
    is_unseen = winner.proven and (has_beaten or not config.local_size)
    return recipe.is_local_size_only and (is_unseen or recipe.declared_right)


def _needed_integers(winner: Winner, recipe: Recipe) -> tuple[tuple[int, int], ...]:
    """A check holds only for the integer scalars that it was made with. Its ranges and memory may follow them too."""
    return () if _is_right_at_any_size(winner, recipe) else recipe.integers


def _launch(launch: Launch, arrays: _Arrays) -> str:
    ranges = _range(launch.offset or (), 0), _range(launch.global_size), _local_size(launch.local_size)
    arguments = arrays.of("unsigned", (f"{position:d}u" for position in launch.args))
    return _braces(_string(launch.kernel), f"{len(launch.global_size)}u", *ranges, arguments)


def _integers(pairs: Sequence[tuple[int, int]]) -> list[str]:
    return [_braces(f"{position:d}u", _long_long(value)) for position, value in pairs]


def _computed(position: int, value: float) -> str:
    real = max(-sys.float_info.max, min(float(value), sys.float_info.max))  # C has no literal for infinity.
    return _braces(f"{position:d}u", _long_long(int(value) if math.isfinite(value) else 0), repr(real))


def _long_long(value: int) -> str:
    """With the same 64 bits. The lowest value has no literal of its own."""
    signed = (value + _LONG_LONG // 2) % _LONG_LONG - _LONG_LONG // 2
    return f"{signed}ll" if signed > -_LONG_LONG // 2 else f"{signed + 1}ll - 1"


def _pieces(text: str) -> Iterator[str]:
    """A literal for each line, or for each part of a long one."""
    for line in _bytes(text).splitlines(keepends=True):
        yield from (_literal(line[start : start + _LONGEST_LITERAL]) for start in range(0, len(line), _LONGEST_LITERAL))


def _local_size(size: Size | None) -> str:
    return _range(size) if size else _range((), 0)


def _range(size: Size, unused: int = 1) -> str:
    return _braces(*(f"{extent}u" for extent in _extents(size, unused)))


def _extents(size: Size, unused: int = 1) -> Size:
    return (*map(int, size), unused, unused, unused)[:3]


def _braces(*fields: str) -> str:
    return f"{{{', '.join(fields)}}}"


def _bytes(text: str) -> bytes:
    return text.encode(errors="backslashreplace")


def _string(text: str) -> str:
    return _literal(_bytes(text))


def _literal(text: bytes) -> str:
    """One that no text can break out of. `?` is escaped because of trigraphs."""
    escaped = re.sub(rb'[^ -~]|["\\?]', lambda match: rb"\n" if match[0] == b"\n" else b"\\%03o" % match[0][0], text)
    return '"' + escaped.decode() + '"'
