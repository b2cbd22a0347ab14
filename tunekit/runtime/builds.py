"""The answers for each build of a wrapped kernel, by global size."""

import operator
import warnings
from collections.abc import Callable, Hashable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cached_property
from threading import Lock
from typing import Any, NamedTuple

import pyopencl as cl
from cachetools import LRUCache

from tunekit.errors import InputError, TunekitWarning
from tunekit.opencl.launcher import limits_of
from tunekit.opencl.outcomes import Failure
from tunekit.problem.arguments import kind_of
from tunekit.problem.problem import Problem
from tunekit.records import Config, Size, Status, Value
from tunekit.runtime import capture
from tunekit.runtime.answers import Answer, Decision, Origin
from tunekit.runtime.choices import Call, Choices, Remembered
from tunekit.runtime.chooser import REMEMBERED, Chooser
from tunekit.runtime.request import Request
from tunekit.runtime.watch import Watch
from tunekit.source.text import expand, split_options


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


class Ranges(NamedTuple):
    """What the program's own kernel is launched with."""

    global_size: Size
    local_size: Size | None


@dataclass(slots=True)
class KernelLaunch:
    """One launch that leaves its local size open."""

    kernel: cl.Kernel
    queue: cl.CommandQueue
    offset: Any
    wait_for: list[cl.Event]
    arguments: Callable[[], dict[int, Any]]
    """What each of the kernel's indices is given."""
    enqueue: Callable[[Any, Size | None], cl.Event]
    """Launches it as the program asked, but with this global and local size."""


class KernelBuild:
    """One build of a kernel on one device. It holds no OpenCL object of the program's."""

    def __init__(self, chooser: Chooser, told: WrapOptions, source: str, options: Sequence[str] | None) -> None:
        """`options` are None where the driver has lost them."""
        self.chooser, self.told, self.source, self.options = chooser, told, source, options
        self._by_size, self._lock = Remembered[Size, Choices](), Lock()
        self.settled: dict[Any, Ranges] = self._by_size.quick
        """By global size, where one answer holds for every call: all that such a hit reads."""

    def answer(self, global_size: Size) -> Answer | None:
        choices = self._by_size.get(global_size)
        return choices.latest.answer if choices and choices.latest else None

    def hit(self, global_size: Any) -> Ranges | None:
        try:
            return self.settled.get(tuple(global_size))
        except TypeError:
            return None

    def launch(self, global_size: Any, launch: KernelLaunch) -> cl.Event:
        """A range that is not valid goes to pyopencl as it is, which says what is wrong."""
        try:
            size = tuple(map(operator.index, global_size))
        except TypeError:
            size = ()
        if not 1 <= len(size) <= 3 or min(size) < 1 or (launch.offset is not None and len(launch.offset) != len(size)):
            return launch.enqueue(global_size, None)
        with self._lock:
            if (choices := self._by_size.get(size)) is None:
                choices = self._by_size[size] = Choices(self.chooser)
        event = choices.launch(_Call(self, size, launch))
        with self._lock:
            if choices.watch is None and (decision := choices.settled.get(None)) and size in self._by_size:
                self.settled[size] = decision.runner
        return event

    def obstacle(self, kernel: cl.Kernel, device: cl.Device) -> str | None:
        if not self.told.tune:
            return "it is marked as never tuned"
        if not self.source:
            return "it was built from a binary, so its source is not known"
        if self.options is None:
            reason = "the driver has forgotten its build options; keep a reference to its Program"
            warnings.warn(f"{kernel.function_name} runs untuned: {reason}", TunekitWarning, stacklevel=2)
            return reason
        return "it declares reqd_work_group_size" if limits_of(kernel, device).required_size else None


class _Call(Call):
    def __init__(self, build: KernelBuild, size: Size, launch: KernelLaunch) -> None:
        self._build, self._size, self._launch = build, size, launch

    def key(self, watch: Watch) -> Hashable:
        offset = self._launch.offset
        return watch.key(self._given), offset is not None and any(offset) and tuple(offset)

    def request(self) -> Request:
        build, launch, told = self._build, self._launch, self._build.told
        if reason := build.obstacle(launch.kernel, launch.queue.device) or capture.obstacle(
            self._given, launch.kernel.num_args
        ):
            raise InputError(reason)
        args = [self._given[index] for index in range(launch.kernel.num_args)]
        if not told.any_local_size and any(kind_of(arg) == "local" for arg in args):
            # A stored winner may need more of it than this launch is given.
            raise InputError("it uses local memory, so its result may depend on the local size")
        problem = Problem(
            build.source,
            launch.kernel.function_name,
            args,
            self._size,
            global_offset=launch.offset,
            bounds_checked=told.bounds_checked,
            build_options=build.options or (),
            sizes=told.sizes,
            operation=told.operation,
            config_id=told.config_id,
            right_at_every_size=told.any_local_size,
            harmless_scalars=told.harmless_scalars,
        )
        return _Request(problem, launch)

    def left_alone(self, error: Exception) -> Decision:
        """The tuner cannot describe it, but the launch itself may be sound."""
        answer = Answer(self._launch.kernel.function_name, self._size, Config(), Origin.driver, str(error))
        self._build.chooser.note((self._build, self._size), answer)
        return Decision(answer, Ranges(self._size, None), is_baseline=True)

    def run(self, runner: Ranges) -> cl.Event:
        return self._launch.enqueue(*runner)

    @cached_property
    def _given(self) -> dict[int, Any]:
        return self._launch.arguments()


class _Request(Request):
    def __init__(self, problem: Problem, launch: KernelLaunch) -> None:
        super().__init__(problem, launch.queue, launch.wait_for)
        self._limits = limits_of(launch.kernel, launch.queue.device)

    @property
    def refusal(self) -> str | None:
        """One launch's output cannot show that a kernel which sees its groups is right on the next launch's data."""
        use = None if self.problem.right_at_every_size else self.group_use
        return use and f"{use}, so its result may depend on the local size"

    def runner(self, config: Config) -> Ranges:
        if obstacle := self._limits.obstacle(config.local_size):
            raise Failure(Status.launch_failed, f"{self.subject.kernel} {obstacle}")
        return Ranges(self.generator.rules.cover(self.subject.global_size, config.local_size), config.local_size)

    def watch(self, runner: Ranges) -> Watch:
        return Watch(self.problem)


class KernelBuilds:
    """Kernels that were built alike share their answers, as `program.name` makes a new kernel on each use."""

    def __init__(self, chooser: Chooser) -> None:
        self._chooser, self._builds, self._lock = chooser, LRUCache[object, KernelBuild](REMEMBERED), Lock()

    def of(self, kernel: cl.Kernel, device: cl.Device, told: WrapOptions, known: dict[int, KernelBuild]) -> KernelBuild:
        """`known` holds this kernel's builds by device, so that a change of queue is cheap."""
        if device.int_ptr not in known:
            known[device.int_ptr] = self._find(kernel, device, told)
        return known[device.int_ptr]

    def _find(self, kernel: cl.Kernel, device: cl.Device, told: WrapOptions) -> KernelBuild:
        program = capture.program_of(kernel)
        source, options = capture.source_of(kernel, program), program and capture.options_of(program, device)
        with suppress(InputError):  # It comes up again, and is told, when the launch is described.
            source = source and expand(source, split_options(options or ())[0])
        key = source, None if options is None else tuple(options), kernel.function_name, device.int_ptr, repr(told)
        with self._lock:
            if (build := self._builds.get(key)) is None:
                build = self._builds[key] = KernelBuild(self._chooser, told, source, options)
            return build
