"""The baseline is wrong in most of these, so only `expected` can tell which configuration is right."""

from dataclasses import replace
from functools import partial

import numpy as np
import pyopencl.array as cla
import pytest

import tunekit
from tunekit import Problem, ReferenceKernel, Status, TunekitError
from tunekit.problem.reference import Reference

pytestmark = pytest.mark.filterwarnings("ignore::pyopencl.CompilerWarning")

PLAIN = (
    "kernel void plain(global int *y, global const int *x, int n) { y[get_global_id(0)] = n * x[get_global_id(0)]; }"
)
SOURCE = """
kernel void k(global int *y, global const int *x, int n) { y[get_global_id(0)] = FACTOR * x[get_global_id(0)]; }
"""
X = np.arange(1, 9, dtype=np.int32)


def problem(expected, x=X, y=None, factors=("2", "n"), **options):
    args = [np.zeros_like(X) if y is None else y, x, 3]
    return Problem(SOURCE + PLAIN, "k", args, 8, local_size=1, params={"FACTOR": factors}, expected=expected, **options)


def in_place(y, x, n):
    y[:] = n * x


def verdicts(result):
    return {trial.config.params["FACTOR"]: trial.status for trial in result.trials}


ONLY_N_IS_RIGHT = {"2": Status.wrong, "n": Status.ok}
FORMS = {
    "function": {0: lambda y, x, n: n * x},
    "mapping": lambda y, x, n: {0: n * x},
    "in place": in_place,
    "kernel": ReferenceKernel("plain"),
    "own source": {0: ReferenceKernel("plain", PLAIN, global_size=8, local_size=2)},
}


@pytest.mark.parametrize("form", FORMS)
def test_each_form_judges_the_baseline_too_and_changes_no_argument(form):
    given = problem(FORMS[form])
    assert verdicts(tunekit.tune(given, "exhaustive")) == ONLY_N_IS_RIGHT
    assert not given.args[0].any()


@pytest.mark.parametrize("form", ["in place", "kernel"])
def test_device_arrays_in_the_callers_context(queue, form):
    given = problem(FORMS[form], cla.to_device(queue, X), cla.to_device(queue, 0 * X))
    assert verdicts(tunekit.tune(given, "exhaustive", device=queue)) == ONLY_N_IS_RIGHT


@pytest.mark.parametrize(
    ("expected", "check"),
    [
        ({0: 108}, lambda got, total: got.sum() == total),
        ({0: lambda y, x, n: n * x[:2]}, lambda got, head: (got[:2] == head).all()),
        ({0: None}, lambda got, none: none is None and not (got % 3).any()),
        ({}, lambda got, _: not (got % 3).any()),
    ],
    ids=["sum", "computed part", "none", "absent"],
)
def test_a_check_function_needs_no_whole_output(expected, check):
    assert verdicts(tunekit.tune(problem(expected, check=check), "exhaustive")) == ONLY_N_IS_RIGHT


@pytest.mark.parametrize("form", ["function", "in place", "kernel"])
def test_zeros_that_are_computed_from_zeros_check_nothing(form, favour):
    favour(FACTOR="2")
    result = tunekit.tune(problem(FORMS[form], 0 * X, factors=("n", "2")), "exhaustive")
    assert result.best.config.params == {"FACTOR": "n"} and "checks nothing" in result.notes[0]


@pytest.mark.parametrize("form", ["in place", "kernel"])
def test_what_the_reference_leaves_alone_must_stay(form):
    result = tunekit.tune(problem(FORMS[form], 0 * X, factors=("1 + n", "n")), "exhaustive")
    assert "the reference leaves it alone" in result.trials[0].message and result.best.config.params["FACTOR"] == "n"


def test_another_reference_voids_the_verdicts(tmp_path):
    def times(factor, y, x, n):
        return factor * x

    for factor, right in ((3, "n"), (2, "2")):
        result = tunekit.tune(problem({0: partial(times, factor)}), "exhaustive", table=tmp_path / "t.db")
        assert result.best.config.params == {"FACTOR": right}
    others = [*FORMS.values(), {0: lambda y, x, n: 2 * x}, {0: ReferenceKernel("plain", PLAIN.replace("n * ", "2 * "))}]
    assert len({Reference(problem(each)).digest(result.best.config) for each in others}) == len(others)


@pytest.mark.parametrize(
    ("body", "message"),
    [
        ("oops", r"plain failed \(build_failed\)"),
        ("y[8] = 1;", "past the end of argument 0"),
        ("*(volatile global int *)8 = 1;", r"plain failed \(crashed\)"),
    ],
)
def test_a_reference_kernel_that_fails_takes_down_neither_the_caller_nor_a_configuration(tmp_path, body, message):
    reference = ReferenceKernel("plain", f"kernel void plain(global int *y) {{ {body} }}", args=[0])
    with pytest.raises(TunekitError, match=message):
        tunekit.tune(problem(reference), table=tmp_path / "t.db")
    with tunekit.open_table(tmp_path / "t.db") as table:
        assert not any(table.trials(entry.subject) for entry in table.entries())


def test_the_reference_outlives_a_worker():
    factors = ("n", "*(volatile global int *)8", "2", "3")
    result = tunekit.tune(problem(ReferenceKernel("plain", PLAIN), factors=factors), "exhaustive")
    assert [verdicts(result)[each] for each in factors] == [Status.ok, Status.crashed, Status.wrong, Status.ok]


@pytest.mark.parametrize(
    ("expected", "message"),
    [
        (lambda y, x, n: n * x, "return the outputs by position"),
        (lambda x: x, "given the 3 arguments in order, raised TypeError"),
        ({0: lambda *_: X[:2]}, "has 2 elements; its argument, 8"),
        ({0: lambda *_: None}, "gave None for argument 0"),
        (lambda *_: {2: X}, "position of an array"),
        ({0: None}, "only a check function"),
        (ReferenceKernel("plain", args=[5]), "positions among the 3"),
    ],
)
def test_mistakes_are_named(expected, message):
    with pytest.raises(TunekitError, match=message):
        tunekit.tune(problem(expected))


def test_a_range_that_varies_is_not_the_references():
    with pytest.raises(TunekitError, match="a global_size of its own"):
        replace(problem(FORMS["kernel"]), params={"FACTOR": [1, 2]}, global_size="8 // FACTOR")


@pytest.mark.parametrize("form", ["function", "in place", "kernel"])
def test_a_prepared_launch_is_held_to_it_at_new_scalars(queue, form, favour):
    """The first winner is right only at the scalar that the launch is prepared with, and the baseline at none."""
    favour(FACTOR="3")
    x, y = cla.to_device(queue, X), cla.to_device(queue, 0 * X)
    with tunekit.Tuner(":memory:", "exhaustive") as tuner:
        launch = tuner.prepare(queue, problem(FORMS[form], x, y, factors=("2", "3", "n")))
        for n in (3, 5, 3, 7):
            launch(queue, y, x, n)
            assert y.get().tolist() == (n * X).tolist()


@pytest.mark.parametrize("form", ["in place", "kernel"])
def test_a_baseline_that_passes_at_one_scalar_is_not_trusted_at_another(queue, form, favour):
    favour(FACTOR="3")
    x, y = cla.to_device(queue, X), cla.to_device(queue, 0 * X)
    with tunekit.Tuner(":memory:", "exhaustive") as tuner:
        launch = tuner.prepare(queue, problem(FORMS[form], x, y, factors=("3", "n")))
        assert launch.answer.config.params == {"FACTOR": "3"}
        for n in (3, 5, 3, 7):
            launch(queue, y, x, n)
            assert y.get().tolist() == (n * X).tolist()


def test_a_sum_is_not_applied_to_a_prepared_launchs_later_data(queue):
    x, y = cla.to_device(queue, X), cla.to_device(queue, 0 * X)
    with tunekit.Tuner(":memory:", "exhaustive") as tuner:
        launch = tuner.prepare(queue, problem({0: 108}, x, y, check=lambda got, total: got.sum() == total))
        launch(queue, y, x, 5)
        assert y.get().tolist() == (5 * X).tolist()


def test_a_campaign():
    campaign = tunekit.tune_all([problem(FORMS["mapping"]), problem(FORMS["kernel"], X + 1)], strategy="exhaustive")
    assert [verdicts(outcome.result) for outcome in campaign.outcomes] == [ONLY_N_IS_RIGHT] * 2


def test_a_file_names_a_reference_kernel(tmp_path):
    (tmp_path / "k.cl").write_text(SOURCE)
    (tmp_path / "plain.cl").write_text(PLAIN)
    (tmp_path / "p.toml").write_text("""
        source = "k.cl"
        kernel = "k"
        global_size = 8
        local_size = 1
        args = [
            { name = "y", type = "int", shape = 8 }, { name = "x", type = "int", shape = 8, fill = "i" }, { value = 3 }
        ]
        params = { FACTOR = ["2", "n"] }
        expected = { source = "plain.cl", kernel = "plain", args = ["y", "x", 2] }
    """)
    assert verdicts(tunekit.tune(tunekit.load_problem(tmp_path / "p.toml"), "exhaustive")) == ONLY_N_IS_RIGHT


@pytest.mark.parametrize("metric", ["8 / time", lambda time: 8 / time, lambda n, time: 1, lambda p: 8 / p["time"]])
def test_a_metric_that_asks_for_time_is_told_at_once(metric):
    with pytest.raises(TunekitError, match="metric rate asks for 'time'; use 'time_ms'"):
        problem({}, sizes={"n": 8}, metrics={"rate": metric})


def test_a_metrics_mapping_holds_the_time():
    figure = problem({}, metrics={"rate": lambda p: 8 / p["time_ms"]}).figures["rate"]
    assert figure({"FACTOR": "2", "time_ms": 2.0}) == 4
