"""The interface of a strategy, and what it may know about a search."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import ClassVar

import numpy as np
from numpy.typing import NDArray

from tunekit.records import DeviceInfo, Subject, Trial
from tunekit.space.space import Rows, Space


@dataclass(frozen=True)
class Prior:
    """Trials of the same kernel on another size or device. They may guide a search, but measure nothing in it."""

    subject: Subject
    rows: Rows
    """Where its configurations lie in this search's space."""
    time_ms: NDArray[np.float64]
    """One per row; infinite for a failure."""


@dataclass(eq=False)
class Search:
    """The state of one search. The loop keeps it current; strategies only read it."""

    space: Space
    subject: Subject
    budget: int
    """The most configurations that the search will hold, the baseline and resumed trials included."""
    rng: np.random.Generator
    spend_all: bool = False
    """True when the user set the budget. Otherwise a strategy may stop once it expects no gain."""
    priors: Callable[[], Sequence[Prior]] = tuple
    """Reads the warm start from the table, the nearest subject first."""
    elapsed_s: float = field(init=False, default=0.0)
    """Since the search began. A replay counts the recorded costs."""
    builders: int = field(init=False, default=1)
    """How many builds can run at once."""
    taken: NDArray[np.bool_] = field(init=False)
    """Per row: whether it is measured or pending."""
    time_ms: NDArray[np.float64] = field(init=False)
    """Per row: NaN until it is measured; infinite for a failure. Under another objective it holds the score."""

    def __post_init__(self) -> None:
        self.taken = np.zeros(len(self.space), bool)
        self.time_ms = np.full(len(self.space), np.nan)

    @property
    def device(self) -> DeviceInfo:
        return self.subject.device


class Strategy(ABC):
    """Chooses which rows of a space to measure. It touches neither OpenCL nor storage.

    An instance serves one search at a time, and `start` makes it ready for another. Its methods are called one after
    another, though not always on the same thread.
    """

    search: Search
    quick: ClassVar[bool] = False
    """Whether it is chosen for a short wait. A `Tuner` then keeps the final race short as well."""
    thorough: ClassVar[bool] = False
    """Whether each of its trials is observed, even where the time shows that it cannot win."""

    def default_budget(self, space: Space) -> int:
        """How many configurations to measure at most when the user sets no budget."""
        return len(space)

    def start(self, search: Search) -> None:
        """Begin a search. The baseline and any resumed trials are told before the first `ask`."""
        self.search = search

    @abstractmethod
    def ask(self, count: int) -> Sequence[int] | Rows:
        """Up to `count` distinct rows that are not taken. Earlier rows may still be pending.

        Return none to wait for those. With nothing pending, that ends the search.
        """

    def tell(self, row: int, trial: Trial) -> None:  # noqa: B027 - optional
        """Learn of a trial. Its time is in `search.time_ms` as well."""

    def abandon(self) -> Sequence[int] | Rows:
        """The pending rows that are no longer worth waiting for. It is asked several times a second during slow builds.

        Those whose builds have not ended are never told, and count against no budget. They stay taken.
        """
        return ()

    def finish(self) -> None:  # noqa: B027 - optional
        """The search is over, even if by an error. Pending rows will not be told."""


class Ordered(Strategy):
    """A strategy that settles the order of its rows before it sees any trial."""

    @abstractmethod
    def order(self) -> Rows:
        """The distinct rows to measure, first to last."""

    def start(self, search: Search) -> None:
        super().start(search)
        self._rows = self.order()

    def ask(self, count: int) -> Rows:
        chosen = self._rows[:0]
        while len(self._rows) and not len(chosen):
            chosen, self._rows = self._rows[:count], self._rows[count:]
            chosen = chosen[~self.search.taken[chosen]]
        return chosen
