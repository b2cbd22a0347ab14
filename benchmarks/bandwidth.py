"""The memory-bound kernels against the device's copy bandwidth. Each is checked against NumPy and timed by events.

python benchmarks/bandwidth.py [--batch N] [--mode MODE]
"""

import argparse
import statistics

import numpy as np
import pyopencl as cl

import tunekit
from tunekit.devices import select
from tunekit.kernels import col2im, depthwise, depthwise_im2col, elementwise, gemv, im2col, pooling


def cases(batch):
    """With a batch of 16, each moves 250 to 550 MB."""
    thin, deep = (112, 112, 64, batch), (112, 112, 256, batch)
    yield "gemv", gemv.problem(1024 * batch, 8192)
    yield "gemv, k = 9", gemv.problem(112 * 112 * batch, 9, 64)
    yield "im2col 3×3", im2col.problem(*thin)
    yield "col2im 3×3", col2im.problem(*thin)
    yield "depthwise im2col 3×3", depthwise_im2col.problem(*thin)
    yield "depthwise 3×3", depthwise.problem(*deep)
    yield "depthwise 3×3, stride 2", depthwise.problem(*deep, stride=2)
    yield "max pooling 3×3, stride 2", pooling.problem(*deep)
    yield "average pooling 2×2, stride 2", pooling.problem(*deep, 2, 2, 2, 0, mode="average")
    yield "bias + ReLU", elementwise.problem(1024 * batch, 4096)


def copy_gb_per_s(device, nbytes):
    """Counting the bytes read and the bytes written."""
    context = cl.Context([device])
    queue = cl.CommandQueue(context, properties=cl.command_queue_properties.PROFILING_ENABLE)
    data = np.random.default_rng(0).random(nbytes // 4, np.float32)
    source, target = (cl.Buffer(context, cl.mem_flags.COPY_HOST_PTR, hostbuf=data) for _ in range(2))
    events = [cl.enqueue_copy(queue, target, source) for _ in range(11)]
    queue.finish()
    return 2 * nbytes / statistics.median(event.profile.end - event.profile.start for event in events)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--device", default="")
    parser.add_argument("--batch", type=int, default=16)
    parser.add_argument("--mode", default="rapid")
    parser.add_argument("--budget", type=int)
    options = parser.parse_args()

    device = select(options.device)
    copy = copy_gb_per_s(device, options.batch << 26)
    print(f"{device.name}: a copy moves {copy:.0f} GB/s")
    for name, problem in cases(options.batch):
        result = tunekit.tune(problem, options.mode, device=device, budget=options.budget, seed=0)
        rates = [result.metrics(trial)["GB/s"] for trial in (result.baseline, result.best)]
        untuned, tuned = (f"{rate:5.0f} GB/s ({rate / copy:4.0%})" for rate in rates)
        print(f"{name:30} untuned {untuned}  tuned {tuned}  {result.best.config}", flush=True)


if __name__ == "__main__":
    main()
