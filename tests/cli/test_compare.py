import json
from pathlib import Path

import pytest
from landscapes import recording
from t4_files import write_t4
from typer.testing import CliRunner

from tunekit import TunekitError
from tunekit.cli.commands import app


@pytest.fixture(autouse=True)
def recorded(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    source = recording(lambda A: 8 / A, {"A": (1, 2, 4, 8)})
    write_t4(source.subject, list(source.trials.values()), "run.json")


def compare(*args):
    return CliRunner().invoke(app, ["compare", *args], catch_exceptions=False).stdout


def test_prints_both_tables_and_saves_the_plot():
    text = compare("run.json", "--seeds", "2")
    assert "After measurements" in text
    assert "After seconds" in text
    assert text.count("1.000 ± 0.000") >= 4
    assert Path("compare.png").read_bytes().startswith(b"\x89PNG")


def test_scores_by_the_recorded_times_and_costs():
    data = json.loads(compare("run.json", "--strategy", "exhaustive", "--seeds", "1", "--no-plot", "--json"))
    [run] = data["strategies"]["exhaustive"]["runs"]
    assert (run["quality"][0], run["quality"][-1], data["best_ms"]) == (0.125, 1, 1)
    assert all(seconds >= 0.5 * count for count, seconds in enumerate(run["seconds"], 1))
    assert not Path("compare.png").exists()


def test_compares_live():
    args = ["--size", "64x64", "--strategy", "bayesian,random", "--budget", "2", "--seeds", "1", "--no-plot", "--json"]
    data = json.loads(compare("transpose", *args))
    finals = [strategy["measurements"][-1] for strategy in data["strategies"].values()]
    assert not data["replayed"]
    assert [final["after"] for final in finals] == [2, 2]
    assert max(final["mean"] for final in finals) == 1


@pytest.mark.parametrize(
    ("args", "message"),
    [
        (["--strategy", "baysian"], "did you mean 'bayesian'"),
        (["--seeds", "0"], "at least one"),
        (["--budget", "0"], "budget"),
        (["--plot", "plot.docx"], r"\.png"),
        (["--plot", "nowhere/plot.png"], "no folder"),
        (["--size", "8"], "is a recording"),
    ],
)
def test_bad_options(args, message):
    with pytest.raises(TunekitError, match=message):
        compare("run.json", *args)
