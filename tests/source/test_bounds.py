import numpy as np
import pyopencl as cl
import pytest

from tunekit.opencl import quirks
from tunekit.opencl.programs import build_program
from tunekit.source.bounds import FIRST_SIZE, bounds_checked
from tunekit.source.code import Code

GROUP, LOCAL_BYTES = 4, 32
HELPERS = """
typedef struct { int before; int v[4]; int after; } Box;
#define AT(array, index) array[index]
int get(const int *p, int i);
int twice_removed(const int *p, int i) { return get(p + 1, i - 1); }
int get(const int *p, int i) { return p[i]; }
int in_box(Box *box, int i) { return box->v[i]; }
int in_row(int rows[2][4], int i) { return rows[i][3]; }
int one(void) { return 1; }
void put(local int *p, int i) { p[i] = 7; }
"""
HEAD = "(global int *out, int i, local int *given)"
A, B = "int a[4] = {1, 2, 3, 4};", "int b[2][4] = {{1, 2, 3, 4}, {5, 6, 7, 8}};"
SHARE = "t[get_local_id(0)] = 7; barrier(CLK_LOCAL_MEM_FENCE);"

# The body; the last `i` that stays inside, with the result; an `i` that does not, with the array and the index.
CASES = {
    "private": (f"{A} *out = a[i];", (3, 4), (4, "a", 4)),
    "negative": (f"{A} *out = a[i];", (0, 1), (-1, "a", -1)),
    "far_store": (f"{A} a[i] = 9; *out = a[3];", (3, 9), (1 << 28, "a", 1 << 28)),
    "macro": (f"{A} *out = as_int(AT(a, as_uint(AT(a, 0) * i)));", (3, 4), (4, "a", 4)),
    "splat": (
        f"{A} int4 v[2]; v[0] = v[1] = (int4)(5); vstore4((int4)(6), 0, a); "
        "v[i & 1] = (int4)(1); int *p = a + ((int2)(0)).x; *out = p[i + ((int2)(0)).y] + v[i & 1].x;",
        (3, 7),
        (4, "a", 4),
    ),
    "row": (f"{B} *out = b[i][0];", (1, 5), (2, "b", 2)),
    "column": (f"{B} *out = b[1][i];", (3, 8), (-1, "b", -1)),
    "flat": (f"{B} int *p = &b[0][0]; *out = p[i];", (7, 8), (8, "b", 8)),
    "first_row": (f"{B} *out = b[0][i];", (7, 8), (8, "b", 8)),
    "sum": (f"{A} *out = *(a + i * one());", (3, 4), (4, "a", 4)),
    "walk": (f"{A} int s = 0; for (int *p = a; p != &a[i];) s += *p++; *out = s;", (4, 10), (5, "a", 4)),
    "before_start": (f"{A} int *p = a - 1; *out = p[i];", (1, 1), (0, "a", -1)),
    "moved": (f"{A} {B} int *p = 0; p = a; p = b[1] + p[3] - 4; *out = p[i];", (3, 8), (4, "b", 8)),
    "chosen": (f"{A} {B} int *p = i > 7 ? a : b[0]; *out = p[i];", (7, 8), (8, "a", 8)),
    "member": ("Box s = {0, {1, 2, 3, 4}, 5}; *out = s.v[i];", (3, 4), (4, "s.v", 4)),
    "member_pointer": ("Box s = {0, {1, 2, 3, 4}, 5}; *out = get(s.v, i);", (3, 4), (4, "s.v", 4)),
    "member_in_helper": ("Box s = {0, {1, 2, 3, 4}, 5}; *out = in_box(&s, i);", (3, 4), (4, "box.v", 4)),
    "arrow": ("Box s[2] = {{1}, {2}}; *out = (s + i)->before;", (1, 2), (2, "s", 2)),
    "helpers": (f"{A} int x = 0; *out = twice_removed(a, i) + get(&x, 0);", (3, 4), (4, "a", 4)),
    "rows_in_helper": (f"{B} *out = in_row(b, i);", (1, 8), (2, "b", 8)),
    "cast": (f"{A} *out = ((uchar *)a)[i];", (12, 4), (16, "a", 4)),
    "vectors": ("int2 v[2] = {(int2)(1, 2), (int2)(3, 4)}; v[i].y += 1; *out = v[1].y;", (1, 5), (2, "v", 2)),
    "vload": (f"{A} *out = vload2(1, a + i).y;", (0, 4), (1, "a", 4)),
    "vstore": (f"{B} vstore3((int3)(9), i, b[0]); *out = b[1][1];", (1, 9), (2, "b", 8)),
    "too_wide": (f"{A} if (i) vstore16((int16)(9), 0, a); *out = a[0];", (0, 1), (1, "a", 4)),
    "half": ("ushort h[2] = {0, 0x4000}; *out = vload_half(i, (half *)h);", (1, 2), (2, "h", 2)),
    "result": ("int e[2]; frexp(8.0f, e + i); *out = e[1];", (1, 4), (2, "e", 2)),
    "local": (f"local int t[4]; {SHARE} *out = t[i];", (3, 7), (4, "t", 4)),
    "atomic": (f"local int t[4]; {SHARE} atomic_inc(&t[i]); barrier(1); *out = t[3];", (3, 11), (4, "t", 4)),
    "argument": ("put(given, i); barrier(CLK_LOCAL_MEM_FENCE); *out = given[7];", (7, 7), (8, "given", 8)),
    "across_barrier": (
        "int a[2] = {0, get_local_id(0)}; int *p = a; barrier(1); if (p[i] == 3) *out = get_local_id(0);",
        (1, 3),
        (2, "a", 2),
    ),
    "copy": (
        "local int t[4]; event_t e = async_work_group_copy(t, out + 1, i, 0); wait_group_events(1, &e); *out = t[3];",
        (4, 0),
        (5, "t", 4),
    ),
}


def kernel(body, name="k"):
    return f"kernel void {name}{HEAD} {{ {body} }}\n"


@pytest.fixture(scope="module", params=["CL1.2", "CL2.0"])
def launch(request, queue):
    """All cases are one program, which saves a build for each."""
    text = HELPERS + "".join(kernel(case[0], f"k_{name}") for name, case in CASES.items())
    code = Code(text, (f"-cl-std={request.param}",))
    checked = bounds_checked(code, [f"k_{name}" for name in CASES])
    options = quirks.bounds_check_options(queue.device.platform.name, queue.device.driver_version, code.options)
    program = build_program(queue.context, queue.device, checked.text, options)

    def run(name, i):
        out, bounds = np.zeros(8, np.int32), np.zeros(FIRST_SIZE + 3, np.int32)
        bounds[FIRST_SIZE + 2] = LOCAL_BYTES
        buffers = [cl.Buffer(queue.context, cl.mem_flags.COPY_HOST_PTR, hostbuf=array) for array in (out, bounds)]
        launched = cl.Kernel(program, f"k_{name}")
        launched.set_args(buffers[0], np.int32(i), cl.LocalMemory(LOCAL_BYTES), buffers[1])
        cl.enqueue_nd_range_kernel(queue, launched, (GROUP,), (GROUP,))
        for array, buffer in zip((out, bounds), buffers, strict=True):
            cl.enqueue_copy(queue, array, buffer)
        return out[0], (checked.arrays[bounds[0] - 1], bounds[1]) if bounds[0] else None

    return run


@pytest.mark.parametrize("name", CASES)
def test_an_access_is_left_alone_inside_and_reported_outside(launch, name):
    _, (inside, result), (outside, array, index) = CASES[name]
    assert launch(name, inside) == (result, None)
    assert launch(name, outside)[1] == (array, index)


@pytest.mark.parametrize(
    "body",
    [
        "out[i] = 1;",
        f"{A} *out = a[3] + a[i & 3] + a[(uint)i % 4] + *(a + 2) + sizeof(a[i]);",
        f"{A} int *end = &a[i]; *out = end - a;",
        f"{B} for (int y = 0; y < 2; y++) for (int x = 3; x >= y; --x) *out += b[y][x];",
        "int a[16], j; for (j = 0; j < 16; j += 4) { const int last = j + 3; a[last] = 0; }",
        f"{B} for (int y = 0; y <= 1; y++) vstore4(vload4(0, b[y]), y, &b[0][0]);",
        "int counts[256]; counts[(uchar)i] = 1;",
        "int x = 0; *out = get(&x, 0);",
        f"{A} *out = a[i] + undeclared;",
    ],
)
def test_nothing_is_built_where_nothing_can_be_found(body):
    assert bounds_checked(Code(HELPERS + kernel(body)), ["k"]) is None


@pytest.mark.parametrize(
    "body",
    [
        "*out = a[4];",
        "*out = a[i % 4];",
        "for (int j = 0; j <= 4; j++) a[j] = 0;",
        "for (int j = 0; j < 4; j++) { j += i; a[j] = 0; }",
        "for (int j = 0; j < 4; j++) { frexp(1.f, &j); a[j] = 0; }",
        "for (int j = 0; j < 4; j += i) a[j] = 0;",
        "for (int j = 0; j < 4; j--) a[j] = 0;",
        "for (uint j = 3; j >= 0; j--) a[j] = 0;",
        "int j; for (j = 0; j < 4; j++) {} a[j] = 0;",
        "int j = 9; goto in; for (j = 0; j < 4; j++) { in: a[j] = 0; }",
        "int j = 0; j = i; a[j] = 0;",
        "int2 j = (int2)(0, 9); a[j.y] = 0;",
        "for (int j = 0; j < 4; j++) a[(uchar)(j - 1)] = 0;",
        "*out = vload4(0, a + 1).x;",
    ],
)
def test_what_only_looks_safe_is_checked(body):
    assert bounds_checked(Code(kernel(A + body)), ["k"]).arrays[-1] == "a"
