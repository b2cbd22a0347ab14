"""Ordinary habits of pyopencl programs, under which a run once changed their results or kept their memory."""

import numpy as np
import pyopencl as cl
import pytest

import tunekit

pytestmark = pytest.mark.filterwarnings("ignore::pyopencl.CompilerWarning")

RANGE = """kernel void k(global float *out) {
    for (int axis = 0; axis < 2; axis++) {
        out[axis] = get_global_size(axis), out[2 + axis] = get_local_size(axis), out[4 + axis] = get_global_offset(axis);
    }
}"""


@pytest.mark.parametrize(
    ("groups", "local_size", "offset", "right"),
    [
        ((4, 3), (2,), None, [8, 3, 2, 1, 0, 0]),
        ((4,), (2, 3), (1, 5), [8, 3, 2, 3, 2, 15]),
        (np.array([100, 1], np.uint8), np.array([4, 2], np.uint8), None, [400, 2, 4, 2, 0, 0]),
    ],
)
def test_a_size_in_groups_is_read_as_pyopencl_reads_it(
    queue, build, upload, download, groups, local_size, offset, right
):
    kernel, outs = build(RANGE), [upload(np.zeros(6)) for _ in range(4)]
    wrapped = tunekit.Tuner(":memory:", tune_new=False).wrap(kernel, rewrite=True)
    kernel(queue, groups, local_size, outs[0], g_times_l=True, global_offset=offset)
    wrapped(queue, groups, local_size, outs[1], g_times_l=True, global_offset=offset)
    with tunekit.profile(quiet=True):
        kernel(queue, groups, local_size, outs[2], g_times_l=True, global_offset=offset)
        kernel.set_args(outs[3])
        cl.enqueue_nd_range_kernel(queue, kernel, groups, local_size, offset, g_times_l=True)
    assert [download(out).tolist() for out in outs] == [right] * 4
