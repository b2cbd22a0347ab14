"""What the tests of shipped tables share."""

from dataclasses import replace

import numpy as np

import tunekit
from tunekit.measure.live import LiveMeasurer
from tunekit.source.text import digest
from tunekit.tables.transfer import contents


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


SOURCE = """// Scales an array.
kernel void k(global float *y, global const float *x) {
    for (int i = 0; i < PER; i++) y[get_global_id(0) * PER + i] = 2 * x[get_global_id(0) * PER + i];
}"""
COMMENTED = SOURCE.replace("Scales an array.", "Doubles\n// an array.")
EDITED = SOURCE.replace("i++", "++i")


def scaling(source=SOURCE, n=256, **changes):
    x = np.random.default_rng(0).random(n, np.float32)
    settings = {"sizes": {"n": n}, "params": {"PER": [1, 4]}, "local_size": 8, **changes}
    return tunekit.Problem(source, "k", [0 * x, x], "n // PER", **settings)


def moved(table, target=None, **device):
    """A copy of the table, as a machine with another device or driver would have made it."""
    copy = tunekit.open_table(target)
    for subject, trials, winner in contents(table):
        keys = {name: digest(getattr(subject, name), device) for name in ("id", "launch")}
        copy.store(replace(subject, device=replace(subject.device, **device), **keys), trials, winner)
    return copy


def with_winner(table, **params):
    """A copy of the table in which the winners have these parameters, and no trials to say otherwise."""
    copy = tunekit.open_table(None)
    for entry in table.entries():
        best = replace(entry.winner.best, config=replace(entry.winner.best.config, params=params))
        copy.store(entry.subject, winner=replace(entry.winner, best=best))
    return copy
