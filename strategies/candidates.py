"""Draws the rows that are worth a prediction, as a space may be too large to predict in full."""

import numpy as np
from numpy.typing import NDArray

from tunekit.plugin import Rows, Space

from .features import Features, Floats

_SAMPLE = 30_000
"""Rows drawn once from a larger space, to start from and to draw candidates from."""
_RANDOM = 1200
_NEAR = 600
UNEVEN_RARITY = 3.5
"""Hardware favours powers of two, so each other value makes a row `e` to this power times rarer."""


class Candidates:
    """Of the rows that `free` marks."""

    def __init__(self, space: Space, features: Features, free: NDArray[np.bool_], rng: np.random.Generator) -> None:
        self._features, self._free, self._rng = features, free, rng
        self._codes = [axis.codes.astype(np.min_scalar_type(len(axis.values))) for axis in space.axes]
        self._near: dict[int, tuple[Rows, Rows]] = {}
        self._drawn: Rows = np.empty(0, np.intp)

    def around(self, leaders: Rows, kept: Rows) -> Rows:
        """The free ones among `kept`, the leaders' neighbours, and rows at random."""
        parts = [
            kept,
            self.draw(_RANDOM // 2, 0),
            self.draw(_RANDOM // 2, UNEVEN_RARITY),
            self._rng.permutation(self.neighbours(leaders[0])[1])[:_NEAR],
            *(self.neighbours(leader)[0] for leader in leaders),
        ]
        rows: Rows = np.unique(np.concatenate(parts))
        return rows[self._free[rows]]

    def draw(self, count: int, rarity: float) -> Rows:
        """Free rows at random, each uneven value making a row `e ** rarity` times rarer."""
        usable = self._free[self._drawn]
        if not usable.any():
            free = np.flatnonzero(self._free)
            self._drawn = self._rng.choice(free, min(len(free), _SAMPLE), replace=False)
            self._unevenness, usable = self._features.unevenness(self._drawn), self._free[self._drawn]
        waits = self._rng.standard_exponential(usable.sum(), np.float32) * np.exp(rarity * self._unevenness[usable])
        return self._drawn[usable][smallest(waits, count)]

    def neighbours(self, row: int) -> tuple[Rows, Rows]:
        """The rows that differ from this one in one value, and in two. They need not be free."""
        if row not in self._near:
            changes = np.zeros(len(self._free), np.uint8)
            for codes in self._codes:
                changes += codes != codes[row]
            near = np.flatnonzero(changes <= 2)
            one, two = (self._rng.permutation(near[changes[near] == count]) for count in (1, 2))
            self._near[row] = one[:_NEAR], two[: 8 * _NEAR]
        return self._near[row]


def smallest(values: Floats, count: int) -> Rows:
    """The places of the `count` smallest values, in order."""
    places = np.argpartition(values, count)[:count] if count < len(values) else np.arange(len(values))
    return places[np.argsort(values[places])]
