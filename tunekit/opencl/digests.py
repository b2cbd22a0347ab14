"""Digests buffers on the device, so that an output seen before is recognised without reading it back."""

from typing import Any

import numpy as np
import pyopencl as cl

from tunekit.opencl import quirks, unpatched
from tunekit.opencl.chain import Chain
from tunekit.opencl.programs import check_kernels


class Digests:
    def __init__(self, chain: Chain) -> None:
        self._chain, device = chain, chain.device
        self._kernel = check_kernels(chain.context, device).digest
        limit: Any = self._kernel.get_work_group_info(cl.kernel_work_group_info.WORK_GROUP_SIZE, device)
        self._group = 1 if device.type & cl.device_type.CPU else min(256, limit)
        self._groups = device.max_compute_units * 8
        self._sums: cl.Buffer | None = None
        self._count = 0
        self._masks = [np.void(b"\0" * skipped + b"\xff" * (16 - skipped)) for skipped in range(16)]

    def begin(self, most: int) -> None:
        """Make room for this many digests."""
        if self._sums is None or self._sums.size < 8 * most + 8:
            self._sums = cl.Buffer(self._chain.context, cl.mem_flags.READ_WRITE, max(16 * most, 4096))
        self._chain.then(cl.enqueue_fill_buffer, self._sums, np.uint64(0), 0, 8 * most + 8)
        self._count = 0

    def add(self, buffer: cl.Buffer, start: int, stop: int) -> int:
        """Enqueue a digest of these bytes; `stop` is a multiple of 16. Returns its index in `finish`'s list."""
        first, last, mask = np.uint64(start // 16), np.uint64(stop // 16), self._masks[start % 16]
        unpatched.set_args(self._kernel, buffer, first, last, mask, self._sums, np.uint32(self._count))
        groups = max(self._groups, (stop - start) // (16 * self._group * quirks.MOST_LOOP_STEPS) + 1)
        self._chain.then(unpatched.enqueue_kernel, self._kernel, (groups * self._group,), (self._group,))
        self._count += 1
        return self._count - 1

    def finish(self) -> list[int]:
        """Wait for everything in the chain."""
        assert self._sums is not None
        sums = np.empty(self._count + 1, np.uint64)
        self._chain.wait((sums, self._sums, 0))
        return sums.tolist()
