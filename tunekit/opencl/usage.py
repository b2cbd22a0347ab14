"""What a built configuration takes of its device, and how fast that device copies memory."""

import pyopencl as cl

from tunekit.opencl.chain import Chain, device_faults
from tunekit.opencl.launcher import Launcher
from tunekit.opencl.slots import Slot, Slots
from tunekit.opencl.timing import Timer
from tunekit.space.plan import Plan

_COPIES = 3
"""The fastest counts, as a spike only ever adds time."""


def memory_of(launcher: Launcher, plan: Plan, device: cl.Device) -> tuple[int, int]:
    """The most bytes of local memory, and of private memory, that any step takes."""
    planned, steps = dict(plan.variables), launcher.steps
    local = (s.limits.local_mem_bytes + sum(int(planned[position]) for _, position in s.local_memory) for s in steps)
    with device_faults():
        private = [s.kernel.get_work_group_info(cl.kernel_work_group_info.PRIVATE_MEM_SIZE, device) for s in steps]
    return max(local), max(private)


def copy_rate(chain: Chain, timer: Timer, slots: Slots) -> float | None:
    """In GB/s, read and written together; None without memory to copy.

    It copies the problem's own largest buffer. So it allocates nothing, and meets the caches as the kernel does.
    """
    slot = max(slots.all, key=_copied_bytes, default=None)
    if slot is None or not (count := _copied_bytes(slot)):
        return None
    source, offset = (slot.start, slot.start_offset) if isinstance(slot.start, cl.Buffer) else (slot.work, count)

    def copy() -> list[cl.Event]:
        return chain.timed(
            lambda: [chain.then(cl.enqueue_copy, slot.work, source, byte_count=count, src_offset=offset)]
        )

    with device_faults():
        times = timer.time([copy] * _COPIES)
        if source is slot.work:
            slot.restore(chain)
            chain.wait()
    valid = [time_ms for time_ms in times if isinstance(time_ms, float) and time_ms > 0]
    return 2 * count / min(valid) / 1e6 if valid else None


def _copied_bytes(slot: Slot) -> int:
    """One that starts from a fill has no second buffer, so one half of it is copied to the other."""
    return slot.nbytes if isinstance(slot.start, cl.Buffer) else slot.nbytes // 32 * 16
