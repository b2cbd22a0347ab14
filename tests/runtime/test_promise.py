"""Whatever has happened to a table before, every launch gives the baseline's output.

Each seed makes a kernel with quick variants that are wrong for some sizes or scalars, and then a random life for it.
TUNEKIT_TEST_SEEDS sets how many seeds run.
"""

import os
import random
from contextlib import suppress

import numpy as np
import psutil
import pyopencl as cl
import pyopencl.array as cla
import pytest

import tunekit
from tunekit.tables.transfer import contents, merge

pytestmark = pytest.mark.filterwarnings("ignore::pyopencl.CompilerWarning")

BODIES = {
    "drops a remainder": "for (int j = 0; j < (V ? used / 4 * 4 : used); j++) sum += x[i + j];",
    "has a fixed limit": "for (int j = 0; j < (V ? min(used, 12) : used); j++) sum += x[i + j];",
    "skips a tail": "if (V && i >= n / 16 * 16) return; sum = x[i] * used;",
    "assumes a size": "sum = x[V ? i & 31 : i] + used;",
    "overflows an array": "T t[V ? 12 : 32]; for (int j = 0; j < used; j++) t[j] = x[i + j]; sum = t[used - 1];",
    "is always wrong": "sum = x[i] * used + (V && i == n - 1);",
    "is right": "sum = V ? x[i] + x[i] + used : 2 * x[i] + used;",
}
SIZES, SCALARS = (32, 40, 64), (4, 8, 10, 16)


class Killed(Exception):
    pass


class Life:
    def __init__(self, seed, queue, folder):
        self.rng, self.queue, self.data = random.Random(seed), queue, np.random.default_rng(seed)
        self.tables = [folder / "mine.db", folder / "team.jsonl"]
        self.type_name, self.dtype = self.rng.choice([("int", np.int32), ("float", np.float32)])
        self.prepared, self.programs, self.origins = [], {}, set()
        self.edit()

    def edit(self):
        self.body = self.rng.choice(list(BODIES.values()))

    def source(self, variant):
        """The variant is slower for V = 0, so that the others would win."""
        return f"""typedef {self.type_name} T;
        kernel void k(global T *out, global const T *x, int n, int used) {{
            const int i = get_global_id(0);
            for (volatile int wait = 0; wait < !({variant}) * 3000; wait++) {{}}
            T sum = 0;
            {self.body.replace("V", f"({variant})")}
            out[i] = sum;
        }}"""

    def arguments(self, n, blank=False):
        x = self.data.integers(1, 1000, n + max(SCALARS)).astype(self.dtype) * (not blank)
        return [np.zeros(n, self.dtype), x, np.int32(n), np.int32(self.rng.choice(SCALARS))]

    def on_device(self, args):
        return [cla.to_device(self.queue, arg) if arg.ndim else arg for arg in args]

    def problem(self, args):
        return tunekit.Problem(self.source("FAST"), "k", args, int(args[2]), local_size=8, params={"FAST": [0, 1]})

    def kernel(self, source):
        if source not in self.programs:
            self.programs[source] = cl.Program(self.queue.context, source).build()
        return cl.Kernel(self.programs[source], "k")

    def tuner(self):
        return tunekit.Tuner(self.rng.choice(self.tables), "rapid", self.rng.random() < 0.6, budget=2)

    def compare(self, launch, baseline_source, n):
        args = self.arguments(n)
        got, want = self.on_device(args), self.on_device(args)
        launch(got)
        self.kernel(baseline_source)(self.queue, (n,), (8,), *(getattr(a, "base_data", a) for a in want))
        assert got[0].get().tolist() == want[0].get().tolist(), f"{self.body} at {args[2:]}"

    def tune(self, progress=None):
        problem = self.problem(self.arguments(self.rng.choice(SIZES)))
        tunekit.tune(problem, table=self.rng.choice(self.tables), progress=progress, retune=self.rng.random() < 0.2)

    def kill(self):
        """A search dies after a trial, and takes the helper processes with it."""

        def die(progress):
            if progress.done >= last:
                for child in psutil.Process().children():
                    with suppress(psutil.Error):
                        if "tunekit" in " ".join(child.cmdline()):
                            child.kill()
                raise Killed

        last = self.rng.randint(1, 2)
        with suppress(Killed):
            self.tune(die)

    def prepare(self):
        n = self.rng.choice(SIZES)
        problem = self.problem(self.on_device(self.arguments(n, blank=self.rng.random() < 0.2)))
        self.prepared.append((self.tuner().prepare(self.queue, problem), self.source("0"), n))
        self.launch()

    def launch(self):
        for launch, baseline_source, n in self.prepared[-2:]:
            for _ in range(3):
                self.compare(lambda args, launch=launch: launch(self.queue, *args), baseline_source, n)
                self.origins.add(launch.answer.origin)

    def wrap(self):
        """The variant is a local size here, which `tune` finds ahead."""
        source, n, table = self.source("get_local_size(0) == 4"), self.rng.choice(SIZES), self.rng.choice(self.tables)
        tunekit.tune(tunekit.Problem(source, "k", self.arguments(n), n, constraints=["local_x == 4"]), table=table)
        kernel = tunekit.Tuner(table, budget=2).wrap(self.kernel(source))
        for size in (n, n, self.rng.choice(SIZES)):

            def launch(args, size=size):
                kernel(self.queue, (size,), None, *(getattr(arg, "base_data", arg) for arg in args))

            self.compare(launch, source, size)

    def merge(self):
        with tunekit.open_table(self.tables[0]) as first, tunekit.open_table(self.tables[1]) as second:
            source, target = self.rng.sample([first, second], 2)
            merge(list(contents(source)), target, replace=self.rng.random() < 0.3)


@pytest.mark.parametrize("seed", range(int(os.environ.get("TUNEKIT_TEST_SEEDS", 4))))
def test_every_launch_gives_the_baselines_output(seed, queue, tmp_path):
    life = Life(seed, queue, tmp_path)
    events = {life.tune: 3, life.prepare: 5, life.launch: 2, life.wrap: 1, life.merge: 2, life.edit: 1, life.kill: 1}
    for event in (*life.rng.choices(list(events), list(events.values()), k=10), life.prepare):
        event()
    assert life.origins
