"""The interface of a measurer."""

import math
import time
from abc import ABC, abstractmethod
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, field

from tunekit.errors import InputError, suggest
from tunekit.measure.observer import Observer
from tunekit.problem.formulas import Formula
from tunekit.records import Config, Details, Status, Subject, Trial, Usage, Varying
from tunekit.space.plan import WinnerSource
from tunekit.space.space import Space


@dataclass(frozen=True)
class Opened:
    """What a measurer knows once it has reached its device."""

    subject: Subject
    space: Space
    padded: bool = False
    """Whether global sizes may be rounded up."""
    reference: str = ""
    """What its verdicts are reached against, as in `Trial`."""
    varying: Varying = field(default_factory=Varying)
    metrics: Mapping[str, Formula] = field(default_factory=dict)
    recorded: Collection[str] = ()
    """The readings that its trials come with, beyond the time."""


@dataclass
class Findings:
    """What a measurer has learned beyond its trials."""

    notes: list[str] = field(default_factory=list)
    """For the user."""
    unverifiable: bool = False
    """The baseline disagrees with itself, so no other configuration can be checked."""
    blind: str = ""
    """Why a wrong configuration could pass on this data, if it could: the end of a sentence about the baseline."""


class Measurer(ABC):
    """Builds, checks and times the configurations that it is given.

    The loop calls `open`, measures the baseline alone, then alternates `room` and `measure`, calls `sample` and
    `certify` once nothing is pending, and ends with `close`.
    """

    findings: Findings
    deadline = math.inf
    """By `time.perf_counter`: when the search must give way to the race. Work that ends later is not taken on."""
    is_watched = False
    """Whether `measure` may return nothing while builds are slow, so that its caller can give them up."""
    certify_s = 0.0
    """What `certify` is expected to take."""
    cold_cache = False
    """Whether the device's caches are emptied before each timed launch. It is set before `open`."""
    eviction_ms = 0.0
    """What that adds to the cost of a sample."""
    builders = 1
    """How many builds it runs at once."""

    @property
    def is_late(self) -> bool:
        return time.perf_counter() >= self.deadline

    def clock(self) -> float:
        """Seconds from any fixed moment."""
        return time.perf_counter()

    @abstractmethod
    async def open(self) -> Opened:
        """Reach the device and list the space."""

    def room(self, remaining: int) -> int:
        """How many more configurations it can take now, out of the `remaining` that the search may still ask for."""
        return 1

    @abstractmethod
    async def measure(self, configs: Sequence[Config]) -> list[Trial]:
        """Take on `configs`, which may be none, and return trials of those pending, in any order.

        Unless it `is_watched`, that is at least one.
        """

    def abandon(self, configs: Sequence[Config]) -> list[Config]:
        """Drop those of these pending configurations whose builds have not ended, and return them.

        Once it `is_late`, those that are built may be dropped too.
        """
        return []

    @abstractmethod
    async def sample(self, configs: Sequence[Config]) -> list[float | Trial]:
        """Time one launch of each, in this order, in milliseconds. They may repeat.

        A configuration that this measurer has not checked is checked first. One that fails gives its failed trial.
        """

    async def sample_trials(self, configs: Sequence[Config]) -> list[Trial]:
        """As `sample`, but each time comes as a trial with that one sample."""
        times = zip(configs, await self.sample(configs), strict=True)
        return [each if isinstance(each, Trial) else Trial(config, Status.ok, (each,)) for config, each in times]

    def open_observers(self, names: Sequence[str], given: Sequence[Observer], known: Collection[str]) -> dict[str, str]:
        """Get ready to `observe` these readings, and return their units. `known` are a formula's other names."""
        raise InputError(f"{names[0]!r} is no reading, metric, parameter or size; {suggest(names[0], known)}")

    async def observe(self, configs: Sequence[Config]) -> list[Trial]:
        """As `sample`, but each is a trial with one sample of the time and of those readings, or else a failure."""
        raise NotImplementedError("this measurer has no observers")

    async def certify(self, trial: Trial) -> Trial:
        """Put a configuration that has been measured or sampled through the checks that cost too much for every one.

        Returns its failure, or else the trial with its largest error on this data.
        """
        return trial

    async def details(self, best: Trial, shown: Callable[[], Sequence[Trial]], usage: Usage | None) -> Details:
        """For reports on this winner. `shown` gives the rows of its ranking, and `usage` is not measured if given."""
        return Details()

    def source_of(self, config: Config) -> WinnerSource | None:
        """Its source and launches, if this measurer knows them."""
        return None

    def is_proven(self, config: Config) -> bool:
        """Whether it computes what the baseline does by construction, and so needs no check."""
        return False

    def close(self) -> None:  # noqa: B027 - optional
        """Drop pending work and release the device, promptly."""

    def stamp(self, trial: Trial) -> str:
        """A digest of what the trial depends on beyond its subject. A stored trial is reused while it is the same."""
        return ""
