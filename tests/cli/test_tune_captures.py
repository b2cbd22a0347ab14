import json
from dataclasses import replace

import numpy as np
import pyopencl as cl
import pytest
from intercept_cases import DATA, mirror_capture, scale_capture
from typer.testing import CliRunner

import tunekit
from tunekit.campaign.jobs import at_home, jobs_of
from tunekit.cli.commands import app
from tunekit.devices import describe
from tunekit.errors import InputError, TuningError
from tunekit.formats.captures import Usage, note_usage, save_capture
from tunekit.runtime.host_copy import host_copy
from tunekit.source.code import Code
from tunekit.source.facts import signature

BLIND = (
    "kernel void k(global const float *a, global float *b, int n) { int i = get_global_id(0); b[i] = a[i % n] + 1; }"
)
SEEING = BLIND.replace("+ 1", "+ (get_local_id(0) < 1 << 20)")


def tune(*args):
    return CliRunner().invoke(app, ["tune", *map(str, args)], catch_exceptions=False)


def capture(folder, source=BLIND, device_ms=1.0, device="", **keys):
    save_capture(tunekit.Problem(source, "k", [DATA, 0 * DATA, np.int32(64)], 64, **keys), folder)
    note_usage(folder, Usage(10, device_ms, device))
    return folder


def test_the_hottest_goes_first_and_a_bad_capture_costs_only_itself(tmp_path):
    folder = tmp_path / "captures"
    capture(folder / "a", device_ms=1)
    (capture(folder / "b", device_ms=5) / "0-argument.npy").write_text("spoilt")
    capture(folder / "c", device_ms=9)
    mirror_capture(folder / "Replay")
    run = tune(folder, "--budget", 1, "--save-source", tmp_path / "winners")
    lines = run.stderr.splitlines()
    assert [line.split()[1].rpartition("/")[2] for line in lines] == ["c", "b", "a", "Enqueue_1_mirror"]
    assert ["failed" in line for line in lines] == [False, True, False, False] and run.exit_code == 1
    assert sorted(path.name for path in (tmp_path / "winners").iterdir()) == ["Enqueue_1_mirror.cl", "a.cl", "c.cl"]
    assert "offset 16 and local size 16" in (tmp_path / "winners" / "Enqueue_1_mirror.cl").read_text()


def test_rewrites_are_on_unless_the_user_says_otherwise(tmp_path):
    def rewrites(folder, **options):
        return jobs_of(folder, **options)[0].load().rewrites

    plain, named = capture(tmp_path / "plain"), capture(tmp_path / "named", rewrite=["restrict"])
    assert rewrites(plain) == rewrites(plain / "problem.toml") == rewrites(scale_capture(tmp_path)) > {"restrict"}
    assert (rewrites(named), rewrites(named, rewrite=False)) == ({"restrict"}, set())
    (plain / "problem.toml").write_text("rewrite = false\n" + (plain / "problem.toml").read_text())
    assert rewrites(plain) == set()


@pytest.mark.parametrize("local_size", [None, (16,)])
def test_a_kernel_that_sees_its_groups_keeps_its_local_size(tmp_path, local_size):
    def tried(**options):
        (result,) = tunekit.tune_all(tmp_path / "capture", "exhaustive", budget=3, **options).results
        return [trial.config.local_size for trial in result.trials]

    capture(tmp_path / "capture", SEEING, local_size=local_size)
    assert set(tried()) == {local_size}
    freed = tried(any_local_size=True, rewrite=False)
    assert freed[0] == local_size and len(set(freed)) == 3


def test_recorded_outputs_are_compared_within_the_tolerance(tmp_path):
    near = scale_capture(tmp_path / "near", np.nextafter(2 * DATA + 1, np.float32(0)))
    result = json.loads(tune(near, "--budget", 1, "--json", "--save-source", tmp_path / "one.cl").stdout)
    assert result["trials"][0]["status"] == "ok" and "Launch scale" in (tmp_path / "one.cl").read_text()
    with pytest.raises(TuningError, match=r"(?s)were recorded.*has 1.0 at element 0, where 2.0 is.*Remove .*Post"):
        tune(scale_capture(tmp_path / "far", 2 * DATA + 2), "--budget", 1, "--retune")


def test_a_capture_goes_to_its_own_device(tmp_path, device):
    default = describe(device)
    capture(tmp_path / "gone", device="A card that is not here")
    capture(tmp_path / "here", device=default.name)
    assert [job.device for job in at_home(jobs_of(tmp_path))] == [None, None]
    if not (other := next((each for each in tunekit.list_devices() if each.identity != default.identity), None)):
        pytest.skip("there is only one kind of device")
    capture(tmp_path / "here", device=other.identity.upper())
    campaign = tunekit.tune_all(tmp_path, budget=1, rewrite=False)
    assert [result.subject.device for result in campaign.results] == [default, other] and campaign.total == 2
    assert tunekit.tune_all(tmp_path / "here", budget=1, device=default).results[0].subject.device == default


def test_mistakes_are_told_before_any_search(tmp_path):
    with pytest.raises(InputError, match="holds no capture"):
        tune(tmp_path)
    one, _ = capture(tmp_path / "one"), capture(tmp_path / "kernel")
    with pytest.raises(InputError, match="takes a folder for the winners of captures"):
        tune(tmp_path, "--save-source", tmp_path / "winner.cl")
    with pytest.raises(InputError, match=r"kernel\.cl exists and was not written by --save-source"):
        tune(tmp_path, "--save-source", one)


@pytest.mark.parametrize(
    ("source", "local_size", "offset"),
    [(BLIND, None, None), (BLIND, None, (32,)), (SEEING, (16,), None), (SEEING, None, None)],
)
@pytest.mark.filterwarnings("ignore::pyopencl.CompilerWarning")
def test_the_program_finds_the_winner(tmp_path, queue, source, local_size, offset):
    program, table = cl.Program(queue.context, source).build(["-DUNUSED=1"]), tmp_path / "table.db"
    flags = cl.mem_flags.READ_WRITE | cl.mem_flags.COPY_HOST_PTR
    args = [*(cl.Buffer(queue.context, flags, hostbuf=each) for each in (DATA, 0 * DATA)), np.int32(64)]
    launch = tunekit.Problem(source, "k", args, 32, local_size=local_size, global_offset=offset)
    launch = replace(launch, build_options="-DUNUSED=1")
    save_capture(host_copy(launch, queue, signature(Code(source), "k")), tmp_path / "captures" / "k")
    assert tune(tmp_path / "captures", "--table", table, "--budget", 3).exit_code == 0
    with tunekit.Tuner(table, tune_new=False) as tuner:
        tuner.wrap(cl.Kernel(program, "k"), rewrite=True)(queue, (32,), local_size, *args, global_offset=offset).wait()
        assert [answer.origin for answer in tuner.answers] == ["stored"]
    cl.enqueue_copy(queue, output := np.empty_like(DATA), args[1])
    start = offset[0] if offset else 0
    assert output[start : start + 32].tolist() == (DATA[start : start + 32] + 1).tolist()
