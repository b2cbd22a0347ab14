"""The run-time tuner on a wrapped kernel, and on a kernel with a compile-time parameter."""

import numpy as np
import pyopencl as cl
import pyopencl.array as cla

import tunekit

SOURCE = """
kernel void transpose(global const float *in, global float *out, int n)
{
    const int x = get_global_id(0), y = get_global_id(1) * ROWS;
    for (int row = y; row < y + ROWS; row++) out[x * n + row] = in[row * n + x];
}
"""

context = cl.create_some_context(interactive=False)
queue = cl.CommandQueue(context)
n = 512
matrix = np.random.default_rng(0).random((n, n), np.float32)
a, b = cla.to_device(queue, matrix), cla.zeros(queue, (n, n), np.float32)
tuner = tunekit.Tuner(":memory:", strategy="rapid")  # Name a file, and the next run tunes nothing.

# The local size only: the same call as a pyopencl kernel's.
program = cl.Program(context, SOURCE).build("-DROWS=1")
transpose = tuner.wrap(cl.Kernel(program, "transpose"))
transpose(queue, (n, n), None, a.data, b.data, np.int32(n))
assert (b.get() == matrix.T).all()
print(transpose.answer((n, n)))

# Without measuring, another size borrows from the nearest one that was tuned.
borrowing = tunekit.Tuner(tuner.table, tune_new=False).wrap(transpose.kernel)
borrowing(queue, (n, n // 2), None, a.data, b.data, np.int32(n))
print(borrowing.answer((n, n // 2)))

# Parameters too: the tuner builds the winner.
problem = tunekit.Problem(
    SOURCE, "transpose", [a, b, n], ("n", "n // ROWS"), local_size=(16, 4), params={"ROWS": [1, 4, 16]}, sizes={"n": n}
)
launch = tuner.prepare(queue, problem)
launch(queue, b, a, n)
assert (a.get() == matrix).all()
print(launch.answer)
