"""Each runs the command in a process of its own, as signals and streams belong to a process."""

import os
import signal
import subprocess
import sys

import pytest
from tidying import names_once_tidied

import tunekit
from tunekit.plugin import Config, DeviceInfo, Status, Subject, Trial

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="it uses Linux's signals and devices")


def command(*words, before="", **options):
    script = f"{before}\nfrom tunekit.cli import main\nmain()"
    options = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE} | options
    return subprocess.run([sys.executable, "-c", script, *map(str, words)], check=False, **options)


@pytest.fixture
def table(tmp_path):
    subject = Subject("id", "launch", "code", "label", "blur", DeviceInfo("Zoë's GPU"), (64, 32))
    with tunekit.open_table(tmp_path / "t.db") as opened:
        opened.store(subject, [Trial(Config({}, (8, 4)), Status.ok, (1.0,))])
    return tmp_path / "t.db"


def test_a_narrow_output_gets_what_it_lacks_in_ascii(table):
    done = command("table", "show", table, "--problem", "blur", env=os.environ | {"PYTHONIOENCODING": "cp1251"})
    assert (done.returncode, done.stderr) == (0, b"")
    assert b"8x4" in done.stdout and rb"Zo\xeb" in done.stdout


def test_an_output_that_is_full_or_closed(table):
    with open("/dev/full", "w") as full:  # noqa: PTH123
        done = command("table", "show", table, stdout=full)
    assert done.returncode == 1 and done.stderr.splitlines() == [b"tunekit: [Errno 28] No space left on device"]
    reader, writer = os.pipe()
    os.close(reader)
    assert command("table", "show", table, stdout=writer).stderr == b""
    os.close(writer)


@pytest.mark.parametrize("name", ["x" * 300 + ".db", "~no-such-user/t.db"], ids=["long", "home"])
def test_a_bad_path_gets_one_line(name):
    done = command("table", "show", name)
    assert done.returncode == 1 and done.stderr.startswith(b"tunekit: ") and done.stderr.count(b"\n") == 1


@pytest.mark.parametrize(("words", "module"), [(["devices"], "typer"), (["run", "x.py"], "tunekit.cli.run")])
def test_ctrl_c_during_the_imports(words, module):
    before = f"""
import signal, sys
class Interrupter:
    def find_spec(name, *_):
        if name == {module!r}:
            signal.raise_signal(signal.SIGINT)
signal.signal(signal.SIGINT, signal.default_int_handler)
sys.meta_path.insert(0, Interrupter)"""
    done = command(*words, before=before)
    assert (done.returncode, done.stderr) == (130, b"")


def test_a_kill_closes_the_table(table):
    before = """
import signal
from tunekit.tables.sqlite import SqliteTable
store_all = SqliteTable.store_all
SqliteTable.store_all = lambda *given: (store_all(*given), signal.raise_signal(signal.SIGTERM))"""
    done = command("table", "merge", table, "--into", table.with_name("all.db"), before=before)
    assert (done.returncode, done.stderr.strip()) == (128 + signal.SIGTERM, b"")
    assert sorted(path.name for path in table.parent.iterdir()) == ["all.db", "t.db"]


ONE_LAUNCH = """
import numpy as np, pyopencl as cl, pyopencl.array as cla
context = cl.create_some_context(interactive=False)
queue = cl.CommandQueue(context)
program = cl.Program(context, "kernel void add(global int *x) { x[get_global_id(0)] += 1; }").build()
x = cla.to_device(queue, np.arange(64, dtype=np.int32))
program.add(queue, (64,), None, x.data).wait()
"""


def test_a_kill_while_a_run_tunes_leaves_nothing_behind(table, tmp_path_factory):
    (program := tmp_path_factory.mktemp("program") / "app.py").write_text(ONE_LAUNCH)
    before = """
import signal
from tunekit.runtime.programs.session import ProgramSession
ProgramSession.tune = lambda *_: signal.raise_signal(signal.SIGTERM)"""
    done = command("run", "--table", table, program, before=before, env=os.environ | {"TMPDIR": str(table.parent)})
    assert done.returncode == 128 + signal.SIGTERM and b"Traceback" not in done.stderr
    assert [path.name for path in table.parent.iterdir() if path.name.startswith(("t.db", "tunekit-run"))] == ["t.db"]


@pytest.mark.parametrize("ending", [signal.SIGTERM, signal.SIGKILL])
def test_a_running_program_keeps_its_signals_and_its_death_leaves_nothing(table, tmp_path_factory, ending):
    last = f"""
import os, signal, time
assert signal.getsignal(signal.SIGTERM) is signal.SIG_DFL
while os.path.exists({f"{table}-wal"!r}):
    time.sleep(0.05)
assert any(name.startswith("tunekit-run") for name in os.listdir(os.environ["TMPDIR"]))
signal.raise_signal({int(ending)})"""
    (program := tmp_path_factory.mktemp("program") / "app.py").write_text(ONE_LAUNCH + last)
    environment = os.environ | {"TMPDIR": str(table.parent)}
    done = command("run", "--tune-for", 0, "--table", table, program, timeout=100, env=environment)
    assert done.returncode == -ending
    assert names_once_tidied(table.parent, {"t.db"}) == {"t.db"}


def test_a_script_prints_its_results_on_a_narrow_output(tmp_path):
    script = """
import tunekit
problem, table = tunekit.load_problem("transpose", {"width": 64, "height": 64}), "t.db"
result = tunekit.tune(problem, budget=3, table=table)
print(result, result.outcome, *result.advice, tunekit.Config({}, (8, 4)), tunekit.verify(problem, table))"""
    environment = os.environ | {"PYTHONIOENCODING": "ascii"}
    done = subprocess.run([sys.executable, "-c", script], cwd=tmp_path, env=environment, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    assert "x the baseline" in done.stdout and "local=8x4" in done.stdout
