"""A winner is correct, and the caller's data is never changed. On a real driver."""

from dataclasses import replace

import numpy as np
import pyopencl.array as cl_array
import pytest
from pyopencl import cltypes

from tunekit import Local, Problem, Tolerance, TunekitError, TunekitWarning, tune
from tunekit.opencl.compare import compare

N = 256
X = np.random.default_rng(0).random(N, np.float32) + 1


def by_size(body, out=None, **options):
    """Launches differ by local size alone, which `L` holds, so there is one build. The baseline has 16."""
    source = f"""kernel void k(global float *x, global float *out) {{
        int i = get_global_id(0), L = get_local_size(0); {body} }}"""
    args = [X.copy(), np.zeros(N, np.float32) if out is None else out]
    return Problem(source, "k", args, N, params={"B": [16, 32, 64]}, local_size="B", **options)


def statuses(result):
    return [trial.status.value for trial in sorted(result.trials, key=lambda trial: trial.config.params["B"])]


@pytest.mark.parametrize("expected", [{}, {1: 2 * X}], ids=["baseline", "expected"])
@pytest.mark.parametrize(
    ("body", "said"),
    [
        ("if (L != 32 || i < 128) out[i] = 2 * x[i];", "element 128"),
        ("out[i] = L == 32 && i == 7 ? NAN : 2 * x[i];", "nan at element 7"),
        ("out[i] = 2 * x[i]; if (L == 32 && i == 0) out[256] = 0;", "argument 1 is written past its end"),
        ("out[i] = 2 * x[i]; if (L == 32 && i == 0) x[256] = 0;", "argument 0 is written past its end"),
    ],
)
def test_a_faulty_candidate_is_wrong_and_its_batch_mates_are_not(body, said, expected):
    result = tune(by_size(body, expected=expected), "exhaustive")
    assert statuses(result) == ["ok", "wrong", "ok"]
    assert said in next(trial.message for trial in result.trials if not trial.ok)


@pytest.mark.parametrize("border", ["1", "i > 0"], ids=["whole", "with an unwritten border"])
def test_unwritten_output_shows_even_where_it_held_the_answer(border):
    problem = by_size(f"if ({border} && (L != 32 || i < 128)) out[i] = 2 * x[i];", out=2 * X)
    assert statuses(tune(problem, "exhaustive")) == ["ok", "wrong", "ok"]


@pytest.mark.parametrize("expected", [{}, {1: X}], ids=["baseline", "expected"])
def test_a_candidate_that_spoils_an_input_is_wrong(expected):
    problem = by_size("out[i] = x[i]; if (L == 32) x[i] = 0;", expected=expected)
    assert statuses(tune(problem, "exhaustive")) == ["ok", "wrong", "ok"]


def test_an_in_place_kernel_always_starts_from_the_given_data():
    # It would never end on its own output.
    problem = by_size("while (((volatile global float *)x)[i] >= 2) {} x[i] += 1;", expected={0: X + 1})
    assert statuses(tune(problem, "exhaustive")) == ["ok"] * 3
    np.testing.assert_array_equal(problem.args[0], X)


def test_in_the_callers_context_the_buffers_are_left_alone(queue):
    x = cl_array.to_device(queue, X)
    source = "kernel void k(global float *x, global float *same) { int i = get_global_id(0); x[i] += 1; same[i] *= 2; }"
    result = tune(Problem(source, "k", [x, x], N, expected={0: (X + 1) * 2}), budget=3, device=queue)
    assert [trial.status for trial in result.trials] == ["ok"] * 3
    np.testing.assert_array_equal(x.get(), X)


def test_no_size_past_what_local_memory_holds_wins():
    source = """kernel void k(global const float *x, global float *out) {
        local float t[64];
        t[get_local_id(0) % 64] = x[get_global_id(0)];
        barrier(CLK_LOCAL_MEM_FENCE);
        out[get_global_id(0)] = t[get_local_id(0) % 64];
    }"""
    problem = Problem(source, "k", [X, np.zeros_like(X)], N, expected={1: X}, constraints=["local_x >= 32"])
    result = tune(problem, "exhaustive")
    sized = {trial.config.local_size: trial.status for trial in result.trials if trial.config.local_size}
    assert sized == {(32,): "ok", (64,): "ok", (128,): "wrong", (256,): "wrong"}
    assert result.best.ok and result.baseline.ok


@pytest.mark.parametrize(("guard", "status"), [("", "wrong"), ("if (i < 100)", "ok")])
def test_padding_is_caught_unless_the_kernel_checks_bounds(guard, status):
    source = f"kernel void k(global int *out) {{ int i = get_global_id(0); {guard} out[i] = i; }}"
    problem = Problem(
        source, "k", [np.zeros(100, np.int32)], 100, bounds_checked=True, constraints=["local_x in (50, 64)"]
    )
    assert {t.config.local_size: t.status for t in tune(problem, "exhaustive").trials} == {
        None: "ok",
        (50,): "ok",
        (64,): status,
    }


def test_a_baseline_that_disagrees_with_itself_is_kept(device):
    if "Intel" not in device.platform.name:
        pytest.skip("it needs a variable that outlives a launch")
    source = "global int calls = 0; kernel void k(global int *out) { out[get_global_id(0)] = atomic_inc(&calls); }"
    result = tune(Problem(source, "k", [np.zeros(N, np.int32)], N, build_options="-cl-std=CL2.0"))
    assert result.best.config.local_size is None and len(result.trials) == 1
    assert "changes from launch to launch" in result.notes[0]


def test_the_tolerance_can_be_set_or_replaced():
    def tuned(**options):
        return statuses(
            tune(by_size("out[i] = x[i] * (L == 32 ? 1.00001f : L == 64 ? 1.01f : 1);", **options), "exhaustive")
        )

    assert tuned() == ["ok", "ok", "wrong"]
    assert tuned(check=Tolerance(rtol=0)) == ["ok", "wrong", "wrong"]
    assert tuned(check=lambda got, want: np.abs(got - want).max() < 0.1) == ["ok", "ok", "ok"]


def test_mending_the_expected_output_retries_what_was_wrong(tmp_path):
    with pytest.raises(TunekitError, match=r"none of the 3 .*\n.*element 0"):
        tune(by_size("out[i] = x[i];", expected={1: -X}), "exhaustive", table=tmp_path / "t.db")
    assert (
        statuses(tune(by_size("out[i] = x[i];", expected={1: X}), "exhaustive", table=tmp_path / "t.db")) == ["ok"] * 3
    )


@pytest.mark.parametrize(
    ("got", "want", "dtype", "right"),
    [
        ([1e-6, 1000], [0, 1000], "f4", True),
        ([1e-9, 2e-9], [2e-9, 1e-9], "f4", False),
        ([np.nan, np.inf], [np.nan, np.inf], "f4", True),
        ([1, 1e30], [1, np.inf], "f4", False),
        ([1, 1], [1, np.nan], "f4", False),
        ([1.002], [1], "f2", True),
        ([1 + 1e-7], [1], "f8", False),
        ([2**60 + 1], [2**60], "i8", False),
        ([1 + 1e-6j], [1], "c8", True),
        ([(1.000001, 2)], [(1, 2)], "f4,i4", True),
        ([(1, 3)], [(1, 2)], "f4,i4", False),
    ],
)
def test_the_default_tolerance_suits_the_type_and_scale(got, want, dtype, right):
    assert (compare(np.array(got, dtype), np.array(want, dtype), Tolerance()).fault is None) == right


@pytest.mark.parametrize("arrange", [np.asarray, np.transpose, lambda a: a.T.copy(), np.asfortranarray])
def test_a_small_column_is_judged_at_its_own_scale(arrange):
    want = np.random.default_rng(0).random((500, 4), np.float32) * np.float32([1e4, 1e4, 1e4, 0.1])
    assert compare(arrange(want * np.float32(1.00001)), arrange(want), Tolerance()).fault is None
    fault, error = compare(arrange(want * np.float32([1, 1, 1, 0.5])), arrange(want), Tolerance())
    assert "largest error is 50%" in fault and error == pytest.approx(0.5)


def test_a_flat_array_has_the_columns_of_the_kernels_vectors():
    want = np.tile(np.float32([1e4, 1e4, 1e4, 0.1]), 100)
    got = want * np.tile(np.float32([1, 1, 1, 0]), 100)
    assert [compare(got, want, Tolerance(), lanes).fault is None for lanes in (4, 3)] == [False, True]


@pytest.mark.parametrize("shape", [(1, 4096), (3, 500), (300, 300), (4096, 1)])
def test_sums_in_another_order_pass_however_they_cancel(shape):
    terms = np.random.default_rng(0).standard_normal((64, *shape), np.float32)
    fault, error = compare(terms[::-1].sum(axis=0), terms.sum(axis=0), Tolerance())
    assert fault is None and 0 < error < 1e-4


def test_only_the_spare_lane_of_a_vector_of_three_is_skipped():
    for dtype, right in ((cltypes.int3, True), (np.dtype([(name, "i4") for name in cltypes.int3.names]), False)):
        got, want = np.zeros(4, dtype), np.zeros(4, dtype)
        got["padding0"] = 1
        assert (compare(got, want, Tolerance()).fault is None) == right


def test_each_trial_and_the_winner_record_the_largest_error():
    result = tune(by_size("out[i] = x[i] * (L == 32 ? 1.00001f : L == 64 ? 1.25f : 1);"), "exhaustive")
    errors = {trial.config.params["B"]: trial.max_error for trial in result.trials}
    assert errors == {16: 0, 32: pytest.approx(1e-5, 0.05), 64: pytest.approx(0.25, 0.01)}
    assert result.to_dict()["best"]["max_error"] == errors[result.best.config.params["B"]]


def test_an_output_without_an_expected_value_is_compared_with_the_baselines():
    problem = by_size("out[i] = 2 * x[i]; x[i] = L == 32 ? 3 : 4;", expected={1: 2 * X})
    result = tune(problem, "exhaustive")
    assert statuses(result) == ["ok", "wrong", "ok"]
    assert "Scratch" in next(trial.message for trial in result.trials if not trial.ok)


@pytest.mark.parametrize("where", ["worker", "arrays", "buffers"])
def test_a_gap_shows_in_an_integer_output_that_is_nearly_all_zeros(queue, where):
    source = """kernel void k(global const float *x, global uchar *mask, global float *out) {
        int i = get_global_id(0); out[i] = x[i]; if (i < 250 || get_local_size(0) == 16) mask[i] = i == 3; }"""
    args = [X, np.zeros(N, np.uint8), np.zeros_like(X)]
    if where != "worker":
        args = [cl_array.to_device(queue, arg) for arg in args]
        args = [arg.data if where == "buffers" else arg for arg in args]
    problem = Problem(source, "k", args, N, params={"B": [16, 32]}, local_size="B")
    assert statuses(tune(problem, device=None if where == "worker" else queue)) == ["ok", "wrong"]


@pytest.mark.parametrize(
    ("written", "options"),
    [("0", {}), ("NAN", {}), ("i & 1 ? INFINITY : 0", {}), ("NAN", {"expected": {1: np.full(N, np.nan)}})],
)
def test_no_parameter_wins_on_an_output_that_shows_nothing(written, options, tmp_path):
    slow = "for (volatile int n = 0; n < (L == 16) * 3000; n++) {}"
    result = tune(by_size(f"{slow} out[i] = {written};", **options), "exhaustive", table=tmp_path / "t.db")
    assert result.best.config.params == {"B": 16} and "checks nothing" in result.notes[0]


def test_the_search_is_made_again_once_the_data_shows_something(tmp_path, favour):
    favour(B=32)
    problem = by_size("out[i] = x[i];")
    blank = replace(problem, args=[0 * X, 0 * X])
    winners = [tune(each, table=tmp_path / "t.db").best.config.params["B"] for each in (blank, problem, blank)]
    assert winners[0] == 16 != winners[1] == winners[2]


@pytest.mark.parametrize("declared", ["local float t[32];", ""])
def test_an_index_past_local_memory_is_wrong_although_the_output_is_right(declared):
    source = f"""kernel void k(global const float *x, global float *out {"" if declared else ", local float *t"}) {{
        {declared} t[get_local_id(0)] = x[get_global_id(0)]; out[get_global_id(0)] = t[get_local_id(0)]; }}"""
    args = [X, 0 * X] if declared else [X, 0 * X, Local(128)]
    result = tune(Problem(source, "k", args, N, constraints=["local_x in (16, 32, 64)"]), "exhaustive")
    sized = {trial.config.local_size: trial for trial in result.trials}
    assert [sized[(size,)].status for size in (16, 32, 64)] == ["ok", "ok", "wrong"]
    assert "outside the array t" in sized[(64,)].message


def test_a_would_be_winner_that_reads_past_a_private_array_is_wrong(favour):
    favour(FAST=1)
    source = """kernel void k(global const float *x, global float *out) {
        float t[4] = {1, 2, 3, 4};
        const int i = get_global_id(0);
        volatile float unused = t[i % (4 + FAST)];
        out[i] = x[i];
    }"""
    result = tune(Problem(source, "k", [X, 0 * X], N, params={"FAST": [0, 1]}, local_size=16))
    assert result.best.config.params == {"FAST": 0} and result.trials[1].status == "wrong"


def test_a_would_be_winner_that_changes_a_program_variable_is_wrong(favour):
    favour(FAST=1)
    source = """global int calls = 0;
    kernel void k(global int *out) {
    #if FAST
        calls++;
    #endif
        out[get_global_id(0)] = 1;
    }"""
    options = {"params": {"FAST": [0, 1]}, "local_size": 16, "build_options": "-cl-std=CL2.0"}
    result = tune(Problem(source, "k", [np.zeros(N, np.int32)], N, **options))
    assert result.best.config.params == {"FAST": 0} and "variable calls" in result.trials[1].message


@pytest.mark.parametrize("use", ["#define P 4\n#define V P", "#ifdef P\n#define V 1\n#endif"])
def test_a_parameter_that_cannot_have_an_effect_is_reported(use):
    problem = Problem(
        f"{use}\nkernel void k(global int *o) {{ *o = V; }}", "k", [np.zeros(1, "i4")], 1, params={"P": [1, 2]}
    )
    with pytest.warns(TunekitWarning, match="parameter P has no effect"):
        tune(problem, budget=1)


def test_a_better_baseline_voids_the_verdicts_of_a_wrong_one(tmp_path):
    problem, table = by_size("out[i] = L == 16 ? -1 : x[i];"), tmp_path / "t.db"
    assert statuses(tune(problem, "exhaustive", table=table)) == ["ok", "wrong", "wrong"]
    assert statuses(tune(replace(problem, defaults={"B": 32}), "exhaustive", table=table)) == ["wrong", "ok", "ok"]


def test_a_refuted_configuration_stays_so_until_the_user_retunes(tmp_path):
    problem, table = by_size("out[i] = L == 32 ? fabs(x[i]) : x[i];"), tmp_path / "t.db"
    assert statuses(tune(replace(problem, args=[-X, 0 * X]), "exhaustive", table=table)) == ["ok", "wrong", "ok"]
    assert statuses(tune(problem, "exhaustive", table=table)) == ["ok", "wrong", "ok"]
    again = tune(problem, "exhaustive", table=table, retune=True)
    assert statuses(again) == ["ok"] * 3 and not any(trial.reused for trial in again.trials)


def test_a_table_follows_expected_outputs_and_inputs_that_are_spoilt_and_mended(tmp_path):
    right, table = by_size("out[i] = 2 * x[i];", expected={1: 2 * X}), tmp_path / "t.db"
    for spoilt in (replace(right, args=[X + 1, right.args[1]]), replace(right, expected={1: X})):
        with pytest.raises(TunekitError, match="none of the 3"):
            tune(spoilt, "exhaustive", table=table)
        assert statuses(tune(right, "exhaustive", table=table)) == ["ok"] * 3


def test_the_timeout_is_any_number_of_seconds():
    problem = by_size("out[i] = x[i];")
    assert tune(problem, budget=1, timeout_s=1e12).best.ok
    with pytest.raises(TunekitError, match="number of seconds"):
        tune(problem, timeout_s=None)
