"""What a launch has found out holds for its later calls, and no kind of call is refused or checked without end."""

from dataclasses import replace

import numpy as np
import pyopencl as cl
import pyopencl.array as cla
import pytest

import tunekit
from tunekit import Config, Image, Problem, Sampler, Scratch, Status, Step, Trial
from tunekit.opencl import images
from tunekit.problem.reference import condition_of
from tunekit.records import Winner
from tunekit.rules.rules import Case, Rule
from tunekit.runtime import introspection, permits
from tunekit.runtime.trials import Trials

pytestmark = pytest.mark.filterwarnings("ignore::pyopencl.CompilerWarning", "error::tunekit.TunekitWarning")

X = np.random.default_rng(0).integers(1, 9, 256).astype(np.float32)
VARIANTS = {"params": {"V": [0, 1]}, "local_size": 1}
SCALE = """kernel void k(global float *y, global const float *x, float f) {
    y[get_global_id(0)] = f * x[get_global_id(0)] + 0 * V; }"""
# The baseline, V = 0, drops the odd element. It is also by far the quicker.
SUMS = """kernel void k(global float *y, global const float *x, int n) {
    for (volatile int i = 0; i < V * 20000; i++) {}
    float sum = 0;
    for (int j = 0; j < (V ? n : n / 2 * 2); j++) sum += x[get_global_id(0) * 16 + j];
    y[get_global_id(0)] = sum; }"""
# V = 1 is wrong in place.
PACKED = """kernel void pack(global const float *w, global float *t) { t[get_global_id(0)] = w[get_global_id(0)]; }
kernel void use(global const float *t, global const float *x, global float *y, int n) {
    const int i = get_global_id(0);
    if (V) { y[i] = 0; y[i] += n * t[i] * x[i]; } else y[i] = n * t[i] * x[i]; }"""
GROUPS = """kernel void k(global int *y, int n) { y[get_global_id(0)] = get_local_size(0) == 2 ? n / 2 * 2 : n; }
kernel void blind(global int *y) { y[get_global_id(0)] = 1; }"""


@pytest.fixture
def checks(monkeypatch):
    made, check = [], Trials.check
    monkeypatch.setattr(Trials, "check", lambda self, *args: made.append(args[1]) or check(self, *args))
    return made


def preferring_v1(table=":memory:"):
    """No timing decides what runs."""
    return tunekit.Tuner(table, tune_new=False, rules=Rule((Case(params={"V": 1}),), learned=True))


def variant(launch):
    return launch.answer.config.params["V"]


def test_a_problem_with_an_image_is_checked_once(queue, checks):
    if not queue.device.image_support:
        pytest.skip("the device has no images")
    source = """kernel void k(global float *y, read_only image2d_t x, sampler_t s) {
        const int i = get_global_id(0); y[i] = read_imagef(x, s, (int2)(i % 32, i / 32)).x + 0 * V; }"""
    y, image = cla.zeros(queue, 256, np.float32), Image(X.reshape(8, 32))
    launch = preferring_v1().prepare(queue, Problem(source, "k", [y, image, Sampler()], 256, **VARIANTS))
    launch(queue, y, cl.image_from_array(queue.context, image.data, 1), images.make_sampler(queue.context, Sampler()))
    assert (y.get().tolist(), variant(launch), len(checks)) == (X.tolist(), 1, 1)
    for other in (Image(np.zeros((2, 3, 4), np.uint8), 4, True), Image(np.zeros((2, 3, 5), np.int32))):
        assert condition_of(other) == condition_of(images.make_image(queue.context, 0, images.form_for(0, other)))


@pytest.mark.parametrize("tune_new", [False, True])
def test_a_baseline_that_overflows_does_not_run_while_the_data_is_blind(queue, tune_new):
    source = """kernel void k(global float *y, global const float *x, int at) {
        volatile float t[4]; t[V ? 0 : at] = 1; y[get_global_id(0)] = x[get_global_id(0)]; }"""
    y, x = cla.zeros(queue, 16, np.float32), cla.zeros(queue, 16, np.float32)
    tuner = tunekit.Tuner(":memory:") if tune_new else preferring_v1()
    launch = tuner.prepare(queue, Problem(source, "k", [y, x, 4], 16, **VARIANTS))
    assert variant(launch) == 1 and "stands in" in launch.answer.why
    for at, size in ((4, 16), (5, 16), (6, 32)):
        launch(queue, cla.zeros(queue, size, np.float32), x, at)
        assert variant(launch) == 1


def sums(queue, n=5):
    args = [cla.zeros(queue, 16, np.float32), cla.to_device(queue, X), n]
    return Problem(SUMS, "k", args, 16, expected={0: sums_of(X, n)}, **VARIANTS)


def sums_of(values, n):
    return values.reshape(16, 16)[:, :n].sum(axis=1)


def put_off(tuner, queue, problem):
    gate = cl.UserEvent(queue.context)
    launch = tuner.prepare(queue, problem, wait_for=[gate])
    gate.set_status(cl.command_execution_status.COMPLETE)
    assert launch.answer.origin == "driver"
    return launch


@pytest.mark.parametrize("is_put_off", [False, True])
def test_a_baseline_that_missed_the_expected_output_never_comes_back(queue, is_put_off):
    tuner, problem = tunekit.Tuner(":memory:"), sums(queue)
    x = problem.args[1]
    assert variant(tuner.prepare(queue, replace(sums(queue, 3), expected={}))) == 0
    launch = put_off(tuner, queue, problem) if is_put_off else tuner.prepare(queue, problem)
    for size, n in ((16, 5), (32, 7), (16, 3), (16, 4), (16, 9)):
        launch(queue, y := cla.zeros(queue, size, np.float32), x, n)
        assert y.get()[:16].tolist() == sums_of(X, n).tolist()


def test_nothing_is_tuned_without_expected_outputs_that_were_never_applied(queue):
    tuner, problem = tunekit.Tuner(":memory:"), sums(queue)
    launch, (y, x, _) = put_off(tuner, queue, problem), problem.args
    launch(queue, y, x, 7)
    assert "expected outputs" in launch.answer.why and not tuner.table.entries()
    for n in (5, 5, 5, 7):
        launch(queue, y, x, n)
    assert y.get().tolist() == sums_of(X, 7).tolist()


def test_expected_outputs_that_no_longer_fit_the_data_refute_nothing(queue):
    tuner, problem = tunekit.Tuner(":memory:"), sums(queue, 4)
    launch, (y, x, _) = put_off(tuner, queue, problem), problem.args
    with pytest.warns(tunekit.TunekitWarning, match="runs untuned"):
        launch(queue, y, 2 * x, 4)
    assert y.get().tolist() == sums_of(2 * X, 4).tolist() and not tuner.table.entries()


@pytest.mark.parametrize("searched_at", [5, 4])
def test_a_trial_that_passes_replaces_a_wrong_baseline_with_tuning_off(queue, searched_at):
    result = tunekit.tune(sums(queue, searched_at), "exhaustive", device=queue)
    tuner, problem = tunekit.Tuner(":memory:", tune_new=False), sums(queue)
    tuner.table.store(result.subject, result.trials)  # As after a search that was killed.
    launch, (y, x, _) = tuner.prepare(queue, problem), problem.args
    for n in (5, 7):
        launch(queue, y, x, n)
        assert y.get().tolist() == sums_of(X, n).tolist()


@pytest.mark.parametrize("given", [{"local_size": 2}, {"baseline_local_size": 2}])
def test_a_winner_that_was_its_own_baseline_is_checked_against_another(queue, checks, given):
    tuner, y = tunekit.Tuner(":memory:", tune_new=False), cla.zeros(queue, 64, np.int32)
    tunekit.tune(Problem(GROUPS, "k", [y.get(), 4], 64, **given), budget=1, device=queue, table=tuner.table)
    tuner.prepare(queue, Problem(GROUPS, "k", [y, 5], 64, baseline_local_size=4))(queue, y, 5)
    assert (set(y.get()), checks) == ({5}, [[Config({}, (2,))]])


def test_a_proof_about_one_step_does_not_clear_another(queue):
    def problem(first, second):
        return Problem(GROUPS, [Step("blind", [0], 64, first), Step("k", [0, 1], 64, second)], [y, 5])

    tuner, y = tunekit.Tuner(":memory:", tune_new=False), cla.zeros(queue, 64, np.int32)
    best, baseline = (Trial(Config({}, local), Status.ok, (1.0,)) for local in ((2,), None))
    subject = tunekit.tune(problem(None, 4), budget=1, device=queue).subject
    tuner.table.store(subject, winner=Winner(best, baseline, proven=True))
    tuner.prepare(queue, replace(problem(4, None), baseline_local_size=4))(queue, y, 5)
    assert set(y.get()) == {5}


def packed(queue, **declared):
    w, x, y = cla.to_device(queue, X[:16]), cla.to_device(queue, X[16:32]), cla.zeros(queue, 16, np.float32)
    steps = [Step("pack", [0, 1], 16, 1), Step("use", [1, 2, 3, 4], 16, 1)]
    problem = Problem(PACKED, steps, [w, Scratch(64), x, y, 3], params={"V": [0, 1]}, **declared)
    launch = preferring_v1().prepare(queue, problem)
    assert variant(launch) == 1
    return launch, w, x, y


def assert_used(y, n):
    assert y.get().tolist() == (n * X[:16] * X[16:32]).tolist()


def test_steps_that_run_apart_get_the_baseline_while_a_scalar_is_undeclared(queue, checks):
    launch, w, x, y = packed(queue)
    launch(queue, w, None, None, None, None, steps="pack")
    assert "harmless_scalars=[4]" in launch.answer.why
    for n in range(10):
        launch(queue, None, None, x, y, n, steps="use")
        assert_used(y, n)
    launch(queue, None, None, x, x, 3, steps="use")
    assert_used(x, 3)
    assert len(checks) == 1


def test_steps_that_keep_their_winner_are_refused_an_overlap_that_it_gets_wrong(queue, checks):
    launch, w, x, y = packed(queue, harmless_scalars=[4])
    launch(queue, w, None, None, None, 0, steps="pack")
    for n in range(3):
        launch(queue, None, None, x, y, n, steps="use")
        assert_used(y, n)
    assert (variant(launch), len(checks)) == (1, 1)
    for given, reason in ((None, "argument 0 is left out"), (w, "fails its check")):
        with pytest.raises(tunekit.TunekitError, match=reason):
            launch(queue, given, None, x, x, 3, steps="use")
    assert x.get().tolist() == X[16:32].tolist()


def test_steps_that_count_on_a_whole_call_keep_its_winner_and_take_scalars_that_give_zeros(queue):
    launch, w, x, y = packed(queue)
    launch(queue, w, None, x, y, 3)
    for given, n in ((w, 0), (None, 3), (w, 2), (None, 2)):
        launch(queue, given, None, x, y, n, steps="use")
        assert_used(y, n)
    assert variant(launch) == 1


def scale(queue, factor=2.5):
    return Problem(SCALE, "k", [cla.zeros(queue, 256, np.float32), cla.to_device(queue, X), factor], 256, **VARIANTS)


def test_shared_virtual_memory_gets_the_baseline(queue):
    try:
        allocator = cl.tools.SVMAllocator(queue.context, flags=cl.svm_mem_flags.READ_WRITE, queue=queue)
        y, x = (cla.to_device(queue, X, allocator=allocator) for _ in range(2))
    except (cl.Error, AttributeError):
        pytest.skip("the device has no shared virtual memory")
    launch = preferring_v1().prepare(queue, problem := scale(queue))
    for args, factor in (((y.data, x.data), 2), ((y, x), 3), ((x, x), 4)):
        launch(queue, *args, factor).wait()
        assert (x if factor == 4 else y).get().tolist() == (factor * X).tolist()
        assert variant(launch) == 0 and "shared virtual memory" in launch.answer.why
    launch(queue, *problem.args)
    assert variant(launch) == 1


def test_whole_numbers_are_data_only_where_the_kernel_takes_floats(queue, checks):
    tuner = preferring_v1()
    assert [variant(tuner.prepare(queue, scale(queue, f))) for f in (1.0, 2.0, 2.5, 3.0, 4.0, 5.0)] == [1] * 6
    assert len(checks) == 1
    problems = (replace(sums(queue), args=[*sums(queue).args[:2], n], expected={}) for n in (4.0, 5.0))
    assert [variant(tuner.prepare(queue, problem)) for problem in problems] == [1, 0]


def test_a_whole_float_that_was_tuned_ahead_needs_no_check(queue, checks):
    tuner = tunekit.Tuner(":memory:", tune_new=False)
    tunekit.tune(scale(queue, 2.0), device=queue, table=tuner.table)
    assert (tuner.prepare(queue, scale(queue, 2.0)).answer.origin, checks) == ("stored", [])


def test_an_offset_that_never_repeats_costs_few_checks(queue, build, checks):
    tuner, y = tunekit.Tuner(":memory:", tune_new=False), cla.zeros(queue, 256, np.int32)
    best, baseline = (Trial(Config({}, local), Status.ok, (1.0,)) for local in ((2,), None))
    subject = tunekit.tune(Problem(GROUPS, "k", [y.get(), np.int32(4)], 16), budget=1, device=queue).subject
    tuner.table.store(subject, winner=Winner(best, baseline))
    kernel = tuner.wrap(build(GROUPS))
    for offset in range(0, 256, 16):
        kernel(queue, (16,), None, y.data, np.int32(4), global_offset=(offset,))
    assert (set(y.get()), len(checks)) == ({4}, permits.FEW_SCALARS)
    assert "offset keeps changing" in kernel.answer((16,)).why


def test_a_kernel_from_all_kernels_has_its_source_after_pyopencls_cache(queue, tmp_path, monkeypatch):
    introspection.keep_programs()
    monkeypatch.setattr("pyopencl.characterize.has_src_build_cache", lambda device: False)
    monkeypatch.setattr(cl, "_PYOPENCL_NO_CACHE", False, raising=False)
    for _ in range(2):  # The second is built from the first's binary.
        program = cl.Program(queue.context, GROUPS).build(cache_dir=str(tmp_path))
        assert introspection.describe_kernel(program.all_kernels()[0], queue.device).source == GROUPS
    assert any(tmp_path.rglob("binary"))
