"""One call of a wrapped kernel: the problem that it stands for, and the two ways to run an answer."""

import operator
import warnings
from collections.abc import Callable, Hashable, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from threading import Lock
from typing import Any, NamedTuple

import pyopencl as cl

from tunekit.errors import InputError, TunekitWarning
from tunekit.opencl.launcher import limits_of
from tunekit.opencl.outcomes import Failure
from tunekit.problem.arguments import kind_of
from tunekit.problem.problem import Problem
from tunekit.records import Config, Size, Status, Value, Varying
from tunekit.runtime import introspection
from tunekit.runtime.answers import Answer, Decision, Origin
from tunekit.runtime.choices import Call
from tunekit.runtime.chooser import Chooser
from tunekit.runtime.introspection import LOST_OPTIONS, BuiltKernel
from tunekit.runtime.request import Request
from tunekit.runtime.runner import Runner
from tunekit.runtime.watch import Watch


@dataclass(frozen=True)
class WrapOptions:
    """What the user says about a kernel. See `Tuner.wrap`."""

    config_id: str | None = None
    operation: str = ""
    sizes: Mapping[str, Value] = field(default_factory=dict)
    tune: bool = True
    any_local_size: bool = False
    bounds_checked: bool = False
    harmless_scalars: tuple[int, ...] = ()
    rewrite: tuple[str, ...] = ()
    replaces_local_size: bool = False
    """Whether a local size that a call gives is only the baseline, where the kernel cannot see its groups."""


class Ranges(NamedTuple):
    """What the program's own kernel is launched with."""

    global_size: Size
    local_size: Size | None


class RewrittenKernel:
    """Runs in place of the program's own kernel, for any thread."""

    def __init__(self, runner: Runner) -> None:
        self._launcher, self._lock = runner.launcher, Lock()
        self._step, self._offset = self._launcher.steps[0], self._launcher.steps[0].launch.offset

    def launch(self, queue: cl.CommandQueue, values: Any, offset: Any, wait_for: Any) -> cl.Event:
        """Its guard has held, so it is written for this offset or for any."""
        with self._lock:
            if offset is not self._offset:
                self._step.launch, self._offset = self._step.launch._replace(offset=offset), offset
            self._launcher.bind(values)
            return self._launcher.enqueue(queue, wait_for)[0]


@dataclass(slots=True)
class KernelLaunch:
    """A launch as the program asked for it."""

    kernel: cl.Kernel
    queue: cl.CommandQueue
    global_size: Any
    local_size: Any
    offset: Any
    wait_for: list[cl.Event]
    arguments: Callable[[], dict[int, Any]]
    """What each of the kernel's indices is given."""
    enqueue: Callable[[Any, Any], cl.Event]
    """Launches it, but with this global and local size."""

    def valid_ranges(self) -> Ranges | None:
        try:
            whole = tuple(map(operator.index, self.global_size))
            local = None if self.local_size is None else tuple(map(operator.index, self.local_size))
            ranks = {len(each) for each in (whole, local, self.offset) if each is not None}
        except TypeError:
            return None
        return (
            Ranges(whole, local)
            if len(ranks) == 1 and 1 <= len(whole) <= 3 and min(*whole, *(local or [1])) >= 1
            else None
        )


def key_of(watch: Watch, values: Any, offset: Any) -> Hashable:
    if offset is None or not (watch.reads_offset and any(offset)):
        return watch.key(values)
    return watch.key(values), tuple(offset), "offset"


def problem_of(
    built: BuiltKernel, declared: WrapOptions, ranges: Ranges, offset: Any, given: dict[int, Any]
) -> Problem:
    """Raises `InputError` with the reason if no problem can stand for this launch."""
    if reason := built.obstacle or introspection.obstacle(given, built.argument_count):
        raise InputError(reason)
    (whole, local), args = ranges, [given[index] for index in range(built.argument_count)]
    # A stored winner may need more of it than this launch is given.
    is_tied = not declared.any_local_size and any(kind_of(arg) == "local" for arg in args)
    if is_tied and not local:
        raise InputError("it uses local memory, so its result may depend on the local size")
    is_open = declared.replaces_local_size and not is_tied
    return Problem(
        built.source,
        built.name,
        args,
        whole,
        local_size=None if is_open else local,
        baseline_local_size=local if is_open else None,
        global_offset=offset,
        bounds_checked=declared.bounds_checked and not local,
        build_options=built.options or (),
        sizes=declared.sizes,
        operation=declared.operation,
        config_id=declared.config_id,
        right_at_every_size=declared.any_local_size,
        harmless_scalars=declared.harmless_scalars,
        rewrite=declared.rewrite,
    )


@dataclass
class KernelCall(Call):
    chooser: Chooser
    built: BuiltKernel
    declared: WrapOptions
    ranges: Ranges
    launch: KernelLaunch

    def key(self, watch: Watch) -> Hashable:
        return key_of(watch, self._given, self.launch.offset)

    def request(self) -> Request:
        launch, name = self.launch, self.built.name
        if not self.declared.tune:
            raise InputError("it is marked as never tuned")
        if self.built.obstacle == LOST_OPTIONS:
            warnings.warn(f"{name} runs untuned: {LOST_OPTIONS}", TunekitWarning, stacklevel=2)
        if limits_of(launch.kernel, launch.queue.device).required_size and not self.ranges.local_size:
            raise InputError("it declares reqd_work_group_size")
        return _Request(problem_of(self.built, self.declared, self.ranges, launch.offset, self._given), launch)

    def left_alone(self, error: Exception) -> Decision:
        """The tuner cannot describe it, but the launch itself may be sound."""
        name, (whole, local) = self.launch.kernel.function_name, self.ranges
        answer = Answer(name, whole, Config({}, local), Origin.driver, str(error))
        self.chooser.note((self.built, self.ranges, str(error)), answer)
        return Decision(answer, self.ranges, is_baseline=True)

    def run(self, decision: Decision) -> cl.Event:
        launch, runner = self.launch, decision.runner
        if isinstance(runner, Ranges):
            return launch.enqueue(*runner)
        event: cl.Event = runner.launch(launch.queue, self._given, launch.offset, launch.wait_for)
        return event

    @cached_property
    def _given(self) -> dict[int, Any]:
        return self.launch.arguments()


class _Request(Request):
    def __init__(self, problem: Problem, launch: KernelLaunch) -> None:
        super().__init__(problem, launch.queue, launch.wait_for)
        self._limits = limits_of(launch.kernel, launch.queue.device)

    @property
    def refusal(self) -> str | None:
        """One launch's output cannot show that a kernel which sees its groups is right on the next launch's data."""
        use = None if self.problem.right_at_every_size or not self.problem.main.searched else self.group_use
        if self.baseline.local_size and (use or not self.problem.main.searched):
            obstacle = self.rewrite_obstacle if self.problem.rewrites else "none was asked for"
            return obstacle and f"it has its own local size, and no rewrite, as {obstacle}"
        return use and f"{use}, so its result may depend on the local size"

    @property
    def to_search(self) -> Problem:
        problem = self.problem
        if problem.first_local_size and problem.main.searched and not problem.right_at_every_size and self.group_use:
            return replace(problem, local_size=problem.first_local_size, baseline_local_size=None)
        return problem

    @property
    def takes_guesses(self) -> bool:
        """The program's own local size is a better guess than any."""
        return not self.baseline.local_size

    def runner(self, config: Config) -> Ranges | RewrittenKernel:
        if config.rewrites:
            return RewrittenKernel(Runner(self, self.plan(config)))
        if config != self.baseline and (obstacle := self._limits.obstacle(config.local_size)):
            raise Failure(Status.launch_failed, f"{self.subject.kernel} {obstacle}")
        return Ranges(self.generator.rules.cover(self.subject.global_size, config.local_size), config.local_size)

    def watch(self, runner: object, varying: Varying | None) -> Watch:
        return Watch(self.problem, (), varying)
