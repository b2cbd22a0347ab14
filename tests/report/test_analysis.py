from dataclasses import replace

import numpy as np
import pytest
from report_cases import made_up

from tunekit.records import Config, Status, Trial
from tunekit.report.analysis import TunedProblem

RESULT = made_up()


def tuned(trials):
    return TunedProblem(RESULT.subject, None, trials)


def test_the_parameter_that_sets_the_time_matters_most():
    shares = tuned(RESULT.trials).importance()
    assert next(iter(shares)) == "TILE" and shares["TILE"] > 0.9
    assert shares["IDLE"] == 0 and "local_z" not in shares


def test_an_extent_that_repeats_a_parameter_is_left_out():
    trials = [Trial(Config({"BX": x, "A": a}, (x,)), Status.ok, (x + a / 10,)) for x in (1, 2, 4) for a in range(3)]
    assert list(tuned(trials).importance()) == ["BX", "A"]


def test_many_values_explain_nothing_by_chance():
    rng = np.random.default_rng(0)
    trials = [Trial(Config({"A": i // 2, "B": i % 2}), Status.ok, (rng.uniform(1, 2),)) for i in range(2000)]
    assert tuned(trials).importance()["A"] < 0.1


def test_a_cell_holds_the_best_time_of_its_local_size():
    sizes = {(2, 1, 1): 3.0, (2, 1, 2): 2.0, (4, 8, 1): 5.0, None: 1.0}
    grid = tuned([Trial(Config({}, size), Status.ok, (time_ms,)) for size, time_ms in sizes.items()]).grid()
    assert (grid.xs, grid.ys) == ([2, 4], [1, 8])
    np.testing.assert_array_equal(grid.values, [[2, np.nan], [np.nan, 5]])
    assert tuned([Trial(Config(), Status.ok, (1.0,))]).grid() is None


@pytest.mark.parametrize(
    ("field", "values", "clock"),
    [("elapsed_s", [1, 3, 2, 4], [1, 3, 5, 7]), ("cost_s", [1, 1, 2, 1], [1, 2, 4, 5]), ("cost_s", [0, 0], None)],
)
def test_the_clock_runs_on_through_a_resume(field, values, clock):
    first = replace(RESULT.trials[0], elapsed_s=0)
    found = tuned([replace(first, **{field: value}) for value in values]).clock_s()
    assert (None if found is None else found.tolist()) == clock


def test_failures_that_differ_in_numbers_and_paths_are_one_cause():
    messages = [
        "Compilation started\n/tmp/a1.cl:3:9: error: uses 0xc400 bytes, 49,152 max",
        "Compilation started\n/tmp/xy.cl:8:1: error: uses 0x10000 bytes, 49,152 max",
        "Compilation started\n1:3:9: error: unknown type name 'float5'",
        "Compilation started\n1:3:9: error: unknown type name 'float7'",
    ]
    trials = [Trial(Config(), Status.build_failed, message=text) for text in messages]
    causes = tuned([*trials, replace(trials[0], status=Status.crashed)]).causes
    assert [len(cause.trials) for cause in causes] == [2, 1, 1, 1]
    assert causes[0].headline == "error: uses 0xc400 bytes, 49,152 max"
