"""An ordinary pyopencl program that knows nothing of tunekit. Compare:

    python examples/pipeline.py
    tunekit run --mode rapid examples/pipeline.py

It prints each kernel's first launch and typical time, and a checksum of the result. An argument sets the image's side.
"""

import statistics
import sys
import time
import zlib

import numpy as np
import pyopencl as cl

SOURCE = """
#define X ((int)get_global_id(0))
#define Y ((int)get_global_id(1))
#define AT(x, y) in[clamp(y, 0, n - 1) * n + clamp(x, 0, n - 1)]

kernel void brighten(global const float *in, global float *out, int n) { out[Y * n + X] = sqrt(in[Y * n + X]); }

kernel void blur(global const float *in, global float *out, int n)
{
    float sum = 0;
    for (int dy = -2; dy <= 2; dy++)
        for (int dx = -2; dx <= 2; dx++) sum += AT(X + dx, Y + dy);
    out[Y * n + X] = sum / 25;
}

kernel void edges(global const float *in, global float *out, int n)
{
    out[Y * n + X] = fabs(AT(X + 1, Y) - AT(X - 1, Y)) + fabs(AT(X, Y + 1) - AT(X, Y - 1));
}

kernel void transpose(global const float *in, global float *out, int n) { out[X * n + Y] = in[Y * n + X]; }

kernel void dilate(global const float *in, global float *out, int n)
{
    float most = 0;
    for (int dy = -4; dy <= 4; dy++) most = fmax(most, AT(X, Y + dy));
    out[Y * n + X] = most;
}

kernel void shear(global const float *in, global float *out, int n) { out[Y * n + X] = AT(X, (Y + X / 2) % n); }
"""
FRAMES = 20

n = int(sys.argv[1]) if len(sys.argv) > 1 else 1024
context = cl.create_some_context(interactive=False)
queue = cl.CommandQueue(context, properties=cl.command_queue_properties.PROFILING_ENABLE)
program = cl.Program(context, SOURCE).build()
kernels = {name: cl.Kernel(program, name) for name in ("brighten", "blur", "edges", "transpose", "dilate", "shear")}
image = np.random.default_rng(0).random((n, n), np.float32)
flags = cl.mem_flags.READ_WRITE | cl.mem_flags.COPY_HOST_PTR
stages = [cl.Buffer(context, flags, hostbuf=image) for _ in range(len(kernels) + 1)]

first_ms, events = {}, {name: [] for name in kernels}
for frame in range(FRAMES):
    for (name, kernel), source, target in zip(kernels.items(), stages, stages[1:], strict=False):
        began = time.perf_counter()
        events[name].append(kernel(queue, (n, n), None, source, target, np.int32(n)))
        if frame == 0:
            queue.finish()
            first_ms[name] = (time.perf_counter() - began) * 1e3
cl.enqueue_copy(queue, image, stages[-1])

for name, launches in events.items():
    typical_ms = statistics.median(event.profile.end - event.profile.start for event in launches) / 1e6
    print(f"{name:10} first {first_ms[name]:10.3f} ms, typical {typical_ms:9.5f} ms")
print(f"checksum {zlib.crc32(image):08x}")
