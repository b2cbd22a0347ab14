"""Tunes local sizes beside Kernel Tuner and Arm's loop: python benchmarks/local_size.py [--device NAME]

Each tool runs in a process of its own with empty caches, and tunes one small kernel first: that is its start-up.
Every kernel then has a name that no cache has seen, so each tuning time includes one cold build and the upload.
"""

import argparse
import json
import math
import sys
import time
from pathlib import Path
from statistics import geometric_mean

from harness import Timer, cold, kernel_tuner
from suite import DEVELOPMENT, HELD_OUT, SUITE, saxpy

MODES = ["exhaustive", "normal", "rapid"]
TOOLS = [*MODES, "kt-fastest", "kt-defaults", "arm-normal", "arm-rapid"]


def legal_sizes(global_size, limit):
    sizes = [()]
    for whole in global_size:
        sizes = [(*s, n) for s in sizes for n in range(1, limit // math.prod(s) + 1) if whole % n == 0]
    return [size for size in sizes if limit > 1024 or size[2:] <= (64,)]  # NVIDIA's limit along z


def with_tunekit(mode, address, limit):
    import tunekit

    def run(name, source, args, global_size):
        result = tunekit.tune(tunekit.Problem(source, name, args, global_size), mode, device=address)
        return result.best.config.local_size

    return run


def with_kernel_tuner(setting, address, limit):
    import pyopencl as cl

    # It makes a context in every call. That is start-up, so here it is given the first one again.
    contexts, make = [], cl.Context
    cl.Context = lambda *args, **options: (contexts or contexts.append(make(*args, **options)) or contexts)[0]
    options = {"iterations": 1, "defines": {}} if setting == "fastest" else {}

    def run(name, source, args, global_size):
        sizes = legal_sizes(global_size, limit)
        params = {f"block_size_{a}": sorted(set(extents)) for a, extents in zip("xyz", zip(*sizes), strict=False)}  # noqa: B905
        within = [f"{' * '.join(params)} <= {limit}"]
        best = kernel_tuner(address, name, source, global_size, args, params, restrictions=within, **options)[0]
        return tuple(best[key] for key in params)

    return run


def with_arm(mode, address, limit):
    """Arm's loop: the driver's choice, then its list, with one sample each and a wait after each."""
    import numpy as np

    from tunekit import Config
    from tunekit.plugin import Space
    from tunekit.strategies.acl import AclNormal, AclRapid

    timer, lists = Timer(address), AclNormal() if mode == "normal" else AclRapid()

    def run(name, source, args, global_size):
        sizes, buffers = [None, *legal_sizes(global_size, limit)], timer.upload(args)
        space = Space.of([Config({}, size) for size in sizes], global_size=np.tile(global_size, (len(sizes), 1)))
        kernel, times = timer.kernel(source, name, buffers), {}
        for row in lists.rows(space):
            times |= timer.medians({sizes[row]: (kernel, global_size, sizes[row])}, 1)
        return min(times, key=times.get)

    return run


def work(tool, address, limit, on_cpu, *names):
    began = time.perf_counter()
    import tunekit  # noqa: F401 - makes the same drivers visible

    family, _, setting = tool.rpartition("-")
    run = {"": with_tunekit, "kt": with_kernel_tuner, "arm": with_arm}[family](setting, address, int(limit))
    report = {}
    for name in names:
        kernel, sizes = SUITE.get(name, (saxpy, [(2,), (2,)]))
        source, args, global_size = kernel(*sizes[int(on_cpu)])
        began = began if name == "start" else time.perf_counter()
        winner = run(f"k_{name}", source.replace("NAME", f"k_{name}"), args, global_size)
        report[name] = {"seconds": time.perf_counter() - began, "winner": winner}
    print(json.dumps(report))


def judge(timer, name, winners, on_cpu):
    """Each winner's time over the true best: every legal size is timed, then the near ones and the winners again."""
    kernel, sizes = SUITE[name]
    source, args, global_size = kernel(*sizes[on_cpu])
    buffers = timer.upload(args)
    built = timer.kernel(source, "NAME", buffers)
    launches = {s: (built, global_size, s) for s in [None, *legal_sizes(global_size, timer.device.max_work_group_size)]}
    first = timer.medians(launches, 5 if on_cpu else 1)
    near = {size for size, ms in first.items() if ms < (1.6 if on_cpu else 1.15) * min(first.values())}
    passes = max(15, min(200, int((2000 if on_cpu else 300) / (len(near) * min(first.values())))))
    times = timer.medians({size: launches[size] for size in {*near, None, *winners.values()}}, passes)
    best = min(times.values())
    losses = {tool: times[size] / best for tool, size in {**winners, "driver": None}.items()}
    return {"sizes": len(first) - 1, "best_ms": best, "loss": losses}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--device", default="")
    parser.add_argument("--tools", nargs="+", default=TOOLS, choices=TOOLS)
    parser.add_argument("--kernels", nargs="+", default=list(SUITE), choices=list(SUITE))
    parser.add_argument("--whole", type=int, default=len(SUITE), help="kernels to time as a whole process as well")
    parser.add_argument("--save", type=Path, help="write every figure to this JSON file")
    options = parser.parse_args()
    from tunekit.devices import describe, select

    device = describe(select(options.device))
    on_cpu, names = int(device.kind == "cpu"), options.kernels
    common = device.address, device.max_work_group_size, on_cpu
    print(device.identity, flush=True)
    runs = {tool: cold(__file__, "--work", tool, *common, "start", *names)[0] for tool in options.tools}
    timer, truth = Timer(device.address), {}
    print(f"{'seconds (time over best)':36}" + "".join(f"{tool:>16}" for tool in runs) + "  driver")
    for name in names:
        winners = {tool: run[name]["winner"] and tuple(run[name]["winner"]) for tool, run in runs.items()}
        truth[name] = found = judge(timer, name, winners, on_cpu)
        cells = "".join(f"{run[name]['seconds']:8.3f} ({found['loss'][tool]:5.3f})" for tool, run in runs.items())
        print(
            f"{name:11}{found['sizes']:5} sizes{found['best_ms']:10.4f} ms {cells}{found['loss']['driver']:8.3f}",
            flush=True,
        )
    print(f"{'start-up':36}" + "".join(f"{run['start']['seconds']:8.3f}{'':8}" for run in runs.values()))
    for title, group in (("all", DEVELOPMENT | HELD_OUT), ("development", DEVELOPMENT), ("held out", HELD_OUT)):
        chosen = [kernel.__name__ for kernel in group if kernel.__name__ in names]
        seconds = {tool: geometric_mean(run[n]["seconds"] for n in chosen) for tool, run in runs.items() if chosen}
        for tool in seconds:
            losses = [truth[name]["loss"][tool] for name in chosen]
            to_driver = max(truth[name]["loss"][tool] / truth[name]["loss"]["driver"] for name in chosen)
            gains = "".join(f", {seconds[p] / seconds[tool]:.1f}× {p}" for p in seconds if p.startswith("kt"))
            print(
                f"{title:12}{tool:12}{seconds[tool]:7.3f} s{gains}; over best {geometric_mean(losses):.3f}, "
                f"worst {max(losses):.3f}; worst over driver {to_driver:.3f}"
            )
    gains = []
    for name in names[: options.whole]:
        whole = {t: cold(__file__, "--work", t, *common, name)[1] for t in ("normal", "kt-fastest") if t in runs}
        print(f"whole process, {name}: " + ", ".join(f"{tool} {s:.2f} s" for tool, s in whole.items()), flush=True)
        gains += [whole["kt-fastest"] / whole["normal"]] if len(whole) == 2 else []
    if gains:
        print(f"whole process: normal is {geometric_mean(gains):.2f}× as quick as kt-fastest")
    if options.save:
        options.save.write_text(json.dumps({"device": device.identity, "runs": runs, "truth": truth}))


if __name__ == "__main__":
    work(*sys.argv[2:]) if sys.argv[1:2] == ["--work"] else main()
