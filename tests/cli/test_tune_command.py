import json
import os
import subprocess
import sys

import pytest


def tunekit(*args, **environment):
    command = [sys.executable, "-m", "tunekit", *map(str, args)]
    return subprocess.run(command, capture_output=True, text=True, env=os.environ | environment)


def test_a_bundled_kernel_is_tuned_stored_and_resumed():
    first = tunekit("tune", "transpose", "--size", "64x32", "--tuner-mode=RAPID", "--budget", 3)
    assert first.returncode == 0 and "Winner:" in first.stdout and "Tried 3 of" in first.stdout
    second = json.loads(
        tunekit("tune", "transpose", "--size", "64x32", "--mode", "Rapid", "--budget", 3, "--json").stdout
    )
    assert [trial["reused"] for trial in second["trials"]] == [True] * 3
    assert second["best"]["metrics"]["GB/s"] > 0


def test_a_table_in_memory_leaves_no_file(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    run = tunekit("tune", "transpose", "--size", "8x8", "--budget", 1, "--table", ":memory:")
    assert "Winner:" in run.stdout and "Stored" not in run.stdout and not list(tmp_path.iterdir())


def test_an_empty_source_is_named(tmp_path):
    (tmp_path / "k.cl").write_text("\n")
    (tmp_path / "p.toml").write_text('source = "k.cl"\nkernel = "k"\nglobal_size = [2]\nargs = []\n')
    assert tunekit("tune", tmp_path / "p.toml").stderr.endswith("k.cl is empty\n")


def test_a_kernels_printf_leaves_the_json_valid(tmp_path):
    (tmp_path / "k.cl").write_text('kernel void k(global int *o) { printf("hello\\n"); o[get_global_id(0)] = 1; }')
    (tmp_path / "p.toml").write_text(
        'source = "k.cl"\nkernel = "k"\nglobal_size = [2]\nargs = [{ type = "int", shape = [2] }]\n'
    )
    assert json.loads(tunekit("tune", tmp_path / "p.toml", "--json").stdout)["best"]["status"] == "ok"


@pytest.mark.parametrize(
    ("args", "said"),
    [
        (["transpoes"], "did you mean 'transpose'"),
        (["missing.toml"], "missing.toml"),
        (["transpose", "--size", "8x8", "--mode", "quick"], "no strategy is named 'quick'"),
        (["transpose", "--size", "8x8", "--budget", "0"], "budget"),
        (["transpose", "--size", "8x8", "--device", "abacus"], "no device matches 'abacus'"),
    ],
)
def test_bad_input_gets_one_line(args, said):
    run = tunekit("tune", *args)
    assert run.returncode == 1 and said in run.stderr and run.stderr.count("\n") == 1 and not run.stdout


def test_devices_are_listed_and_selected():
    listed = json.loads(tunekit("devices", "--json").stdout)
    assert sum(device["default"] for device in listed) == 1
    chosen = json.loads(tunekit("devices", "--json", PYOPENCL_CTX=listed[-1]["address"]).stdout)
    assert chosen[-1]["default"]
    assert "PYOPENCL_CTX" in tunekit("devices", PYOPENCL_CTX="abacus").stderr


def test_importing_and_asking_for_help_load_nothing_heavy():
    script = "import sys, tunekit.cli.commands; print(*sys.modules); tunekit.tune, tunekit.Problem; print(*sys.modules)"
    cli, api = (
        set(line.split()) for line in subprocess.check_output([sys.executable, "-c", script], text=True).splitlines()
    )
    assert not cli & {"numpy", "pyopencl", "rich", "pydantic"} and not api & {"optuna", "scipy", "pyopencl"}


def test_the_command_line_sets_a_files_tolerance(tmp_path):
    (tmp_path / "k.cl").write_text("kernel void k(global float *o) { o[0] = 100 + OFF; }")
    (tmp_path / "p.toml").write_text(
        'source = "k.cl"\nkernel = "k"\nglobal_size = 1\nlocal_size = 1\nargs = [{ type = "float", shape = 1 }]\n'
        "params = { OFF = [0, 1, 3, 9] }\ntolerance = { rtol = 0, atol = 1.5 }\n"
    )
    run = tunekit("tune", tmp_path / "p.toml", "--mode", "exhaustive", "--json", "--rtol", 0.02)
    assert sorted(trial["status"] for trial in json.loads(run.stdout)["trials"]) == ["ok", "ok", "ok", "wrong"]
    assert "cannot be negative" in tunekit("tune", tmp_path / "p.toml", "--atol=-1").stderr
