import json
import shutil
from dataclasses import replace
from pathlib import Path

import pytest
from typer.testing import CliRunner

from tunekit.cli.commands import app
from tunekit.errors import TunekitError
from tunekit.records import UNTIMED_MS, Config, Status, Trial, Winner
from tunekit.tables import open_table
from tunekit.testing.tables import sample_subject

FIXTURES = Path(__file__).parents[1] / "fixtures"


@pytest.fixture(autouse=True)
def folder(tmp_path: Path, monkeypatch: pytest.MonkeyPatch) -> None:
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("TUNEKIT_TABLE", "user.db")
    shutil.copy(FIXTURES / "table-v1.jsonl", "t.jsonl")
    shutil.copy(FIXTURES / "acl-wbsm.csv", "arm.csv")


def run(words: str) -> str:
    result = CliRunner().invoke(app, ["table", *words.split()], catch_exceptions=False)
    assert result.exit_code == 0, result.output
    return result.output


def test_show() -> None:
    row = run("show t.jsonl").splitlines()[1]
    assert row.split() == ["id_a", "kernel_a", "Mali-G76", "n=64", "0.5", "4.00×", "local=8×1", "TILE=4", "T=float4"]
    assert "build_failed" in run("show --table t.jsonl --problem kernel_a")
    assert "wbsm=-2" in run("show arm.csv")


def test_show_json() -> None:
    (row,) = json.loads(run("show t.jsonl --json --problem id_ --device mali"))
    assert (row["speedup"], row["best"]["local_size"]) == (4, [8, 1])
    assert [trial["time_ms"] for trial in row["trials"]] == [2, 0.5, None]


def test_show_creates_no_default_table() -> None:
    assert (run("show"), run("show --json"), Path("user.db").exists()) == ("The table is empty.\n", "[]\n", False)


def test_merge_loses_nothing_between_kinds() -> None:
    assert "added 3 trial(s) and 1 winner(s) to user.db" in run("merge t.jsonl")
    run("merge user.db --into back.jsonl")
    assert Path("back.jsonl").read_text() == Path("t.jsonl").read_text()


def test_arms_file_comes_back_from_import_and_export() -> None:
    run("import arm.csv t.jsonl")
    assert "left out 'label_a'" in run("export out.csv")
    assert Path("out.csv").read_text() == Path("arm.csv").read_text()
    assert "3 winner(s)" in run("export out.csv --format c --force")
    assert "tunekit_lookup" in Path("out.csv").read_text()


def test_t4_comes_back_from_export_and_import() -> None:
    run("export out.json --table t.jsonl")
    run("import out.json --into new.jsonl --kernel mine")
    table = open_table("new.jsonl")
    (entry,) = table.entries(kernel="mine")
    assert [trial.time_ms for trial in table.trials(entry.subject)] == [2, 0.5, float("inf")]


@pytest.mark.parametrize(
    ("words", "reason"),
    [
        ("show typo.db", "there is no table typo.db"),
        ("show t.jsonl --problem other", "nothing in the table matches"),
        ("merge t.jsonl typo.db", "there is no table"),
        ("import arm.csv typo.json", "cannot read"),
        ("export t.jsonl --table arm.csv --format c --force", "would destroy it"),
        ("export arm.csv --table arm.csv --force", "would destroy it"),
        ("export arm.csv --table t.jsonl", "--force"),
        ("export out.db --table t.jsonl", "--format"),
        ("export out.csv --table t.jsonl", "not parameters"),
        ("export out.json --table arm.csv", "choose one with --problem"),
        ("export out.h", "no winner"),
    ],
)
def test_a_refusal_changes_nothing(words: str, reason: str) -> None:
    before = {path: path.read_bytes() for path in Path().iterdir()}
    with pytest.raises(TunekitError, match=reason):
        run(words)
    assert {path: path.read_bytes() for path in Path().iterdir()} == before


def test_show_gives_the_gain_in_the_objective_and_no_time_that_nobody_measured() -> None:
    best, baseline = (
        Trial(Config({"T": tile}), Status.ok, (UNTIMED_MS,), scores=(joules,), values=(joules,))
        for tile, joules in ((2, 1.0), (1, 3.0))
    )
    with open_table("energy.jsonl") as table:
        table.store(replace(sample_subject("a"), objective="energy"), [baseline, best], Winner(best, baseline))
    (row,) = json.loads(run("show energy.jsonl --json"))
    assert (row["speedup"], row["best"]["time_ms"], row["best"]["samples_ms"]) == (3, None, [])
    text = run("show energy.jsonl --problem id_a")
    assert "3.00×" in text and "time ms" not in text
