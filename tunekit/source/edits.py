"""Changes to a text at exact positions, which stay those of the original however many changes are made."""

from typing import NamedTuple

Extent = tuple[int, int]
"""The first byte, and the byte after the last."""

_CLOSING, _INSERTED, _OPENING, _REPLACING = range(4)
"""The order of changes at one position."""


class _Change(NamedTuple):
    start: int
    order: tuple[int, ...]
    end: int
    text: str
    owner: Extent


class Edits:
    def __init__(self, original: bytes) -> None:
        self.original = original
        self._changes: list[_Change] = []

    def insert(self, offset: int, text: str) -> None:
        """After earlier insertions here, and outside whatever is wrapped up to or from here."""
        self._changes.append(_Change(offset, (_INSERTED, len(self._changes)), offset, text, (offset - 1, offset + 1)))

    def wrap(self, extent: Extent, before: str, after: str) -> None:
        """Wrappings nest as their extents do. Of two with one extent, the later is the outer."""
        (start, end), age = extent, len(self._changes)
        self._changes.append(_Change(start, (_OPENING, -end, -age), start, before, extent))
        self._changes.append(_Change(end, (_CLOSING, -start, age), end, after, extent))

    def replace(self, extent: Extent, text: str) -> None:
        """No other change may lie inside."""
        self._changes.append(_Change(extent[0], (_REPLACING,), extent[1], text, extent))

    def text(self, extent: Extent | None = None) -> str:
        """The whole text, or a part of it, with the changes that have been made so far."""
        done, end = extent or (0, len(self.original))
        parts = []
        for change in sorted(c for c in self._changes if extent is None or done <= c.owner[0] <= c.owner[1] <= end):
            if change.start < done:
                raise ValueError(f"two changes overlap at byte {change.start}")
            parts += [self.original[done : change.start], change.text.encode()]
            done = change.end
        return b"".join([*parts, self.original[done:end]]).decode()
