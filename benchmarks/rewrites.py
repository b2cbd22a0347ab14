"""What rewrites gain on unmodified kernels.

python benchmarks/rewrites.py --polybench FOLDER     the folder holds PolyBench/GPU's .cl files
python benchmarks/rewrites.py --captures FOLDER...   as `tunekit profile --capture` saves them

Each kernel is tuned with empty driver caches, once the builders have started. The neutral harness then times the winner
beside the kernel as shipped and in its best local size, and compares all of their outputs bit for bit. The best local
size is the faster of Kernel Tuner's exhaustive winner and the harness's own, where the kernel cannot see its groups.
"""

import argparse
import math
import os
import tempfile
import time
import warnings
from dataclasses import replace
from pathlib import Path
from statistics import geometric_mean

import numpy as np
import polybench
from harness import Timer, kernel_tuner
from local_size import legal_sizes

import tunekit
from tunekit.devices import describe, select
from tunekit.formats.captures import captures_in
from tunekit.source.code import Code
from tunekit.source.facts import kernel_facts

JUDGING_MS = 400
"""About how long the harness times one kernel's finalists."""
STARTER = """kernel void start(global float *x, int n) {
    for (int k = 1; k < n; k++) x[get_global_id(0)] += x[get_global_id(0) + k * 1024];
}"""
"""Tuning it starts the builders."""


class Launches:
    """One problem's arguments in the harness."""

    def __init__(self, timer, problem):
        self.timer, self.problem = timer, problem
        self.source, self.options, self.offset = problem.text({}), problem.options, problem.main.offset
        self.global_size = tuple(each.extent({}) for each in problem.main.global_size)
        self.given = [
            tunekit.Local(problem.variables[at].extent({}))
            if isinstance(arg, tunekit.Local) and at in problem.variables
            else arg
            for at, arg in enumerate(problem.args)
        ]
        self.args = timer.upload(self.given)

    def kernel(self, source, options, args=None):
        return self.timer.kernel(source, self.problem.name, args or self.args, options=options)

    def outputs(self, source, options, global_size, local_size):
        args = self.timer.upload(self.given)
        kernel = self.kernel(source, options, args)
        self.timer.cl.enqueue_nd_range_kernel(self.timer.queue, kernel, global_size, local_size, self.offset)
        return self.timer.download(args)

    def near_best_sizes(self, kernel):
        """A few that the harness finds fastest, and Kernel Tuner's winner if it can run this kernel."""
        sizes = legal_sizes(self.global_size, min(self.timer.device.max_work_group_size, 2048))
        plausible = [size for size in sizes if math.prod(size) >= min(16, math.prod(self.global_size) // 4096)]
        times = self.timer.medians({size: (kernel, self.global_size, size, self.offset) for size in plausible}, 2)
        return sorted(times, key=times.get)[:4]

    def kernel_tuners_size(self, address):
        sizes = legal_sizes(self.global_size, min(self.timer.device.max_work_group_size, 2048))
        params = {f"block_size_{a}": sorted(set(extents)) for a, extents in zip("xyz", zip(*sizes), strict=False)}  # noqa: B905
        options = {"restrictions": [f"{' * '.join(params)} <= {max(map(math.prod, sizes))}"], "defines": {}}
        given = self.problem.name, self.source, self.global_size, list(self.problem.args), params
        best = kernel_tuner(address, *given, iterations=3, **options)[0]
        return tuple(best[key] for key in params)

    def bytes_moved(self):
        """If each array is read and written no more than once, and wholly."""
        facts = kernel_facts(Code(self.source, tuple(self.options)), self.problem.name).arguments
        sizes = (arg.size if isinstance(arg, self.timer.cl.MemoryObject) else 0 for arg in self.args)
        return sum(size * (each.read + each.written) for size, each in zip(sizes, facts, strict=False))


def copy_rate(timer):
    """Bytes read and written per millisecond, by the fastest of a few plain copies of 128 MiB."""
    count = 1 << 23
    args = timer.upload([np.ones(4 * count, np.float32), np.ones(4 * count, np.float32)])
    source = "kernel void copy(global const float4 *a, global float4 *b) { b[get_global_id(0)] = a[get_global_id(0)]; }"
    kernel = timer.kernel(source, "copy", args)
    return 32 * count / min(timer.medians({n: (kernel, (count,), (n,)) for n in (128, 256, 1024)}, 5).values())


def judge(timer, problem, address, options, rate):
    began = time.perf_counter()
    result = tunekit.tune(problem, options.mode, device=address)
    tuning_s, launches, (winner,) = time.perf_counter() - began, Launches(timer, problem), result.launches
    original, shipped = launches.kernel(launches.source, launches.options), result.baseline.config.local_size
    sizes = launches.near_best_sizes(original) if problem.main.searched else []
    sizes += [launches.kernel_tuners_size(address)] if options.polybench else []
    field = {size: (original, launches.global_size, size, launches.offset) for size in (shipped, *sizes)}
    rewritten = launches.kernel(result.source, result.build_options)
    field["winner"] = rewritten, winner.global_size, winner.local_size, winner.offset
    times = timer.medians(field, max(9, min(101, int(JUDGING_MS / result.baseline.time_ms / len(field)))))
    won, plain = times.pop("winner"), min(times.values())
    same = launches.outputs(launches.source, launches.options, launches.global_size, shipped) == launches.outputs(
        result.source, result.build_options, winner.global_size, winner.local_size
    )
    share = launches.bytes_moved() / won / rate
    print(
        f"{problem.name[:24]:24}{times[shipped]:9.4f}{plain:9.4f}{won:9.4f}{times[shipped] / won:9.2f}"
        f"{plain / won:9.2f}{tuning_s:8.2f}{share:7.0%}  {'' if same else 'OUTPUT DIFFERS '}{result.best.config}",
        flush=True,
    )
    if options.verbose:
        failed = [trial for trial in result.trials if not trial.ok]
        worth = " ".join(f"{name}:{value:.2f}" for name, value in result.worth.items())
        builds = len({tunekit.Config(trial.config.params) for trial in result.trials})
        print(f"    {len(result.trials)} trials, {builds} builds, {len(failed)} failed; {worth}", *result.notes)
        print(*(f"    {trial.config}: {trial.message[:200]}\n" for trial in failed[:1]), end="")
    return times[shipped] / won, plain / won, tuning_s, same


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--polybench", type=Path)
    parser.add_argument("--captures", type=Path, nargs="+", default=[])
    parser.add_argument("--most", type=int, help="of each folder's captures, the hottest first")
    parser.add_argument("--only", nargs="+", help="kernels by name")
    parser.add_argument("--device", default="")
    parser.add_argument("--mode", default="normal")
    parser.add_argument("--verbose", action="store_true")
    options, caches = parser.parse_args(), tempfile.TemporaryDirectory()
    os.environ.update(dict.fromkeys(("CUDA_CACHE_PATH", "POCL_CACHE_DIR", "XDG_CACHE_HOME"), caches.name))
    warnings.simplefilter("ignore")
    device = describe(select(options.device))
    timer = Timer(device.address)
    rate = copy_rate(timer)
    print(f"{device.identity}; it copies {rate / 1e6:,.0f} GB/s")
    data = np.linspace(0, 1, 1 << 16, dtype=np.float32)
    tunekit.tune(tunekit.Problem(STARTER, "start", [data, np.int32(64)], 1024, rewrite=True), device=device.address)
    groups = {folder.name: map(tunekit.load_problem, captures_in(folder)) for folder in options.captures}
    if options.polybench:
        groups = {"PolyBench": polybench.problems(options.polybench, 4 if device.kind == "cpu" else 1)}
    for title, problems in groups.items():
        print(f"\n{title:24}  shipped     best   winner  shipped×   best×  tuning   copy")
        rows = {}
        for problem in problems:
            wanted = problem.name not in rows and problem.name in (options.only or [problem.name])
            if wanted and len(rows) != options.most:
                try:
                    rows[problem.name] = judge(timer, replace(problem, rewrite=True), device.address, options, rate)
                except tunekit.TunekitError as error:
                    print(f"{problem.name}: not tuned, so it counts as 1: {error}")
                    rows[problem.name] = 1, 1, 0, True
        over_shipped, over_best, seconds, same = zip(*rows.values(), strict=True)
        print(
            f"{len(rows)} kernels: {geometric_mean(over_shipped):.2f}× as shipped, "
            f"{geometric_mean(over_best):.2f}× the best local size (least {min(over_best):.2f}×); "
            f"tuning {np.mean(seconds):.2f} s (most {max(seconds):.2f} s); {sum(same)} bit-identical"
        )


if __name__ == "__main__":
    main()
