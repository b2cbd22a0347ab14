"""A process may fork while it has a table open, even while another thread writes."""

import os
import subprocess
import sys
from pathlib import Path

import pytest

from tunekit.tables import open_table

pytestmark = pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")

START = """
import os, signal, sys, threading
from tunekit.records import *
from tunekit.tables import open_table
def store(table, name):
    table.store(Subject(name, "", "", name, "k", DeviceInfo("d")), winner=Winner(Trial(Config(), Status.ok)))
def fork():
    child = os.fork()
    signal.alarm(60)  # A deadlock fails the test, and leaves no process behind.
    return child
table = open_table(sys.argv[1])
"""
ORPHAN = """
store(table, "parent")
if sys.argv[2] == "dropped":
    del table
ended, alive = os.pipe()
if fork():
    table = open_table(sys.argv[1]) if sys.argv[2] == "dropped" else table
    store(table, "parent again")
    table.close()
else:
    os.close(alive)
    os.read(ended, 1)
    store(table if sys.argv[2] == "inherited" else open_table(sys.argv[1]), "child")
    os._exit(0)
"""
BUSY = """
stop, stored = threading.Event(), []
def write():
    while not stop.is_set():
        store(table, name := f"thread {len(stored)}")
        stored.append(name)
thread = threading.Thread(target=write)
thread.start()
for number in range(8):
    if not fork():
        store(table, f"child {number}")
        table.close()
        os._exit(0)
    assert os.wait()[1] == 0
stop.set()
thread.join()
assert set(stored) <= {entry.subject.label for entry in table.entries()}
"""


def labels_after(script: str, path: Path | str, *words: str) -> set[str]:
    """Reading the output to its end waits for the children too."""
    ended = subprocess.run([sys.executable, "-c", START + script, path, *words], capture_output=True, text=True)
    assert (ended.returncode, "Error" in ended.stderr) == (0, False), ended.stderr
    with open_table(path) as table:
        return {entry.subject.label for entry in table.entries()}


@pytest.mark.parametrize(
    ("name", "how"),
    [("t.db", "inherited"), ("t.db", "new"), ("t.db", "dropped"), ("t.jsonl", "inherited"), ("t.csv", "inherited")],
)
def test_a_child_that_outlives_its_parent_loses_nothing(tmp_path: Path, name: str, how: str) -> None:
    assert labels_after(ORPHAN, tmp_path / name, how) == {"parent", "parent again", "child"}


@pytest.mark.parametrize("name", ["t.db", "t.jsonl", "t.csv"])
def test_a_fork_waits_for_another_threads_write(tmp_path: Path, name: str) -> None:
    assert {f"child {number}" for number in range(8)} <= labels_after(BUSY, tmp_path / name)


def test_a_child_can_use_a_table_in_memory() -> None:
    labels_after(BUSY, ":memory:")
