"""The spaces of compile-time parameters that the benchmarks tune, for tunekit, Kernel Tuner and the neutral timer."""

from pathlib import Path
from typing import NamedTuple

import numpy as np

GEMM_RULES = ["64 <= BX * BY <= 512", "BK * (BX * TX + BY * TY + PAD) <= 12000", "UNROLL <= BK"]
TILES = {"BX": [8, 16, 32], "BY": [8, 16], "TX": [2, 4, 8], "TY": [2, 4, 8]}
ON_CPU = {"BX": [16, 32], "BY": [4, 8], "TX": [1, 2, 4], "TY": [1, 2, 4], "BK": [8, 16], "STRIDED": [1], "PAD": [0]}
KERNEL_TUNER_RANGES = {"block_size_names": ["BX", "BY"], "grid_div_x": ["BX", "TX"], "grid_div_y": ["BY", "TY"]}


class BuildSpace(NamedTuple):
    file: str
    macro: str
    n: int
    params: dict
    rules: list
    filter_side: int = 0
    """For a convolution."""
    fastest: dict | None = None
    """On an H100, where an exhaustive search takes too long to repeat in each run."""

    @property
    def source(self):
        return f"#define {self.macro}\n" + Path(__file__).with_name(self.file).read_text()

    def args(self):
        n, side, rng = self.n, self.filter_side, np.random.default_rng(0)
        a, b = ((n + side - 1,) * 2, (side, side)) if side else ((n, n), (n, n))
        return [rng.random(a, np.float32), rng.random(b, np.float32), np.zeros((n, n), np.float32), np.int32(n)]

    def on(self, is_cpu):
        small = {key: ON_CPU.get(key, values) for key, values in self.params.items()}
        return self._replace(n=256, params=small, fastest=None) if int(is_cpu) else self

    def problem(self):
        import tunekit

        ranges = {"global_size": (f"{self.n} // TX", f"{self.n} // TY"), "local_size": ("BX", "BY")}
        return tunekit.Problem(self.source, "tiled", self.args(), params=self.params, constraints=self.rules, **ranges)

    def launch(self, timer, buffers, params):
        """As `Timer.medians` takes it."""
        whole, local = (self.n // params["TX"], self.n // params["TY"]), (params["BX"], params["BY"])
        return timer.kernel(self.source, "tiled", buffers, params), whole, local


SPACES = {
    "gemm": BuildSpace(
        "tiled.cl",
        "GEMM",
        2048,
        {**TILES, "BK": [8, 16, 32], "UNROLL": [4], "PAD": [0, 4], "STRIDED": [0, 1]},
        GEMM_RULES,
    ),
    "convolution": BuildSpace(
        "tiled.cl",
        "CONVOLUTION",
        4096,
        {"BX": [16, 32, 64, 128], "BY": [1, 2, 4, 8], "TX": [1, 2, 4], "TY": [1, 2, 4]}
        | {"STAGED": [0, 1], "PAD": [0], "UNROLL": [1, 7]},
        ["32 <= BX * BY <= 512", "(BY * TY + 6) * (BX * TX + 6) <= 12000"],
        filter_side=7,
    ),
    "large-gemm": BuildSpace(
        "tiled.cl",
        "GEMM",
        2048,
        {"BX": [4, 8, 16, 32, 64], "BY": [2, 4, 8, 16, 32], "TX": [1, 2, 4, 8], "TY": [1, 2, 4, 8]}
        | {"BK": [4, 8, 16, 32], "UNROLL": [1, 2, 4, 8], "PAD": [0, 1, 4], "STRIDED": [0, 1]},
        GEMM_RULES,
    ),
    "small-gemm": BuildSpace(
        "tiled.cl", "GEMM", 2048, {**TILES, "BK": [8, 16], "UNROLL": [4], "PAD": [4], "STRIDED": [0, 1]}, GEMM_RULES
    ),
    "big-tiles": BuildSpace(
        "uneven.cl",
        "BIG_TILES",
        4096,
        {"BX": [16, 32, 64], "BY": [1, 2, 4, 8, 16, 32], "TX": [1, 2, 4, 8], "TY": [1, 2, 4, 8]},
        ["BX == BY * TY", "BX * BY <= 1024"],
    ),
    "unrolled": BuildSpace(
        "uneven.cl",
        "UNROLLED",
        4096,
        {"BX": [16, 32, 64, 128], "BY": [2, 4, 8, 16], "TX": [1, 2, 4, 8], "TY": [1, 2, 4, 8], "PAD": [0]}
        | {"STRIDED": [0, 1]},
        ["64 <= BX * BY <= 1024", "(BY * TY + 16) * (BX * TX + 16) <= 12000"],
        filter_side=17,
        fastest={"BX": 32, "BY": 8, "TX": 2, "TY": 4, "PAD": 0, "STRIDED": 0},
    ),
}
