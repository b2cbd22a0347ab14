import numpy as np
import pyopencl as cl
import pytest

from tunekit.opencl.macros import driver_macros
from tunekit.opencl.programs import build_program
from tunekit.source.code import Code
from tunekit.source.edits import Edits
from tunekit.source.normal_form import NormalForm, normal_form
from tunekit.source.parameters import Parameters

AWKWARD = r"""
#pragma OPENCL FP_CONTRACT OFF
#define NEGATIVE -1
#define MINUS(x) -x
#define HEX 0xE
#define VECTOR_(type, n) type##n
#define VECTOR(type, n) VECTOR_(type, n)
#define UNROLL _Pragma("unroll")
#define scale (scale * FROM_OPTIONS)
typedef struct { float weights[2]; char mark; } Pair;
enum { FIRST = 3 };
constant float table[] = { 0.1f, 0x1.8p-3f, 1e-3f };
__attribute__((overloadable)) float unused(float x);
__attribute__((overloadable)) float unused(float x) { return x; }
kernel __attribute__((reqd_work_group_size(1, 1, 1))) void other(global float *out) { *out = unused(1.f); }
float helper(float x
#if __OPENCL_VERSION__ >= 110
    , float y
#else
    it's not compiled (
#endif
) { return x * y + M_PI_F; }  // a comment with ) and "
__attribute__((reqd_work_group_size(4, 1, 1)))
kernel void k(global float *out) {
    int i = get_global_id(0);
    Pair pair = { { 1.5f, i }, ';' };
    VECTOR(float, WIDTH) v = (float4)((float2)(0.3f), i-NEGATIVE, MINUS(-2.7f));
    float sum = HEX+1 + pair.mark + sizeof("}\"é");
    #pragma unroll WIDTH
    for (int j = 0; j < FIRST; j++) sum += helper(table[j], v.s2);
    UNROLL for (int j = 0; j < 2; j++) { sum /= pair.weights[j] + 0.7f; }
    if (i) { sum++; } else sum--;
    out[i] = as_float(as_int(sum) ^ 1) + v.w + FROM_OPTIONS;
#undef FROM_OPTIONS
    int FROM_OPTIONS = 2;
    out[i] *= FROM_OPTIONS;
}
"""


def output(queue, text, options, *more):
    program = build_program(queue.context, queue.device, text, options)
    out, buffer = np.empty(4, np.float32), cl.Buffer(queue.context, cl.mem_flags.WRITE_ONLY, 16)
    cl.Kernel(program, "k")(queue, (4,), (4,), buffer, *more)
    cl.enqueue_copy(queue, out, buffer)
    return out


def test_the_normal_form_computes_the_same_bits(queue):
    code = Code(AWKWARD, ("-D FROM_OPTIONS=5",), (("WIDTH", "4"),))
    code = code.with_driver(lambda names: driver_macros(queue.context, queue.device, code.options, names))
    text = normal_form(code, ["k"])
    for kept in (
        "M_PI_F",
        "as_int(sum)",
        "0x1.8p-3f",
        "#pragma unroll 4",
        "FP_CONTRACT OFF",
        "size(4, 1, 1)",
        'unroll")',
    ):
        assert kept in text
    for gone in ("#define", "#if", "unused", "other", "overloadable", "size(1, 1, 1)"):
        assert gone not in text
    original = output(queue, code.define_lines + AWKWARD, code.options)
    assert np.isfinite(original).all() and original.tobytes() == output(queue, text, code.options).tobytes()


@pytest.mark.parametrize(
    "text",
    [
        "kernel void k(global int *x) { *x = ; }",
        "kernel void k(global int *x) { *x = __LINE__; }",
        "#define max(a, b) 0\nkernel void k(global int *x) { *x = max(1,\n#if 1\n2\n#endif\n); }",
    ],
)
def test_there_is_no_normal_form_of_what_could_change(text):
    assert normal_form(Code(text), ["k"]) is None


def test_an_option_that_names_an_extension_does_not_hide_its_functions():
    text = "kernel void k(global double *x) { *x = convert_float(*x); }"
    assert normal_form(Code(text, ("-D cl_khr_fp64=1",)), ["k"])


def test_a_parameter_reaches_every_helper(queue):
    text = "int f(void); int g() { return f(); } int f(void) { return 0; } kernel void k(global float *x) { *x = g(); }"
    form = NormalForm(Code(text), ["k"])
    parameters = Parameters(form)
    parameters.thread("int tens", "tens")
    parameters.thread("int ones", "ones")
    zero = next(nodes[-1] for function, nodes in form.reach.functions.items() if function.name == "f")
    form.edits.replace(zero.extent, "10 * tens + ones")
    assert output(queue, form.text(), [], np.int32(4), np.int32(2))[0] == 42


def test_edits_nest_whatever_their_order():
    edits = Edits(b"a+b")
    edits.wrap((0, 3), "f(", ")")
    edits.wrap((0, 1), "[", "]")
    edits.wrap((0, 1), "<", ">")
    edits.replace((1, 2), "-")
    edits.insert(3, ";")
    assert (edits.text(), edits.text((0, 1))) == ("f(<[a]>-b);", "<[a]>")
    edits.replace((0, 3), "")
    with pytest.raises(ValueError, match="overlap"):
        edits.text()
