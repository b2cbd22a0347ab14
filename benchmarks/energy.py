"""Tunes a GEMM of 216 rows for energy on an NVIDIA GPU, beside Kernel Tuner with its NVML observer.

    python benchmarks/energy.py [--truth FILE]

A neutral meter, which shares no code with either tool, reads every row briefly and then the best ones at length. Both
tools run as whole processes with empty caches, and are timed to the moment at which they have first read the energy of
a row within 3% of the least. Nothing here sets a clock or a power limit.
"""

import argparse
import json
import multiprocessing
import random
import statistics
import tempfile
import threading
import time
import warnings
from concurrent.futures import ProcessPoolExecutor
from functools import cache
from itertools import product
from pathlib import Path

import numpy as np
from build_spaces import KERNEL_TUNER_RANGES, SPACES
from builds import key_of
from harness import Timer
from searches import PEER_BUDGET, PEERS, Task, run

NAME, MARK = "small-gemm", 1.03
SPACE = SPACES[NAME]
BRIEF_STEPS, LONG_STEPS, ROUNDS, NEAR = 1, 6, 2, 1.12
SIMULATED = [*PEERS, "genetic_algorithm", "random_sample"]
NO_COSTS = dict.fromkeys(("compile_time", "verification_time", "benchmark_time", "strategy_time", "framework_time"), 0)
STEP_S = 0.1
"""Of an H100's counter."""


@cache
def timer_on(address):
    return Timer(address)


def binary_of(address, params):
    return timer_on(address).kernel(SPACE.source, "tiled", [None] * 3 + [np.int32(0)], params).program.binaries[0]


class Meter:
    """Energy is the counter's rise over whole steps, over the launches that ran meanwhile."""

    def __init__(self, address):
        import pynvml

        pynvml.nvmlInit()
        gpu, self.timer = pynvml.nvmlDeviceGetHandleByIndex(0), timer_on(address)
        self.counter, self.buffers = (
            lambda: pynvml.nvmlDeviceGetTotalEnergyConsumption(gpu),
            self.timer.upload(SPACE.args()),
        )

    def millijoules(self, params, binary, steps):
        cl, queue = self.timer.cl, self.timer.queue
        kernel = cl.Kernel(cl.Program(self.timer.context, [self.timer.device], [binary]).build(), "tiled")
        kernel.set_args(*self.buffers)
        ranges = (SPACE.n // params["TX"], SPACE.n // params["TY"]), (params["BX"], params["BY"])
        events, readings = [cl.enqueue_nd_range_kernel(queue, kernel, *ranges) for _ in range(3)], []
        events[0].wait()
        (watcher := threading.Thread(target=self.watch, args=(steps, readings))).start()
        while watcher.is_alive():
            events.append(cl.enqueue_nd_range_kernel(queue, kernel, *ranges))
            queue.flush()
            events[-4].wait()
        queue.finish()
        each_s = (events[-1].profile.end - events[2].profile.end) / 1e9 / (len(events) - 3)
        return (readings[-1] - readings[1]) / (steps * STEP_S) * each_s

    def watch(self, steps, readings):
        time.sleep(0.015)
        while len(readings) < steps + 2:
            if [now := self.counter()] != readings[-1:]:
                readings.append(now)
            time.sleep(0.001)


def measure_truth(address):
    rows = [dict(zip(SPACE.params, values, strict=True)) for values in product(*SPACE.params.values())]
    with ProcessPoolExecutor(10, multiprocessing.get_context("spawn")) as pool:
        binaries = list(pool.map(binary_of, [address] * len(rows), rows))
    meter, brief = Meter(address), {}
    for index, row in enumerate(rows):
        try:
            brief[index] = meter.millijoules(row, binaries[index], BRIEF_STEPS)
        except meter.timer.cl.Error:  # It needs more registers than a group may have.
            continue
    near = [index for index, energy in brief.items() if energy < NEAR * min(brief.values())]
    rounds = [{i: meter.millijoules(rows[i], binaries[i], LONG_STEPS) for i in near} for _ in range(ROUNDS)]
    for index in sorted(near, key=brief.get):
        print(rows[index], f"brief {brief[index]:.1f} mJ; long", *(f"{each[index]:.1f}" for each in rounds))
    long = {index: statistics.mean(each[index] for each in rounds) for index in near}
    return [(rows[index], energy) for index, energy in (brief | long).items()]


def repeatability(address, rows, truth):
    """tunekit's single readings, with the rows taken in turn."""
    from contextlib import closing

    from tunekit import Config
    from tunekit.api import host_of
    from tunekit.measure.blocking import run_inline
    from tunekit.measure.live import LiveMeasurer

    configs = [Config(row, (row["BX"], row["BY"])) for row in rows]
    with closing(LiveMeasurer(SPACE.problem(), host_of(address), 20)) as measurer:
        run_inline(measurer.open())
        measurer.open_observers(["energy"], (), ())
        trials = run_inline(measurer.observe(configs * 20))
    for index, row in enumerate(rows):
        readings = np.array([trial.readings["energy"] for trial in trials[index :: len(rows)]])
        apart = np.abs(readings / np.median(readings) - 1).max()
        print(f"median {np.median(readings):.1f} mJ (neutral {truth[key_of(row)]:.1f}), furthest {apart:.1%}")


def simulated(rows, good, seeds):
    """How many readings each of Kernel Tuner's strategies needs, on the neutral readings and so without noise."""
    from kernel_tuner import tune_kernel

    cached = {",".join(map(str, row.values())): {**row, "time": energy, **NO_COSTS} for row, energy in rows}
    header = {"device_name": "", "kernel_name": "tiled", "problem_size": [1], "objective": "time"}
    header |= {"tune_params_keys": list(SPACE.params), "tune_params": SPACE.params}
    with tempfile.TemporaryDirectory() as folder, warnings.catch_warnings(action="ignore"):
        (path := Path(folder, "cache.json")).write_text(json.dumps(header | {"cache": cached}))
        for strategy in SIMULATED:
            counts = []
            for seed in range(seeds):
                random.seed(seed)
                np.random.seed(seed)
                options = {"cache": str(path), "simulation_mode": True, "quiet": True, "strategy": strategy}
                options |= {"strategy_options": {"max_fevals": PEER_BUDGET}, "lang": "OpenCL", **KERNEL_TUNER_RANGES}
                results, _ = tune_kernel("tiled", "", [1], [], SPACE.params, **options)
                order = dict.fromkeys(key_of({name: row[name] for name in SPACE.params}) for row in results)
                counts.append(next((place for place, key in enumerate(order, 1) if dict(key) in good), np.inf))
            print(f"simulated {strategy}: median {np.median(counts)} readings; {counts}", flush=True)


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--device", default="")
    parser.add_argument("--truth", type=Path, help="where the neutral readings are kept, for another run on this GPU")
    parser.add_argument("--seeds", type=int, default=3)
    parser.add_argument("--peer-seeds", type=int, default=2)
    parser.add_argument("--peer-seconds", type=float, help="stop Kernel Tuner's searches after this long")
    parser.add_argument("--peers", nargs="+", default=PEERS, help="the strategies of Kernel Tuner to run live")
    parser.add_argument("--simulate", type=int, metavar="SEEDS", help="only simulate Kernel Tuner's strategies")
    options = parser.parse_args()
    from tunekit import devices

    address = devices.describe(devices.select(options.device)).address
    is_kept = options.truth and options.truth.exists()
    rows = sorted(json.loads(options.truth.read_text()) if is_kept else measure_truth(address), key=lambda row: row[1])
    if options.truth:
        options.truth.write_text(json.dumps(rows))
    truth, least = {key_of(row): energy for row, energy in rows}, rows[0][1]
    good = [row for row, energy in rows if energy <= MARK * least]
    print(f"{len(rows)} rows work; the least energy is {least:.1f} mJ, and {len(good)} are within 3%", flush=True)
    if options.simulate:
        simulated(rows, good, options.simulate)
        return
    repeatability(address, [rows[index][0] for index in (0, len(rows) // 4, len(rows) // 2)], truth)
    tasks = [Task("tunekit", "normal", NAME, address, False, seed, "energy") for seed in range(options.seeds)]
    stop = {"objective": "energy", "enough": good, "most_s": options.peer_seconds}
    tasks += [
        Task("peer", p, NAME, address, False, seed, **stop) for seed in range(options.peer_seeds) for p in options.peers
    ]
    for each in map(run, tasks):
        print(
            f"{each.task.strategy}, seed {each.task.seed}: within 3% after {each.reached(good.__contains__):.1f} s; "
            f"{len(each.log)} readings in {each.seconds:.1f} s; winner {truth[key_of(each.winner)] / least:.3f}",
            flush=True,
        )


if __name__ == "__main__":
    main()
