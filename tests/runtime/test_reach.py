import pytest

from tunekit.runtime.reach import group_word, side_effect

OTHER = "int lane() { return get_local_id(0); }\nkernel void other(global int *x) { barrier(1); *x = lane(); }\n"


def kernel(body):
    return f"kernel void k(global int *x) {{ {body} }}"


@pytest.mark.parametrize(
    "source",
    [
        kernel("x[get_global_id(0)] = 1; // get_local_id"),
        OTHER + kernel("*x = '}';"),
        "#define L get_local_id(0)\n" + kernel("*x = 1;"),
        OTHER + "#define CAT(a) make_##a\n" + kernel("*x = CAT(one)();"),
        "__attribute__((work_group_size_hint(1, 1, 1)))\n" + kernel("") + OTHER,
    ],
)
def test_what_the_kernel_does_not_use_does_not_count(source):
    assert group_word(source, "k") is None


@pytest.mark.parametrize(
    "source",
    [
        kernel("__local int t[64];"),
        kernel("*x = sub_group_reduce_add(1);"),
        OTHER + kernel("*x = lane();"),
        "#define A \\\n B\n#define B get_num_groups(0)\n" + kernel("*x = A;"),
        OTHER + "#define CAT(a) la##a\n" + kernel("*x = CAT(ne)();"),
        OTHER + "#define CAT(a, b) a ## b\n" + kernel("*x = CAT(la, ne)();"),
        "#define ID(a) get_##a##_id(0)\n" + kernel("*x = ID(group);"),
        "#define NAME k\nkernel void NAME(global int *x) { barrier(1); }",
        "#define F real\nint F() { return get_local_id(0); }\n" + kernel("*x = real();"),
        "#if A\nkernel void k() {\n#else\nkernel void k(int a) {\n#endif\nbarrier(1); }",
        '#include "not-found.h"\n' + kernel("*x = hidden();"),
    ],
)
def test_each_way_to_see_the_group_counts(source):
    assert group_word(source, "k")


def test_build_options_count():
    assert group_word(OTHER + kernel("*x = F();"), "k", ["-DF=lane"]) == "get_local_id"


def test_printf_is_a_side_effect_only_where_it_is_reached():
    source = 'void say() { printf("}"); }\n' + kernel("say();") + "kernel void quiet() {}"
    assert (side_effect(source, "k"), side_effect(source, "quiet")) == ("printf", None)
