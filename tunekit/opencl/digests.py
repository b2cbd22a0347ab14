"""Digests buffers on the device, so that an output seen before is recognised without reading it back."""

from typing import Any

import numpy as np
import pyopencl as cl

from tunekit.opencl import quirks, unpatched
from tunekit.opencl.chain import Chain
from tunekit.opencl.programs import check_kernels

READ_BYTES = 16
"""A digest reads this many at a time."""
_SUM_BYTES = 8
_GPU_GROUP, _GROUPS_PER_UNIT = 256, 8


class Digests:
    def __init__(self, chain: Chain) -> None:
        self._chain, device = chain, chain.device
        self._kernel = check_kernels(chain.context, device).digest
        limit: Any = self._kernel.get_work_group_info(cl.kernel_work_group_info.WORK_GROUP_SIZE, device)
        self._group = 1 if device.type & cl.device_type.CPU else min(_GPU_GROUP, limit)
        self._groups = device.max_compute_units * _GROUPS_PER_UNIT
        self._sums: cl.Buffer | None = None
        self._count = 0
        self._masks = [np.void(b"\0" * skipped + b"\xff" * (READ_BYTES - skipped)) for skipped in range(READ_BYTES)]
        """For a first read that begins some bytes before the start."""

    def begin(self, most: int) -> None:
        """Make room for this many digests."""
        nbytes = _SUM_BYTES * (most + 1)
        if self._sums is None or self._sums.size < nbytes:
            self._sums = cl.Buffer(self._chain.context, cl.mem_flags.READ_WRITE, max(2 * nbytes, 4096))
        self._chain.then(cl.enqueue_fill_buffer, self._sums, np.uint64(0), 0, nbytes)
        self._count = 0

    def add(self, buffer: cl.Buffer, start: int, stop: int) -> int:
        """Enqueue a digest of these bytes; `stop` is a multiple of READ_BYTES. Returns its index in `finish`'s list."""
        first, last, mask = (
            np.uint64(start // READ_BYTES),
            np.uint64(stop // READ_BYTES),
            self._masks[start % READ_BYTES],
        )
        unpatched.set_args(self._kernel, buffer, first, last, mask, self._sums, np.uint32(self._count))
        groups = max(self._groups, (stop - start) // (READ_BYTES * self._group * quirks.MOST_LOOP_STEPS) + 1)
        self._chain.then(unpatched.enqueue_kernel, self._kernel, (groups * self._group,), (self._group,))
        self._count += 1
        return self._count - 1

    def finish(self) -> list[int]:
        """Wait for everything in the chain."""
        assert self._sums is not None
        sums = np.empty(self._count + 1, np.uint64)
        self._chain.wait((sums, self._sums, 0))
        return sums.tolist()
