"""An answer is right by construction, or checked on the launch that uses it; otherwise the baseline runs."""

from dataclasses import replace

import numpy as np
import pyopencl as cl
import pyopencl.array as cla
import pytest

import tunekit
from tunekit import Config, Problem, Scratch, Status, Step, Trial
from tunekit.records import Winner
from tunekit.rules.rules import Case, Rule
from tunekit.runtime import permits
from tunekit.runtime.trials import Trials

pytestmark = pytest.mark.filterwarnings("ignore::pyopencl.CompilerWarning", "error::tunekit.TunekitWarning")

# STEP = 4 is told to be the quicker, and is right only where `used` is a multiple of 4.
SUMS = """kernel void sums(global float *out, global const float *x, int used, float scale) {
    float sum = 0;
    for (int j = 0; j < used / STEP * STEP; j++) sum += x[get_global_id(0) * 64 + j];
    out[get_global_id(0)] = scale * sum;
}"""
VALUES = np.random.default_rng(0).integers(1, 9, (16, 64)).astype(np.float32)


@pytest.fixture(autouse=True)
def speeds(favour):
    favour(STEP=4, FAST=1)


@pytest.fixture
def checks(monkeypatch):
    made, check = [], Trials.check
    monkeypatch.setattr(Trials, "check", lambda self, *args: made.append(args[1]) or check(self, *args))
    return made


def sums(queue, used=64, rows=16, values=VALUES, **options):
    args = [cla.zeros(queue, rows, np.float32), cla.to_device(queue, values[:rows]), used, 1.0]
    return Problem(SUMS, "sums", args, rows, local_size=1, params={"STEP": [1, 4]}, **options)


def step_of(launch, queue, problem, used, scale=1.0):
    """Launches, asserts the right output, and gives the STEP that ran."""
    out, x, *_ = problem.args
    launch(queue, out, x, used, scale)
    assert out.get().tolist() == (scale * x.get()[:, :used].sum(axis=1)).tolist()
    return launch.answer.config.params["STEP"]


@pytest.fixture
def table(queue, tmp_path):
    with tunekit.Tuner(tmp_path / "t.db") as tuner:
        assert tuner.prepare(queue, sums(queue)).answer.config.params == {"STEP": 4}
    return tmp_path / "t.db"


@pytest.mark.parametrize("tune_new", [False, True])
def test_new_integer_scalars_are_checked_once_and_floats_never(queue, table, checks, tune_new):
    problem = sums(queue)
    for _ in range(2):  # The second tuner finds the verdicts in the table.
        launch = tunekit.Tuner(table, tune_new=tune_new).prepare(queue, problem)
        calls = [(64, 2.0), (32, 1.0), (30, 1.0), (64, 3.0), (30, 0.5), (32, 0.25)]
        assert [step_of(launch, queue, problem, *call) for call in calls] == [4, 4, 1, 4, 1, 4]
        assert len(checks) <= 3
    made = len(checks)
    assert step_of(tunekit.Tuner(table, tune_new=False).prepare(queue, problem), queue, problem, 32) == 4
    assert len(checks) == made


def test_a_scalar_that_never_repeats_gets_the_baseline_until_it_is_declared_or_recurs(
    queue, table, checks, monkeypatch
):
    monkeypatch.setattr(permits, "HOT_SCALARS", 3)
    problem = sums(queue)
    launch = tunekit.Tuner(table).prepare(queue, problem)
    assert [step_of(launch, queue, problem, used) for used in range(4, 40, 4)] == [4] * 4 + [1] * 5
    assert len(checks) == 4 and "harmless_scalars=[2]" in launch.answer.why
    assert [step_of(launch, queue, problem, 36) for _ in range(3)] == [1, 1, 4]
    for declared, cost in (({"harmless_scalars": [2]}, 1), ({"right_at_every_size": True}, 0)):
        checks.clear()
        launch = tunekit.Tuner(table).prepare(queue, replace(problem, **declared))
        assert [step_of(launch, queue, problem, used) for used in range(4, 40, 4)] == [4] * 9
        assert len(checks) == cost


@pytest.mark.parametrize(("used", "step"), [(32, 4), (30, 1)])
@pytest.mark.parametrize("origin", ["nearest", "learned", "static"])
def test_a_guess_is_checked_at_its_new_size(queue, table, origin, used, step):
    rule = Rule((Case(params={"STEP": 4}),), learned=origin == "learned")
    tuner = (
        tunekit.Tuner(table, tune_new=False)
        if origin == "nearest"
        else tunekit.Tuner(":memory:", tune_new=False, rules=rule)
    )
    launch = tuner.prepare(queue, problem := sums(queue, used, rows=8))
    assert step_of(launch, queue, problem, used) == step
    assert launch.answer.origin == (origin if step == 4 else "driver")


def test_the_baseline_runs_until_the_data_allows_a_check(queue, table):
    problem = sums(queue, 32, values=0 * VALUES)
    launch = tunekit.Tuner(table, tune_new=False).prepare(queue, problem)
    assert step_of(launch, queue, problem, 32) == 1 and "only zeros" in launch.answer.why
    problem.args[1].set(VALUES)
    assert step_of(launch, queue, problem, 32) == 4


def test_a_new_check_or_expected_output_is_a_new_reference(queue, table, checks):
    reader = tunekit.Tuner(table, tune_new=False)
    for options in ({"check": tunekit.Tolerance(rtol=0)}, {"expected": {0: VALUES.sum(axis=1)}}):
        for _ in range(2):
            assert reader.prepare(queue, sums(queue, **options)).answer.origin == "stored"
    assert len(checks) == 2


def test_an_expected_output_overrules_a_wrong_baseline_also_at_later_scalars(queue, tmp_path):
    problem, tuner = sums(queue, 30, defaults={"STEP": 4}), tunekit.Tuner(tmp_path / "t.db")
    assert tuner.prepare(queue, problem).answer.config.params == {"STEP": 4}
    launch = tuner.prepare(queue, replace(problem, expected={0: VALUES[:, :30].sum(axis=1)}))
    assert [step_of(launch, queue, problem, used) for used in (30, 31)] == [1, 1]


def test_arguments_that_come_to_overlap_are_checked_again(queue):
    source = """kernel void k(global float *out, global float *x) {
        const int i = get_global_id(0);
        if (FAST) { out[i] = x[i]; out[i] += x[i]; out[i] += x[i]; } else out[i] = 3 * x[i];
    }"""
    out, x = cla.zeros(queue, 64, np.float32), cla.to_device(queue, VALUES[0])
    launch = tunekit.Tuner(":memory:").prepare(
        queue, Problem(source, "k", [out, x], 64, local_size=1, params={"FAST": [0, 1]})
    )
    assert launch.answer.config.params == {"FAST": 1}
    launch(queue, x, x)
    assert x.get().tolist() == (3 * VALUES[0]).tolist()


def test_steps_that_ran_apart_are_refused_scalars_that_their_configuration_gets_wrong(queue):
    source = (
        SUMS + "kernel void copy(global float *t, global const float *x) { t[get_global_id(0)] = x[get_global_id(0)]; }"
    )
    out, x, *_ = sums(queue).args
    steps = [Step("copy", [4, 1], 1024, 1), Step("sums", [0, 4, 2, 3], 16, 1)]
    problem = Problem(source, steps, [out, x, 64, 1.0, Scratch(4096)], params={"STEP": [1, 4]})
    launch = tunekit.Tuner(":memory:").prepare(queue, problem)
    launch(queue, out, x, 64, 1.0, None)  # The later calls count on its scratch, so its configuration stays.
    launch(queue, out, x, 32, 1.0, None, steps="sums")
    with pytest.raises(tunekit.TunekitError, match="fails its check"):
        launch(queue, out, x, 30, 1.0, None, steps="sums")
    assert out.get().tolist() == VALUES[:, :32].sum(axis=1).tolist()


def test_a_wrapped_kernel_that_sees_its_groups_gets_its_winner_only_where_it_is_right(queue, build, launched, checks):
    source = """kernel void k(global int *out, int n) {
        out[get_global_id(0)] = get_local_size(0) == 2 ? n / 2 * 2 : n; }"""
    tuner, out = tunekit.Tuner(":memory:", tune_new=False), cla.zeros(queue, 64, np.int32)
    subject = tunekit.tune(Problem(source, "k", [out.get(), np.int32(4)], 64), budget=1).subject
    tuner.table.store(
        subject, winner=Winner(Trial(Config({}, (2,)), Status.ok, (1.0,)), Trial(Config(), Status.ok, (2.0,)))
    )
    kernel = tuner.wrap(build(source))
    for n in (4, 5, 4, 5):
        kernel(queue, (64,), None, out.data, np.int32(n))
        assert set(out.get()) == {n}
    assert (launched[-4:], len(checks)) == ([(2,), None, (2,), None], 2)


def test_an_untried_size_is_checked_where_private_arrays_could_overflow_a_stack(queue, build, upload, checks):
    source = """kernel void k(global float *x) { float t[LENGTH];
        t[(int)x[get_global_id(0)] % LENGTH] = 7;
        x[get_global_id(0)] += t[(int)x[get_global_id(0)] % LENGTH]; }"""
    tuner = tunekit.Tuner(":memory:", tune_new=False, rules=Rule((Case(local_size=(64,)),)))
    for length, made in ((4, 0), (2048, int(bool(queue.device.type & cl.device_type.CPU)))):
        tuner.wrap(build(source, options=[f"-DLENGTH={length}"]))(queue, (64,), None, upload(range(64)))
        assert len(checks) == made


@pytest.mark.parametrize("name", ["t.db", "t.jsonl"])
def test_a_winner_that_names_no_reference_is_checked_and_used(queue, table, tmp_path, checks, name):
    with tunekit.open_table(table) as new, tunekit.open_table(tmp_path / f"old-{name}") as old:
        (entry,) = new.entries()
        best, baseline, *trials = (
            replace(t, reference="") for t in (entry.winner.best, entry.winner.baseline, *new.trials(entry.subject))
        )
        old.store(entry.subject, trials, Winner(best, baseline))
    for _ in range(2):
        with tunekit.Tuner(tmp_path / f"old-{name}") as tuner:
            answer = tuner.prepare(queue, sums(queue)).answer
        assert (answer.origin, answer.config.params, len(checks)) == ("stored", {"STEP": 4}, 1)


@pytest.mark.parametrize(
    "view", [lambda x: x[:, :32], lambda x: x.T, lambda x: x[::-1]], ids=["sliced", "transposed", "reversed"]
)
def test_a_strided_view_is_refused(queue, view):
    problem = sums(queue, rows=4)
    launch, strided = tunekit.Tuner(":memory:", tune_new=False).prepare(queue, problem), view(sums(queue).args[1])
    with pytest.raises(tunekit.TunekitError, match="copy it"):
        launch(queue, problem.args[0], strided, 64, 1.0)
