"""A problem with parameters or several steps, launched under the configuration that the tuner chooses."""

import threading
from collections.abc import Collection, Hashable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import pyopencl as cl
from pyopencl.array import Array

from tunekit.errors import InputError, TuningError, suggest
from tunekit.opencl.outcomes import Failure
from tunekit.opencl.workload import Layout
from tunekit.problem.arguments import Image, Scratch, kind_of
from tunekit.problem.expected import check_without, follow_from_arguments
from tunekit.problem.problem import Problem
from tunekit.records import Config, Varying
from tunekit.runtime.answers import Answer, Decision
from tunekit.runtime.choices import Call, Choices, events_of
from tunekit.runtime.chooser import Chooser
from tunekit.runtime.outgrown import Coverage
from tunekit.runtime.request import Request
from tunekit.runtime.runner import Runner
from tunekit.runtime.snapshot import check_view
from tunekit.runtime.watch import Watch
from tunekit.space.plan import Plan

_SOME_IMAGE = Image(np.zeros((1, 1), np.float32))


class PreparedLaunch:
    """`launch(queue, *args, wait_for=None, steps=None)` runs the problem's steps in order, and returns the last event.

    Arguments are in the problem's order: pyopencl arrays or buffers, and numbers. What is passed in the place of a
    `Scratch`, `Local` or `Scalar` is ignored. `steps` names the kernels to run; by default all do.
    """

    def __init__(self, chooser: Chooser, queue: cl.CommandQueue, problem: Problem, wait_for: Any) -> None:
        self._chooser, self._choices, self._lock = chooser, Choices(chooser), threading.Lock()
        self._count, self._kernels = len(problem.args), {stage.kernel for stage in problem.stages}
        self._own = {i for i, arg in enumerate(problem.args) if isinstance(arg, Scratch) or i in problem.variables}
        self._given = {i for i, arg in enumerate(problem.args) if arg is not None and i not in self._own}
        self._memory = [i for i, arg in enumerate(problem.args) if kind_of(arg) == "buffer" and i not in self._own]
        arrays = {i: problem.args[i] for i in self._memory if isinstance(problem.args[i], Array | np.ndarray)}
        self._layouts = {i: (Layout.of(array), array.size) for i, array in arrays.items()}
        for position, array in arrays.items():
            if isinstance(array, Array):
                self._buffer(position, array)
        self._runners: dict[Plan, Runner] = {}
        self._pinned: _Pinned | None = None
        self._stand_in: Config | None = None
        # Kept for later checks and searches, without the caller's memory.
        placeholders, self._check = [_placeholder(arg) for arg in problem.args], problem.check
        check = check_without(problem.outputs, problem.args, problem.check)
        self._problem = replace(problem, args=placeholders, expected={}, check=check)
        self._expected = {} if problem.right_at_every_size else problem.outputs
        """Held until some configuration has given them. Until then, the baseline is not known to be a reference."""
        self._lasting = self._expected if follow_from_arguments(self._expected) else {}
        """The same, if they follow from the arguments. Then they judge every later check too."""
        first = _Request(problem, queue, events_of(problem.args, wait_for), self._runners)
        self._coverage = Coverage(problem, first.baseline, self._memory)
        choice = self._choices.choose(_First(first))[1]
        self._decision = choice.decision
        self._learn(first)
        if self._expected:  # The first call tries again, before a launch can change the data that they belong to.
            choice.launches = choice.decision.answer.retry

    @property
    def answer(self) -> Answer:
        """The configuration of the latest call, and why."""
        return self._decision.answer

    @property
    def steps(self) -> tuple[str, ...]:
        """The kernels that run under this configuration, in order."""
        runner: Runner = self._decision.runner
        return runner.names

    def __call__(
        self,
        queue: cl.CommandQueue,
        *args: Any,
        wait_for: Sequence[cl.Event] | None = None,
        steps: Collection[str] | None = None,
    ) -> cl.Event:
        if len(args) != self._count:
            raise InputError(f"{self.answer.kernel} takes the problem's {self._count} arguments, but got {len(args)}")
        arrays, values, choices = [], list(args), self._choices
        for position in self._memory:
            if isinstance(array := args[position], Array):
                arrays.append(array)
                values[position], wait_for = self._buffer(position, array), [*(wait_for or ()), *array.events]
        self._coverage.check_counts(args, lambda: self.request(queue, args, None))
        if arrays:
            self._coverage.check_arrays(args, lambda: self.request(queue, args, None))
        with self._lock:
            if steps is not None or self._pinned:
                event = self._run_pinned(_Later(self, queue, args, values, wait_for), steps)
            elif decision := choices.settled.get(choices.watch and choices.watch.key(values)):
                self._decision, event = decision, decision.runner.enqueue(queue, values, wait_for, None)
            else:
                call = _Later(self, queue, args, values, wait_for)
                try:
                    event = choices.launch(call)
                finally:
                    self._decision = choices.latest or self._decision
                    self._learn(call.made)
        for array in arrays:
            array.add_event(event)
        return event

    def request(self, queue: cl.CommandQueue, args: Sequence[Any], wait_for: Any) -> Request:
        """The problem on one call's data. A bare buffer gets the type of the array that it stands for."""
        current, obstacle = list(self._problem.args), None
        needs_copies = self._problem.rewrites or not self._problem.right_at_every_size
        for position, new in enumerate(args):
            if position in self._own:
                continue
            if new is None:
                obstacle = obstacle if current[position] is None else f"argument {position} is left out"
                continue
            buffer: Any = getattr(new, "base_data", new)
            if hasattr(buffer, "svm_ptr") and (new is buffer or needs_copies):
                obstacle = f"argument {position} is in shared virtual memory, which cannot be copied"
            if position in self._layouts and isinstance(new, cl.MemoryObjectHolder | Array):
                (dtype, shape, order), size = self._layouts[position]
                # Of a larger array the kernel may use all, if a scalar tells it to.
                if getattr(new, "nbytes", new.size) == size * dtype.itemsize:
                    new = Array(queue, shape, dtype, order, data=buffer)
                elif new is buffer:
                    new = Array(queue, buffer.size // dtype.itemsize, dtype, data=buffer)
            current[position] = None if hasattr(new, "svm_ptr") else new
        problem = replace(self._problem, args=current)
        if (expected := self._expected or self._lasting) and not obstacle:
            if self._may_give(expected, current):
                problem = replace(problem, expected=expected, check=self._check)
            elif self._expected:
                obstacle = "nothing has been checked against the expected outputs, which belong to other arguments"
        request = _Request(problem, queue, events_of((), wait_for), self._runners)
        request.obstacle, request.earlier_stand_in = obstacle or request.obstacle, self._stand_in
        request.expected_may_be_stale = bool(problem.expected) and not self._lasting
        return request

    def _may_give(self, expected: Mapping[int, Any], args: Sequence[Any]) -> bool:
        """Whether these are arrays of the prepared sizes, and the prepared scalars unless any will do."""
        prepared = self._problem.args
        numbers = (i for i, arg in enumerate(prepared) if kind_of(arg) == "scalar" and i not in self._own)
        return (
            expected.keys() <= self._layouts.keys()
            and all(getattr(args[i], "size", None) == size for i, (_, size) in self._layouts.items())
            and (bool(self._lasting) or all(np.all(args[i] == prepared[i]) for i in numbers))
        )

    def _learn(self, request: Request | None) -> None:
        """Keep what a decision has found out about the baseline, as later calls may be filed under other keys."""
        if request is None:
            return
        self._stand_in = stand_in = request.stand_in or self._stand_in
        if request.meets_expected and self._expected:
            self._expected = {}
            self._choices.keep_only(self._decision)
        if stand_in and request.stand_in and (request.baseline_misleads or request.meets_expected):
            # No later call could notice the fault, so the stand-in becomes the baseline, with verdicts of its own.
            local_size = stand_in.local_size if self._problem.main.searched else None
            self._problem = replace(self._problem, defaults=stand_in.own_params, baseline_local_size=local_size)
            self._stand_in = None

    def _run_pinned(self, call: "_Later", steps: Collection[str] | None) -> cl.Event:
        named = self._named(steps)
        if self._pinned is None:
            self._pinned = self._pin(call, named or ())
        if self._pinned.watch:
            self._confirm(self._pinned, self._pinned.watch, call, named)
        event: cl.Event = self._decision.runner.enqueue(call.queue, call.values, call.wait_for, named)
        return event

    def _pin(self, call: "_Later", named: Collection[str]) -> "_Pinned":
        """Choose the configuration that the launch keeps from now on."""
        choices, runner = self._choices, self._decision.runner
        # Otherwise these steps, or later ones, may count on what a whole call has left in its scratch buffers.
        if not runner.launcher.started or self._scratch_makers() <= set(named):
            is_whole = not self._left_out(call)
            if is_whole and self._expected:
                self._decision = choices.choose(call)[1].decision
                self._learn(call.made)
            if not self._take_baseline(call) and is_whole and choices.watch:
                decision = choices.choose(call)[1].decision
                self._decision = decision if decision.runner.names == self.steps else self._decision
        watch = None if self._decision.is_baseline else choices.watch
        return _Pinned(watch, set(choices.keys_of(self._decision.runner)))

    def _take_baseline(self, call: "_Later") -> bool:
        """Only the baseline is right at any scalars. It cannot serve a caller who has read other steps' names."""
        watch = self._choices.watch
        if not (watch and watch.scalars):
            return False
        if self._decision.is_baseline:
            return True
        request = call.request()
        if tuple(launch.kernel for launch in request.plan(self._stand_in or request.baseline).launches) != self.steps:
            return False
        why = (
            "its steps run apart, so it could not change its configuration for new integer scalars; if they cannot "
            f"make a right configuration wrong, declare harmless_scalars={watch.scalars}"
        )
        self._decision = self._chooser.fall_back(request, why)
        return True

    def _confirm(self, pinned: "_Pinned", watch: Watch, call: "_Later", named: Collection[str] | None) -> None:
        """Raises `TuningError` unless the configuration is right for this call."""
        key = watch.key(call.values)
        if (
            key in pinned.keys
            or (partial := (key, frozenset(self._kernels if named is None else named))) in pinned.partial
        ):
            return
        running = (step.launch for step in self._decision.runner.launcher.steps)
        used = {position for launch in running if launch.kernel in partial[1] for position in launch.args}
        absent = {position for position in self._left_out(call) if position not in used}
        if watch.without(key, absent) in {watch.without(other, absent) for other in pinned.keys}:
            pinned.partial.add(partial)
            return
        if absent:
            reason = f"argument {min(absent)} is left out, so it cannot be checked"
        elif (doubt := self._chooser.doubt(call.request(), self._decision)) is None:
            pinned.keys.add(key)
            return
        elif doubt.passed_on_this_data:
            return
        else:
            reason = doubt.reason
        raise TuningError(
            f"{self.answer.kernel} has run some steps apart under {self.answer.config}, which is not known to be "
            f"right for these integer scalars, images and overlaps, as {reason}; prepare another launch for them, or "
            "declare harmless_scalars or right_at_every_size"
        )

    def _left_out(self, call: "_Later") -> list[int]:
        """Not the null pointers that it was prepared with."""
        return [i for i, value in enumerate(call.args) if value is None and i in self._given]

    def _scratch_makers(self) -> set[str]:
        """The first step that takes each scratch buffer."""
        launches, args = [step.launch for step in self._decision.runner.launcher.steps], self._problem.args
        first = {args[i]: each.kernel for each in launches[::-1] for i in each.args if isinstance(args[i], Scratch)}
        return set(first.values())

    def _buffer(self, position: int, array: Array) -> Any:
        (dtype, _, order), size = self._layouts.get(position) or (Layout(array.dtype, ()), 0)
        check_view(position, array, order)
        if array.dtype != dtype or array.size < size:
            raise InputError(
                f"argument {position} needs {size:,} elements of {dtype}, not {array.size:,} of {array.dtype}"
            )
        return array.base_data

    def _named(self, steps: Collection[str] | None) -> Collection[str] | None:
        steps = [steps] if isinstance(steps, str) else steps
        for name in steps or ():
            if name not in self._kernels:
                raise InputError(f"{self.answer.kernel} has no step {name!r}; {suggest(name, self._kernels)}")
        return steps


@dataclass
class _Pinned:
    """Once steps have run apart, the configuration stays, as another would lose what they leave in scratch."""

    watch: Watch | None
    """None if it is right for every call."""
    keys: set[Hashable]
    """Those that it is known to be right for."""
    partial: set[Hashable] = field(default_factory=set)
    """Keys that differ from one of those only by arguments that some steps do without, each with those steps."""


class _Request(Request):
    def __init__(
        self, problem: Problem, queue: cl.CommandQueue, wait_for: list[cl.Event], runners: dict[Plan, Runner]
    ) -> None:
        super().__init__(problem, queue, wait_for)
        self._runners = runners

    def runner(self, config: Config) -> Runner:
        if (plan := self.plan(config)) not in self._runners:
            self._runners[plan] = Runner(self, plan)
        return self._runners[plan]

    def floats(self) -> set[int]:
        if not self._runners and self.whole_floats:
            with suppress(Failure):  # It is not kept, as it may never run, and owns scratch buffers.
                return _floats_of(Runner(self, self.plan(self.baseline)))
        return next(map(_floats_of, self._runners.values()), set())

    def watch(self, runner: Runner, varying: Varying | None) -> Watch:
        return Watch(self.problem, {*self.problem.variables, *_floats_of(runner)}, varying)


@dataclass
class _First(Call):
    """The problem as it was prepared."""

    prepared: Request

    def key(self, watch: Watch) -> Hashable:
        return watch.key([getattr(arg, "base_data", arg) for arg in self.prepared.problem.args])

    def request(self) -> Request:
        return self.prepared


@dataclass
class _Later(Call):
    launch: PreparedLaunch
    queue: cl.CommandQueue
    args: Sequence[Any]
    values: list[Any]
    wait_for: Any
    made: Request | None = None
    """Its latest request."""

    def key(self, watch: Watch) -> Hashable:
        return watch.key(self.values)

    def request(self) -> Request:
        self.made = self.launch.request(self.queue, self.args, self.wait_for)
        return self.made

    def run(self, decision: Decision) -> cl.Event:
        runner: Runner = decision.runner
        return runner.enqueue(self.queue, self.values, self.wait_for, None)

    def has_started(self, runner: Runner) -> bool:
        return runner.launcher.started


def _floats_of(runner: Runner) -> set[int]:
    """The positions of the numbers that no step takes as anything but floats."""
    numbers = [(step.signature[i], position) for step in runner.launcher.steps for i, position in step.numbers]
    others = {position for parameter, position in numbers if not (parameter and (parameter.dtype or "")[:1] == "f")}
    return {position for _, position in numbers} - others


def _placeholder(argument: Any) -> Any:
    if kind_of(argument) == "image":
        return _SOME_IMAGE
    return None if kind_of(argument) == "buffer" and not isinstance(argument, Scratch) else argument
