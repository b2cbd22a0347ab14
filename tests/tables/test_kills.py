"""A process that is killed outright leaves nothing beside its table, and all that it stored inside."""

import os
import shutil
import signal
import subprocess
import sys

import pytest
from tidying import names_once_tidied

from tunekit.tables import disk, mounts, open_table, sqlite
from tunekit.testing.tables import sample_subject

pytestmark = pytest.mark.skipif(sys.platform == "win32", reason="it has no shell to do the tidying")
START = """
import os, pathlib, sys
from tunekit.records import *
from tunekit.tables import disk, open_table
path = pathlib.Path(sys.argv[1])
def store(name):
    table.store(Subject(name, "", "", name, "k", DeviceInfo("d")), winner=Winner(Trial(Config(), Status.ok)))
def die(*_):
    os.kill(os.getpid(), 9)
table = open_table(path)
"""


def run(script, path):
    return subprocess.run([sys.executable, "-c", START + script, path], capture_output=True, text=True, timeout=60)


def labels_in_copy(path, folder):
    with open_table(shutil.copy(path, folder)) as table:
        return {entry.subject.label for entry in table.entries()}


@pytest.mark.parametrize("name", ["t.db", "t.jsonl", "t.csv", "it's $(odd)\n\\ é.db"])
def test_writers_that_are_killed_together(tmp_path, tmp_path_factory, name):
    script = """
os.fork(), os.fork()
for step in range(10**6):
    store(name := f"{os.getpid()}_{step}")
    os.write(1, f"{name}\\n".encode())"""
    command = [sys.executable, "-c", START + script, tmp_path / name]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True, start_new_session=True) as process:
        stored = {process.stdout.readline().strip() for _ in range(40)}
        os.killpg(process.pid, signal.SIGKILL)
        stored |= set(process.stdout.read().split())
    assert names_once_tidied(tmp_path, {name}) == {name}
    assert stored <= labels_in_copy(tmp_path / name, tmp_path_factory.mktemp("copy"))


def test_a_kill_with_a_lock_held_and_a_draft_named(tmp_path):
    assert run("store('a'); disk.shutil.copymode = die; store('b')", tmp_path / "t.csv").returncode == -9
    assert names_once_tidied(tmp_path, {"t.csv"}) == {"t.csv"}
    assert (tmp_path / "t.csv").read_text() == "a;0;0;0\n"


def test_a_kill_with_a_folder_for_a_lock(tmp_path):
    assert run("with disk.folder_lock(path): die()", tmp_path / "t.db").returncode == -9
    assert names_once_tidied(tmp_path, set()) == set()


def test_a_child_that_lives_on_does_not_hold_the_tidying_up(tmp_path):
    script = "store('a')\nif os.fork(): store('b'); die()\nsys.stdin.read()"
    with subprocess.Popen([sys.executable, "-c", START + script, tmp_path / "t.db"], stdin=subprocess.PIPE) as process:
        assert process.wait() == -9
        assert names_once_tidied(tmp_path, {"t.db"}) == {"t.db"}


@pytest.mark.parametrize("options", ["rw", "nolock"])
def test_an_unfinished_journal_on_a_network_goes(tmp_path, monkeypatch, options):
    monkeypatch.setattr(mounts, "mounts", lambda: [mounts.Mount(str(tmp_path), "nfs", [options])])
    with open_table(path := tmp_path / "t.db") as table:
        table.store(sample_subject())
    (tmp_path / "t.db-journal").write_bytes(bytes(512))
    sqlite._fold_in_journal(path)
    assert list(tmp_path.iterdir()) == [path] and len(open_table(path).entries()) == 1


def test_tidying_spares_a_lock_that_another_writer_holds(tmp_path, monkeypatch):
    with disk.write_lock(tmp_path / "t.csv"):
        monkeypatch.setattr(disk, "LOCK_TIMEOUT_S", 0)
        with pytest.raises(TimeoutError):
            disk._clear_lock(tmp_path / "t.csv.lock")
        assert (tmp_path / "t.csv.lock").exists()


def test_a_program_gains_no_child_and_keeps_the_files_that_it_opens(tmp_path):
    script = """
store("a")
try:
    sys.exit(f"it has a child: {os.waitpid(-1, os.WNOHANG)}")
except ChildProcessError:
    os.closerange(3, 64)
own = [open(path.with_name("own"), "wb") for _ in range(20)]
store("b")"""
    done = run(script, tmp_path / "t.jsonl")
    assert (done.returncode, done.stderr, (tmp_path / "own").read_bytes()) == (0, "", b"")
