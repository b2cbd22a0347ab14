"""Searches with rewrites, on the real driver. `favour` decides who is fastest."""

import numpy as np
import pyopencl as cl
import pytest
from typer.testing import CliRunner

import tunekit
from tunekit.cli.commands import app
from tunekit.errors import InputError

SUMS = """
#ifndef SCALE
#define SCALE 1
#endif
kernel void k(global const int *a, global int *out, int n) {
    int i = get_global_id(0);
    for (int j = 0; j < n; j++) out[i] += SCALE * a[i + j] / SCALE;
}"""
SIZE, COUNT = 31, 5
A = np.arange(SIZE + COUNT, dtype=np.int32) ** 2
RIGHT = np.convolve(A, np.ones(COUNT, np.int32), "valid")[:SIZE] + 1


def problem(**options):
    return tunekit.Problem(SUMS, "k", [A, np.ones(SIZE, np.int32), np.int32(COUNT)], SIZE, **options)


def test_the_winner_is_the_simplest_and_its_source_runs_by_itself(favour, queue):
    favour("constants")
    result = tunekit.tune(problem(rewrite={"restrict", "constants"}), "rapid")
    assert [(change.name, change.worth) for change in result.changes] == [("constants", pytest.approx(2))]
    assert any("n" in condition and "5" in condition for condition in result.conditions)
    flags = cl.mem_flags.READ_WRITE | cl.mem_flags.COPY_HOST_PTR
    got = np.ones(SIZE, np.int32)
    a, out = (cl.Buffer(queue.context, flags, hostbuf=each) for each in (A, got))
    program, (launch,) = cl.Program(queue.context, result.source).build(list(result.build_options)), result.launches
    cl.Kernel(program, "k")(queue, launch.global_size, launch.local_size, a, out, np.int32(COUNT))
    cl.enqueue_copy(queue, got, out)
    assert got.tolist() == RIGHT.tolist()


def test_rewrites_that_gain_nothing_do_not_win(favour):
    result = tunekit.tune(problem(rewrite={"restrict"}), "rapid")
    assert any(trial.config.rewrites for trial in result.trials)
    assert (result.best.config.rewrites, result.changes) == ({}, [])


def test_they_combine_with_parameters_and_a_second_search_measures_nothing_new(favour, tmp_path):
    favour("restrict")
    given = problem(rewrite={"restrict"}, params={"SCALE": [1, 2]}, local_size=1, expected={1: RIGHT})
    first, second = (tunekit.tune(given, "exhaustive", table=tmp_path / "t.db") for _ in range(2))
    assert len({trial.config for trial in first.trials if trial.ok}) == 4
    assert first.best.config.rewrites == {"restrict": True}
    assert second.best.config == first.best.config and all(trial.reused for trial in second.trials)


def test_a_kernel_with_barriers_keeps_its_groups(favour):
    favour("restrict", "pin", "coarsen_x")
    source = """kernel void k(global const int *a, global int *out) {
        local int t[8];
        t[get_local_id(0)] = a[get_global_id(0)];
        barrier(CLK_LOCAL_MEM_FENCE);
        out[get_global_id(0)] = t[7 - get_local_id(0)];
    }"""
    given = tunekit.Problem(source, "k", [A[:32], np.zeros(32, np.int32)], 32, local_size=8, rewrite=True)
    result = tunekit.tune(given, "rapid")
    assert all(trial.ok for trial in result.trials) and result.best.config.rewrites
    assert [(launch.global_size, launch.local_size) for launch in result.launches] == [((32,), (8,))]


@pytest.mark.parametrize(("check", "wins"), [({}, False), ({"check": tunekit.Tolerance(1e-3, 0)}, True)])
def test_a_last_bit_may_change_only_under_a_tolerance(favour, monkeypatch, check, wins):
    from tunekit.source.rewrites import rewriter

    def nudged(*args, rewrite=rewriter.rewrite):
        found = rewrite(*args)
        return found._replace(text=found.text.replace("3.0f", "3.000001f"))

    monkeypatch.setattr(rewriter, "rewrite", nudged)
    favour("restrict")
    source = (
        "kernel void k(global const float *a, global float *b) { b[get_global_id(0)] = a[get_global_id(0)] * 3.0f; }"
    )
    data = np.linspace(1, 2, 16, dtype=np.float32)
    given = tunekit.Problem(source, "k", [data, 0 * data], 16, local_size=4, rewrite={"restrict"}, **check)
    result = tunekit.tune(given, "exhaustive")
    assert bool(result.best.config.rewrites) == wins
    assert any("bit for bit" in trial.message for trial in result.trials) != wins


def test_a_search_that_its_time_limit_ends_says_so_until_one_has_finished(tmp_path):
    table = tunekit.open_table(tmp_path / "t.db")
    assert tunekit.tune(problem(), "exhaustive", table=table, time_limit_s=1e-6).cut_short
    assert [entry.winner.cut_short for entry in table.entries()] == [True]
    assert not tunekit.tune(problem(), "exhaustive", table=table).cut_short
    assert [entry.winner.cut_short for entry in table.entries()] == [False]


def test_the_command_saves_the_source_and_says_what_changed(favour, tmp_path):
    favour("restrict")
    (tmp_path / "k.cl").write_text(SUMS)
    (tmp_path / "p.toml").write_text(
        'source = "k.cl"\nkernel = "k"\nglobal_size = [31]\nlocal_size = [1]\nrewrite = ["restrict"]\n'
        'args = [{type = "int", shape = [36], fill = "random"},\n'
        '{type = "int", shape = [31]}, {type = "int", value = 5}]'
    )
    words = ["tune", str(tmp_path / "p.toml"), "--save-source", str(tmp_path / "won.cl")]
    assert "restrict (worth 2.00x)" in CliRunner().invoke(app, words, catch_exceptions=False).output
    assert "restrict" in (tmp_path / "won.cl").read_text().partition("void k")[2]


def test_an_output_that_stays_blank_beside_another_does_not_bar_rewrites(favour):
    favour("restrict")
    source = "kernel void k(global float *a, global float *errors) { a[get_global_id(0)] *= 2; *errors = 0; }"
    args = [np.arange(8, dtype=np.float32), np.ones(1, np.float32)]
    assert tunekit.tune(tunekit.Problem(source, "k", args, 8, local_size=4, rewrite={"restrict"})).best.config.rewrites


def test_a_misspelt_rewrite_is_refused():
    with pytest.raises(InputError, match="did you mean 'unroll'"):
        problem(rewrite={"unrol"})
