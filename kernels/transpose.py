"""A plain matrix transpose. Its speed depends on the local size alone, which makes it a good first problem."""

from pathlib import Path

import numpy as np

from tunekit import Problem


def problem(width: int = 2048, height: int = 2048) -> Problem:
    matrix = np.random.default_rng(0).random((height, width), np.float32)
    return Problem(
        Path(__file__).with_suffix(".cl"),
        "transpose",
        args=[matrix, np.zeros((width, height), np.float32), width, height],
        global_size=(width, height),
        expected={1: matrix.T},
        sizes={"width": width, "height": height},
        metrics={"GB/s": "8 * width * height / time_ms / 1e6"},
        operation="transpose",
        right_at_every_size=True,
    )
