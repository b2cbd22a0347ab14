import json
import os
import subprocess
import sys

import pytest
from typer.testing import CliRunner

from tunekit.cli.commands import app
from tunekit.errors import InputError

PROGRAM = '''
import sys
import numpy as np, pyopencl as cl, pyopencl.array as cla

context = cl.create_some_context(interactive=False)
queue = cl.CommandQueue(context)
program = cl.Program(context, """
kernel void called(global int *x, int step) { x[get_global_id(0)] += step; }
kernel void enqueued(global int *x, int step) { x[get_global_id(0)] *= step; }
kernel void talks(global int *x) { if (get_global_id(0) == 0) printf("hello\\\\n"); }
""").build()
x = cla.to_device(queue, np.arange(8, dtype=np.int32))
for step in (1, 2):
    program.called(queue, (8,), None, x.data, np.int32(step))
kernel = cl.Kernel(program, "enqueued")
kernel.set_scalar_arg_dtypes([None, np.int32])
kernel.set_args(x.data, 1)
kernel.set_arg(1, np.int32(2))
cl.enqueue_nd_range_kernel(queue, kernel, (8,), None)
kernel(queue, (8,), (2,), x.data, 1)
program.talks(queue, (8,), None, x.data).wait()
print(x.get().tolist(), sys.argv[1:], __name__)
sys.exit(3)
'''


@pytest.fixture
def run(tmp_path, device):
    def command(*args):
        environment = os.environ | {"PYOPENCL_CTX": device.platform.name, "PYTHONWARNINGS": "ignore"}
        words = [sys.executable, "-m", "tunekit", "run", *args]
        return subprocess.run(words, cwd=tmp_path, env=environment, capture_output=True, text=True, timeout=120)

    return command


def test_a_program_keeps_its_output_and_status_and_is_tuned_once(run, tmp_path):
    (tmp_path / "app.py").write_text(PROGRAM)
    first = run("--enable-tuner=true", "--tuner-mode=RAPID", "--budget", "2", "--tuner-file=t.csv", "app.py", "--help")
    second = run("--tuning-level", "0", "--tuning-path", "t.csv", "-m", "app", "--help")
    for done in (first, second):
        assert done.returncode == 3, done.stderr
        assert sorted(done.stdout.splitlines()) == [f"{list(range(6, 22, 2))} ['--help'] __main__", "hello"]
    assert "tuned 2 of 4 distinct launches" in first.stderr
    assert "printf" in first.stderr
    assert "its own local size" in first.stderr
    assert "tuned nothing; 2 of 4" in second.stderr


@pytest.mark.parametrize(("option", "kind"), [("--table", "Sqlite"), ("--tuner-file", "Acl"), ("--tuning-path", "Acl")])
def test_only_arms_options_make_arms_file_under_any_name(run, option, kind):
    script = "import tunekit; print(type(tunekit.open_table('tuned')).__name__)"
    assert run(option, "tuned", sys.executable, "-c", script).stdout == f"{kind}Table\n"


def test_an_exception_shows_the_programs_own_traceback(run, tmp_path):
    (tmp_path / "app.py").write_text("raise EOFError('mine')")
    done = run("app.py")
    assert done.returncode == 1
    assert done.stderr.count('File "') == 1
    assert "EOFError: mine" in done.stderr
    assert "no launch" in done.stderr


def test_a_table_in_memory_leaves_no_file(run, tmp_path):
    (tmp_path / "app.py").write_text(PROGRAM)
    assert "tuned 2 of 4" in run("--enable-tuner", "--budget", "2", "--table", ":memory:", "app.py").stderr
    assert [path.name for path in tmp_path.iterdir()] == ["app.py"]


def test_ctrl_c_in_a_search_shows_only_the_programs_frames(run, tmp_path):
    interrupt = "import signal, tunekit.search.race as r\nr.Race.run = lambda *_: signal.raise_signal(signal.SIGINT)\n"
    (tmp_path / "app.py").write_text(interrupt + PROGRAM)
    done = run("--enable-tuner", "--budget", "2", "app.py")
    assert done.returncode == 130
    assert done.stderr.count('File "') == 1 and "program.called(" in done.stderr


def test_a_missing_module_gets_one_line(run):
    done = run("-m", "no_such_module")
    assert (done.returncode, done.stderr) == (1, "tunekit: cannot run no_such_module: No module named no_such_module\n")


@pytest.mark.parametrize(
    ("args", "message"),
    [
        (["missing.py"], "no script"),
        (["--tuning-level", "0", "--enable-tuner", __file__], "contradicts"),
        (["--enable-tuner=false", "--table", "missing.db", __file__], "no table"),
        (["--mode", "rappid", __file__], "did you mean 'rapid'"),
    ],
)
def test_bad_options(args, message):
    with pytest.raises(InputError, match=message):
        CliRunner().invoke(app, ["run", *args], catch_exceptions=False)


def test_a_file_beside_the_script_is_not_taken_for_a_library(run, tmp_path):
    (tmp_path / "statistics.py").write_text("raise SystemExit('the wrong file ran')")
    (tmp_path / "app.py").write_text(PROGRAM.replace("sys.exit(3)", ""))
    done = run("--tune-for", "60", "--budget", "2", "--only", "called", "--no-rewrite", "app.py")
    assert done.returncode == 0 and "the wrong file" not in done.stderr


def test_an_installed_command_is_profiled_by_name_as_json_and_html(tmp_path, device):
    (command := tmp_path / "app").write_text(f"#!{sys.executable}\n{PROGRAM}")
    command.chmod(0o755)
    path = os.pathsep.join([str(tmp_path), os.environ["PATH"]])
    environment = os.environ | {"PYOPENCL_CTX": device.platform.name, "PATH": path}
    words = [sys.executable, "-m", "tunekit", "profile", "--json", "--html", tmp_path / "p.html", "app", "--help"]
    done = subprocess.run(words, env=environment, capture_output=True, text=True, timeout=120)
    assert done.returncode == 3 and "['--help']" in done.stderr
    launches = {kernel["kernel"]: kernel["launches"] for kernel in json.loads(done.stdout)["kernels"]}
    assert launches == {"called": 2, "enqueued": 2, "talks": 1}
    assert "printf cannot be checked" in (tmp_path / "p.html").read_text()


@pytest.mark.parametrize("name", [["app.py"], ["-m", "app"]])
def test_a_script_is_the_main_module_to_its_very_end(run, tmp_path, name):
    (tmp_path / "app.py").write_text(
        "import atexit, os, pickle\nclass State: pass\nlog = open('log', 'w')\nos.chdir('/')\n"
        "atexit.register(lambda: log.write(f'{bool(pickle.dumps(State()))} {os.path.exists(__file__)}'))"
    )
    assert run(*name).returncode == 0 and (tmp_path / "log").read_text() == "True True"


def test_a_program_that_exits_at_once_still_gets_its_summary(run, tmp_path):
    (tmp_path / "app.py").write_text(PROGRAM.replace("sys.exit", "import os; os._exit"))
    done = run("app.py")
    assert done.returncode == 3 and "0 of 4 distinct launches" in done.stderr


def test_all_that_follows_the_programs_name_is_its_own(run, tmp_path):
    (tmp_path / "app.py").write_text("import sys; print(sys.argv[1:])")
    own = ["--table", "-m", "--", "--enable-tuner=TRUE", "-hx", "--t", ""]
    assert run("--enable-tuner=false", "--", "app.py", *own).stdout == run("app.py", *own).stdout == f"{own}\n"
