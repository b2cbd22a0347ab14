"""Binds a problem's arguments to the kernels of one build, and launches them: in trials and in users' programs."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pyopencl as cl

from tunekit.errors import InputError
from tunekit.opencl import quirks, unpatched
from tunekit.opencl.outcomes import Failure, Parameter
from tunekit.opencl.program_cache import Loaded
from tunekit.opencl.signature import check_arguments, needs_type, typed
from tunekit.problem.arguments import kind_of
from tunekit.records import Launch, Status
from tunekit.space.legality import KernelLimits
from tunekit.space.plan import Plan

_UNSET = object()
_IMMUTABLE = (int, float, bytes, np.number)


def limits_of(kernel: cl.Kernel, device: cl.Device) -> KernelLimits:
    """Its local memory includes that of any arguments that are set."""
    info: Any = cl.kernel_work_group_info
    asked = (
        info.WORK_GROUP_SIZE,
        info.COMPILE_WORK_GROUP_SIZE,
        info.LOCAL_MEM_SIZE,
        info.PREFERRED_WORK_GROUP_SIZE_MULTIPLE,
    )
    most, required, local_bytes, multiple = (kernel.get_work_group_info(what, device) for what in asked)
    if quirks.understates_group_limit(device):  # The driver refuses what it cannot run, cheaply.
        most = device.max_work_group_size
    local_bytes = quirks.declared_local_memory(device, local_bytes)
    return KernelLimits(most, tuple(required) if any(required) else None, local_bytes, multiple)


@dataclass(slots=True)
class BoundStep:
    """One kernel of a launcher. Its lists pair the kernel's index of an argument with the problem's position."""

    kernel: cl.Kernel
    launch: Launch
    limits: KernelLimits
    signature: Sequence[Parameter | None]
    objects: list[tuple[int, int]] = field(default_factory=list)
    numbers: list[tuple[int, int]] = field(default_factory=list)
    local_memory: list[tuple[int, int]] = field(default_factory=list)
    computed: list[tuple[int, int]] = field(default_factory=list)
    held: dict[int, object] = field(default_factory=dict)
    """The number that each index was last given."""


class Launcher:
    """Serves any plan that has the build and the kernels of the one it was made from, one thread at a time.

    `aim` sets what a configuration decides, `bind` sets the data, and `enqueue` launches. `args` are the problem's
    own, which are only checked; with `strict`, their types are checked through typedefs too.
    """

    def __init__(
        self, loaded: Loaded, plan: Plan, args: Sequence[Any], device: cl.Device, strict: bool = False
    ) -> None:
        self._capacity = quirks.local_memory_to_try(device.platform.name, device.local_mem_size)
        planned = dict(plan.variables)
        self.steps = [_step(loaded, launch, args, planned, device, strict) for launch in plan.launches]
        self.started = False
        """Whether the last `enqueue` has launched anything."""

    def aim(self, plan: Plan) -> None:
        """Raises `Failure` for a launch that the kernel or the device cannot take, as PoCL would abort on some."""
        if not plan.launches:
            raise Failure(Status.launch_failed, "it skips every step")
        planned = dict(plan.variables)
        for step, launch in zip(self.steps, plan.launches, strict=True):
            local_size = launch.local_size or step.limits.required(len(launch.global_size))
            local_bytes = sum(int(planned[position]) for _, position in step.local_memory)
            if obstacle := step.limits.obstacle(local_size, local_bytes, self._capacity):
                raise Failure(Status.launch_failed, f"{launch.kernel} {obstacle}")
            step.launch = launch if local_size is launch.local_size else launch._replace(local_size=local_size)
            try:
                for index, position in step.local_memory:
                    unpatched.set_arg(step.kernel, index, cl.LocalMemory(int(planned[position])))
                for index, position in step.computed:
                    _set_number(step, index, planned[position])
            except (cl.Error, InputError) as error:
                raise Failure(Status.launch_failed, str(error)) from None

    def bind(self, values: Sequence[Any], only: Collection[str] | None = None) -> None:
        """`values` are by the problem's positions. A kernel does not keep its buffers alive."""
        set_arg, index = unpatched.set_arg, 0
        for step in self.steps:
            if only is None or step.launch.kernel in only:
                kernel, held = step.kernel, step.held
                try:
                    for index, position in step.objects:
                        if (value := values[position]) is None:
                            unpatched.set_null(kernel, index)
                        else:
                            set_arg(kernel, index, value)
                    for index, position in step.numbers:
                        value, last = values[position], held[index]
                        # Setting a number costs far more than comparing it. 0.0 equals -0.0, so zeros are set again.
                        if value is not last and not (type(value) is type(last) and value and value == last):
                            _set_number(step, index, value)
                except (cl.Error, TypeError) as error:
                    raise InputError(f"argument {index} of {step.launch.kernel} is refused: {error}") from None

    def enqueue(self, queue: cl.CommandQueue, wait_for: Any, only: Collection[str] | None = None) -> list[cl.Event]:
        """Each step waits for the one before it."""
        events, self.started = [], False
        for step in self.steps:
            name, _, whole, local, offset = step.launch
            if only is None or name in only:
                event = unpatched.enqueue_kernel(queue, step.kernel, whole, local, offset, wait_for)
                events.append(event)
                wait_for, self.started = [event], True
        return events


def _set_number(step: BoundStep, index: int, value: Any) -> None:
    unpatched.set_number(step.kernel, index, typed(step.launch.kernel, index, step.signature[index], value))
    step.held[index] = value if isinstance(value, _IMMUTABLE) else _UNSET


def _step(
    loaded: Loaded, launch: Launch, args: Sequence[Any], planned: Collection[int], device: cl.Device, strict: bool
) -> BoundStep:
    name, given = launch.kernel, [args[position] for position in launch.args]
    kernel, signature = loaded.kernel(name), loaded.signatures.get(name)
    if signature is not None:
        if any(p.is_opaque and (strict or needs_type(arg)) for p, arg in zip(signature, given, strict=False)):
            signature = loaded.resolve(name)
        check_arguments(name, signature, given)
    elif kernel.num_args != len(given):
        raise InputError(f"{name} takes {kernel.num_args} arguments, but got {len(given)}")
    step = BoundStep(kernel, launch, limits_of(kernel, device), signature or [None] * len(given))
    for index, position in enumerate(launch.args):
        kind, step.held[index] = kind_of(args[position]), _UNSET
        if position in planned:
            (step.local_memory if kind == "local" else step.computed).append((index, position))
        else:
            (step.numbers if kind == "scalar" else step.objects).append((index, position))
    return step
