"""Runs a bounds-checked build, which reports an index that falls outside a local or private array."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pyopencl as cl

from tunekit.opencl.chain import Chain
from tunekit.opencl.launcher import Launcher
from tunekit.opencl.outcomes import Overflow
from tunekit.opencl.slots import Slots
from tunekit.source.bounds import FIRST_SIZE
from tunekit.space.plan import Plan


def find_overflow(chain: Chain, slots: Slots, launcher: Launcher, plan: Plan) -> Overflow | None:
    """Each of the plan's launches ends in an argument of its own for the report, placed after the problem's."""
    planned = dict(plan.variables)
    reports = [np.zeros(FIRST_SIZE + len(launch.args), np.int32) for launch in plan.launches]
    for report, step in zip(reports, launcher.steps, strict=True):
        for index, position in step.local_memory:
            report[FIRST_SIZE + index] = planned[position]
    flags = cl.mem_flags.READ_WRITE | cl.mem_flags.COPY_HOST_PTR
    buffers: Sequence[Any] = [cl.Buffer(chain.context, flags, hostbuf=report) for report in reports]
    launcher.bind([*slots.values, *buffers])
    slots.restore()
    try:
        chain.launch(launcher, plan)
    finally:
        slots.restore()
    for report, buffer in zip(reports, buffers, strict=True):
        chain.wait((report, buffer, 0))
    return next((Overflow(int(report[0]) - 1, int(report[1])) for report in reports if report[0]), None)
