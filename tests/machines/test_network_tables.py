"""A local folder that the system's list of mounts is made to call a network's."""

import os
import sqlite3
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from pathlib import Path, PureWindowsPath

import pytest

from tunekit.errors import TableError
from tunekit.tables import disk, mounts, sqlite
from tunekit.tables.mounts import Sharing, sharing_of
from tunekit.tables.sqlite import SqliteTable, uri_of
from tunekit.testing.tables import sample_subject

pytestmark = pytest.mark.skipif(sys.platform == "win32", reason="it lists no mounts")
LINUX = """/dev/sda1 / ext4 rw 0 0
auto.home /net/my\\040home autofs rw 0 0
head:/home /net/my\\040home nfs4 rw,local_lock=none 0 0
tmpfs /net/my\\040home/fast tmpfs rw 0 0
mds@tcp:/work /net/work lustre rw,localflock 0 0
"""
BSD = "/dev/disk3s1 on / (apfs, local, journaled)\n//me@nas/home on /net/my home (smbfs, nodev, mounted by me)\n"


@pytest.mark.parametrize(
    ("listed", "path", "sharing"),
    [
        (mounts.read_linux(LINUX), "/net/my home/a/t.db", Sharing.network),
        (mounts.read_linux(LINUX), "/net/my home/fast/t.db", Sharing.local),
        (mounts.read_linux(LINUX), "/net/my homework/t.db", Sharing.local),
        (mounts.read_linux(LINUX), "/net/work/t.db", Sharing.network_without_locks),
        (mounts.read_bsd(BSD), "/net/my home/t.db", Sharing.network),
        (mounts.read_bsd(BSD), "/net/t.db", Sharing.local),
    ],
)
def test_the_nearest_mount_decides(monkeypatch, listed, path, sharing):
    monkeypatch.setattr(mounts, "mounts", lambda: listed)
    assert sharing_of(Path(path)) is sharing


def test_this_machines_mounts_are_read():
    assert "/" in [mount.folder for mount in mounts.mounts()]


@pytest.fixture(params=["rw", "nolock"])
def mount(request, monkeypatch, tmp_path):
    folder = tmp_path / "home"
    folder.mkdir()
    return folder, lambda: monkeypatch.setattr(
        mounts, "mounts", lambda: [mounts.Mount(str(folder), "nfs", [request.param])]
    )


def store(path, name):
    with SqliteTable(path) as table:
        table.store(sample_subject(id=name))
        return {each.name for each in path.parent.iterdir()}


@pytest.mark.parametrize("was_local", [False, True])
def test_writers_share_no_memory_and_lose_nothing(mount, was_local):
    folder, export = mount
    path = folder / "t.db"
    if was_local:
        assert "t.db-shm" in store(path, "old")
    export()
    with ThreadPoolExecutor(4) as pool:
        assert not any("t.db-shm" in seen for seen in pool.map(lambda n: store(path, str(n)), range(8)))
    assert len(SqliteTable.for_reading(path).entries()) == 8 + was_local
    assert [each.name for each in folder.iterdir()] == ["t.db"]


def test_a_reader_waits_for_a_writer_without_a_log(mount, monkeypatch):
    folder, export = mount
    export()
    store(path := folder / "t.db", "first")
    monkeypatch.setattr(sqlite, "LOCK_TIMEOUT_S", 0.01)
    monkeypatch.setattr(disk, "LOCK_TIMEOUT_S", 0.01)
    with SqliteTable(path) as writer, writer._turn("write"):
        writer._open(create=False).execute("BEGIN EXCLUSIVE")
        with pytest.raises(TableError, match="locked"):
            SqliteTable.for_reading(path)


def test_a_lock_that_a_killed_process_left_long_ago_is_taken_over(tmp_path):
    (left := tmp_path / "t.db.lock").mkdir()
    os.utime(left, (0, 0))
    with disk.folder_lock(tmp_path / "t.db"):
        assert left.stat().st_mtime > 0
    assert not left.exists()


def test_anothers_database_is_left_as_it_is(mount):
    folder, export = mount
    with closing(sqlite3.connect(path := folder / "theirs.db")) as connection:
        connection.executescript("PRAGMA journal_mode = WAL; CREATE TABLE theirs (x)")
    before = path.read_bytes()
    export()
    with pytest.raises(TableError, match="not a tunekit table"):
        SqliteTable(path)
    assert path.read_bytes() == before


def test_windows_paths_have_no_host(tmp_path):
    assert uri_of(PureWindowsPath(r"\\nas\home\a b#.db")) == "file:////nas/home/a%20b%23.db"
    assert uri_of(PureWindowsPath(r"C:\Users\t.db")) == "file:///C:/Users/t.db"
    store(Path(f"/{tmp_path}/a b?.db"), "first")  # SQLite reads this URI as it does a UNC path's.
    assert (tmp_path / "a b?.db").exists()
