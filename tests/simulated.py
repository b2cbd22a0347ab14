"""A measurer with no device, for what a real one cannot be made to do: chosen noise and broken timers."""

from collections import Counter

import numpy as np

from tunekit.measure.base import Findings, Measurer, Opened
from tunekit.measure.blocking import run_inline
from tunekit.records import Config, DeviceInfo, Status, Subject, Trial
from tunekit.search.loop import search
from tunekit.space.space import Space


class Simulated(Measurer):
    """Row `i` is the configuration `X=i`, and takes `times[i]`. `read` distorts each reading."""

    def __init__(self, times, read=lambda row, ms: ms):
        self.times, self.read, self.launches, self.findings = times, read, Counter(), Findings()

    async def open(self):
        space = Space.of([Config({"X": row}) for row in range(len(self.times))])
        return Opened(Subject("id", "launch", "code", "label", "simulated", DeviceInfo("simulated")), space)

    def room(self, remaining):
        return 8

    async def measure(self, configs):
        return [Trial(c, Status.ok, (ms,)) for c, ms in zip(configs, await self.sample(configs), strict=True)]

    async def sample(self, configs):
        rows = [config.params["X"] for config in configs]
        self.launches.update(rows)
        return [float(self.read(row, self.times[row])) for row in rows]

    def tune(self, strategy="exhaustive", **options):
        return run_inline(search(self, strategy, **options))


def noisy(seed):
    """10% noise, one reading in twenty up to five times too long, and a drift of ±15%."""
    rng, clock = np.random.default_rng(seed), iter(range(10**9))
    phase = rng.uniform(0, 2 * np.pi)

    def read(row, ms):
        spike = rng.uniform(1.5, 5) if rng.random() < 0.05 else 1
        return ms * np.exp(0.1 * rng.standard_normal()) * spike * (1 + 0.15 * np.sin(phase + next(clock) / 40))

    return read
