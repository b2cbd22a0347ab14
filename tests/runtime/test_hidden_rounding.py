"""Launches that hide how a kernel rounds, and so must not vouch for later ones.

Intel's CPU runtime sums a long loop in another order in the work-items that are left over from its vectors.
"""

import numpy as np
import pyopencl as cl
import pytest
from shipping_cases import tell_times

import tunekit

pytestmark = pytest.mark.filterwarnings("ignore::pyopencl.CompilerWarning")

BLUR = """kernel void k(global const float *a, global float *out, int taps, float gain) {
    int i = get_global_id(0);
    float sum = 0;
    for (int j = 0; j < taps; j++) sum += a[i + j] * gain;
    out[i] = sum;
}"""
SIZE, RICH = (1600,), np.random.default_rng(0).random(2000, np.float32)
POINT = np.where(np.arange(2000) == 850, RICH, 0)


@pytest.fixture(params=[False, True], ids=["a local size", "a rewrite"])
def tuner(request, queue, monkeypatch):
    """Groups that are too small for vectors seem fastest."""
    if "Intel" not in queue.device.platform.name:
        pytest.skip("other drivers round these alike at every local size")

    def time_ms(config):
        return min((config.local_size or (16,))[0], 16) * (1 if bool(config.rewrites) == request.param else 2.0)

    tell_times(monkeypatch, time_ms)
    with tunekit.Tuner(":memory:", "exhaustive") as tuner:
        yield tuner


@pytest.fixture
def compare(queue, build, upload, download):
    def both(wrapped, data, taps, gain):
        outs = [upload(np.zeros(SIZE)) for _ in range(2)]
        for kernel, out in zip((build(BLUR), wrapped), outs, strict=True):
            kernel(queue, SIZE, None, upload(data), out, np.int32(taps), np.float32(gain))
        assert download(outs[0]).tobytes() == download(outs[1]).tobytes()

    return both


@pytest.mark.parametrize(
    ("first", "later"),
    [((RICH, 3, 0.37), (RICH, 40, 0.37)), ((RICH, 12, 1), (RICH, 12, 0.37)), ((POINT, 80, 0.37), (RICH, 80, 0.37))],
    ids=["a short loop", "a gain of one", "a point source"],
)
@pytest.mark.parametrize("rewrite", [False, {"restrict"}])
def test_later_calls_keep_the_originals_bits(tuner, build, compare, first, later, rewrite):
    wrapped = tuner.wrap(build(BLUR), rewrite=rewrite)
    compare(wrapped, *first)
    compare(wrapped, *later)


@pytest.mark.parametrize("rewrite", [False, True])
def test_a_local_size_that_won_within_a_tolerance_is_checked_for_its_bits(queue, tuner, build, compare, rewrite):
    problem = tunekit.Problem(BLUR, "k", [RICH, np.zeros(SIZE, np.float32), 80, 0.37], SIZE)
    assert tunekit.tune(problem, "exhaustive", device=queue, table=tuner.table).best.max_error > 0
    compare(tunekit.Tuner(tuner.table, tune_new=False).wrap(build(BLUR), rewrite=rewrite), RICH, 80, 0.37)


HELPER = """float total(global const float *a, int n, float g) {
    float s = 0; for (int j = 0; j < n; j++) s += a[j] * g; return s; }
float twice(global const float *a, int n) { return total(a, 2 * n, 0.37f); }
float pick(int mode) { return mode ? 1.1f : 2.3f; }
"""


@pytest.mark.parametrize(
    ("loop", "checks_again"),
    [
        ("int j = 0; while (j < taps) sum += a[i + j++] * gain;", True),
        ("for (int j = taps - 1; j >= 0; j--) sum += a[i + j] * gain;", True),
        ("int left = 2 * taps; while (left-- > 0) sum += a[i + left] * gain;", True),
        ("sum = total(a + i, taps, gain);", True),
        ("sum = twice(a + i, taps);", True),
        ("sum = total(a + i, 80, gain); sum += taps;", False),
        ("sum = total(a + i, 80, gain); sum += pick(taps);", False),
        ("for (int j = 79; j >= 0; j--) sum += a[i + j] * gain; sum += taps;", False),
    ],
)
def test_a_loop_that_cannot_be_counted_may_be_short(queue, loop, checks_again):
    if not queue.device.type & cl.device_type.CPU:
        pytest.skip("a GPU rounds alike at every local size")
    source = HELPER + BLUR.replace("for (int j = 0; j < taps; j++) sum += a[i + j] * gain;", loop)
    problem = tunekit.Problem(
        source, "k", [RICH, np.zeros(SIZE, np.float32), 3, 0.37], SIZE, check=tunekit.Tolerance(0, 0)
    )
    table = tunekit.open_table(None)
    tunekit.tune(problem, "rapid", budget=2, device=queue, table=table)
    assert table.entries()[0].winner.proven is not checks_again
