"""What the tests of tables with several objectives share."""

import numpy as np

import tunekit
from tunekit.plugin import Observer

SOURCE = "kernel void k(global float *y) { y[get_global_id(0)] += 1 + (X == 3); }"
FASTEST, THRIFTIEST, WRONG = 1, 2, 3


class Meter(Observer):
    units = {"energy": "mJ"}  # noqa: RUF012

    def __init__(self, energies=(50, 40, 10, 1)):
        self.energies = energies

    def read(self, running):
        return {"energy": self.energies[running.config.params["X"]]}


def problem(n=64, source=SOURCE, **changes):
    settings = {"params": {"X": range(4)}, "sizes": {"n": n}, "local_size": 8, **changes}
    return tunekit.Problem(source, "k", [np.arange(n, dtype=np.float32)], n, **settings)


def tuned(table, goals=("time", "energy"), meter=None, **changes):
    """With `favour(X=FASTEST)`, each goal has another winner."""
    for goal in goals:
        tunekit.tune(problem(**changes), "exhaustive", table=table, objective=goal, observers=[meter or Meter()])
    return table


def x_of(holder):
    return holder.config.params["X"]
