import numpy as np
import pyopencl as cl
import pytest

from tunekit import Image, Local, Problem, Sampler, Scalar, Scratch, Step, TunekitError, TunekitWarning, tune

RNG = np.random.default_rng(0)


def all_ok(problem, budget=3):
    result = tune(problem, budget=budget)
    assert [trial.message for trial in result.trials if not trial.ok] == []
    return result


TYPED = """
#ifdef NEVER
typedef int real;
#else
typedef float real;
#endif
typedef ushort count;
kernel void k(global real *out, real scale, count n, long big, float2 pair) { *out = scale * n + (big >> 40) + pair.y; }
"""


def typed(*changes):
    args = [np.zeros(1, np.float32), 0.5, 6, 3 << 40, cl.cltypes.make_float2(0, 10)]
    for position, value in changes:
        args[position : position + 1] = value
    return Problem(TYPED, "k", args, 1)


def test_plain_numbers_take_their_types_from_the_signature():
    problem = typed()
    problem.expected = {0: np.array([16.0])}
    assert all_ok(problem).best.ok


@pytest.mark.parametrize(
    ("change", "said"),
    [
        ((4, []), "takes 5 arguments, but got 4: 'pair' is missing"),
        ((5, [1]), "too many"),
        ((0, [1.0]), "argument 0 of k is 'real\\* out': it needs an array, not a number"),
        ((1, [np.zeros(2, np.float32)]), "argument 1 .* needs a number"),
        ((1, [np.float64(1)]), "scale': it needs float32, not float64"),
        ((1, [np.int32(1)]), "scale': it needs float32, not int32"),
        ((2, [1.5]), "cannot hold 1.5"),
        ((2, [-1]), "cannot hold -1"),
        ((4, [1.0]), "argument 4 .* plain number"),
    ],
)
def test_a_wrong_argument_is_named(change, said):
    with pytest.raises(TunekitError, match=said):
        tune(typed(change))


def test_an_array_of_the_wrong_type_and_a_wrong_kernel_name_are_named():
    source = "kernel void scale(global float *x) { x[0] *= 2; }"
    with pytest.raises(TunekitError, match="'float\\* x': it needs float32, not float64"):
        tune(Problem(source, "scale", [np.ones(1)], 1))
    with pytest.raises(TunekitError, match="did you mean 'scale'"):
        tune(Problem(source, "scael", [np.ones(1, np.float32)], 1))
    with pytest.raises(TunekitError, match="no kernel 'scale'"):
        tune(Problem("// nothing\n", "scale", [], 1))


def test_a_kernel_without_arguments_may_stand_beside_the_tuned_one():
    source = "kernel void idle(void) {}\nkernel void k(global int *o, int n) { o[get_global_id(0)] = n; }"
    assert all_ok(Problem(source, "k", [np.zeros(8, np.int32), np.int32(3)], 8, expected={0: np.full(8, 3)})).best.ok


def test_three_dimensions_with_an_offset_and_an_include(tmp_path):
    (tmp_path / "my headers").mkdir()
    (tmp_path / "my headers/at.h").write_text("#define AT(x, y, z) (((z) * 6 + (y)) * 8 + (x))\n")
    source = """#include <at.h>
    kernel void k(global char *o) { o[AT(get_global_id(0), get_global_id(1), get_global_id(2))] = 1; }"""
    wanted = np.zeros((4, 6, 8), np.int8)
    wanted[1:, 2:, 4:] = 1
    options = {
        "global_offset": (4, 2, 1),
        "expected": {0: wanted},
        "build_options": ["-I", str(tmp_path / "my headers")],
    }
    all_ok(Problem(source, "k", [np.zeros_like(wanted)], (4, 4, 3), **options))


def test_arrays_in_any_layout_and_larger_than_the_transfer_window():
    source = "kernel void k(global const int *a, global int *b) { b[get_global_id(0)] = a[get_global_id(0)] + 1; }"
    big = RNG.integers(0, 99, (1100, 1000), np.int32)
    for a, b in [
        (big, np.zeros_like(big)),
        (big.T, np.zeros_like(big.T)),
        (big[:9, ::2].astype(">i4"), np.ones((9, 500), "i4")),
    ]:
        all_ok(Problem(source, "k", [a, b], a.size, expected={1: a + 1}), budget=1)


def test_local_memory_follows_the_local_size():
    source = """kernel void k(global const float *x, global float *out, local float *t) {
        t[get_local_id(0)] = x[get_global_id(0)];
        barrier(CLK_LOCAL_MEM_FENCE);
        out[get_global_id(0)] = t[get_local_id(0)];
    }"""
    x = RNG.random(512, np.float32)
    for memory in (Local("4 * local_x"), cl.LocalMemory(2048)):
        all_ok(Problem(source, "k", [x, np.zeros_like(x), memory], 512, expected={1: x}))


def test_images_and_samplers():
    source = """kernel void k(read_only image2d_t a, sampler_t s, write_only image2d_t b) {
        int2 at = (int2)(get_global_id(0), get_global_id(1));
        write_imagef(b, at, 2 * read_imagef(a, s, at));
    }"""
    pixels = RNG.random((8, 16, 4), np.float32)
    args = [Image(pixels, 4), Sampler(), Image(np.zeros_like(pixels), 4)]
    all_ok(Problem(source, "k", args, (16, 8), expected={2: 2 * pixels}))
    with pytest.raises(TunekitError, match="is wrong"):
        tune(Problem(source, "k", args, (16, 8), expected={2: pixels}), budget=1)


def test_a_required_size_that_follows_the_parameters():
    source = "kernel __attribute__((reqd_work_group_size(B, 1, 1))) void k(global int *o) { o[get_global_id(0)] = 1; }"
    assert len(all_ok(Problem(source, "k", [np.zeros(64, np.int32)], 64, params={"B": [8, 16]})).trials) == 2


def test_every_kind_of_value_a_source_function_and_metrics():
    def source(BIAS):
        return f"kernel void k(global float *o) {{ T t = FLAG ? 4 : 4; o[get_global_id(0)] = t * SCALE + {BIAS}; }}"

    params = {"T": ["unsigned int", "float"], "FLAG": [True], "SCALE": [0.5], "BIAS": [1, 2]}
    options = {
        "params": params,
        "local_size": "driver",
        "expected": {0: np.full(8, 3)},
        "metrics": {"twice": "2 * time_ms"},
    }
    result = tune(Problem(source, "k", [np.zeros(8, np.float32)], 8, **options), "exhaustive")
    assert all(trial.ok == (trial.config.params["BIAS"] == 1) for trial in result.trials) and len(result.trials) == 4
    assert result.metrics() == {"twice": 2 * result.best.time_ms}


def test_editing_a_source_function_retries_only_what_it_changed(tmp_path):
    def tuned(second):
        def source(V):
            return f"kernel void k(global int *o) {{ *o = {second if V else 1}; }}"

        problem = Problem(source, "k", [np.zeros(1, np.int32)], 1, params={"V": [0, 1]}, local_size=1)
        return [(trial.status, trial.reused) for trial in tune(problem, table=tmp_path / "t.db").trials]

    assert tuned("2 - 1") == [("ok", False), ("ok", False)]
    assert tuned("2") == [("ok", True), ("wrong", False)]


def test_a_two_stage_reduction_is_one_unit():
    source = """
    kernel void partial(global const int *x, global int *sums) {
        int sum = 0;
        for (int i = 0; i < CHUNK; i++) sum += x[get_global_id(0) * CHUNK + i];
        sums[get_global_id(0)] = sum;
    }
    kernel void total(global const int *sums, int count, global int *out) {
        int sum = 0;
        for (int i = 0; i < count; i++) sum += sums[i];
        *out = sum;
    }"""
    steps = [Step("partial", [0, 1], "1024 // CHUNK"), Step("total", [1, 2, 3], 1)]
    args = [RNG.integers(1, 9, 1024, np.int32), Scratch(4096), Scalar("1024 // CHUNK"), np.zeros(1, np.int32)]
    problem = Problem(source, steps, args, params={"CHUNK": [16, 64, 100]}, constraints=["local_x == 2"])
    result = tune(problem, "exhaustive")
    assert all(trial.ok == (trial.config.params["CHUNK"] != 100) for trial in result.trials) and len(result.trials) == 6


def test_a_parameter_that_nothing_mentions_draws_a_warning():
    source = "kernel void k(global int *o) { *o = 1; /* TILE */ }"
    with pytest.warns(TunekitWarning, match="TILE") as caught:
        result = tune(
            Problem(source, "k", [np.zeros(1, np.int32)], 1, params={"TILE": [1, 2], "B": [1]}, local_size="B")
        )
    assert len(caught) == 1
    assert result.trials[0].samples_ms == result.trials[1].samples_ms  # One binary, measured once.
