"""Follows the rows that are under way."""

from itertools import islice

from tunekit.plugin import Search


class Clock:
    """How long the pending rows have been under way, at least. Builders take rows in the order of asking."""

    def __init__(self, search: Search) -> None:
        self._search = search
        self.pending: dict[int, float] = {}
        """When each was asked for."""
        self._began: dict[int, float] = {}

    def start(self, row: int) -> None:
        self.pending[row] = self._search.elapsed_s
        self._promote()

    def stop(self, row: int) -> float:
        """Returns the row's age."""
        now = self._search.elapsed_s
        self.pending.pop(row, None)
        age = now - self._began.pop(row, now)
        self._promote()
        return age

    def ages(self) -> dict[int, float]:
        """Of the rows that a builder has taken."""
        self._promote()
        return {row: self._search.elapsed_s - began for row, began in self._began.items()}

    def _promote(self) -> None:
        for row in islice(self.pending, max(self._search.builders, 1)):
            self._began.setdefault(row, self._search.elapsed_s)
