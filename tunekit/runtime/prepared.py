"""A problem with parameters or several steps, launched under the configuration that the tuner chooses."""

import threading
from collections.abc import Collection, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pyopencl as cl
from pyopencl.array import Array

from tunekit.errors import InputError, TuningError, suggest
from tunekit.opencl.outcomes import Failure
from tunekit.problem.arguments import Scratch, kind_of
from tunekit.problem.problem import Problem
from tunekit.runtime.answers import Answer, Origin
from tunekit.runtime.chooser import Chooser
from tunekit.runtime.program import Program
from tunekit.runtime.request import Request
from tunekit.runtime.wrapped import events_of


class PreparedLaunch:
    """`launch(queue, *args, wait_for=None, steps=None)` runs the problem's steps in order, and returns the last event.

    Arguments are in the problem's order: pyopencl arrays or buffers, and numbers. What is passed in the place of a
    `Scratch`, `Local` or `Scalar` is ignored. `steps` names the kernels to run; by default all do.
    """

    answer: Answer
    """The configuration in use, and why."""

    def __init__(self, chooser: Chooser, queue: cl.CommandQueue, problem: Problem, wait_for: Any) -> None:
        self._chooser, self._lock = chooser, threading.Lock()
        self._count, self._kernels = len(problem.args), {stage.kernel for stage in problem.stages}
        self._own = {i for i, arg in enumerate(problem.args) if isinstance(arg, Scratch) or i in problem.variables}
        self._arrays = {i: (a.dtype, a.size) for i, a in enumerate(problem.args) if isinstance(a, Array | np.ndarray)}
        self._memory = [i for i, arg in enumerate(problem.args) if kind_of(arg) == "buffer" and i not in self._own]
        self._attempt = self._launches = 0
        self._problem: Problem | None = None
        """Kept, without the caller's memory, only while the answer may still change."""
        self._choose(queue, problem, wait_for)
        if not self.answer.measured:
            self._problem = replace(problem, args=[_stand_in(arg) for arg in problem.args], expected={})

    @property
    def steps(self) -> tuple[str, ...]:
        """The kernels that run under this configuration, in order."""
        return self._program.names

    def __call__(
        self,
        queue: cl.CommandQueue,
        *args: Any,
        wait_for: Sequence[cl.Event] | None = None,
        steps: Collection[str] | None = None,
    ) -> cl.Event:
        if len(args) != self._count:
            raise InputError(f"{self.answer.kernel} takes the problem's {self._count} arguments, but got {len(args)}")
        arrays, values = [], list(args)
        for position in self._memory:
            if isinstance(array := args[position], Array):
                arrays.append(array)
                values[position], wait_for = self._buffer(position, array), [*(wait_for or ()), *array.events]
        with self._lock:
            if steps is not None:
                steps = self._named(steps)
                self._problem = None  # Another configuration would lose what these steps leave in scratch.
            if self._problem is None:
                event = self._program.enqueue(queue, values, wait_for, steps)
            else:
                event = self._enqueue_guess(queue, self._problem, args, values, wait_for)
        for array in arrays:
            array.add_event(event)
        return event

    def _enqueue_guess(
        self, queue: cl.CommandQueue, problem: Problem, args: Sequence[Any], values: Sequence[Any], wait_for: Any
    ) -> cl.Event:
        if 0 < self.answer.retry <= self._launches:
            self._attempt, self._launches = self._attempt + 1, 0
            self._choose(queue, self._with(queue, problem, args), wait_for)
        self._launches += 1
        try:
            event = self._program.enqueue(queue, values, wait_for, None)
        except cl.Error:
            if self._program.started or self.answer.measured or self.answer.origin is Origin.driver:
                raise
            request = Request(self._with(queue, problem, args), queue, bool)
            why = f"the driver refused {self.answer.config}, which was {self.answer.origin}"
            self._use(
                request,
                self._chooser.note(request.key, request.answer(request.baseline, Origin.driver, why)),
            )
            event = self._program.enqueue(queue, values, wait_for, None)
        if not self.answer.retry:
            self._problem = None
        return event

    def _choose(self, queue: cl.CommandQueue, problem: Problem, wait_for: Any) -> None:
        built: list[Program] = []

        def accepts(answer: Answer) -> bool:
            try:
                built[:] = [Program(request, answer)]
            except Failure:
                return False
            return True

        request = Request(problem, queue, accepts)
        try:
            answer = self._chooser.choose(request, events_of(problem.args, wait_for), self._attempt)
        finally:
            request.accepts = bool  # The cycle would keep the caller's buffers until the next collection.
        if built:
            self.answer, self._program = answer, built[0]
        else:
            self._use(request, answer)

    def _use(self, request: Request, answer: Answer) -> None:
        try:
            with self._chooser.lock:
                self._program, self.answer = Program(request, answer), answer
        except Failure as failure:
            raise TuningError(f"{answer.kernel} cannot run ({failure.status}):\n{failure.message}") from None

    def _buffer(self, position: int, array: Array) -> Any:
        if array.offset:
            raise InputError(f"argument {position} starts inside its buffer, where no kernel can start; copy it first")
        dtype, size = self._arrays.get(position, (array.dtype, 0))
        if array.dtype != dtype or array.size < size:
            raise InputError(
                f"argument {position} needs {size:,} elements of {dtype}, not {array.size:,} of {array.dtype}"
            )
        return array.base_data

    def _named(self, steps: Collection[str]) -> Collection[str]:
        steps = [steps] if isinstance(steps, str) else steps
        for name in steps:
            if name not in self._kernels:
                raise InputError(f"{self.answer.kernel} has no step {name!r}; {suggest(name, self._kernels)}")
        return steps

    def _with(self, queue: cl.CommandQueue, problem: Problem, args: Sequence[Any]) -> Problem:
        """The problem on this launch's data. A bare buffer gets the type of the array that it stands for."""
        current = []
        for position, (old, new) in enumerate(zip(problem.args, args, strict=True)):
            if isinstance(old, np.ndarray) and isinstance(new, cl.MemoryObjectHolder) and new.size >= old.nbytes:
                new = Array(queue, old.shape, old.dtype, data=new)
            current.append(old if position in self._own else new)
        return replace(problem, args=current)


def _stand_in(argument: Any) -> Any:
    if isinstance(argument, Scratch) or kind_of(argument) not in ("buffer", "image"):
        return argument
    return np.broadcast_to(np.zeros((), argument.dtype), argument.shape) if hasattr(argument, "dtype") else None
