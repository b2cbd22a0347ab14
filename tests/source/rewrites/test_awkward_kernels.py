"""Constructs that the random kernels lack or seldom reach, each with a word that shows that it was rewritten."""

import numpy as np
import pyopencl as cl
import pytest

from tunekit.opencl.programs import build_program
from tunekit.source.code import Code
from tunekit.source.rewrites.interface import Situation, launch_range
from tunekit.source.rewrites.rewriter import rewrite

SIZE = 22
SITUATION = Situation((SIZE,), scalars=((2, SIZE),), device_kind="gpu")
TOGETHER = {"restrict": True, "accumulate": True, "constants": True, "align": True, "coarsen_x": 4, "interleave": True}
INTERIOR = {**TOGETHER, "interior": "both", "unroll": 8}
CASES = {
    "pointer argument that moves": (TOGETHER, "out += i; n -= i; *out = in[n];", "out_3"),
    "address of an argument": (TOGETHER, "int *p = &n; *p += i; out[i] = n;", "n_3"),
    "nested accumulators": (
        TOGETHER,
        "for (int a = 0; a < 3; a++) { out[i] *= 3; for (int b = 0; b < a; b++) out[i] += in[b]; }",
        "out_value2",
    ),
    "accumulator of a loop without passes": (
        TOGETHER,
        "for (int a = n; a < 3; a++) out[i + (1 << 30)] += 1; out[i] = 1;",
        "out_value",
    ),
    "tests inside a nest": (
        INTERIOR,
        "int a, b, s = 0; for (a = -1; a < 2; a++) for (b = 0; b < 2; b++) {"
        "int at = i + a + b; if (at < 0 || at >= n) continue; s = s * 3 + in[at]; } out[i] = s + a + b;",
        "k_border",
    ),
    "test of a value that the loop carries": (
        INTERIOR,
        "int s = 0, m = 0; for (int a = 0; a < 3; a++) { m++; if (i + a < n) s += in[m]; } out[i] = s + m;",
        "k_interior",
    ),
    "sliding window": (
        INTERIOR,
        "int s = 0; for (int a = max(i - 2, 0); a <= min(i + 2, n - 1); a++) s = s * 3 + in[a]; out[i] = s;",
        "trip",
    ),
    "store before a clamped loop": (
        INTERIOR,
        "out[i] += 1; int s = 0; for (int a = i < 1; a < 3; a++) s += in[a]; out[i] += s;",
        "k_interior",
    ),
    "names like the new ones": (TOGETHER, "int i_0 = 1, id_x = 2, k_item = i; out[i] = i_0 + id_x + k_item;", "id_x_"),
    "splat at the end": (TOGETHER, "int2 v = (int2)(i), w = (int2)(2); v += (int2)(n); out[i] = v.x + w.y;", "v_3"),
    "empty parts": (
        TOGETHER,
        "int a = 0; for (;;) if (++a > 2) break; for (; a < 5;) a++; ; out[i] = a;",
        "k_together",
    ),
    "return in a loop": (TOGETHER, "for (int a = 0; a < 4; a++) { if (in[i] % 4 == a) return; out[i]++; }", "k_item"),
    "constant table": (TOGETHER, "constant int w[] = {2, 3}; constant int *p = w; out[i] = p[i & 1];", "k_w"),
}


def output(queue, text, size):
    values = np.arange(2 * SIZE, dtype=np.int32) * 7
    buffers = [cl.Buffer(queue.context, cl.mem_flags.COPY_HOST_PTR, hostbuf=values) for _ in range(2)]
    program = build_program(queue.context, queue.device, text, ())
    cl.Kernel(program, "k")(queue, size, None, *buffers, np.int32(SIZE))
    cl.enqueue_copy(queue, values, buffers[0])
    return values.tolist()


@pytest.mark.parametrize(("settings", "body", "sign"), CASES.values(), ids=CASES)
def test_the_output_stays(queue, settings, body, sign):
    text = f"kernel void k(global int *out, global const int *in, int n) {{ int i = get_global_id(0); {body} }}"
    rewritten = rewrite(Code(text), "k", settings, SITUATION).text
    assert sign in rewritten
    assert output(queue, rewritten, launch_range(settings, (SIZE,))[0]) == output(queue, text, (SIZE,))


def test_other_kernels_keep_their_helpers(queue):
    heading = "(global int *out, global const int *in, int n)"
    text = f"""
    int place(void) {{ return get_global_size(0) - 1 - get_global_id(0); }}
    kernel void first{heading} {{ out[place()] = 1; }}
    kernel void k{heading} {{ out[place()] = in[place() + 1]; }}"""
    rewritten = rewrite(Code(text), "first", TOGETHER, SITUATION).text
    assert output(queue, rewritten, (SIZE,)) == output(queue, text, (SIZE,))


def test_the_linear_id_is_the_originals():
    code = Code("kernel void k(global int *out) { out[get_global_linear_id()] = 1; }", ("-cl-std=CL2.0",))
    assert "linear" not in rewrite(code, "k", {"coarsen_y": 2}, Situation((8, 8))).text


@pytest.mark.parametrize(
    "update",
    ["out[i].x += 1", "if (a) out[i] += 1", "out[i] += out[a]", "out[i] += *out", "out[i] += 1; if (a) return"],
)
def test_no_accumulator_for_an_element_that_is_not_the_loops_own(update):
    body = f"int i = get_global_id(0); for (int a = 0; a < 4; a++) {{ {update}; }}"
    code = Code(f"kernel void k(global int2 *out) {{ {body} }}")
    assert "_value" not in rewrite(code, "k", TOGETHER, Situation((8,))).text
