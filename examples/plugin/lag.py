import statistics
import time
from typing import ClassVar

from tunekit.plugin import Observer, Running

NAP_S, NAPS = 0.001, 10


class Lag(Observer):
    """How long the host takes to come back from a short sleep while the kernel runs. A busy host is late."""

    units: ClassVar = {"lag": "ms"}

    def read(self, running: Running) -> dict[str, float]:
        naps_s = []
        for _ in range(NAPS):
            began = time.perf_counter()
            time.sleep(NAP_S)
            naps_s.append(time.perf_counter() - began)
        return {"lag": 1e3 * (statistics.fmean(naps_s) - NAP_S)}
