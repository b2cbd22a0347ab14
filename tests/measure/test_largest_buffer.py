from types import SimpleNamespace

import numpy as np
import pytest

import tunekit
from tunekit.opencl import slots


@pytest.mark.parametrize("spare", [0, 16])
def test_the_guard_zone_shrinks_to_fit_the_largest_allocation(queue, monkeypatch, spare):
    y, guarded = np.zeros(64, np.int32), slots.Slots._guarded

    def on_a_small_device(self, nbytes):
        chain = SimpleNamespace(device=SimpleNamespace(max_mem_alloc_size=y.nbytes + spare))
        buffer = guarded(SimpleNamespace(_chain=chain, _buffer=self._buffer), nbytes)
        assert buffer.size == y.nbytes + spare
        return buffer

    monkeypatch.setattr(slots.Slots, "_guarded", on_a_small_device)
    source = "kernel void k(global int *y) { y[get_global_id(0)] = V; }"
    problem = tunekit.Problem(source, "k", [y], 64, local_size=1, params={"V": [1, 2]})
    assert [trial.status for trial in tunekit.tune(problem, "exhaustive", device=queue).trials] == ["ok", "wrong"]
