"""MobileNetV1 on the bundled kernels: checked against NumPy, and timed untuned and after each tuning mode.

python examples/mobilenet.py [--small] [--batch N] [--modes rapid normal exhaustive]

The weights are random, and batch normalisation is taken to be folded into them.
"""

import argparse
import time

import numpy as np
import pyopencl as cl
import pyopencl.array as cla
from numpy.lib.stride_tricks import sliding_window_view

import tunekit
from tunekit.devices import select
from tunekit.kernels.library import Constant, Library
from tunekit.runtime import Tuner

# The depthwise stride and the output channels of each block.
BLOCKS = [(1, 64), (2, 128), (1, 128), (2, 256), (1, 256), (2, 512), *[(1, 512)] * 5, (2, 1024), (1, 1024)]


def make_layers(blocks, rng):
    """Each layer as its kind, its stride, its weights and its bias."""

    def layer(kind, stride, *shape):
        spread = (2 / np.prod(shape[:-1])) ** 0.5  # Keeps the activations at one scale throughout.
        return kind, stride, np.float32(rng.normal(0, spread, shape)), np.float32(rng.normal(0, 0.1, shape[-1]))

    layers, channels = [layer("convolution", 2, 27, 32)], 32
    for stride, wider in blocks:
        layers += [layer("depthwise", stride, 3, 3, channels), layer("pointwise", 1, channels, wider)]
        channels = wider
    return [*layers, layer("classifier", 1, channels, 1000)]


def run_numpy(x, layers):
    for kind, stride, weights, bias in layers[:-1]:
        if kind == "pointwise":
            x = x @ weights
        else:
            padded = np.pad(x, [(0, 0), (1, 1), (1, 1), (0, 0)])
            windows = sliding_window_view(padded, (3, 3), axis=(1, 2))[:, ::stride, ::stride]
            if kind == "depthwise":
                x = np.einsum("nyxcij,ijc->nyxc", windows, weights)
            else:
                x = np.tensordot(windows, weights.reshape(3, 3, 3, -1), axes=[(4, 5, 3), (0, 1, 2)])
        x = np.clip(x + bias, 0, 6)
    _, _, weights, bias = layers[-1]
    return x.mean(axis=(1, 2)) @ weights + bias


def record(library, x, layers):
    """Runs the network once. Returns its output, and a function that runs it again in place."""
    calls = []

    def call(function, *args, **options):
        out = function(*args, **options)
        calls.append(lambda: function(*args, **options, out=out))
        return out

    batch, size, _, _ = x.shape
    for kind, stride, weights, bias in layers:
        if kind == "convolution":
            columns = call(library.im2col, x, 3, stride=stride, padding=1)
            x = columns.reshape(batch, size // stride, size // stride, -1)
        if kind == "depthwise":
            x = call(library.depthwise, x, weights, bias, stride=stride, padding=1, epilogue="bias+relu6")
        elif kind == "classifier":
            features = call(library.pooling, x, "average", x.shape[1]).reshape(batch, -1)
            x = call(library.gemm, features, weights, bias, epilogue="bias")
        else:
            x = call(library.gemm, x, weights, bias, epilogue="bias+relu6")
    return x, lambda: [again() for again in calls]


def time_ms(queue, infer):
    samples = []
    for _ in range(15):
        began = time.perf_counter()
        infer()
        queue.finish()
        samples.append(time.perf_counter() - began)
    return 1e3 * np.median(samples)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--device", default="")
    parser.add_argument("--small", action="store_true", help="one block, 32×32 images and 3 configurations a kernel")
    parser.add_argument("--batch", type=int, default=1)
    parser.add_argument("--modes", nargs="*", default=["rapid", "normal"])
    options = parser.parse_args()

    rng, size = np.random.default_rng(0), 32 if options.small else 224
    layers = make_layers(BLOCKS[:1] if options.small else BLOCKS, rng)
    images = rng.standard_normal((options.batch, size, size, 3), np.float32)
    wanted = run_numpy(images, layers)

    context = cl.Context([select(options.device)])
    queue = cl.CommandQueue(context)
    on_device = []
    for kind, stride, *arrays in layers:
        weights, bias = (cla.to_device(queue, array) for array in arrays)
        on_device.append((kind, stride, weights if kind == "depthwise" else Constant(weights), bias))

    print(f"{queue.device.name}, batch of {options.batch}")
    table, library = tunekit.open_table(None), None
    for mode in ["untuned", *options.modes]:
        # Ahead of time, variants are built in parallel. Tuner(table, mode) would tune each kernel as it is launched.
        began = time.perf_counter()
        for problem in library.problems() if library else ():
            tunekit.tune(problem, mode, device=queue.device, table=table, budget=3 if options.small else None)
        tuning_s = time.perf_counter() - began

        library = Library(Tuner(table, tune_new=False))
        scores, infer = record(library, cla.to_device(queue, images), on_device)
        each_ms = time_ms(queue, infer)
        np.testing.assert_allclose(scores.get(), wanted, rtol=1e-3, atol=1e-3)
        tuned = sum(answer.measured for answer in library.answers.values())
        print(f"{mode:10} {each_ms:8.3f} ms, matches NumPy; {tuned} kernels tuned in {tuning_s:.0f} s", flush=True)


if __name__ == "__main__":
    main()
