"""The run-time tuner's costs and gains: a hit, a large table, a first launch, and a program under `tunekit run`."""

import argparse
import os
import re
import statistics
import subprocess
import sys
import tempfile
import time
import warnings
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np
import pyopencl as cl
import suite

import tunekit
from tunekit.devices import describe, select
from tunekit.tables.base import Batch

PIPELINE = Path(__file__).parents[1] / "examples" / "pipeline.py"
TINY = "kernel void tiny(global float *x, float step) { x[get_global_id(0)] += step; }"
LOOP = """kernel void loop(global float *x, global const float *a, int n, float step) {
    for (int j = 0; j < n; j++) x[get_global_id(0)] += step * a[get_global_id(0) + j];
}"""
SPIN = "kernel void spin(global uint *p, int n) { uint x = *p; while (n--) x = (x ^ x >> 7) * 77777 + n; *p = x; }"
OPEN = f"""
import sys, time, numpy as np, tunekit, pyopencl as cl
from tunekit.devices import select
context = cl.Context([select(sys.argv[2])])
queue = cl.CommandQueue(context)
program = cl.Program(queue.context, {TINY!r}).build()
kernel, data = cl.Kernel(program, "tiny"), cl.Buffer(queue.context, cl.mem_flags.READ_WRITE, 1024)
kernel(queue, (256,), None, data, np.float32(1)).wait()
began = time.perf_counter()
from tunekit import Tuner
imported = time.perf_counter()
tuned = Tuner(sys.argv[1], "rapid").wrap(kernel)
tuned(queue, (256,), None, data, np.float32(1))
print(time.perf_counter() - imported, imported - began, tuned.answer((256,)).origin)
"""


def upload(context, value):
    flags = cl.mem_flags.READ_WRITE | cl.mem_flags.COPY_HOST_PTR
    return cl.Buffer(context, flags, hostbuf=value) if isinstance(value, np.ndarray) else value


def hit(queue, table, rewrite=False):
    """Microseconds of this thread's time per call: pyopencl's own, and what a hit adds, from paired rounds."""
    program, data = cl.Program(queue.context, LOOP if rewrite else TINY).build(), partial(upload, queue.context)
    args = [data(suite.zeros(256)), *([data(suite.data(512)), np.int32(256)] if rewrite else []), np.float32(1)]
    kernel = cl.Kernel(program, "loop" if rewrite else "tiny")
    kernel.set_scalar_arg_dtypes([getattr(arg, "dtype", None) for arg in args])
    with tunekit.Tuner(table, "rapid") as tuner:
        tuned = tuner.wrap(kernel, rewrite=rewrite)
        tuned(queue, (256,), None, *args).wait()

    def round_us(call, local_size):
        began = time.thread_time()
        for _ in range(100):
            call(queue, (256,), local_size, *args)
        spent = time.thread_time() - began
        queue.finish()
        return spent * 1e4

    chosen = tuned.answer((256,)).config
    pairs = [(round_us(kernel, None if rewrite else chosen.local_size), round_us(tuned, None)) for _ in range(150)]
    own, added = statistics.median(a for a, _ in pairs), statistics.median(b - a for a, b in pairs)
    print(f"A hit adds {added:.2f} µs to pyopencl's {own:.2f} µs (target: {4 if rewrite else 2} µs), under {chosen}")


def profiling(device, launches):
    """What `tunekit.profile` adds to launches of about 0.1 ms, waited for one by one or queued; and its memory."""
    context = cl.Context([device])
    kernel = cl.Kernel(cl.Program(context, SPIN).build(), "spin")
    kernel.set_scalar_arg_dtypes([None, np.int32])
    data = upload(context, suite.zeros(256))

    def seconds(steps, count=500, waits=False, properties=0):
        queue, began = cl.CommandQueue(context, properties=properties), time.perf_counter()
        for _ in range(count):
            event = kernel(queue, (1,), None, data, steps)
            if waits:
                event.wait()
        queue.finish()
        return (time.perf_counter() - began) / count

    steps = int(200_000 * 1e-4 / min(seconds(200_000, 20) for _ in range(3)))
    for waits in (False, True):
        pairs, floors = [], []
        for _ in range(11):
            with tunekit.profile(quiet=True):
                profiled = seconds(steps, waits=waits)
            pairs.append((seconds(steps, waits=waits), profiled))
            floors.append(
                seconds(steps, waits=waits, properties=cl.command_queue_properties.PROFILING_ENABLE) / pairs[-1][0]
            )
        plain, added = statistics.median(a for a, _ in pairs), statistics.median(b / a - 1 for a, b in pairs)
        print(f"A profile adds {added:.1%} to {'awaited' if waits else 'queued'} launches of {plain * 1e3:.3f} ms")
        print(f"    A queue that keeps times adds {statistics.median(floors) - 1:.1%} by itself")
    with tunekit.profile(quiet=True):
        sizes = []
        for part in range(1000):
            seconds(1, launches // 1000)
            sizes += [int(Path("/proc/self/statm").read_text().split()[1]) / 256] * (part in (99, 999))
    print(
        f"Its process holds {sizes[0]:.1f} MiB after {launches // 10:,} launches, and {sizes[1]:.1f} after {launches:,}"
    )


def large_table(table, device, winners):
    """In a new process, with the hit's own winner among the others."""
    with tunekit.open_table(table) as opened:
        (entry,) = opened.entries()
        winner = replace(entry.winner, finalists=())
        keys = (f"{i * 0x9E3779B97F4A7C15F39CC061 % 2**96:024x}" for i in range(1, winners))
        opened.store_all(Batch(replace(entry.subject, id=k, launch=k, label=k), (), winner) for k in keys)
    command = [sys.executable, "-W", "ignore", "-c", OPEN, table, device]
    seconds, import_s, origin = subprocess.check_output(command, text=True).split()
    assert origin == "stored", origin
    print(
        f"Opening {winners:,} winners and answering the first launch: {float(seconds) * 1e3:.0f} ms (target: 100 ms), "
        f"after {float(import_s) * 1e3:.0f} ms of imports"
    )


def first_launches(queue, table, side):
    """An ordinary launch is an untuned one, timed as one of many that are queued together.

    The first row also waits for the worker to start. On a GPU, each of the next two has 128 MiB of arguments.
    """
    cases = {
        "worker_start": suite.saxpy(4096),
        "transpose": suite.transpose(side, side),
        "stencil": suite.stencil(side, side),
        "transpose_small": suite.transpose(side // 4, side // 4),
        "stencil_1000": suite.stencil(1000, 1000),
    }
    print(f"\n{'First launch, rapid':20} {'ordinary ms':>12} {'first ms':>9} {'speed-up':>9}")
    with tunekit.Tuner(table, "rapid") as tuner:
        for name, case in cases.items():
            program = cl.Program(queue.context, case.source.replace("NAME", name)).build()
            kernel, args = cl.Kernel(program, name), [upload(queue.context, value) for value in case.args]
            tuned = tuner.wrap(kernel)
            kernel(queue, case.global_size, None, *args).wait()
            began = time.perf_counter()
            for _ in range(20):
                kernel(queue, case.global_size, None, *args)
            queue.finish()
            ordinary_ms, began = (time.perf_counter() - began) * 50, time.perf_counter()
            tuned(queue, case.global_size, None, *args).wait()
            first_ms, answer = (time.perf_counter() - began) * 1e3, tuned.answer(case.global_size)
            speedup = answer.before_ms / answer.after_ms
            print(f"{name:20} {ordinary_ms:12.4f} {first_ms:9.1f} {speedup:8.2f}×")


def program(table, device, side, mode):
    """The program times its own launches. The first kernel's tuning also bears tunekit's start-up."""

    def run(*prefix):
        # Importing tunekit first gives the plain run the same list of drivers.
        command = [sys.executable, "-W", "ignore", *prefix, PIPELINE, str(side)]
        done = subprocess.run(command, env=os.environ | {"PYOPENCL_CTX": device}, capture_output=True, text=True)
        assert done.returncode == 0, done.stderr
        rows = re.findall(r"(\w+) +first +(\S+) ms, typical +(\S+) ms", done.stdout)
        return {name: (float(first), float(typical)) for name, first, typical in rows}, done.stdout.split()[-1]

    plain, checksum = run("-c", "import sys, runpy, tunekit; del sys.argv[0]; runpy.run_path(sys.argv[0])")
    tuned, tuned_checksum = run(
        "-m", "tunekit", "run", "--enable-tuner", "--no-rewrite", "--mode", mode, "--table", table
    )
    assert checksum == tuned_checksum, "the results differ"
    rows = {name: (before, tuned[name][1], tuned[name][0] - first) for name, (first, before) in plain.items()}
    rows["all"] = tuple(map(sum, zip(*rows.values(), strict=True)))
    print(
        f"\n{f'tunekit run, {mode}':20} {'before ms':>10} {'after ms':>9} {'speed-up':>9} {'tuning ms':>10}  pays after"
    )
    for name, (before, after, spent) in rows.items():
        pays = f"{spent / (before - after):,.0f} launches" if before > 1.01 * after else "-"
        print(f"{name:20} {before:10.4f} {after:9.4f} {before / after:8.2f}× {spent:10.1f}  {pays}")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--device", default="")
    parser.add_argument("--side", type=int, help="of the images; by default 4096 on a GPU and 512 elsewhere")
    parser.add_argument("--winners", type=int, default=100_000)
    parser.add_argument("--launches", type=int, default=1_000_000, help="over which a profile's memory is watched")
    options = parser.parse_args()
    warnings.simplefilter("ignore", cl.CompilerWarning)
    device = select(options.device)
    context = cl.Context([device])
    info, queue = describe(device), cl.CommandQueue(context)
    side = options.side or (4096 if info.kind == "gpu" else 512)
    print(info.identity)
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        hit(queue, folder / "large.db")
        hit(queue, folder / "rewritten.db", rewrite=True)
        profiling(device, options.launches)
        large_table(folder / "large.db", info.address, options.winners)
        first_launches(queue, folder / "first.db", side)
        for mode in ("rapid", "normal"):
            program(folder / f"{mode}.db", info.address, side, mode)


if __name__ == "__main__":
    main()
