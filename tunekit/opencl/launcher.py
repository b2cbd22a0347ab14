"""The kernels of one build, with a problem's arguments set."""

from collections.abc import Sequence
from typing import Any

import pyopencl as cl

from tunekit.errors import InputError
from tunekit.opencl import unpatched
from tunekit.opencl.chain import Chain
from tunekit.opencl.outcomes import Failure
from tunekit.opencl.programs import Loaded
from tunekit.opencl.signature import check_arguments, typed
from tunekit.problem.arguments import kind_of
from tunekit.records import Size, Status
from tunekit.space.generator import KernelLimits
from tunekit.space.plan import Launch, Plan


def limits_of(kernel: cl.Kernel, device: cl.Device) -> KernelLimits:
    """Of a kernel whose arguments are not yet set, so that only its own local memory counts."""
    info: Any = cl.kernel_work_group_info
    asked = (
        info.WORK_GROUP_SIZE,
        info.COMPILE_WORK_GROUP_SIZE,
        info.LOCAL_MEM_SIZE,
        info.PREFERRED_WORK_GROUP_SIZE_MULTIPLE,
    )
    most, required, local_bytes, multiple = (kernel.get_work_group_info(what, device) for what in asked)
    return KernelLimits(most, tuple(required) if any(required) else None, local_bytes, multiple)


def fitted_size(launch: Launch, limits: KernelLimits, argument_bytes: int, capacity: int) -> Size | None:
    """The local size to enqueue with. Raises `Failure` where its local memory does not fit, as PoCL would abort."""
    if (needed := limits.local_mem_bytes + argument_bytes) > capacity:
        message = f"{launch.kernel} needs {needed:,} bytes of local memory; the device has {capacity:,}"
        raise Failure(Status.launch_failed, message)
    return launch.local_size or (limits.required_size and limits.required_size[: len(launch.global_size)])


class Launcher:
    """Enqueues any plan that has the build and the kernels of the one it was made from.

    `args` are the problem's own, which are checked; `values` are what the kernels get in their place.
    """

    def __init__(self, chain: Chain, loaded: Loaded, plan: Plan, args: Sequence[Any], values: Sequence[Any]) -> None:
        self._chain, self._capacity = chain, chain.device.local_mem_size
        self._kernels = []
        self.limits: dict[str, KernelLimits] = {}
        variable = dict(plan.variables)
        for name, positions, *_ in plan.launches:
            kernel, signature = loaded.kernel(name), loaded.signatures.get(name)
            limits, varying = limits_of(kernel, chain.device), []
            self.limits[name] = limits
            if signature is not None:
                check_arguments(name, signature, [args[position] for position in positions])
            elif kernel.num_args != len(positions):
                raise InputError(f"{name} takes {kernel.num_args} arguments, but got {len(positions)}")
            for index, position in enumerate(positions):
                kind, value = kind_of(args[position]), values[position]
                parameter = signature[index] if signature else None
                if position in variable:
                    varying.append((index, position, kind == "local", parameter))
                    continue
                try:
                    unpatched.set_arg(
                        kernel, index, typed(name, index, parameter, value) if kind == "scalar" else value
                    )
                except cl.Error as error:
                    raise InputError(f"argument {index} of {name} is refused by the driver: {error}") from None
            self._kernels.append((kernel, limits, varying))

    def enqueue(self, plan: Plan) -> list[cl.Event]:
        """Raises `Failure` if the launch is refused."""
        if not plan.launches:
            raise Failure(Status.launch_failed, "it skips every step")
        events, variables = [], dict(plan.variables)
        try:
            for (kernel, limits, varying), launch in zip(self._kernels, plan.launches, strict=True):
                (name, _, whole, _, offset), local_bytes = launch, 0
                for index, position, is_memory, parameter in varying:
                    value = variables[position]
                    local_bytes += int(value) if is_memory else 0
                    given: Any = cl.LocalMemory(int(value)) if is_memory else typed(name, index, parameter, value)
                    unpatched.set_arg(kernel, index, given)
                local = fitted_size(launch, limits, local_bytes, self._capacity)
                events.append(self._chain.then(unpatched.enqueue_kernel, kernel, whole, local, offset))
        except (cl.Error, InputError) as error:
            raise Failure(Status.launch_failed, str(error)) from None
        return events
