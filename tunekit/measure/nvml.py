"""Reads an NVIDIA GPU's energy counter. It only reads: it never sets a clock or a power limit."""

import math
import statistics
import time
from collections.abc import Iterator
from itertools import pairwise
from typing import Any, ClassVar, NamedTuple

from tunekit.errors import DeviceError, how_to_install
from tunekit.measure.observer import Observer, Running
from tunekit.records import DeviceInfo

_POLL_S = 0.001
_SETTLE_S = 0.012
"""An H100's counter lags its load by up to this long, so a step that begins sooner holds some of the last load."""
_LEAST_SPAN_S = 0.08
_FIRST_STEPS = 3
"""The first reading takes so many steps, to learn how long one is."""
_SLOW_READ, _MOST_STEPS = 2.5, 6
"""A read that takes this many times the quickest gives a count from too late: one step then reads up to 6% high, and
the next as much too low. So a reading neither begins nor ends there, unless it has waited for this many steps.
"""
_STUCK_S = 3.0


class _Step(NamedTuple):
    """When the counter was seen to move, and to what."""

    moment: float
    millijoules: int
    is_prompt: bool


class NvmlObserver(Observer):
    """The counter moves in steps, every 100 ms on an H100, so power is taken between its own steps.

    A poll may see a step 20 ms late. So a step's length is taken to be the median of all that were seen.
    """

    units: ClassVar = {"energy": "mJ", "power": "W"}

    def open(self, device: DeviceInfo) -> None:
        if device.pci_address is None:
            raise DeviceError("the built-in one reads only NVIDIA GPUs")
        try:
            import pynvml
        except ImportError:
            raise DeviceError(f"NVIDIA's counter needs nvidia-ml-py; install {how_to_install('energy')}") from None
        self._nvml, self._lengths_s = pynvml, list[float]()
        try:
            pynvml.nvmlInit()
        except pynvml.NVMLError as error:
            raise DeviceError(f"NVIDIA's management library does not start ({error})") from None
        try:
            self._gpu = self._find(*device.pci_address)
            self._millijoules()
        except (pynvml.NVMLError, DeviceError) as error:
            self.close()
            raise DeviceError(f"its energy counter cannot be read ({error})") from None

    def read(self, running: Running) -> dict[str, float]:
        time.sleep(_SETTLE_S)
        seen, fewest = list[_Step](), 1 if self._lengths_s else _FIRST_STEPS
        for number, step in enumerate(self._steps()):
            is_usable = step.is_prompt or number >= _MOST_STEPS
            seen += [step] * bool(seen or is_usable)
            if is_usable and len(seen) > fewest and step.moment - seen[0].moment >= _LEAST_SPAN_S:
                break
        self._lengths_s += [later.moment - earlier.moment for earlier, later in pairwise(seen)]
        step_s, first, last = statistics.median(self._lengths_s), seen[0], seen[-1]
        count = max(round((last.moment - first.moment) / step_s), len(seen) - 1)  # A stalled poll may miss a step.
        watts = (last.millijoules - first.millijoules) / 1e3 / (count * step_s)
        return {"energy": watts * running.time_ms(), "power": watts}

    def close(self) -> None:
        self._nvml.nvmlShutdown()

    def _find(self, domain: int, bus: int, slot: int) -> Any:
        """The two libraries number the GPUs differently, and some drivers give the slot with its function's bits."""
        nvml = self._nvml
        gpus = [nvml.nvmlDeviceGetHandleByIndex(index) for index in range(nvml.nvmlDeviceGetCount())]
        places = [(gpu, nvml.nvmlDeviceGetPciInfo(gpu)) for gpu in gpus]
        on_bus = [(gpu, pci.device) for gpu, pci in places if (pci.domain, pci.bus) == (domain, bus)]
        for wanted in (slot, slot >> 3):
            if found := [gpu for gpu, own in on_bus if own == wanted]:
                return found[0]
        raise DeviceError(f"no GPU is listed at the PCI address {domain:04x}:{bus:02x}:{slot:02x}")

    def _steps(self) -> Iterator[_Step]:
        last, moved, quickest_s = self._millijoules(), time.perf_counter(), math.inf
        while True:
            time.sleep(_POLL_S)
            asked = time.perf_counter()
            now = self._millijoules()
            taken_s = time.perf_counter() - asked
            quickest_s = min(quickest_s, taken_s)
            if now != last:
                last, moved = now, asked
                yield _Step(asked, now, taken_s <= _SLOW_READ * quickest_s + _POLL_S)
            elif asked - moved > _STUCK_S:
                raise DeviceError(f"the GPU's energy counter has not moved for {_STUCK_S:g} s")

    def _millijoules(self) -> int:
        return int(self._nvml.nvmlDeviceGetTotalEnergyConsumption(self._gpu))
