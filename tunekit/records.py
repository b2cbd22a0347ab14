"""The frozen records that pass between the loop, strategies, measurers and tables."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, field
from enum import StrEnum
from typing import Any, NamedTuple

from tunekit.spelling import printable

Value = bool | int | float | str
Size = tuple[int, ...]

REWRITE = "rewrite."
"""What the name of a rewrite's column starts with. No parameter's can, as those are C identifiers."""
UNCHECKED = "unchecked"
"""The `Trial.reference` of a winner that was found on data that could check nothing, so the search is still due."""
BANDWIDTH = "GB/s"
"""A metric of this name says how many bytes a launch moves."""
TIME, ERROR = "time", "error"
"""The readings that every working trial has."""
UNTIMED_MS = 1.0001e-4
"""Stands for the time during the replay of a row that was recorded with a score alone. No timer gives it."""


class Status(StrEnum):
    """How a trial ended. Only `ok` can win."""

    ok = "ok"
    build_failed = "build_failed"
    launch_failed = "launch_failed"
    wrong = "wrong"
    crashed = "crashed"
    timeout = "timeout"


@dataclass(frozen=True, slots=True)
class Config:
    """One way to build and launch a kernel. A `local_size` of None leaves the choice to the driver.

    `params` holds the problem's parameters, and the settings of the rewrites that are on, if any.
    """

    params: Mapping[str, Value] = field(default_factory=dict)
    local_size: Size | None = None

    @property
    def own_params(self) -> dict[str, Value]:
        return {name: value for name, value in self.params.items() if not name.startswith(REWRITE)}

    @property
    def rewrites(self) -> dict[str, Any]:
        """The rewrites' settings, by their names without the prefix."""
        return {name.removeprefix(REWRITE): value for name, value in self.params.items() if name.startswith(REWRITE)}

    def with_rewrites(self, settings: Mapping[str, Value]) -> "Config":
        return Config(self.own_params | {REWRITE + name: value for name, value in settings.items()}, self.local_size)

    def __hash__(self) -> int:
        return hash((frozenset(self.params.items()), self.local_size) if self.params else self.local_size)

    def __str__(self) -> str:
        local = shown_size(self.local_size) if self.local_size else "driver"
        # Beside parameters, None may also mean that the step whose size is searched does not run.
        shown = [f"local={local}"] if self.local_size or not self.params else []
        rewrites = (f"+{name}" if value is True else f"+{name}={value}" for name, value in self.rewrites.items())
        params = (f"{name}={value}" for name, value in self.own_params.items())
        return printable(" ".join([*shown, *params, *rewrites]))


@dataclass(frozen=True, slots=True)
class Trial:
    """What measuring one configuration gave."""

    config: Config
    status: Status
    samples_ms: tuple[float, ...] = ()
    message: str = ""
    """Why it failed, such as the compiler's log."""
    cost_s: float = 0.0
    """Wall time spent on building, checking and timing it."""
    elapsed_s: float = 0.0
    """When it arrived, counted from the start of its search."""
    strategy: str = ""
    """The strategy that asked for it. That strategy resumes from it."""
    stamp: str = ""
    """What it depends on beyond its subject. A trial whose stamp no longer matches is not reused."""
    reused: bool = False
    """True when it came from a table. Never stored."""
    reference: str = ""
    """A digest of what its verdict was reached against: the baseline, `expected`, the check and the integer scalars.

    Every failure has one, and so has a working trial that has passed all the checks that a winner must pass. It is
    empty in other trials, and in those that release 0.1 stored.
    """
    max_error: float = 0.0
    """The largest difference from the reference, as a share of the right value or of its column's typical value."""
    source_digest: str = ""
    """Of the rewritten source that was checked. It differs with the scalars that are constants, for example."""
    bit_exact: bool = False
    """Whether it gave the original's output bit for bit, on a launch that speaks for other integer scalars too."""
    passes: tuple[int, ...] = ()
    """For a finalist: the pass of the race that each sample is from. Samples of one pass were taken side by side."""
    observed: Mapping[str, tuple[float, ...]] = field(default_factory=dict, hash=False)
    """The samples of each reading that an observer gave, such as `energy`."""
    scores: tuple[float, ...] | None = None
    """Samples of what its search minimised: positive, and lower where better. None if that was the time.

    It is empty if the objective has no value here, as when the time showed that observing it could not matter.
    """
    values: tuple[float, ...] = ()
    """Beside scores: the value of each objective, as the user stated it."""
    meets_limits: bool = True

    @property
    def ok(self) -> bool:
        return self.status is Status.ok

    @property
    def time_ms(self) -> float:
        """The median sample; infinite for a failure, so that failures sort last."""
        if not (self.ok and self.samples_ms):
            return math.inf
        return _median(self.samples_ms)

    @property
    def score(self) -> float:
        """The median of `scores`, or else the time; infinite if there is none."""
        if self.scores is None:
            return self.time_ms
        return _median(self.scores) if self.ok and self.scores else math.inf

    @property
    def readings(self) -> dict[str, float]:
        """By name: `time` in milliseconds, `error` as `max_error`, and the median of each that was observed."""
        observed = {name: _median(samples) for name, samples in self.observed.items() if samples}
        return {TIME: self.time_ms, ERROR: self.max_error, **observed} if self.ok else {}


def _median(samples: tuple[float, ...]) -> float:
    ordered = sorted(samples)
    return (ordered[len(ordered) // 2] + ordered[(len(ordered) - 1) // 2]) / 2


def shown_size(size: Size) -> str:
    """Such as `16×8`."""
    return "×".join(map(str, size))


def shown_error(error: float) -> str:
    """A `Trial.max_error`, for people."""
    return f"{100 * error:.3g}%" if 1e-3 <= error < 10 else f"{error:.2g}"


@dataclass(frozen=True, slots=True)
class DeviceInfo:
    """What a device says about itself. A recorded space may know only the name."""

    name: str
    kind: str = "gpu"
    """`gpu`, `cpu` or `other`."""
    vendor: str = ""
    platform: str = ""
    driver: str = ""
    compute_units: int = 1
    max_work_group_size: int = 1024
    max_work_item_sizes: Size = (1024, 1024, 1024)
    local_mem_bytes: int = 1 << 16
    non_uniform: bool = False
    """Whether a build can allow groups that do not divide the global size."""
    fp16: bool = False
    address: str = field(default="", compare=False)
    """`platform:device` indices on the machine that listed it; a valid `device=` there."""
    pci_address: tuple[int, int, int] | None = field(default=None, compare=False)
    """Its domain, bus and slot on that machine, where the driver tells them as NVIDIA's does."""
    may_drive_display: bool = field(default=False, compare=False)
    """Whether that machine may reset it when a launch lasts seconds."""
    declarable_local_bytes: int = field(default=0, compare=False)
    """The local memory that a kernel may declare, where the driver allows more than `local_mem_bytes`."""

    @property
    def selector(self) -> str:
        """A `device=` for it in another process here, which may number the platforms otherwise."""
        return f"{self.platform}:{self.address.partition(':')[2] or self.name}"

    @property
    def identity(self) -> str:
        """Equal for devices whose timings stand for one another: the same model under the same driver."""
        return f"{self.name} ({self.compute_units} units), {self.platform} {self.driver}".strip()


@dataclass(frozen=True, slots=True)
class Subject:
    """One problem on one kind of device: what a table files trials and a winner under."""

    id: str
    """Digest of `launch`, the arguments' types, shapes and scalar values, and the check. Trials are reused by it."""
    launch: str
    """Digest of `code`, the device and driver, and the ranges. The run-time tuner finds winners by it."""
    code: str
    """Digest of the source, its includes, the build options, and the names of the kernels and parameters."""
    label: str
    """The key in Arm's table file: `<config_id>_<target>_MP<compute units>`."""
    kernel: str
    device: DeviceInfo
    global_size: Size = ()
    """Under the baseline's parameters."""
    sizes: Mapping[str, Value] = field(default_factory=dict)
    """The problem's named sizes, such as m, n and k."""
    operation: str = ""
    objective: str = ""
    """What its search sought, with any limits and cold caches; empty for the least time. It is part of `id` alone."""

    @property
    def title(self) -> str:
        """Several kernels go by the name of their operation, if they have one."""
        return self.operation if self.operation and "+" in self.kernel else self.kernel

    def __hash__(self) -> int:
        return hash(self.id)


class Varying(NamedTuple):
    """What changes between the calls of one launch, and so must not become a constant."""

    scalars: frozenset[int] = frozenset()
    """By position."""
    offset: bool = False

    def with_changes(self, first: Mapping[int, object], later: Mapping[int, object], has_moved: bool) -> "Varying":
        changed = {position for position, value in later.items() if first.get(position) != value}
        return Varying(self.scalars | changed, self.offset or has_moved)


class Launch(NamedTuple):
    """One kernel to enqueue. `args` are positions in the problem's arguments."""

    kernel: str
    args: tuple[int, ...]
    global_size: Size
    local_size: Size | None
    offset: Size | None


class Makeup(NamedTuple):
    """The parts that a subject's keys are made of, each on its own, so that a miss can tell which has changed."""

    source: str
    """Digest of the source and its includes, less comments and spacing."""
    options: str
    parameters: tuple[str, ...]
    rewrite: bool
    """Whether rewrites were searched."""
    ranges: str
    """Digest of what `Subject.launch` holds beside the source, the options, the rewrites and the device."""
    arguments: str
    """Digest of the arguments' types and shapes, which outlasts a change of parameters and their formulas."""


@dataclass(frozen=True, slots=True)
class Recipe:
    """What a winner was tuned for and how to launch it, for those who have the table but not the problem."""

    makeup: Makeup
    files_digest: int
    """Of the source's files, as the C header's `tunekit_digest` gives it."""
    launches: tuple[Launch, ...]
    local_bytes: tuple[tuple[int, int], ...] = ()
    """The size of each local-memory argument, by position."""
    computed: tuple[tuple[int, float], ...] = ()
    """The value of each scalar that follows from the parameters."""
    integers: tuple[tuple[int, int], ...] = ()
    """The integer scalars that it was checked with."""
    offset: Size | None = None
    """That of the step whose local size it holds."""
    text: str = ""
    """The whole source to build, where that is not the problem's own: rewritten, or written by a function."""
    conditions: tuple[str, ...] = ()
    """What else must hold of a launch for it to be right."""
    declared_right: bool = False
    """As `Problem.right_at_every_size`."""
    is_local_size_only: bool = False
    """Whether it is the baseline's one launch with a searched local size, on which nothing else depends."""
    defines: str = ""
    """The `#define` lines that go before the problem's own source."""
    needs_sizes: bool = False
    """Whether those may hold the problem's named sizes."""
    launch_needs_sizes: bool = False
    """Whether it depends on a named size that its main global size does not tell."""


class Usage(NamedTuple):
    """What a winner takes of its device. With several steps, the most that any one takes."""

    local_bytes: int
    """For each work-group."""
    private_bytes: int
    """For each work-item, as the driver reports it."""
    copy_gb_per_s: float | None = None
    """How fast the device copies the problem's data, reads and writes together. Only if the bytes moved are known."""


class Exclusion(NamedTuple):
    """Listed values of one parameter that no legal configuration has."""

    name: str
    values: tuple[Value, ...]
    """The first few of them."""
    total: int
    reason: str
    """Why, and what would bring them back: the end of a sentence."""
    is_unexpected: bool = False
    """Whether nothing but a missing declaration keeps them out."""

    def __str__(self) -> str:
        more = f" and {self.total - len(self.values):,} more" * (self.total > len(self.values))
        verb = "was" if self.total == 1 else "were"
        return f"{self.name}={', '.join(map(str, self.values))}{more} {verb} never legal: {self.reason}"


class MetricValues(NamedTuple):
    """What the metrics that are Python functions gave for one configuration at one time."""

    config: Config
    time_ms: float
    values: Mapping[str, float]


@dataclass(frozen=True, slots=True)
class Details:
    """What a report needs beyond the trials, and could not work out without the problem and the device."""

    usage: Usage | None = None
    ranges: Mapping[str, tuple[float, float]] = field(default_factory=dict)
    """The least and the greatest listed value of each parameter that is a quantity."""
    exclusions: tuple[Exclusion, ...] = ()
    metrics: Mapping[str, str] = field(default_factory=dict)
    """Each metric's expression; empty for a Python function, which a table cannot hold."""
    metric_values: tuple[MetricValues, ...] = ()
    units: Mapping[str, str] = field(default_factory=dict)
    """Of the readings that were observed."""


class Conclusion(NamedTuple):
    """Marks a search that ran to its end, so that the same one need not go on from where it chose to stop."""

    request: str
    """Digest of the strategy's name, the budget, the patience, the space and the reference."""
    trials: int


@dataclass(frozen=True, slots=True)
class Winner:
    """The outcome of a finished search. An unfinished one has trials and no winner."""

    best: Trial
    baseline: Trial | None = None
    """Timed beside `best`. None in a row that came without timings, as Arm's do."""
    finalists: tuple[Trial, ...] = ()
    """The configurations that raced, with their samples from the race."""
    padded: bool = False
    """Whether the problem declared a bounds check, so that the global size may be rounded up."""
    wbsm: int | None = None
    """Arm's work-group batch size modifier, kept for Arm's files. pyopencl cannot apply it."""
    failed_baseline: Trial | None = None
    """The trial of the problem's own baseline, if that failed and `baseline` stands in for it."""
    proven: bool = False
    """Whether `best` differs from the baseline only by the local size of a kernel that provably cannot see it."""
    worth: Mapping[str, float] = field(default_factory=dict)
    """For each of the winner's rewrites: its time without that one, over its time with it."""
    varying: Varying = field(default_factory=Varying)
    """What its rewrites were told to assume nothing of."""
    cut_short: bool = False
    """Whether a time limit ended its search, so that another may find more."""
    recipe: Recipe | None = None
    """None in a winner from a recording or Arm's file, and in those that release 0.1 stored."""
    details: Details = field(default_factory=Details)
    front: tuple[Trial, ...] = ()
    """With several objectives: the trials that no other beats in all of them, from the best in the first."""
    conclusion: Conclusion | None = None


@dataclass(frozen=True, slots=True)
class Entry:
    """A subject in a table, with its winner if a search has finished."""

    subject: Subject
    winner: Winner | None = None
