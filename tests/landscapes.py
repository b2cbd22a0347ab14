"""Made-up recorded spaces."""

import itertools
import math

from tunekit.measure.replay import Recording
from tunekit.plugin import Config, DeviceInfo, Status, Subject, Trial

GRID = {"X": (1, 2, 4, 8, 16, 32, 64), "Y": (1, 2, 3, 4, 6, 8, 12), "U": (0, 1, 2, 4), "T": ("float", "half", "int")}


def bowl(X, Y, U, T, x=16):
    """Fastest at X=x, Y=3, U=2, T=half, away from the edges and from the powers of two."""
    return 1 + 0.2 * math.log2(X / x) ** 2 + 0.4 * math.log2(Y / 3) ** 2 + 0.1 * abs(U - 2) + 0.3 * (T != "half")


def recording(time_ms=bowl, grid=GRID, device="a GPU", cost_s=lambda **params: 0.5, **sizes):
    """Rows with X × Y above 256 are illegal. An infinite time is a failure."""
    trials = []
    for values in itertools.product(*grid.values()):
        params = dict(zip(grid, values, strict=True))
        if params.get("X", 1) * params.get("Y", 1) <= 256:
            time = float(time_ms(**params))
            status, samples = (Status.ok, (time,)) if time < math.inf else (Status.build_failed, ())
            trials.append(Trial(Config(params), status, samples, cost_s=cost_s(**params)))
    key = f"{device}{sizes}"
    return Recording(Subject(key, key, "code", key, "kernel", DeviceInfo(device), sizes=sizes), trials)
