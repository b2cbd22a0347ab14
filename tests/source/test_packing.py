import numpy as np
import pyopencl as cl

from tunekit.opencl.programs import build_program
from tunekit.source.code import Code
from tunekit.source.packing import can_pack, pack

TEXT = """
#define HELPER(name) int get_##name(void) { return P; }
struct Outer { struct Inner { int a[P]; } inner; };
enum { ONE = 1, TIMES = 10 * P };
typedef int Row[P], *Pointer;
constant int first = P, second = 2;
HELPER(p)
#if P > 1
int later(void) { return 100; }
#endif
kernel void k(global int *out) {
    *out = get_p() + TIMES * ONE + 1000 * sizeof(Row) / sizeof(struct Inner);
#if P > 1
    *out += later();
#endif
}
"""


def test_packed_variants_keep_their_own_names(queue):
    source, suffixes = pack([Code(TEXT, defines=(("P", value),)) for value in "123"], ["k"])
    program = build_program(queue.context, queue.device, source, [])
    out, buffer, results = np.empty(1, np.int32), cl.Buffer(queue.context, cl.mem_flags.WRITE_ONLY, 4), []
    for suffix in suffixes:
        cl.Kernel(program, f"k{suffix}")(queue, (1,), None, buffer)
        cl.enqueue_copy(queue, out, buffer)
        results.append(out[0])
    assert results == [1011, 1122, 1133]


def test_state_that_would_outlast_a_variant_forbids_packing():
    assert can_pack(Code("#pragma unroll\n#pragma OPENCL EXTENSION cl_khr_fp64 : enable", ("-w",)))
    assert not can_pack(Code("#pragma OPENCL FP_CONTRACT OFF"))
    assert not can_pack(Code('#include "x.h"'))
    assert not can_pack(Code("", ("-w -DA",)))
