"""Small problems for the tests of campaigns."""

import numpy as np

import tunekit

SOURCE = "kernel void twice(global float *x, global float *y) { y[get_global_id(0)] = 2 * x[get_global_id(0)]; }"
TOML = """
source = "twice.cl"
kernel = "twice"
global_size = ["n"]
args = [{ type = "float", shape = ["n"], fill = "random" }, { type = "float", shape = ["n"] }]

[sizes]
n = 64

[tune]
budget = 2

[sweep]
n = [64, 128, 256]
"""


def twice(n=64, source=SOURCE, variants=4):
    """Its parameter is only in the ranges, so that every driver compiles once."""
    x = np.arange(n, dtype=np.float32)
    return tunekit.Problem(
        source,
        "twice",
        [x, np.zeros_like(x)],
        "n + 0 * V",
        local_size=8,
        params={"V": range(variants)},
        sizes={"n": n},
        expected={1: 2 * x},
        metrics={"GB/s": "8e-6 * n / time_ms"},
    )


def sweep_file(folder):
    (folder / "twice.cl").write_text(SOURCE)
    (folder / "twice.toml").write_text(TOML)
    return folder / "twice.toml"
