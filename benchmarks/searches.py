"""One search of a space in build_spaces.py, by tunekit or by Kernel Tuner, in a cold process that logs each trial."""

import json
import os
import random
import sys
import time
from pathlib import Path
from typing import NamedTuple

import numpy as np
from build_spaces import KERNEL_TUNER_RANGES, SPACES
from harness import cold, kernel_tuner

PEERS = ["adaptive_tabu_greywolf", "simulated_annealing"]
"""Kernel Tuner's two best on the recorded spaces."""
PEER_BUDGET = 200


class Task(NamedTuple):
    tool: str
    """`tunekit` or `peer`."""
    strategy: str
    space: str
    address: str
    on_cpu: bool
    seed: int = 0
    objective: str = "time"
    enough: list = ()
    """The peer stops once it has measured one of these configurations."""
    enough_ms: float = 0.0
    """Or once it has read a time as short as this."""
    most_s: float | None = None


class Run(NamedTuple):
    task: Task
    winner: dict | None
    seconds: float
    log: list
    """For each configuration in turn: its parameters, when it was measured, and the tool's reading of the objective."""

    def reached(self, is_good):
        """When it had first measured a good configuration, counted from the start of its process.

        tunekit does not report the readings that it takes just before its race, so those count from its end.
        """
        moments = [when for params, when, _ in self.log if is_good(params)]
        return min(moments, default=self.seconds if is_good(self.winner) else np.inf)


def run(task):
    began = time.time()
    found, seconds = cold(__file__, json.dumps(task))
    return Run(task, found["winner"], seconds, [(params, when - began, value) for params, when, value in found["log"]])


def with_tunekit(task, space, log):
    import tunekit

    def note(progress):
        seen = (trial for trial in progress.trials if task.objective in trial.readings)
        log.extend((dict(trial.config.params), time.time(), trial.readings[task.objective]) for trial in seen)

    options = {"seed": task.seed, "progress": note, "objective": task.objective, "time_limit_s": task.most_s}
    return dict(tunekit.tune(space.problem(), task.strategy, device=task.address, **options).best.config.params)


def with_peer(task, space, log):
    """At `iterations=1`. Live, it counts a repeated configuration against its budget; here repeats are free."""
    from kernel_tuner.runners.sequential import SequentialRunner

    began, reading = time.time(), "nvml_energy" if task.objective == "energy" else "time"

    def one_by_one(self, configs, options, original=SequentialRunner.run):
        results = []
        for config in configs:
            results.append(row := original(self, [config], options)[0])
            options.budget.num_fevals = len(options.cache)
            params = row and {key: row[key] for key in space.params}
            if row and isinstance(row.get(reading), float) and all(params != seen for seen, *_ in log):
                log.append((params, time.time(), row[reading]))
                if params in task.enough or row["time"] <= task.enough_ms or time.time() - began > (task.most_s or 1e9):
                    finish(min(log, key=lambda entry: entry[2])[0], log)
        return results

    SequentialRunner.run = one_by_one
    random.seed(task.seed)
    np.random.seed(task.seed)
    options = {**KERNEL_TUNER_RANGES, "restrictions": space.rules, "iterations": 1, "strategy": task.strategy}
    options["cache"] = str(Path(os.environ["XDG_CACHE_HOME"]) / "cache.json")
    options |= {} if task.strategy == "brute_force" else {"strategy_options": {"max_fevals": PEER_BUDGET}}
    if task.objective == "energy":
        options |= {"observers": [reading_only()], "objective": reading, "objective_higher_is_better": False}
    kernel_tuner(task.address, "tiled", space.source, (space.n, space.n), space.args(), space.params, **options)
    return min(log, key=lambda entry: entry[2])[0]


def reading_only():
    """Kernel Tuner's NVML observer, less its attempt to set the power limit when it ends."""
    from kernel_tuner.observers import nvml

    nvml.nvml.restore_defaults = lambda self: None
    for name in dir(nvml.pynvml):
        if name.startswith(("nvmlDeviceSet", "nvmlDeviceReset")):
            delattr(nvml.pynvml, name)
    return nvml.NVMLObserver(["nvml_energy"], device=0)


def finish(winner, log):
    print(json.dumps({"winner": winner, "log": log}), flush=True)
    sys.exit()


if __name__ == "__main__":
    given, seen = Task(*json.loads(sys.argv[1])), []
    finish(
        (with_tunekit if given.tool == "tunekit" else with_peer)(given, SPACES[given.space].on(given.on_cpu), seen),
        seen,
    )
