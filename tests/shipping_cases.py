"""What the tests of shipped tables share."""

from dataclasses import replace

from tunekit.measure.live import LiveMeasurer


def tell_times(monkeypatch, time_ms):
    """Trials still run and are checked, but each is said to take `time_ms(config)`."""
    measure, sample = LiveMeasurer.measure, LiveMeasurer.sample

    async def measuring(self, configs):
        return [replace(t, samples_ms=(time_ms(t.config),)) if t.ok else t for t in await measure(self, configs)]

    async def sampling(self, configs):
        readings = await sample(self, configs)
        return [time_ms(config) if isinstance(r, float) else r for config, r in zip(configs, readings, strict=True)]

    monkeypatch.setattr(LiveMeasurer, "measure", measuring)
    monkeypatch.setattr(LiveMeasurer, "sample", sampling)


def favour_local_size(monkeypatch, local_size):
    tell_times(monkeypatch, lambda config: 1.0 if config.local_size == local_size else 4.0)
