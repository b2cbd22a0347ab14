"""A launch with a rewritten winner for each of its few sets of scalars gives the program's own output at any others."""

import numpy as np
import pyopencl as cl
import pyopencl.array as cla

import tunekit

SOURCE = """kernel void blur(global const float *x, global float *y, int width, int axis, int radius, float gain) {
    const int i = get_global_id(0), j = get_global_id(1);
    float sum = 0;
    for (int k = -radius; k <= radius; k++)
        sum += gain * x[axis ? clamp(j + k, 0, width - 1) * width + i : j * width + clamp(i + k, 0, width - 1)];
    y[j * width + i] = sum / 16;
}"""
WIDTH = 64
ROWS, COLUMNS = (0, 6, 1), (1, 6, 1)


def outputs(device, calls):
    queue = cl.CommandQueue(context := cl.Context([device]))
    kernel = cl.Program(context, SOURCE).build().blur
    x = cla.to_device(queue, np.random.default_rng(0).random((WIDTH, WIDTH), np.float32))
    y, seen = cla.zeros_like(x), []
    for axis, radius, gain in calls:
        if radius is None:  # Only this argument is set again.
            kernel.set_arg(3, np.int32(axis))
        else:
            x, y = y if seen else x, x if seen else y
            kernel.set_args(x.data, y.data, *np.int32([WIDTH, axis, radius]), np.float32(gain))
        cl.enqueue_nd_range_kernel(queue, kernel, (WIDTH, WIDTH), None)
        seen.append(y.get().tobytes())
    return seen


def test_no_call_gets_the_constants_of_another(device, favour, tmp_path):
    favour("constants")
    table = tmp_path / "t.db"
    with tunekit.run(table, tune_for=90, budget=12, quiet=True):
        outputs(device, [ROWS, COLUMNS] * 10)
    winners = [entry.winner.best for entry in tunekit.open_table(table).entries() if entry.winner]
    assert len({best.source_digest for best in winners if "constants" in best.config.rewrites}) == 2
    for calls in (
        [COLUMNS, ROWS] * 6 + [(0, 3, 1), (1, 6, 0.5), (2, 6, 1), ROWS, COLUMNS] * 3,
        [(2, 6, 1), (0, 6, 1.5), COLUMNS] * 5,
        [ROWS, (1, None, None), (0, None, None), COLUMNS, (0, None, None)] * 4,
        [ROWS] * 20 + [COLUMNS, (1, 5, 1), (0, 6, 2)],
    ):
        with tunekit.run(table, tune_for=0, quiet=True):
            got = outputs(device, calls)
        assert got == outputs(device, calls)
