"""Tests run on the default device; PYOPENCL_CTX selects another."""

import pyopencl as cl
import pytest

from tunekit.devices import select


@pytest.fixture(scope="session")
def device():
    return select()


@pytest.fixture(scope="session")
def queue(device):
    context = cl.Context([device])  # Intel's runtime forgets a context that only its queue holds.
    yield cl.CommandQueue(context)


@pytest.fixture(autouse=True)
def private_default_table(tmp_path, tmp_path_factory, monkeypatch):
    monkeypatch.setenv("TUNEKIT_TABLE", str(tmp_path / "default.db"))
    monkeypatch.setenv("TUNEKIT_CACHE", str(tmp_path_factory.mktemp("cache")))


@pytest.fixture
def favour(monkeypatch):
    """`favour("restrict", FAST=1)`: trials still run and are checked, but each match halves the time told."""
    from dataclasses import replace

    from tunekit.measure.live import LiveMeasurer

    measure, sample, wanted = LiveMeasurer.measure, LiveMeasurer.sample, set()
    values, observe = set(), LiveMeasurer.observe

    def time_ms(config):
        return 0.5 ** (len(wanted & config.rewrites.keys()) + len(values & config.params.items()))

    async def measuring(self, configs):
        return [replace(t, samples_ms=(time_ms(t.config),)) if t.ok else t for t in await measure(self, configs)]

    async def sampling(self, configs):
        readings = await sample(self, configs)
        return [time_ms(config) if isinstance(r, float) else r for config, r in zip(configs, readings, strict=True)]

    async def observing(self, configs):
        return [replace(t, samples_ms=(time_ms(t.config),)) if t.ok else t for t in await observe(self, configs)]

    monkeypatch.setattr(LiveMeasurer, "observe", observing)
    monkeypatch.setattr(LiveMeasurer, "measure", measuring)
    monkeypatch.setattr(LiveMeasurer, "sample", sampling)
    return lambda *columns, **params: (wanted.update(columns), values.update(params.items()))
