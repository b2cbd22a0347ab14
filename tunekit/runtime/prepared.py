"""A problem with parameters or several steps, launched under the configuration that the tuner chooses."""

import threading
from collections.abc import Collection, Hashable, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pyopencl as cl
from pyopencl.array import Array

from tunekit.errors import InputError, TuningError, suggest
from tunekit.opencl.workload import Layout
from tunekit.problem.arguments import Scratch, kind_of
from tunekit.problem.problem import Problem
from tunekit.records import Config, Varying
from tunekit.runtime.answers import Answer, Decision
from tunekit.runtime.choices import Call, Choices, events_of
from tunekit.runtime.chooser import Chooser
from tunekit.runtime.request import Request
from tunekit.runtime.runner import Runner
from tunekit.runtime.snapshot import check_view
from tunekit.runtime.watch import Watch
from tunekit.space.plan import Plan


class PreparedLaunch:
    """`launch(queue, *args, wait_for=None, steps=None)` runs the problem's steps in order, and returns the last event.

    Arguments are in the problem's order: pyopencl arrays or buffers, and numbers. What is passed in the place of a
    `Scratch`, `Local` or `Scalar` is ignored. `steps` names the kernels to run; by default all do.
    """

    def __init__(self, chooser: Chooser, queue: cl.CommandQueue, problem: Problem, wait_for: Any) -> None:
        self._chooser, self._choices, self._lock = chooser, Choices(chooser), threading.Lock()
        self._count, self._kernels = len(problem.args), {stage.kernel for stage in problem.stages}
        self._own = {i for i, arg in enumerate(problem.args) if isinstance(arg, Scratch) or i in problem.variables}
        self._memory = [i for i, arg in enumerate(problem.args) if kind_of(arg) == "buffer" and i not in self._own]
        arrays = {i: problem.args[i] for i in self._memory if isinstance(problem.args[i], Array | np.ndarray)}
        self._layouts = {i: (Layout.of(array), array.size) for i, array in arrays.items()}
        for position, array in arrays.items():
            if isinstance(array, Array):
                self._buffer(position, array)
        self._runners: dict[Plan, Runner] = {}
        self._confirmed: set[Hashable] | None = None
        """Once steps have run apart, the configuration stays, as another would lose what they leave in scratch. These
        are then the integer scalars that it is known to be right for."""
        first = _First(_Request(problem, queue, events_of(problem.args, wait_for), self._runners))
        self._decision = self._choices.choose(first)[1].decision
        # Kept for later checks and searches, without the caller's memory.
        self._problem = replace(problem, args=[_placeholder(arg) for arg in problem.args], expected={})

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
        with self._lock:
            if steps is not None or self._confirmed is not None:
                event = self._run_pinned(_Later(self, queue, args, values, wait_for), steps)
            elif decision := choices.settled.get(choices.watch and choices.watch.key(values)):
                self._decision, event = decision, decision.runner.enqueue(queue, values, wait_for, None)
            else:
                event = choices.launch(_Later(self, queue, args, values, wait_for))
                self._decision = choices.latest or self._decision
        for array in arrays:
            array.add_event(event)
        return event

    def request(self, queue: cl.CommandQueue, args: Sequence[Any], wait_for: Any) -> Request:
        """The problem on one call's data. A bare buffer gets the type of the array that it stands for."""
        current = list(self._problem.args)
        for position, new in enumerate(args):
            if position in self._layouts and isinstance(new, cl.MemoryObjectHolder | Array):
                (dtype, shape, order), size = self._layouts[position]
                buffer: Any = getattr(new, "base_data", new)
                # Of a larger array the kernel may use all, if a scalar tells it to.
                if getattr(new, "nbytes", new.size) == size * dtype.itemsize:
                    new = Array(queue, shape, dtype, order, data=buffer)
                elif new is buffer:
                    new = Array(queue, buffer.size // dtype.itemsize, dtype, data=buffer)
            current[position] = current[position] if position in self._own else new
        problem = replace(self._problem, args=current)
        return _Request(problem, queue, events_of((), wait_for), self._runners)

    def _run_pinned(self, call: "_Later", steps: Collection[str] | None) -> cl.Event:
        named, choices = self._named(steps), self._choices
        is_whole = all(call.values[position] is not None for position in self._layouts)
        if self._confirmed is None:
            if choices.watch and is_whole and not self._decision.runner.launcher.started:
                self._decision = choices.choose(call)[1].decision
            self._confirmed = {Watch.scalars_in(key) for key in choices.keys_of(self._decision.runner) if choices.watch}
        pinned = self._decision
        scalars = choices.watch and Watch.scalars_in(choices.watch.key(call.values))
        if choices.watch and not pinned.is_baseline and scalars not in self._confirmed:
            if doubt := self._chooser.doubt(call.request(), pinned.answer) if is_whole else "an array is left out":
                raise TuningError(
                    f"{pinned.answer.kernel} has run some steps apart under {pinned.answer.config}, which is not "
                    f"known to be right for these integer scalars, as {doubt}; prepare another launch for them, "
                    "or declare harmless_scalars"
                )
            self._confirmed.add(scalars)
        event: cl.Event = pinned.runner.enqueue(call.queue, call.values, call.wait_for, named)
        return event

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

    def watch(self, runner: Runner, varying: Varying | None) -> Watch:
        numbers = ((step.signature[i], position) for step in runner.launcher.steps for i, position in step.numbers)
        floats = {position for parameter, position in numbers if parameter and (parameter.dtype or "").startswith("f")}
        return Watch(self.problem, {*self.problem.variables, *floats}, varying)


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

    def key(self, watch: Watch) -> Hashable:
        return watch.key(self.values)

    def request(self) -> Request:
        return self.launch.request(self.queue, self.args, self.wait_for)

    def run(self, decision: Decision) -> cl.Event:
        runner: Runner = decision.runner
        return runner.enqueue(self.queue, self.values, self.wait_for, None)

    def has_started(self, runner: Runner) -> bool:
        return runner.launcher.started


def _placeholder(argument: Any) -> Any:
    return argument if isinstance(argument, Scratch) or kind_of(argument) not in ("buffer", "image") else None
