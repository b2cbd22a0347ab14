"""A table that was made elsewhere: it is only read, its winners outlast small changes, and a miss says why."""

import os
import subprocess
import sys
from dataclasses import replace

import numpy as np
import pyopencl.array as cla
import pytest
from shipping_cases import COMMENTED, EDITED, SOURCE, favour_local_size, moved, scaling, with_winner

import tunekit
from tunekit.runtime.trials import Trials
from tunekit.tables.transfer import contents, merge

WRONG_AT_TWO = SOURCE.replace("2 *", "(PER == 2 ? 3 : 2) *")


@pytest.fixture
def tuned(favour):
    def table_for(*problems):
        table = tunekit.open_table(None)
        for problem in problems:
            tunekit.tune(problem, "exhaustive", table=table)
        return table

    favour("restrict", PER=4)
    return table_for


@pytest.fixture
def trials(monkeypatch):
    """What the tuners have asked the worker for."""
    asked = []
    for name in ("check", "tune"):
        real = getattr(Trials, name)
        monkeypatch.setattr(Trials, name, lambda *args, name=name, real=real: (asked.append(name), real(*args))[1])
    return asked


@pytest.fixture
def answer(queue):
    """Launches a problem through a new tuner, and checks its output."""

    def launched(tables, problem, **options):
        with tunekit.Tuner(tables, "exhaustive", **options) as tuner:
            y, x = (cla.to_device(queue, each) for each in problem.args)
            launch = tuner.prepare(queue, replace(problem, args=[y, x]))
            launch(queue, y, x)
            assert np.array_equal(y.get(), 2 * problem.args[1])
            return launch.answer

    return launched


def files_in(folder):
    return {
        path.name: (path.read_bytes(), path.stat().st_mtime_ns) for path in folder.iterdir()
    }, folder.stat().st_mtime_ns


@pytest.mark.parametrize("name", ["shipped.db", "shipped.jsonl"])
def test_only_the_first_table_is_written(tmp_path, tuned, answer, name):
    (package := tmp_path / "package").mkdir()
    with tunekit.open_table(package / name) as shipped:
        merge(contents(tuned(scaling())), shipped)
    before, tables = files_in(package), [tmp_path / "mine.db", package / name]
    assert answer(tables, scaling()).origin == "stored"
    assert answer(tables, scaling(n=512)).origin == "tuned"
    assert answer(tables, scaling(COMMENTED)).origin == "stored"
    assert answer(tables[:1], scaling(n=512)).origin == "stored"
    assert files_in(package) == before


def test_none_stands_for_the_per_user_table(tuned, answer):
    assert answer([None, tuned(scaling())], scaling(n=512)).origin == "tuned"
    assert answer(os.environ["TUNEKIT_TABLE"], scaling(n=512)).origin == "stored"


@pytest.mark.parametrize(
    ("change", "source", "other"), [("comments", COMMENTED, {}), ("driver", SOURCE, {"driver": "0.1"})]
)
@pytest.mark.parametrize("declared", [False, True])
def test_a_winner_survives_after_one_check(tuned, answer, trials, change, source, other, declared):
    table = tuned(scaling(right_at_every_size=declared))
    tables = [tunekit.open_table(None), moved(table, **other) if other else table]
    for _ in range(2):
        found = answer(tables, scaling(source, right_at_every_size=declared))
        assert (found.origin, found.config.params, found.changes, trials) == (
            "stored",
            {"PER": 4},
            (change,),
            ["check"],
        )
        assert change in found.why


def test_a_rewritten_winner_survives_too(tuned, answer, trials):
    table = moved(tuned(scaling(rewrite={"restrict"})), driver="0.1")
    found = answer(table, scaling(COMMENTED, rewrite={"restrict"}))
    assert (found.origin, found.config.rewrites, trials) == ("stored", {"restrict": True}, ["check"])


def test_a_winner_of_release_0_1_survives_a_driver_update(tuned, answer):
    old = tunekit.open_table(None)
    for subject, kept, winner in contents(moved(tuned(scaling()), driver="0.1")):
        old.store(subject, kept, replace(winner, recipe=None))
    assert answer(old, scaling()).origin == "stored"
    assert "the source, a build option or a parameter" in answer(old, scaling(EDITED), tune_new=False).why


@pytest.mark.parametrize("other", [{"driver": "0.1"}, {"name": "Another CPU"}])
@pytest.mark.parametrize("declared", [False, True])
def test_a_winner_that_is_wrong_here_never_runs(tuned, answer, trials, other, declared):
    problem = scaling(WRONG_AT_TWO, params={"PER": [1, 2, 4]}, right_at_every_size=declared)
    table = moved(with_winner(tuned(problem), PER=2), **other)
    for _ in range(2):
        assert answer(table, problem, tune_new=False).origin == "driver"
    assert trials == ["check"]
    assert answer(table, problem).config.params == {"PER": 4}


def test_a_similar_device_lends_its_winner_where_nothing_is_tuned(tuned, answer, trials):
    table = tuned(scaling())
    found = answer(moved(table, name="Another CPU"), scaling(), tune_new=False)
    assert (found.origin, found.config.params, trials) == ("similar", {"PER": 4}, ["check"])
    assert "on Another CPU" in found.why and not found.measured
    assert answer(moved(table, name="Another CPU"), scaling(n=512), tune_new=False).origin == "similar"
    assert answer(moved(table, driver="0.1"), scaling(n=512), tune_new=False).origin == "nearest"
    assert answer(moved(table, name="Another CPU"), scaling()).origin == "tuned"


def test_a_wrapped_kernel_keeps_its_local_size_through_a_driver_update(queue, build, upload, monkeypatch, launched):
    source, table = "kernel void k(global float *x) { x[get_global_id(0)] += 1; }", tunekit.open_table(None)
    favour_local_size(monkeypatch, (4,))
    tunekit.tune(tunekit.Problem(source, "k", [np.ones(8, np.float32)], 8), "exhaustive", table=table)
    kernel = tunekit.Tuner(moved(table, driver="0.1")).wrap(build(f"/* New. */ {source}"))
    kernel(queue, (8,), None, upload(np.ones(8))).wait()
    assert (kernel.answer((8,)).changes, launched[-1]) == (("comments", "driver"), (4,))


def test_a_miss_says_what_has_changed(tuned, answer):
    table = tuned(scaling())
    misses = [
        (table, scaling(EDITED), ("source",), "the source has changed"),
        (table, scaling(build_options="-DX=1"), ("options",), "the build options are '-DX=1', not ''"),
        (table, scaling(n=512), ("size",), "the size is n=512, not n=256"),
        (table, scaling(local_size=16), ("size",), "or a range, has changed"),
        (table, scaling(params={"PER": [1, 2]}), (), "its winner, local=8 PER=4, is no longer legal"),
        (moved(table, name="Mali-G76", kind="gpu"), scaling(), ("device",), ", not Mali-G76"),
        (moved(table, driver="0.1"), scaling(EDITED), ("driver", "source"), ", not 0.1 and the source has changed"),
    ]
    for held, problem, changes, words in misses:
        found = answer([":memory:", held], problem, tune_new=False)
        assert (found.changes, words in found.why, found.origin != "stored") == (changes, True, True), found.why
    assert "the source has changed" in answer(table, scaling(EDITED)).why
    assert answer(table, scaling(EDITED)).why == "found in the table"


PROGRAM = """
import sys
import numpy as np, pyopencl as cl, tunekit
from tunekit.devices import select
context = cl.Context([select()])
queue = cl.CommandQueue(context)
program = cl.Program(context, "kernel void k(global float *x) { x[get_global_id(0)] += 1; }").build()
x = cl.Buffer(context, cl.mem_flags.COPY_HOST_PTR, hostbuf=np.ones(8, np.float32))
"""
LOOK_UP = """
for options in ({"tune_new": False}, {}, {"strategy": "bayesian"}):
    kernel = tunekit.Tuner([":memory:", sys.argv[1]], **options).wrap(cl.Kernel(program, "k"))
    kernel(queue, (8,), None, x).wait()
    assert kernel.answer((8,)).origin == "stored", kernel.answer((8,))
assert not {"tunekit.runtime.relatives", "tunekit.problem.makeup"} & set(sys.modules), "only a miss needs these"
kernel = tunekit.Tuner(sys.argv[1], tune_new=False).wrap(cl.Kernel(program, "k"))
kernel(queue, (4,), None, x).wait()
assert kernel.answer((4,)).changes == ("size",)
loaded = {name.partition(".")[0] for name in sys.modules} | set(sys.modules)
print(sorted(loaded & {"optuna", "typer", "click", "rich", "pydantic", "matplotlib", "distributed", "tunekit.cli"}))
"""


@pytest.fixture
def shipped(tmp_path, monkeypatch):
    source = "kernel void k(global float *x) { x[get_global_id(0)] += 1; }"
    favour_local_size(monkeypatch, (4,))
    tunekit.tune(tunekit.Problem(source, "k", [np.ones(8, np.float32)], 8), "exhaustive", table=tmp_path / "shipped.db")
    return tmp_path / "shipped.db"


def python(*words):
    done = subprocess.run([sys.executable, *map(str, words)], capture_output=True, text=True, timeout=120)
    assert done.returncode == 0, done.stderr
    return done


def test_looking_answers_up_imports_no_library_of_the_search_or_the_command_line(shipped):
    assert python("-c", PROGRAM + LOOK_UP, shipped).stdout == "[]\n"


def test_run_reads_every_table_that_it_is_given(tmp_path, shipped):
    own_tuner = "print([each.path.name for each in tunekit.Tuner().table.tables])"
    (script := tmp_path / "program.py").write_text(f"{PROGRAM}program.k(queue, (8,), None, x).wait()\n{own_tuner}")
    before, tables = shipped.read_bytes(), ["--table", tmp_path / "mine.db", "--table", shipped]
    done = python("-m", "tunekit", "run", "--no-enable-tuner", *tables, script)
    assert "1 of 1 distinct launches were in" in done.stderr and "local=4" in done.stderr
    assert (done.stdout, shipped.read_bytes()) == ("['mine.db', 'shipped.db']\n", before)


def test_a_block_reads_every_table_too(tmp_path, shipped, queue, build, upload):
    kernel = build("kernel void k(global float *x) { x[get_global_id(0)] += 1; }")
    with tunekit.run([tmp_path / "mine.db", shipped], tune_for=0, quiet=True) as report:
        kernel(queue, (8,), None, upload(np.ones(8))).wait()
    assert "local=4" in report.text and "TUNEKIT_READ_TABLES" not in os.environ


def test_a_programs_winner_survives_an_edit_to_comments_and_is_not_tuned_again(
    tmp_path, queue, build, upload, download, favour
):
    source = "kernel void k(global float *y, global float *x, int n) { int i = get_global_id(0); y[i] = n * x[i]; }"
    x, y = upload(np.arange(64) + 0.3), upload(np.zeros(64))
    favour("restrict")

    def run(text):
        kernel = build(text)
        with tunekit.run(tmp_path / "t.db", strategy="rapid", budget=8, quiet=True) as report:
            for _ in range(3):
                kernel(queue, (64,), (8,), y, x, np.int32(2)).wait()
        assert np.array_equal(download(y), 2 * download(x))
        return report.profile.launches[0][1]

    assert run(source).tuned_now
    again = run(f"// Scales.\n{source}")
    assert not again.tuned_now and "+restrict" in again.answer
    assert run(source.replace("n * x", "n *1* x")).tuned_now
