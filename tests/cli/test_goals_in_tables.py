import json
import shutil
import sqlite3
from contextlib import closing
from dataclasses import replace
from pathlib import Path

import pytest
from campaign_cases import sweep_file
from goal_cases import FASTEST, SOURCE, THRIFTIEST, Meter, problem, tuned, x_of
from typer.testing import CliRunner

import tunekit
from tunekit.cli.commands import app
from tunekit.errors import InputError
from tunekit.records import Winner
from tunekit.rules.learning.lessons import learn
from tunekit.tables.memory import MemoryTable
from tunekit.tables.pruning import superseded
from tunekit.tables.transfer import contents, merge
from tunekit.testing.tables import sample_subject, sample_trial


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch, favour):
    favour(X=FASTEST)
    monkeypatch.chdir(tmp_path)


def run(words):
    return CliRunner().invoke(app, words.split(), catch_exceptions=False)


def winners(table):
    return {e.subject.objective: x_of(e.winner.best) for e in tunekit.open_table(table).entries() if e.winner}


def test_the_command_tunes_a_sweep_for_a_goal(tmp_path):
    path = sweep_file(tmp_path)
    for size in ("", "--size n=32"):
        words = f"tune {path} {size} --table t.db --objective time --objective error --limit time<1e3 --cold-cache"
        assert run(words).exit_code == 0
    found = [(e.subject.objective, bool(e.winner.front)) for e in tunekit.open_table("t.db").entries()]
    assert found == [("time; error; if time<1e3; cold cache", True)] * 4


def test_show_and_export_choose_by_objective():
    tuned("t.jsonl")
    assert "energy     10 mJ (baseline 50)" in run("table show t.jsonl").stdout
    assert [row["objective"] for row in json.loads(run("table show t.jsonl --json").stdout)] == ["time", "energy"]
    trials = run("table show t.jsonl --problem k --objective energy").stdout.split("\n\n")[1].splitlines()
    assert [line.split()[0] for line in trials] == ["value", "10", "40", "50"]
    for options, x in (("", FASTEST), ("--objective energy", THRIFTIEST)):
        assert "1 winner(s)" in run(f"table export t.h --table t.jsonl --force {options}").stdout
        assert [f"#define X {each}" in Path("t.h").read_text() for each in range(4)] == [n == x for n in range(4)]
    with pytest.raises(InputError, match="it has winners for 'time' and 'energy'"):
        run("table export cold.h --table t.jsonl --cold-cache")


def test_diff_and_prune_keep_goals_apart():
    tuned("old.db", ["time"]), tuned("new.db", ["energy"])
    assert [row["kind"] for row in json.loads(run("table diff old.db new.db --json").stdout)] == ["added", "removed"]
    edited = SOURCE.replace("+= 1", "+= 2")
    table = tuned(tunekit.open_table("old.db"), ["energy"], source=edited)
    assert superseded(table) == []
    assert [each.entry.subject.objective for each in superseded(tuned(table, ["time"], source=edited))] == [""]


def test_a_merge_keeps_the_better_winner_by_its_own_objective():
    tuned("t.db", ["energy"], Meter((50, 40, 45, 1)))
    merge(contents(tuned(MemoryTable())), tunekit.open_table("t.db"))
    assert winners("t.db") == {"": FASTEST, "energy": THRIFTIEST}


class Forgetful(MemoryTable):
    def store(self, subject, trials=(), winner=None):
        super().store(replace(subject, objective=""), trials, winner)


@pytest.mark.parametrize("target", [Forgetful, lambda: tunekit.open_table("arm.csv")])
def test_a_table_without_objectives_gets_only_the_winners_for_time(target):
    source, target = MemoryTable(), target()
    source.store(sample_subject(), winner=Winner(sample_trial(2)))
    source.store(sample_subject(id="other", objective="energy"), winner=Winner(sample_trial(4)))
    assert "for 'energy'" in merge(contents(source), target).notes[-1]
    assert [e.winner.best.config.local_size[0] for e in target.entries() if e.winner] == [2]


def test_a_campaign_and_its_rules_follow_the_objective():
    table, sizes = MemoryTable(), [{"n": n} for n in (32, 64, 128)]
    assert not tunekit.tune_all(problem, sizes=sizes, table=table, objective="energy", observers=[Meter()]).failures
    with pytest.raises(InputError, match="trials for 'time'"):
        learn(table)
    tunekit.tune_all(problem, sizes=sizes, table=table)
    for goal, x in ((None, FASTEST), ("energy", THRIFTIEST)):
        (lesson,) = learn(table, objective=goal)
        assert {config.params["X"] for config, _ in lesson.rule.answers(lesson.subject)} == {x}


@pytest.mark.parametrize("name", ["table-v1.jsonl", "table-v1.db"])
def test_a_format_1_table_rises_only_when_it_gets_another_objective(name):
    def version():
        if name.endswith(".db"):
            with closing(sqlite3.connect(name)) as connection:
                return connection.execute("PRAGMA user_version").fetchone()[0]
        return max(json.loads(line).get("version", 0) for line in Path(name).read_text().splitlines())

    with tunekit.open_table(shutil.copy(Path(__file__).parents[1] / "fixtures" / name, name)) as table:
        before = list(contents(table))
        assert any(batch.winner for batch in before) and not any(batch.subject.objective for batch in before)
        table.store(sample_subject("x"), winner=Winner(sample_trial(2)))
        assert version() == 1
        table.store(sample_subject("y", objective="energy"))
        assert version() == 2
    assert list(contents(tunekit.open_table(name)))[:-2] == before
