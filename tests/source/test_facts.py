import pytest

from tunekit.source.code import Code
from tunekit.source.facts import ArgumentFacts, kernel_facts, signature

LANE = "int lane() { return get_local_id(0); }\n"
OTHER = LANE + "kernel void other(global int *x) { barrier(1); *x = lane(); }\n"


def kernel(body, parameters="global int *x"):
    return f"kernel void k({parameters}) {{ {body} }}\n"


def facts(text, *options, **more):
    return kernel_facts(Code(text, options, **more), "k")


def understood(text, *options, **more):
    found = facts(text, *options, **more)
    assert found.doubt is None
    return found


@pytest.mark.parametrize(
    "text",
    [
        kernel("x[get_global_id(0)] = get_global_size(0); /* get_local_id */"),
        OTHER + kernel("*x = '}';"),
        "#define L get_local_id(0)\n" + kernel("*x = convert_int_sat_rte(native_sqrt(M_PI_F));"),
        "#ifndef __OPENCL_VERSION__\n#define local __shared__\n#endif\n" + kernel("atomic_inc(x);"),
        "int broken() { return vendor_function(); }\n" + kernel("*x = 1;"),
        'void fast() { asm("exit;"); }\n' + kernel("*x = 1;"),
        '#if 0\n#include "missing.h"\n#endif\n' + kernel("int pipe = 2; *x = pipe;"),
    ],
)
def test_what_the_kernel_does_not_use_does_not_count(text):
    assert understood(text).group_use is None


@pytest.mark.parametrize(
    ("text", "use"),
    [
        (kernel("__local int t[64];"), "local memory"),
        ("typedef local int *scratch;" + kernel("", "scratch s"), "local memory"),
        (kernel("barrier(CLK_GLOBAL_MEM_FENCE);"), "barrier"),
        (kernel("*x = sub_group_reduce_add(1);"), "sub_group_reduce_add"),
        ("int lane();" + kernel("*x = lane();") + LANE, "get_local_id"),
        (kernel("int lane(); *x = lane();") + LANE, "get_local_id"),
        (OTHER + kernel("other(x);"), "barrier"),
        ("#define ID(a) get_##a##_id(0)\n" + kernel("*x = ID(group);"), "get_group_id"),
        ('_Pragma("OPENCL FP_CONTRACT OFF")\n#if 0\nnotes (\n#endif\n' + LANE + kernel("*x = lane();"), "get_local_id"),
        (kernel("int a[2] = {[1] = get_num_groups(0)}; *x = a[1];"), "get_num_groups"),
        (kernel("*x = ((int2)(0, get_local_size(0))).y;"), "get_local_size"),
        (
            "#define O __attribute__((overloadable))\nO int f(float a) { return 0; }"
            "O int f(int a) { return get_local_id(0); }" + kernel("*x = f(1);"),
            "get_local_id",
        ),
    ],
)
def test_each_way_to_see_the_group_counts(text, use):
    assert understood(text).group_use == use


def test_options_parameters_and_the_drivers_macros_decide_what_is_read():
    text = LANE + kernel("\n#if defined(cl_khr_fp16) || P > 1\n*x = F();\n#endif\n")
    assert understood(text, "-D F=lane").group_use is None
    assert understood(text, "-DF=lane", defines=(("P", "2"),)).group_use == "get_local_id"
    assert understood(text, '-w -D F="0 + lane"', driver=(("cl_khr_fp16", "1"),)).group_use == "get_local_id"


@pytest.mark.parametrize(
    ("text", "options", "reason"),
    [
        ("\n" + kernel("*x = ;"), (), "line 2: expected expression"),
        ('#include "missing.h"\n' + kernel(""), (), "missing.h"),
        ("void k() {}", (), "no kernel 'k'"),
        ("int hidden(void);" + kernel("*x = hidden();"), (), "hidden"),
        ("int f() { return vendor(); }" + kernel("*x = f();"), (), "vendor"),
        ("int f(vendor_t a) { return 0; }" + kernel(""), (), "vendor_t"),
        (kernel('asm("exit;");'), (), "assembly"),
        ("int f(int n) { return n ? f(n - 1) : 0; }" + kernel("*x = f(2);"), (), "recursive"),
        ("void f(int *p) { barrier(1); }" + kernel("int a __attribute__((cleanup(f)));"), (), "address of function"),
        ("#if __has_builtin(x)\n#endif\n" + kernel(""), (), "__has_builtin"),
        (kernel(""), ("-cl-std=CLC++",), "C++"),
        (kernel(""), ("-include other.h",), "-include"),
    ],
)
def test_doubt_has_a_reason_and_leaves_nothing_safe(text, options, reason):
    found = facts(text, *options)
    assert reason in found.doubt
    assert found.group_use and found.barriers and found.atomics and found.volatile and found.written_variables
    assert (found.arguments, found.side_effect) == ((), None)


def test_barriers_atomics_and_volatile_are_told_apart():
    bodies = ["", "mem_fence(CLK_GLOBAL_MEM_FENCE);", "atomic_add(x, 1);", "*(volatile global int *)x = 1;"]
    found = [understood(kernel(body)) for body in bodies]
    assert [(f.barriers, f.atomics, f.volatile) for f in found] == [(0, 0, 0), (1, 0, 0), (0, 1, 0), (0, 0, 1)]


def test_printf_is_a_side_effect_where_it_is_reached_or_may_be():
    say = 'void say() { printf("}"); }\n'
    assert understood(say + kernel("say();")).side_effect == "printf"
    assert understood(say + kernel("")).side_effect is None
    assert facts(say + kernel("?")).side_effect == "printf"


@pytest.mark.parametrize("options", [(), ("-cl-std=CL2.0",)])
def test_variables_that_outlive_a_launch(options):
    text = """
    constant int fixed = 1; global int seen = 0, unreached = 0, counts[2], target = 0;
    global int *global alias = &target;
    int next() { static global int seed = 0; return ++seed; }
    """
    found = understood(text + kernel("*x = fixed + seen + next(); counts[1] = 1; *alias = 2;"), *options)
    assert set(found.variables) == {"seen", "seed", "counts", "alias", "target"}
    assert set(found.written_variables) == {"seed", "counts", "target"}


def test_private_bytes_count_each_call_of_a_helper():
    text = "typedef struct { float a[3]; } S; int f(int p[100]) { S s; char c[4]; return 0; }"
    assert understood(text + kernel("int h[768], n; local int t[9]; f(h); f(h);")).private_bytes == 3072 + 2 * 16


@pytest.mark.parametrize(
    ("body", "effect"),
    [
        ("int n = sizeof(x[0]) + (x == 0) + (x + 1 - x); if (x) n++;", ""),
        ("y[x[0]] = *x + 1;", "r"),
        ("x[y[0]] = 1;", "w"),
        ("(*x)++;", "rw"),
        ("x[0] += 1;", "rw"),
        ("global int *p; p = 1 + x; *p++ = 1;", "w"),
        ("*(y[0] ? y : &x[1]) = 1;", "w"),
        ("((global int4 *)x)[0].lo.x = 1;", "w"),
        ("((global int4 *)x)[0][1] = 1;", "w"),
        ("((global S *)x)->a[1] = 1;", "w"),
        ("*y = ((global S *)x)[1].a[1];", "r"),
        ("copy(((global S *)x)->a, y);", "w"),
        ("copy(y, x);", "r"),
        ("*after(x) = 1;", "w"),
        ("vstore2(vload2(0, x), 0, y);", "r"),
        ("vstore2(vload2(0, y), 0, x);", "w"),
        ("atomic_inc(x + 1);", "rw"),
        ("frexp(1.f, x);", "w"),
        ("*(global int *)(size_t)x = 1;", "rw"),
        ("global int *both[2] = {x, y}; *both[0] = 1;", "rw"),
        ("global int **p = &x; **p = 1;", "rw"),
        ("struct { global int *p; } s; s.p = x; *s.p = 1;", "rw"),
        ("*({ x; }) = 1;", "rw"),
        ("*(y ?: x) = 1;", "w"),
        ("_Generic(1, int: *x) = 1;", "rw"),
    ],
)
def test_reads_and_writes_are_followed(body, effect):
    helpers = """typedef struct { int a[2]; } S; global int *after(global int *p) { return p + 1; }
    void copy(global int to[], global const int *from) { *to = *from; }"""
    x = understood(helpers + kernel(body, "global int *x, global int *y")).arguments[0]
    assert "r" * x.read + "w" * x.written == effect


def test_arguments_have_their_types_through_typedefs():
    text = "#if WIDE\ntypedef double2 real;\n#else\ntypedef half real;\n#endif\ntypedef struct { int a; } S;" + kernel(
        "write_imagef(to, (int2)(0), read_imagef(from, how, (int2)(0))); a[0] = (size_t)c;",
        "global real *restrict a, constant void *c, local uchar t[], unsigned long n, S s,"
        "read_only image2d_t from, write_only image2d_t to, sampler_t how",
    )
    code = Code(text, defines=(("WIDE", "1"),))
    expected = [
        ("a", "real*", "buffer", "f8", 2, False, True),
        ("c", "void*", "buffer", None, 1, True, False),
        ("t", "uchar*", "local", "u1", 1, False, False),
        ("n", "ulong", "scalar", "u8", 1, True, False),
        ("s", "S", "scalar", None, 1, True, False),
        ("from", "image2d_t", "image", None, 1, True, False),
        ("to", "image2d_t", "image", None, 1, False, True),
        ("how", "sampler_t", "sampler", None, 1, True, False),
    ]
    assert kernel_facts(code, "k").arguments == tuple(ArgumentFacts(*row) for row in expected)
    assert signature(code, "k") == tuple(ArgumentFacts(*row[:5], True, True) for row in expected)
    assert signature(Code(text), "k")[0].dtype == "f2"
    assert signature(code, "other") is None and signature(Code(kernel("", "unknown_t a")), "k") is None
