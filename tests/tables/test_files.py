"""Which kind a file opens as, and what becomes of files that are foreign, newer, damaged or shared."""

import os
import shutil
import sqlite3
import subprocess
import sys
from contextlib import closing
from pathlib import Path

import pytest
from filelock import FileLock

from tunekit.errors import InputError, TableError, TunekitWarning
from tunekit.records import Config, Status, Winner
from tunekit.tables import borrowed, default_table_path, disk, open_table
from tunekit.testing.tables import sample_subject, sample_trial

FIXTURES = Path(__file__).parents[1] / "fixtures"
SUBJECT = sample_subject()
TRIALS = [sample_trial(extent) for extent in (1, 2, 4)]
stored_kinds = pytest.mark.parametrize("name", ["t.db", "t.jsonl"])


def filled(path: Path) -> Path:
    with open_table(path) as table:
        table.store(SUBJECT, TRIALS)
    return path


@pytest.mark.parametrize(
    ("name", "kind"),
    [("t.DB", "Sqlite"), ("t.sqlite3", "Sqlite"), ("t.JsonL", "JsonLines"), ("t.csv", "Acl"), ("t.txt", "Acl")],
)
def test_the_kind_follows_the_suffix_and_reading_creates_nothing(tmp_path: Path, name: str, kind: str) -> None:
    with open_table(str(tmp_path / "missing" / name)) as table:
        assert (type(table).__name__, table.entries(), table.trials(SUBJECT)) == (f"{kind}Table", [], [])
    assert list(tmp_path.iterdir()) == []


@pytest.mark.parametrize("name", ["results", "results.v2", "t.db3"])
def test_any_other_name_keeps_trials_unless_the_file_is_already_arms(tmp_path: Path, name: str) -> None:
    (path := tmp_path / name).touch()
    assert (
        open_table(filled(path)).trials(SUBJECT)
        == open_table(filled(tmp_path / "new" / name)).trials(SUBJECT)
        == TRIALS
    )
    (path := tmp_path / f"arms {name}").write_text("key;1;2;3\n")
    open_table(path).store(SUBJECT, winner=Winner(TRIALS[0]))
    assert path.read_text() == f"key;1;2;3\n{SUBJECT.label};1;1;1\n"


@pytest.mark.parametrize("name", ["tuning.json", "t.JSONLINES", "t.sqlite2", "t.yaml", "t.jsonl.gz"])
def test_a_name_that_promises_another_format_is_refused(tmp_path: Path, name: str) -> None:
    with pytest.raises(TableError, match=r"use \.db"):
        open_table(tmp_path / name)
    open_table(tmp_path / name, kind="acl").store(SUBJECT, winner=Winner(TRIALS[0]))
    assert len(open_table(tmp_path / name).entries()) == 1


def test_bad_specs(tmp_path: Path) -> None:
    with pytest.raises(TableError, match="is a folder"):
        open_table(tmp_path)
    with pytest.raises(InputError, match="did you mean 'sqlite'"):
        open_table(tmp_path / "t", kind="sqlight")


@stored_kinds
@pytest.mark.parametrize("odd", ["t.csv", "t.json", "swapped.db", "swapped.jsonl"])
def test_a_renamed_table_opens_as_what_it_is(tmp_path: Path, name: str, odd: str) -> None:
    path = filled(tmp_path / name).rename(tmp_path / odd)
    with open_table(path) as table:
        assert table.trials(SUBJECT) == TRIALS
    with pytest.raises(TableError):
        open_table(path, kind="acl")


@pytest.mark.parametrize("name", ["t.db", "t.jsonl", "t.csv"])
@pytest.mark.parametrize("content", [b"x", b"my notes\n" * 200, b'{"a": 1}\n', bytes(range(256))], ids=len)
def test_a_foreign_file_is_refused_and_untouched(tmp_path: Path, name: str, content: bytes) -> None:
    (path := tmp_path / name).write_bytes(content)
    with pytest.raises(TableError, match=name):
        open_table(path)
    assert (path.read_bytes(), list(tmp_path.iterdir())) == (content, [path])


@pytest.mark.parametrize(("ours", "reason"), [(True, "upgrade tunekit"), (False, "not a tunekit table")])
def test_a_newer_or_foreign_database_is_refused_and_untouched(tmp_path: Path, ours: bool, reason: str) -> None:
    path = filled(tmp_path / "t.db") if ours else tmp_path / "t.db"
    with closing(sqlite3.connect(path)) as connection:
        connection.execute("PRAGMA user_version = 3" if ours else "CREATE TABLE theirs (x)")
    before = path.read_bytes()
    with pytest.raises(TableError, match=reason):
        open_table(path)
    assert path.read_bytes() == before


def test_newer_json_lines_are_refused_even_by_an_open_table(tmp_path: Path) -> None:
    table = open_table(path := filled(tmp_path / "t.jsonl"))
    table.entries()
    path.write_bytes(newer := path.read_bytes().replace(b'"version":1', b'"version":22'))
    for attempt in (lambda: open_table(path), lambda: table.store(SUBJECT, TRIALS)):
        with pytest.raises(TableError, match="upgrade tunekit"):
            attempt()
    assert path.read_bytes() == newer


@pytest.mark.filterwarnings("error")
def test_json_lines_cut_anywhere_keep_whole_rows_and_take_more(tmp_path: Path) -> None:
    path = filled(tmp_path / "t.jsonl")
    whole = path.read_bytes()
    ends = [end + shift for end, byte in enumerate(whole) if byte == ord("\n") for shift in (-1, 0, 1)]
    for length in {*range(0, len(whole), 13), *ends}:
        path.write_bytes(whole[:length])
        survivors = TRIALS[: max(whole[: length + 1].count(b"\n") - 2, 0)]
        table = open_table(path)
        assert table.trials(SUBJECT) == survivors
        table.store(SUBJECT, [sample_trial(9)])
        assert path.read_bytes().startswith(whole[:length])
        assert table.trials(SUBJECT) == open_table(path).trials(SUBJECT) == [*survivors, sample_trial(9)]
        assert len(table.entries()) == 1


def test_json_lines_survive_an_editor_and_name_a_damaged_line(tmp_path: Path) -> None:
    path = filled(tmp_path / "t.jsonl")
    text = path.read_text().replace("[2,1]", "[2,").replace('":', '": ').replace("\n", "\r\n\r\n")
    path.write_text(text, "utf-8-sig")
    with pytest.warns(TunekitWarning, match="line 7 is damaged"):
        assert open_table(path).trials(SUBJECT) == [TRIALS[0], TRIALS[2]]


def test_json_lines_deleted_under_an_open_table_start_again(tmp_path: Path) -> None:
    table = open_table(path := filled(tmp_path / "t.jsonl"))
    table.entries()
    path.unlink()
    table.store(SUBJECT, TRIALS[:1])
    assert [open_table(path).trials(entry.subject) for entry in table.entries()] == [TRIALS[:1]]


def test_a_cut_database_is_never_wiped(tmp_path: Path) -> None:
    path = filled(tmp_path / "t.db")
    path.write_bytes(cut := path.read_bytes()[:10_000])
    with pytest.raises(TableError, match=r"\.recover"):
        open_table(path)
    assert path.read_bytes() == cut


def test_a_read_only_database_is_read_and_gains_no_files(tmp_path: Path, monkeypatch: pytest.MonkeyPatch) -> None:
    path = filled(tmp_path / "t.db")
    monkeypatch.setattr(os, "access", lambda *args: False)  # File modes do not bind the superuser.
    with open_table(path) as table:
        assert table.trials(SUBJECT) == TRIALS
        with pytest.raises(TableError, match="read-only"):
            table.store(SUBJECT, TRIALS)
        assert list(tmp_path.iterdir()) == [path]


@pytest.mark.parametrize("name", ["t.db", "t.jsonl", "t.csv"])
def test_an_unwritable_place_is_a_table_error(tmp_path: Path, name: str) -> None:
    (tmp_path / "file").touch()
    with pytest.raises(TableError, match=f"cannot .*{name}"):
        open_table(tmp_path / "file" / name).store(SUBJECT, winner=Winner(TRIALS[0]))


WRITER = """
import sys
from tunekit.records import *
from tunekit.tables import open_table
def subject(name): return Subject(name, "", "", name, "k", DeviceInfo("d"))
number, count = map(int, sys.argv[2:])
print(flush=True)
sys.stdin.readline()
table = open_table(sys.argv[1])
for step in range(1, count + 1):
    trial = Trial(Config({}, (number, step)), Status.ok, (1.0,))
    table.store(subject("id_a"), [trial])
    table.store(subject(f"{number}_{step}"), winner=Winner(trial))
    print(step, flush=True)
"""


def writers(path: Path, processes: int, count: int) -> list[subprocess.Popen[bytes]]:
    """They all start on the missing file at once."""
    command = [sys.executable, "-c", WRITER, str(path)]
    pipe = subprocess.PIPE
    started = [subprocess.Popen([*command, str(i + 1), str(count)], stdin=pipe, stdout=pipe) for i in range(processes)]
    for process in started:
        assert process.stdout and process.stdout.readline()
    for process in started:
        assert process.stdin
        process.stdin.close()
    return started


@pytest.mark.parametrize("name", ["t.db", "t.jsonl", "t.csv", "t"])
def test_eight_processes_lose_nothing(tmp_path: Path, name: str) -> None:
    with open_table(tmp_path / name) as table:
        for process in writers(tmp_path / name, 8, 10):
            with process:
                assert process.wait() == 0
        assert sum(entry.winner is not None for entry in table.entries()) == 80
        assert len(table.trials(SUBJECT)) == (0 if name == "t.csv" else 80)


@stored_kinds
def test_a_killed_writer_loses_nothing_that_it_stored(tmp_path: Path, name: str) -> None:
    with writers(tmp_path / name, 1, 10**6)[0] as process:
        assert process.stdout
        while int(process.stdout.readline()) < 50:
            pass
        process.kill()
    with open_table(tmp_path / name) as table:
        table.store(SUBJECT, [sample_trial(9)])
        found = [trial.config.local_size for trial in table.trials(SUBJECT)]
    assert (found[:50], found[-1]) == ([(1, step) for step in range(1, 51)], (9, 1))


def test_a_look_up_loads_nothing_heavy(tmp_path: Path) -> None:
    script = "import sys, tunekit; tunekit.open_table(sys.argv[1]).entries(launch='x'); print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", script, filled(tmp_path / "t.db")], text=True).split()
    assert not {"numpy", "pydantic", "filelock", "tunekit.tables.acl", "tunekit.tables.jsonl"} & set(loaded)


def test_borrowed_closes_only_what_it_opened(tmp_path: Path) -> None:
    log = tmp_path / "t.db-wal"
    with borrowed(tmp_path / "t.db") as table:
        table.store(SUBJECT)
        with borrowed(table) as same:
            assert same is table
        assert log.exists()
    assert not log.exists()


def test_default_path(monkeypatch: pytest.MonkeyPatch) -> None:
    monkeypatch.setenv("TUNEKIT_TABLE", "mine.jsonl")
    assert default_table_path() == Path("mine.jsonl")
    monkeypatch.delenv("TUNEKIT_TABLE")
    assert default_table_path().parts[-2:] == ("tunekit", "tuning.db")


@pytest.mark.parametrize("name", ["table-v1.db", "table-v1.jsonl"])
def test_format_1_always_opens(tmp_path: Path, name: str) -> None:
    with open_table(shutil.copy(FIXTURES / name, tmp_path)) as table:
        (entry,) = table.entries(launch="launch_a")
        assert entry.winner and entry.winner.baseline
        assert (entry.subject.device.name, entry.winner.baseline.time_ms) == ("Mali-G76", 2.0)
        assert entry.winner.best.config == Config({"TILE": 4, "T": "float4"}, (8, 1))
        assert [trial.status for trial in table.trials(entry.subject)] == [Status.ok, Status.ok, Status.build_failed]


@pytest.mark.skipif(sys.platform == "win32", reason="needs a named pipe")
def test_what_is_no_plain_file_is_refused(tmp_path: Path) -> None:
    os.mkfifo(tmp_path / "pipe")
    with pytest.raises(TableError, match="not a plain file"):
        open_table(tmp_path / "pipe")


@pytest.mark.filterwarnings("error")
def test_json_lines_files_can_be_joined_end_to_end(tmp_path: Path) -> None:
    path = filled(tmp_path / "t.jsonl")
    text = path.read_text()
    path.write_text(text * 2)
    assert open_table(path).trials(SUBJECT) == TRIALS
    path.write_text(text + text.replace('"version":1', '"version":3'))
    with pytest.raises(TableError, match="newer"):
        open_table(path).entries()


def test_a_writer_waits_for_one_that_uses_filelock(tmp_path: Path, monkeypatch: pytest.MonkeyPatch) -> None:
    monkeypatch.setattr(disk, "LOCK_TIMEOUT_S", 0)
    with FileLock(tmp_path / "t.jsonl.lock"), pytest.raises(TableError, match="cannot write"):
        filled(tmp_path / "t.jsonl")
    assert open_table(filled(tmp_path / "t.jsonl")).trials(SUBJECT) == TRIALS
