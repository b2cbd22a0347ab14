"""A driver may crash on the bounds checks themselves."""

import numpy as np
import pytest

import tunekit
from tunekit.measure.session import Session
from tunekit.opencl.outcomes import Lost
from tunekit.records import Status

SOURCE = """
kernel void k(global int *y, global const int *x) {
    int a[SIZE] = {1, 2, 3, 4};
    y[get_global_id(0)] = a[x[0]];
}"""


@pytest.mark.parametrize(("crashing", "winning"), [({4, 8}, 8), ({8}, 4)])
def test_a_crash_under_the_checks_counts_only_if_the_baseline_survives_them(crashing, winning, monkeypatch, favour):
    def overflow(self, plan):
        if any(f"a[{size}]" in plan.build.text for size in crashing):
            raise Lost(Status.crashed, "the process died")

    favour(SIZE=8)
    monkeypatch.setattr(Session, "overflow", overflow)
    args = [np.zeros(8, np.int32), np.ones(8, np.int32)]
    problem = tunekit.Problem(SOURCE, "k", args, 8, local_size=4, params={"SIZE": [4, 8]})
    assert tunekit.tune(problem, "exhaustive").best.config.params == {"SIZE": winning}
