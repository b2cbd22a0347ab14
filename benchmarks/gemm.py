"""FP32 GEMM beside CLBlast and cuBLAS: each called from Python, checked, and timed in turns by one timer.

python benchmarks/gemm.py [--clblast LIBRARY] [--no-cublas] [--table FILE] [--shape MxNxK ...]
"""

import argparse
import statistics

import numpy as np
import pyopencl as cl
import pyopencl.array as cla
from gemm_peers import Runner, clblast, cublas, time_us

import tunekit
from tunekit.devices import select
from tunekit.kernels.library import Library
from tunekit.runtime import Tuner

DEVELOPED_ON = "1024x1024x1024 4096x4096x4096 12544x64x147 3136x128x576 196x512x2304 49x2048x512"
DEVELOPED_ON += " 1x4096x4096 16x4096x4096"
HELD_OUT = "8192x2048x1024 1000x1000x1000 5329x80x64 3025x96x363 169x384x3456 197x2304x768 1x11008x4096 24x3072x1021"


def ours(library, queue, a, b):
    left, right = cla.to_device(queue, a), cla.to_device(queue, b)
    out = library.gemm(left, right)
    return Runner(lambda: library.gemm(left, right, out=out), queue.finish, out.get)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--device", default="")
    parser.add_argument("--clblast", default="libclblast.so.1")
    parser.add_argument("--no-cublas", action="store_true")
    parser.add_argument("--table", default=":memory:")
    parser.add_argument("--budget", type=int)
    parser.add_argument("--time-limit", type=float, help="seconds of search per shape")
    parser.add_argument("--shape", nargs="+", default=f"{DEVELOPED_ON} {HELD_OUT}".split())
    options = parser.parse_args()

    context = cl.Context([select(options.device)])
    queue, rng, rows = cl.CommandQueue(context), np.random.default_rng(0), {}
    table = tunekit.open_table(options.table)
    search = {"table": table, "budget": options.budget, "time_limit_s": options.time_limit, "seed": 0}
    tuned = Library(Tuner(table, tune_new=False))
    print(f"{queue.device.name}, microseconds per product")
    for shape in options.shape:
        m, n, k = map(int, shape.split("x"))
        a, b = rng.standard_normal((m, k), np.float32), rng.standard_normal((k, n), np.float32)
        untuned = Library(Tuner(":memory:", tune_new=False))
        runners = {"untuned": ours(untuned, queue, a, b)}
        result = tunekit.tune(next(untuned.problems()), "normal", device=queue.device, **search)
        runners["tuned"] = ours(tuned, queue, a, b)
        runners["CLBlast"] = clblast(options.clblast, queue, a, b)
        runners |= {} if options.no_cublas else cublas(a, b)
        rows[shape] = times = time_us(runners)
        wanted = a.astype(np.float64) @ b
        for name, runner in runners.items():  # TF32 would be near 3e-4.
            assert np.linalg.norm(runner.result() - wanted) < 1e-5 * np.linalg.norm(wanted), f"{name} is wrong"
        print(f"{shape:16}", *(f"{name} {us:7.1f} " for name, us in times.items()))
        cost = f"{len(result.trials)} trials in {result.elapsed_s:.1f} s"
        print(f"    {1e3 * result.best.time_ms:.1f} on the device after {cost}: {result.best.config}", flush=True)
    assert all(answer.measured for answer in tuned.answers.values())

    for title, shapes in {"all": rows, "held out": rows.keys() & HELD_OUT.split()}.items():
        for peer in [name for name in times if name != "tuned" and shapes]:
            ratios = [rows[shape][peer] / rows[shape]["tuned"] for shape in shapes]
            print(f"{title}: {statistics.geometric_mean(ratios):.2f}× as fast as {peer}; least {min(ratios):.2f}×")


if __name__ == "__main__":
    main()
