"""Tunes compile-time parameters beside Kernel Tuner: python benchmarks/builds.py gemm convolution search

Whole processes with empty caches. `gemm` and `convolution` build every variant, Kernel Tuner at iterations=1.
`search` gives Kernel Tuner's best strategies 200 measurements of a large GEMM space, and times `bayesian` to the moment
at which it first holds a kernel that is as fast.
"""

import argparse
import json
import os
import random
import sys
import time
from pathlib import Path
from statistics import median

import numpy as np
from harness import Timer, cold, kernel_tuner

GEMM_RULES = ["64 <= BX * BY <= 512", "BK * (BX * TX + BY * TY + PAD) <= 12000", "UNROLL <= BK"]
TILES = {"BX": [8, 16, 32], "BY": [8, 16], "TX": [2, 4, 8], "TY": [2, 4, 8]}
SPACES = {
    "gemm": ({**TILES, "BK": [8, 16, 32], "UNROLL": [4], "PAD": [0, 4], "STRIDED": [0, 1]}, GEMM_RULES),
    "convolution": (
        {"BX": [16, 32, 64, 128], "BY": [1, 2, 4, 8], "TX": [1, 2, 4], "TY": [1, 2, 4]}
        | {"STAGED": [0, 1], "PAD": [0], "UNROLL": [1, 7]},
        ["32 <= BX * BY <= 512", "(BY * TY + 6) * (BX * TX + 6) <= 12000"],
    ),
    "search": (
        {"BX": [4, 8, 16, 32, 64], "BY": [2, 4, 8, 16, 32], "TX": [1, 2, 4, 8], "TY": [1, 2, 4, 8]}
        | {"BK": [4, 8, 16, 32], "UNROLL": [1, 2, 4, 8], "PAD": [0, 1, 4], "STRIDED": [0, 1]},
        GEMM_RULES,
    ),
}
PEERS = ["adaptive_tabu_greywolf", "simulated_annealing"]  # its two best on recorded spaces
ON_CPU = {"BX": [16, 32], "BY": [4, 8], "TX": [1, 2, 4], "TY": [1, 2, 4], "BK": [8, 16], "STRIDED": [1], "PAD": [0]}


def describe(name, on_cpu):
    params, rules = SPACES[name]
    params = {key: ON_CPU.get(key, values) if on_cpu else values for key, values in params.items()}
    n, rng = 256 if on_cpu else 4096 if name == "convolution" else 2048, np.random.default_rng(0)
    a, b = ((n + 6, n + 6), (7, 7)) if name == "convolution" else ((n, n), (n, n))
    args = [rng.random(a, np.float32), rng.random(b, np.float32), np.zeros((n, n), np.float32), np.int32(n)]
    source = "#define GEMM\n" * (name != "convolution") + Path(__file__).with_name("tiled.cl").read_text()
    return source, args, n, params, rules


def free_repeats():
    """Live, Kernel Tuner counts a repeated configuration against its budget. Here it gets 200 distinct ones."""
    from kernel_tuner.runners.sequential import SequentialRunner

    def run(self, configs, options, original=SequentialRunner.run):
        results = original(self, configs, options)
        options.budget.num_fevals = len(options.cache)
        return results

    SequentialRunner.run = run


def work(tool, name, address, on_cpu, seed):
    """Prints the winner, and for tunekit each configuration that led, with when it did."""
    source, args, n, params, rules = describe(name, int(on_cpu))
    leaders = []
    if tool == "tunekit":
        import tunekit

        def note(progress):
            if progress.best and (not leaders or leaders[-1][0] != progress.best.config.params):
                leaders.append((progress.best.config.params, time.time()))

        ranges = {"global_size": (f"{n} // TX", f"{n} // TY"), "local_size": ("BX", "BY")}
        problem = tunekit.Problem(source, "tiled", args, params=params, constraints=rules, **ranges)
        strategy = "bayesian" if name == "search" else "exhaustive"
        result = tunekit.tune(problem, strategy, device=address, seed=int(seed), progress=note)
        winner, count, rows = result.best.config.params, sum(trial.ok for trial in result.trials), result.space_size
    else:
        random.seed(int(seed))
        np.random.seed(int(seed))
        options = {"block_size_names": ["BX", "BY"], "grid_div_x": ["BX", "TX"], "grid_div_y": ["BY", "TY"]}
        if name == "search":
            free_repeats()
            options["cache"] = str(Path(os.environ["XDG_CACHE_HOME"]) / "cache.json")
            options |= {"strategy": tool, "strategy_options": {"max_fevals": 200}}
        results = kernel_tuner(
            address, "tiled", source, (n, n), args, params, restrictions=rules, iterations=1, **options
        )
        winner, rows = {key: results[0][key] for key in params}, None
        count = len({tuple(row[key] for key in params) for row in results})
    print(json.dumps({"winner": winner, "count": count, "rows": rows, "leaders": leaders}))


def compare(name, device, seed, peer):
    on_cpu, runs = int(device.kind == "cpu"), {}
    for tool in ("tunekit", peer):
        began = time.time()
        run, seconds = cold(__file__, "--work", tool, name, device.address, on_cpu, seed)
        runs[tool] = run | {"seconds": seconds, "began": began}
    ours, theirs = runs.values()
    source, args, n, _, _ = describe(name, on_cpu)
    timer = Timer(device.address)
    buffers = timer.upload(args)
    configs = [ours["winner"], theirs["winner"], *(params for params, _ in ours["leaders"] if name == "search")]
    launches = {
        index: (timer.kernel(source, "tiled", buffers, p), (n // p["TX"], n // p["TY"]), (p["BX"], p["BY"]))
        for index, p in enumerate(configs)
    }
    ms = timer.medians(launches, 31)
    print(
        f"{name}, {ours['rows']} rows: "
        f"tunekit {ours['seconds']:.1f} s for {ours['count']} working, winner {ms[0]:.4f} ms; "
        f"Kernel Tuner's {peer} {theirs['seconds']:.1f} s for {theirs['count']}, winner {ms[1]:.4f} ms; "
        f"{theirs['seconds'] / ours['seconds']:.1f}× quicker",
        flush=True,
    )
    if name != "search":
        return None
    moments = [when - ours["began"] for i, (_, when) in enumerate(ours["leaders"], 2) if ms[i] <= 1.005 * ms[1]]
    reached = min(moments, default=np.inf)
    print(f"  as fast after {reached:.1f} s: {theirs['seconds'] / reached:.1f}× sooner", flush=True)
    return theirs["seconds"] / reached


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("spaces", nargs="+", choices=list(SPACES))
    parser.add_argument("--device", default="")
    parser.add_argument("--seeds", type=int, default=2, help="for search, per strategy of Kernel Tuner")
    options = parser.parse_args()
    from tunekit import devices

    device = devices.describe(devices.select(options.device))
    print(device.identity, flush=True)
    for name in options.spaces:
        runs = enumerate(PEERS * options.seeds) if name == "search" else [(0, "brute_force")]
        gains = [compare(name, device, seed, peer) for seed, peer in runs]
        if name == "search":
            print(f"search: median {median(gains):.1f}× sooner")


if __name__ == "__main__":
    work(*sys.argv[2:]) if sys.argv[1:2] == ["--work"] else main()
