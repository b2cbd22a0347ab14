"""A replay, an import, an export and a comparison all follow the objective."""

import json
import math

import numpy as np
import pytest
from t4_files import write_t4

import tunekit
from tunekit import Config, Status, Trial
from tunekit.cli.compare import compare
from tunekit.cli.table import import_
from tunekit.comparison import compare as compared
from tunekit.errors import InputError
from tunekit.measure.replay import Recording
from tunekit.problem.keys import for_objective
from tunekit.records import DeviceInfo, Subject
from tunekit.search.priors import read_priors

ROWS = [
    {"X": 0, "time": 3.0, "GFLOP/s": 10, "nvml_energy": 9, "error": 0},
    {"X": 1, "time": 1.0, "GFLOP/s": 20, "nvml_energy": 8, "error": 0.1},
    {"X": 2, "time": 1.05, "GFLOP/s": 40, "nvml_energy": 7, "error": 0},
    {"X": 3, "time": 2.0, "GFLOP/s": 30, "nvml_energy": 2, "error": 0},
]
SCORES = [0.1, -0.4, 0.7, 0.3]
SUBJECT = Subject("id", "launch", "code", "label", "k", DeviceInfo("GPU"))


@pytest.fixture
def cache(tmp_path):
    def cache(rows=ROWS, **head):
        document = {"kernel_name": "k", "tune_params_keys": ["X"], "cache": {str(row["X"]): row for row in rows}}
        (tmp_path / "cache.json").write_text(json.dumps(document | head))
        return tmp_path / "cache.json"

    return cache


def winner(source, **options):
    return tunekit.replay(source, "exhaustive", **options).best.config.params["X"]


@pytest.mark.parametrize(
    ("head", "options", "expected"),
    [
        ({}, {}, 1),
        ({"objective": "GFLOP/s"}, {}, 2),
        ({"objective": "GFLOP/s", "objective_higher_is_better": False}, {}, 0),
        ({"objective": "nvml_energy"}, {}, 3),
        ({"objective": "nvml_energy"}, {"objective": "time"}, 1),
        ({"objective": "nvml_energy"}, {"limits": "time <= 1.1 * best_time"}, 2),
        ({}, {"objective": "max:GFLOP/s / nvml_energy"}, 3),
        ({}, {"limits": "error < 0.01"}, 2),
    ],
)
def test_a_file_and_its_import_replay_by_the_objective(cache, tmp_path, head, options, expected):
    import_([cache(**head)], tmp_path / "t.db")
    assert winner(cache(**head), **options) == winner(tmp_path / "t.db", **options) == expected


@pytest.mark.parametrize("form", ["cache", "t4"])
def test_scores_need_no_time(cache, tmp_path, form):
    path = cache([{"X": x, "score": score} for x, score in enumerate(SCORES)], objective="score")
    if form == "t4":
        row = {"times": {}, "invalidity": "correct", "objectives": ["score"]}
        scores = [[{"name": "score", "value": score}] for score in SCORES]
        rows = [row | {"configuration": {"X": x}, "measurements": each} for x, each in enumerate(scores)]
        path.write_text(json.dumps({"results": rows}))
    result = tunekit.replay(path, "exhaustive", table=tmp_path / "replayed.db")
    assert result.best.values == (0.7,) and result.best.time_ms == math.inf and result.speedup == pytest.approx(7)
    assert "ms" not in result.summary.headings and result.to_dict()["best"]["time_ms"] is None
    import_([path], tmp_path / "imported.db")
    for source in (path, tmp_path / "imported.db", tmp_path / "replayed.db"):
        assert winner(source) == 2
        with pytest.raises(InputError, match=r"no working row .* has time"):
            winner(source, objective="time")
    assert ">0.7" in tunekit.write_report(tmp_path / "imported.db", tmp_path / "r.html").read_text("utf-8")


def test_what_a_recording_cannot_serve_is_explained(cache):
    with pytest.raises(InputError, match="has no 'nvml_enrgy'; did you mean 'nvml_energy'"):
        winner(cache(), objective="nvml_enrgy")
    with pytest.raises(InputError, match="recorded with warm caches"):
        winner(cache(), cold_cache=True)
    path = cache([{"X": x, "time": 1, "oomph": x + 1} for x in range(3)], objective="oomph")
    with pytest.raises(InputError, match="whether more or less is better"):
        winner(path)
    assert winner(path, objective="max:oomph") == 2


def test_t4_keeps_the_goal_and_the_readings_and_unobserved_rows_are_left_out(tmp_path):
    subject = for_objective(SUBJECT, "max:power; if time<3; cold cache")
    trials = [Trial(Config({"X": x}), Status.ok, (x + 1.0,), observed={"power": (x + 5.0,)}) for x in range(4)]
    write_t4(subject, [*trials, Trial(Config({"X": 9}), Status.ok, (1.0,))], tmp_path / "t4.json", {"power": "W"})
    result = tunekit.replay(tmp_path / "t4.json", "exhaustive")
    assert result.subject.objective == subject.objective and result.outcome.startswith("power 6 W in 2 ms")
    assert [trial.ok for trial in result.trials] == [True] * 4 and "left out 1 recorded row" in result.notes[0]
    with pytest.raises(InputError, match="recorded with cold caches"):
        winner(tmp_path / "t4.json", cold_cache=False)


def test_a_tables_metrics_serve_and_its_searches_are_told_apart(tmp_path):
    source = "kernel void k(global float *x) { x[get_global_id(0)] = 1 + 0 * X; }"
    metrics = {"near 1": "abs(X - 1) + 1", "made": lambda X: X + 1}
    fields = {"params": {"X": range(3)}, "local_size": 16, "metrics": metrics}
    problem, table = tunekit.Problem(source, "k", [np.zeros(64, np.float32)], 64, **fields), tmp_path / "t.db"
    tunekit.tune(problem, "exhaustive", table=table, objective="max:made")
    assert winner(table) == 2 and winner(table, objective="near 1") == 1
    tunekit.tune(problem, "exhaustive", table=table)
    assert tunekit.replay(table).subject.objective == "" and winner(table, objective="max:made") == 2
    live = compared(problem, ["exhaustive"], seeds=1, objective="max:made", limits="X < 2")
    assert live.best == 2 and set(live.runs["exhaustive"][0].quality) == {0.5, 1}


def test_an_import_for_another_objective_still_warms_a_search_for_time(cache, tmp_path):
    import_([cache(objective="GFLOP/s")], tmp_path / "t.db")
    space = Recording.load(cache()).space
    with tunekit.open_table(tmp_path / "t.db") as table:
        assert [entry.subject.objective for entry in table.entries()] == ["max:GFLOP/s"]
        [prior] = read_priors(table, SUBJECT, space)
        assert prior.time_ms.tolist() == [3, 1, 1.05, 2]
        assert not read_priors(table, for_objective(SUBJECT, "energy"), space)


def test_a_comparison_follows_the_objective(cache, capsys):
    compare(str(cache(objective="GFLOP/s")), ["exhaustive"], seeds=1, no_plot=True)
    assert "is GFLOP/s 40.\nBest found GFLOP/s / best known" in capsys.readouterr().out
    goal = {"objective": ["nvml_energy"], "limit": ["time < 1.5"]}
    compare(str(cache()), ["exhaustive"], seeds=1, no_plot=True, as_json=True, **goal)
    data = json.loads(capsys.readouterr().out)
    quality = data["strategies"]["exhaustive"]["runs"][0]["quality"]
    assert (data["best"], data["best_ms"], quality[0], quality[-1]) == (7, None, 0, 1)


def test_a_row_without_a_finite_score_costs_only_itself(cache):
    rows = [{"X": x, "score": score} for x, score in enumerate([math.nan, 0.2, None, 0.5, math.inf])]
    result = tunekit.replay(cache(rows), "exhaustive")
    assert result.best.values == (0.5,) and sum(trial.ok for trial in result.trials) == 2
    with pytest.raises(InputError, match="'score' must be a number, not 'high'"):
        winner(cache([{"X": 0, "score": "high"}]))
