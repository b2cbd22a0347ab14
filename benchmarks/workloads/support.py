"""What the workloads share: their size, their device, and the digests of their outputs.

Run one as `python NAME_work.py small` on a CPU, or with `large` on a GPU. PYOPENCL_CTX names the device.
"""

import hashlib
import os
import sys
from collections import defaultdict
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np

# Intel's wheel has a wrong path in its `.icd` file. Some libraries list the platforms on import, so this comes first.
_intel = Path(sys.prefix, "lib", "libintelocl.so")
_named = [name for name in os.environ.get("OCL_ICD_FILENAMES", "").split(os.pathsep) if name]
if _intel.exists() and not any(name.endswith(_intel.name) for name in _named):
    os.environ["OCL_ICD_FILENAMES"] = os.pathsep.join([*_named, str(_intel)])


def sized(small, large):
    """The one of the two that the program's argument asks for."""
    if sys.argv[1:] not in (["small"], ["large"]):
        sys.exit(f"usage: {sys.argv[0]} small|large")
    return small if sys.argv[1] == "small" else large


def device():
    """The device that PYOPENCL_CTX names."""
    import pyopencl as cl

    return cl.choose_devices(interactive=False)[0]


def device_numbers():
    """The same device, as the numbers of its platform and of itself."""
    import pyopencl as cl

    chosen = device()
    return cl.get_platforms().index(chosen.platform), chosen.platform.get_devices().index(chosen)


def require_device(context):
    """Stops the program unless a library's context is on that device."""
    if context.devices != [device()]:
        sys.exit(f"the library chose {context.devices}, not {device()}")


class Outputs:
    """One digest for each name, over every array given under it. Threads hash, so an array must not change later."""

    def __init__(self):
        self._pool = ThreadPoolExecutor(4)
        self._parts = defaultdict(list)

    def add(self, name, array):
        array = np.ascontiguousarray(array)
        sample = array.ravel()[:: array.size // 1009 + 1]
        if not (np.isfinite(sample).all() and sample.any()):
            sys.exit(f"{name} is blank or not finite")
        self._parts[name].append(self._pool.submit(hashlib.sha256, array))

    def print(self):
        for name, parts in self._parts.items():
            print(name, hashlib.sha256(b"".join(part.result().digest() for part in parts)).hexdigest()[:32])
