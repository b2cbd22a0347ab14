import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import pytest

from tunekit.tables.disk import replace_file, write_lock


@pytest.mark.skipif(sys.platform != "linux", reason="elsewhere a draft needs a name from the start")
def test_a_kill_while_a_file_is_replaced_leaves_only_the_old_one(tmp_path):
    (path := tmp_path / "t.csv").write_text("old")
    script = """
import os, pathlib, sys
from tunekit.tables.disk import replace_file
os.fsync = lambda _: os.kill(os.getpid(), 9)
replace_file(pathlib.Path(sys.argv[1]), "new")"""
    assert subprocess.run([sys.executable, "-c", script, path], check=False).returncode == -9
    assert (list(tmp_path.iterdir()), path.read_text()) == ([path], "old")


def test_the_next_writer_clears_what_a_killed_one_left(tmp_path):
    for name in ("t.csv.lock", ".t.csv.0123abcd.tmp", ".t.csv.mine.tmp", ".t.csv.aaaaaaaa.tmp"):
        (tmp_path / name).touch()
        os.utime(tmp_path / name, None if "aaaa" in name else (0, 0))
    with write_lock(tmp_path / "t.csv"):
        replace_file(tmp_path / "t.csv", "new")
    assert {path.name for path in tmp_path.iterdir()} == {"t.csv", ".t.csv.mine.tmp", ".t.csv.aaaaaaaa.tmp"}


def test_a_lock_that_is_deleted_after_each_use_still_keeps_writers_apart(tmp_path):
    (path := tmp_path / "count").write_text("0")

    def add(_):
        with write_lock(path):
            path.write_text(str(int(path.read_text()) + 1))

    with ThreadPoolExecutor(4) as pool:
        list(pool.map(add, range(200)))
    assert (path.read_text(), list(tmp_path.iterdir())) == ("200", [path])
