import json
from itertools import pairwise

from campaign_cases import sweep_file
from typer.testing import CliRunner

import tunekit
from tunekit.cli.commands import app


def tune(*args):
    return CliRunner().invoke(app, ["tune", *map(str, args)], catch_exceptions=False)


def test_a_sweep_shows_progress_and_a_table(tmp_path):
    run = tune(sweep_file(tmp_path))
    assert run.exit_code == 0
    assert [line[:5] for line in run.stderr.splitlines()] == ["[1/3]", "[2/3]", "[3/3]"]
    assert "twice.toml n=256" in run.stdout and "Tuned 3 of 3 problems" in run.stdout


def test_a_broken_file_sets_the_exit_status_and_the_rest_still_run(tmp_path):
    run = tune(tmp_path / "missing.toml", sweep_file(tmp_path), "--size", "32", "--size", "64", "--budget", 1, "--json")
    data = json.loads(run.stdout)
    assert (run.exit_code, data["failed"]) == (1, 1)
    assert "cannot read" in data["problems"][0]["error"]
    assert [(p["result"]["sizes"]["n"], len(p["result"]["trials"])) for p in data["problems"][1:]] == [(32, 1), (64, 1)]


def test_one_shape_of_a_sweep_is_a_single_result(tmp_path):
    assert json.loads(tune(sweep_file(tmp_path), "--size", "32", "--json").stdout)["sizes"] == {"n": 32}


def test_each_kind_of_device_has_its_own_table(tmp_path):
    lines = tune(sweep_file(tmp_path), "--size", "32", "--budget", 1, "--device", "all").stdout.splitlines()
    kinds = {device.identity for device in tunekit.list_devices()}
    assert {above for above, line in pairwise(lines) if line.startswith("Problem")} == kinds
