"""Fourteen launches of PolyBench/GPU 1.0, by Grauer-Gray, Killian and Pouchet, whose kernel files the caller brings."""

import numpy as np

import tunekit

# File, kernel, n, rank, the arrays as m(atrix) and v(ector), the floats, and how many times n follows them.
LAUNCHES = [
    ("2DConvolution", "Convolution2D_kernel", 4096, 2, "mm", [], 2),
    ("jacobi2D", "runJacobi2D_kernel1", 4096, 2, "mm", [], 1),
    ("jacobi1D", "runJacobi1D_kernel1", 1 << 24, 1, "vv", [], 1),
    ("fdtd2d", "fdtd_kernel3", 4096, 2, "mmm", [], 2),
    ("gemver", "gemver_kernel1", 4096, 2, "mvvvv", [], 1),
    ("correlation", "reduce_kernel", 4096, 2, "vvm", [1.0], 2),
    ("correlation", "std_kernel", 4096, 1, "vvm", [4096.0, 0.005], 2),
    ("gemm", "gemm", 1024, 2, "mmm", [1.5, 0.9], 3),
    ("3mm", "mm3_kernel1", 1024, 2, "mmm", [], 3),
    ("syrk", "syrk_kernel", 512, 2, "mm", [1.5, 0.9], 2),
    ("syr2k", "syr2k_kernel", 512, 2, "mmm", [1.5, 0.9], 2),
    ("atax", "atax_kernel1", 4096, 1, "mvv", [], 2),
    ("bicg", "bicgKernel2", 4096, 1, "mvv", [], 2),
    ("gesummv", "gesummv_kernel", 4096, 1, "mmvvv", [0.5, 0.25], 1),
]


def problems(folder, shrink):
    """Arrays hold random floats in [0.5, 1.5). `shrink` divides each side, for a CPU."""
    rng = np.random.default_rng(0)
    for file, kernel, n, rank, arrays, floats, counts in LAUNCHES:
        n //= shrink if "m" in arrays else shrink**2
        # One more row, as fdtd reads past its last one.
        shapes = {"m": (n + (file == "fdtd2d"), n), "v": n}
        args = [rng.random(shapes[kind], np.float32) + 0.5 for kind in arrays]
        args += [*map(np.float32, floats), *[np.int32(n)] * counts]
        yield tunekit.Problem(folder / f"{file}.cl", kernel, args, (n,) * rank, rewrite=True)
