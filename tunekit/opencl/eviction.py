"""Empties a device's caches of a problem's data, by reading a buffer that is larger than they are."""

import numpy as np
import pyopencl as cl

from tunekit.errors import DeviceError
from tunekit.opencl.chain import Chain
from tunekit.opencl.digests import READ_BYTES, Digests

_CACHE_SIZES = 2
"""The buffer is this many times the size of the cache."""
_LEAST_BYTES = 256 << 20
"""Drivers understate their caches: NVIDIA's gives 4 MiB for an H100, which has 50."""
_MOST_MEMORY_SHARE = 8
"""It takes no more than this part of the device's memory."""


class Evictor:
    """It only reads, so it leaves no dirty lines that the timed launch would have to write back."""

    def __init__(self, chain: Chain) -> None:
        device, self._digests = chain.device, Digests(chain)
        wanted = max(_CACHE_SIZES * device.global_mem_cache_size, _LEAST_BYTES)
        nbytes = min(wanted, device.max_mem_alloc_size, device.global_mem_size // _MOST_MEMORY_SHARE)
        self._nbytes = nbytes - nbytes % READ_BYTES
        try:
            self._buffer = cl.Buffer(chain.context, cl.mem_flags.READ_WRITE, self._nbytes)
            # Pages that were never written may all be one page of zeros.
            chain.then(cl.enqueue_fill_buffer, self._buffer, np.uint32(0x9E3779B1), 0, self._nbytes).wait()
        except cl.Error as error:
            raise DeviceError(
                f"the device has no room for the {self._nbytes:,} bytes that evict its caches: {error}"
            ) from None

    def __call__(self) -> None:
        self._digests.begin(1)
        self._digests.add(self._buffer, 0, self._nbytes)
