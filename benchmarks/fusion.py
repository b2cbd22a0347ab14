"""GEMM + bias + ReLU as one kernel, as two and as three. Every kernel is tuned.

python benchmarks/fusion.py [--table FILE] [--shape MxNxK ...]
"""

import argparse

import numpy as np
import pyopencl as cl
import pyopencl.array as cla
from gemm_peers import Runner, time_us

import tunekit
from tunekit.devices import select
from tunekit.kernels.library import Library
from tunekit.runtime import Tuner

SHAPES = ["1024x1024x1024", "12544x64x147", "100352x128x64"]


def variants(library, queue, m, n, k):
    """Each way as a runner, already run once and checked."""
    rng = np.random.default_rng(0)
    host = [rng.standard_normal(shape, np.float32) for shape in [(m, k), (k, n), (n,)]]
    a, b, bias = (cla.to_device(queue, array) for array in host)
    product, biased, *outs = (cla.empty(queue, (m, n), np.float32) for _ in range(5))

    def fused():
        library.gemm(a, b, bias, epilogue="bias+relu", out=outs[0])

    def two():
        library.elementwise(library.gemm(a, b, out=product), bias, epilogue="bias+relu", out=outs[1])

    def three():
        library.elementwise(library.gemm(a, b, out=product), bias, epilogue="bias", out=biased)
        library.elementwise(biased, epilogue="relu", out=outs[2])

    calls = zip((fused, two, three), outs, strict=True)
    runners = {call.__name__: Runner(call, queue.finish, out.get) for call, out in calls}
    wanted = np.maximum(host[0] @ host[1] + host[2], 0)
    for runner in runners.values():
        runner.call()
        assert np.linalg.norm(runner.result() - wanted) < 1e-5 * np.linalg.norm(wanted)
    return runners


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--device", default="")
    parser.add_argument("--table", default=":memory:")
    parser.add_argument("--budget", type=int)
    parser.add_argument("--time-limit", type=float, help="seconds of search per kernel")
    parser.add_argument("--shape", nargs="+", default=SHAPES)
    options = parser.parse_args()

    context = cl.Context([select(options.device)])
    queue, table = cl.CommandQueue(context), tunekit.open_table(options.table)
    search = {"table": table, "budget": options.budget, "time_limit_s": options.time_limit, "seed": 0}
    print(f"{queue.device.name}, microseconds")
    for shape in options.shape:
        sizes = [int(size) for size in shape.split("x")]
        untuned, tuned = (Library(Tuner(each, tune_new=False)) for each in (":memory:", table))
        variants(untuned, queue, *sizes)
        for problem in untuned.problems():
            tunekit.tune(problem, "normal", device=queue.device, **search)
        times = time_us(variants(tuned, queue, *sizes))
        assert all(answer.measured for answer in tuned.answers.values())
        shown = (f"{name} {us:7.1f} ({us / times['fused']:.2f}×) " for name, us in times.items())
        print(f"{shape:16}", *shown, flush=True)


if __name__ == "__main__":
    main()
