"""A problem built under one configuration, ready to take the caller's arguments."""

import math
from collections.abc import Collection, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pyopencl as cl

from tunekit.errors import DeviceError, InputError
from tunekit.opencl import unpatched
from tunekit.opencl.bench import programs_of
from tunekit.opencl.launcher import fitted_size, limits_of
from tunekit.opencl.outcomes import Failure, Parameter
from tunekit.opencl.programs import Loaded
from tunekit.opencl.signature import check_arguments, typed
from tunekit.problem.arguments import Scratch, kind_of
from tunekit.records import Status
from tunekit.runtime.answers import Answer, Origin
from tunekit.runtime.request import Request
from tunekit.space.plan import Launch, Planner

_UNSET = object()
_ZERO = np.zeros(1, np.uint8)


@dataclass(slots=True)
class _Step:
    kernel: cl.Kernel
    launch: Launch
    objects: list[tuple[int, int]] = field(default_factory=list)
    """The kernel's index and the problem's position of each buffer, image and sampler that the caller passes."""
    numbers: list[tuple[int, int, Parameter]] = field(default_factory=list)
    last: dict[int, Any] = field(default_factory=dict)
    """The number that each index holds."""
    zeroed: list[cl.Buffer] = field(default_factory=list)
    """The scratch buffers that it is the first to use, and that must start from zero."""


class Program:
    """Raises `Failure` if the configuration cannot be built or launched. One thread at a time may use it."""

    def __init__(self, request: Request, answer: Answer) -> None:
        queue, self._scratch = request.queue, dict[Scratch, cl.Buffer]()
        plan = Planner(request.generator).plan(answer.config)
        if not plan.launches:
            raise Failure(Status.launch_failed, "it skips every step")
        loaded = programs_of(queue.context, queue.device).load(plan.build)
        self._steps = [self._step(request, answer, loaded, launch, dict(plan.variables)) for launch in plan.launches]
        self.names = tuple(launch.kernel for launch in plan.launches)
        self.started = False
        """Whether the last `enqueue` has launched anything."""
        self._last: tuple[cl.CommandQueue, cl.Event] | None = None

    def enqueue(
        self, queue: cl.CommandQueue, args: Sequence[Any], wait_for: Any, only: Collection[str] | None
    ) -> cl.Event:
        steps = self._steps if only is None else [step for step in self._steps if step.launch.kernel in only]
        self.started, index = False, 0
        for step in steps:  # All of them first, so that a bad argument launches nothing.
            kernel, last = step.kernel, step.last
            try:
                for index, position in step.objects:
                    unpatched.set_arg(kernel, index, args[position])
                for index, position, parameter in step.numbers:
                    if (value := args[position]) is not last[index]:
                        unpatched.set_arg(kernel, index, typed(step.launch.kernel, index, parameter, value))
                        last[index] = _UNSET if isinstance(value, np.ndarray | np.void) else value
            except (cl.Error, TypeError) as error:
                raise InputError(f"argument {index} of {step.launch.kernel} is refused: {error}") from None
        if self._last:  # Launches share the scratch buffers, so they must not overlap.
            if self._last[0] is not queue:
                self._last[0].flush()
            wait_for = [*(wait_for or ()), self._last[1]]
        elif self._scratch:
            for buffer in self._scratch.values():
                wait_for = [cl.enqueue_fill_buffer(queue, buffer, _ZERO, 0, buffer.size, wait_for)]
        event = None
        for step in steps:
            for buffer in step.zeroed:
                wait_for = [cl.enqueue_fill_buffer(queue, buffer, _ZERO, 0, buffer.size, wait_for)]
            _, _, whole, local, offset = step.launch
            event = unpatched.enqueue_kernel(queue, step.kernel, whole, local, offset, wait_for)
            wait_for, self.started = [event], True
        if event is None:
            event = cl.enqueue_marker(queue, wait_for)
        if self._scratch:
            self._last = queue, event
        return event

    def _step(
        self, request: Request, answer: Answer, loaded: Loaded, launch: Launch, variables: dict[int, float]
    ) -> _Step:
        name, device, args = launch.kernel, request.queue.device, request.problem.args
        kernel = loaded.kernel(name)
        signature, limits = loaded.signatures.get(name), limits_of(kernel, device)
        if signature is None:
            raise Failure(Status.build_failed, f"the driver does not tell the signature of {name}")
        check_arguments(name, signature, [args[position] for position in launch.args])
        local_bytes = sum(int(variables[i]) for i in launch.args if kind_of(args[i]) == "local")
        launch = launch._replace(local_size=fitted_size(launch, limits, local_bytes, device.local_mem_size))
        step, required = _Step(kernel, launch), limits.required_size and limits.required_size[: len(launch.global_size)]
        for index, (position, parameter) in enumerate(zip(launch.args, signature, strict=True)):
            argument, kind = args[position], kind_of(args[position])
            if kind == "local":
                memory: Any = cl.LocalMemory(int(variables[position]))
                unpatched.set_arg(step.kernel, index, memory)
            elif position in variables:
                unpatched.set_arg(step.kernel, index, typed(name, index, parameter, variables[position]))
            elif isinstance(argument, Scratch):
                unpatched.set_arg(step.kernel, index, self._buffer(request.queue.context, argument, step))
            elif kind == "scalar":
                step.numbers.append((index, position, parameter))
                step.last[index] = _UNSET
            else:
                step.objects.append((index, position))
        # NVIDIA understates the kernel's limit, so there a size that has run before is believed.
        believed = answer.origin is not Origin.static and "NVIDIA" in device.platform.name
        too_large = math.prod(launch.local_size or ()) > limits.max_work_group_size and not believed
        if too_large or launch.local_size != (required or launch.local_size):
            raise Failure(Status.launch_failed, f"{name} cannot run in groups of {launch.local_size}")
        return step

    def _buffer(self, context: cl.Context, scratch: Scratch, step: _Step) -> cl.Buffer:
        if scratch not in self._scratch:
            try:
                self._scratch[scratch] = cl.Buffer(context, cl.mem_flags.READ_WRITE, scratch.nbytes)
            except cl.Error as error:
                raise DeviceError(f"the device cannot hold {scratch.nbytes:,} bytes of scratch: {error}") from None
            step.zeroed += [self._scratch[scratch]] * scratch.zeroed
        return self._scratch[scratch]
