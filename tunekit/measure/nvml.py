"""Reads an NVIDIA GPU's energy counter. It only reads: it never sets a clock or a power limit."""

import statistics
import time
from collections.abc import Iterator
from itertools import pairwise
from typing import Any, ClassVar

from tunekit.errors import DeviceError, how_to_install
from tunekit.measure.observer import Observer, Running
from tunekit.records import DeviceInfo

_POLL_S = 0.001
_SETTLE_S = 0.012
"""An H100's counter lags its load by up to this long, so a step that begins sooner holds some of the last load."""
_LEAST_SPAN_S = 0.08
_FIRST_STEPS = 3
"""The first reading takes so many steps, to learn how long one is."""
_STUCK_S = 3.0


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
        seen, fewest = list[tuple[float, int]](), 1 if self._lengths_s else _FIRST_STEPS
        for step in self._steps():
            seen.append(step)
            if len(seen) > fewest and seen[-1][0] - seen[0][0] >= _LEAST_SPAN_S:
                break
        self._lengths_s += [later[0] - earlier[0] for earlier, later in pairwise(seen)]
        step_s = statistics.median(self._lengths_s)
        count = max(round((seen[-1][0] - seen[0][0]) / step_s), len(seen) - 1)  # A stalled poll may miss a step.
        watts = (seen[-1][1] - seen[0][1]) / 1e3 / (count * step_s)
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

    def _steps(self) -> Iterator[tuple[float, int]]:
        """When the counter was seen to move, and to what."""
        last, moved = self._millijoules(), time.perf_counter()
        while True:
            time.sleep(_POLL_S)
            asked = time.perf_counter()
            if (now := self._millijoules()) != last:
                last, moved = now, asked
                yield asked, now
            elif asked - moved > _STUCK_S:
                raise DeviceError(f"the GPU's energy counter has not moved for {_STUCK_S:g} s")

    def _millijoules(self) -> int:
        return int(self._nvml.nvmlDeviceGetTotalEnergyConsumption(self._gpu))
