"""Runs a reference kernel, and keeps what it writes as the right outputs."""

import numpy as np

from tunekit.opencl.chain import Chain
from tunekit.opencl.launcher import Launcher
from tunekit.opencl.outcomes import Failure
from tunekit.opencl.slots import Slots
from tunekit.opencl.workload import ReferenceRun, Wanted
from tunekit.records import Status


def run_reference(chain: Chain, slots: Slots, launcher: Launcher, run: ReferenceRun) -> None:
    """Raises `Failure` if it cannot be launched, or writes past the end of a buffer."""
    slots.restore()
    chain.launch(launcher, run.plan)
    for slot in slots.all:
        slot.shadow(chain)
        if not slot.guard_is_intact(chain):
            raise Failure(Status.wrong, f"it writes past the end of argument {slot.positions[0]}")
    taken = {slots.at[position] for position in run.plan.launches[0].args if position in slots.at}
    for position in run.positions:
        if not run.is_whole:
            slots.typed(position).expect(Wanted(slots.at[position].fetch(chain), computed=True))
        elif (shared := slots.at.get(position)) and shared in taken and shared.layout:
            if np.array_equal(
                shared.bytes_now(chain, 0, shared.nbytes), shared.bytes_at_start(chain, 0, shared.nbytes)
            ):
                shared.stays = True
            else:
                shared.expect(Wanted(shared.fetch(chain), computed=True))
    slots.restore()
