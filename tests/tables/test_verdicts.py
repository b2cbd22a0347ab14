"""A refuted winner stays so through merges, and nothing serves it."""

import itertools
import math
import random
from dataclasses import replace
from pathlib import Path

import pytest

from tunekit.errors import InputError
from tunekit.measure.replay import Recording
from tunekit.records import UNCHECKED, Entry, Status, Trial, Winner
from tunekit.tables import open_table, views
from tunekit.tables.base import Batch, Table
from tunekit.tables.export import export
from tunekit.tables.transfer import contents, merge
from tunekit.tables.verdicts import CHECK, is_refuted, standing
from tunekit.testing.tables import sample_subject, sample_trial

SUBJECT = sample_subject()
FAST, SLOW = sample_trial(8, 1.0), sample_trial(2, 5.0)


def failed(trial: Trial, status: Status = Status.wrong, reference: str = "") -> Trial:
    return Trial(trial.config, status, reference=reference)


def table_of(trials: list[Trial], best: Trial | None) -> Table:
    table = open_table(None)
    table.store(SUBJECT, trials, best and Winner(best))
    return table


def served(table: Table) -> Trial | None:
    winner = standing(table, table.entries()[0]).winner
    return winner and winner.best


@pytest.mark.parametrize("status", Status)
@pytest.mark.parametrize(("won", "tried"), [("a", "a"), ("a", ""), ("", "a"), ("", ""), (UNCHECKED, "a"), ("a", "b")])
def test_a_failure_refutes_a_winner_of_its_reference(status: Status, won: str, tried: str) -> None:
    winner = Winner(replace(FAST, reference=won))
    assert is_refuted(winner, failed(FAST, status, tried)) == (status not in ("ok", "timeout") and tried != "b")
    assert not is_refuted(winner, None)


@pytest.mark.parametrize("overwrite", [False, True])
def test_a_refuted_winner_neither_beats_nor_blocks(overwrite: bool) -> None:
    for order in (1, -1):
        source, target = [table_of([FAST, SLOW], FAST), table_of([failed(FAST), SLOW], SLOW)][::order]
        merge(contents(source), target, replace=overwrite)
        assert (served(target), target.trial(SUBJECT, FAST.config)) == (SLOW, failed(FAST))


def test_a_winner_of_another_reference_is_taken() -> None:
    target, again = table_of([failed(FAST, reference="a")], replace(FAST, reference="a")), replace(FAST, reference="b")
    merge([Batch(SUBJECT, [again])], target, replace=True)
    assert served(target) is None
    merge([Batch(SUBJECT, [again], Winner(again))], target)
    assert served(target) == again


def test_a_subject_that_comes_twice_in_one_merge_stays_refuted() -> None:
    merge([Batch(SUBJECT, [failed(FAST)]), Batch(SUBJECT, [FAST], Winner(FAST))], target := open_table(None))
    assert served(target) is None


def random_table(rng: random.Random, references: list[str]) -> Table:
    statuses = [Status.ok] * 5 + list(Status)
    timed = [replace(sample_trial(extent, rng.random()), reference=rng.choice(references)) for extent in (1, 2, 4)]
    trials = [replace(trial, status=rng.choice(statuses)) for trial in timed if rng.random() < 0.9]
    return table_of(trials, rng.choice([*timed, None]))


@pytest.mark.parametrize("references", [["", "a"], ["", "a", "b"]], ids=len)
def test_random_merges_never_revive_a_winner(references: list[str]) -> None:
    rng, one_reference = random.Random(0), len(references) == 2
    for _ in range(150):
        tables = [random_table(rng, references) for _ in range(3)]
        for _ in range(6):
            source, target = rng.sample(tables, 2)
            before, offered = served(target), served(source)
            failures = [t for side in (source, target) for t in side.trials(SUBJECT) if is_refuted(Winner(t), t)]
            merge(contents(source), target, replace=rng.random() < 0.3)
            unopposed = [t for t in (before, offered) if t and all(t.config != f.config for f in failures)]
            assert served(target) in (before, offered, None)
            assert served(target) or not unopposed
            if one_reference:
                assert served(target) in (unopposed or [None])
                assert all(is_refuted(Winner(f), target.trial(SUBJECT, f.config)) for f in failures)


def test_every_order_of_merges_finds_the_same_failures() -> None:
    rng = random.Random(1)
    for _ in range(50):
        found = set()
        for order in itertools.permutations([random_table(rng, ["", "a"]) for _ in range(3)]):
            target = open_table(None)
            for source in order:
                merge(contents(source), target)
            found.add(frozenset(t.config for t in target.trials(SUBJECT) if is_refuted(Winner(t), t)))
        assert len(found) == 1


def test_arms_file_takes_no_refuted_winner_and_loses_its_own(tmp_path: Path) -> None:
    arm = open_table(path := tmp_path / "t.csv")
    assert "refuted" in merge(contents(table_of([failed(FAST)], FAST)), arm).notes[-1]
    assert not path.exists()
    merge(contents(table_of([FAST], FAST)), arm)
    assert "delete it" in merge(contents(table_of([failed(FAST)], None)), arm).notes[-1]
    merge(contents(table_of([failed(FAST), SLOW], SLOW)), arm)
    assert path.read_text() == "label_a;2;1;1\n"


@pytest.mark.parametrize("name", ["out.csv", "out.h"])
def test_an_export_leaves_a_refuted_winner_out(tmp_path: Path, name: str) -> None:
    table = table_of([failed(FAST)], FAST)
    with pytest.raises(InputError, match="refuted"):
        export(table, table.entries(), tmp_path / name, None)
    table.store(sample_subject("b"), [SLOW], Winner(SLOW))
    written, (note, *_) = export(table, table.entries(), tmp_path / name, None)
    assert (written, "refuted" in note, "label_a" in (tmp_path / name).read_text()) == ("1 winner(s)", True, False)


def test_show_tells_the_states_apart() -> None:
    table, best = table_of([failed(FAST)], FAST), replace(FAST, max_error=2.5e-7)
    table.store(sample_subject("b"), [replace(FAST, strategy=CHECK)])
    table.store(sample_subject("c"), [replace(FAST, strategy=CHECK), SLOW])
    table.store(sample_subject("d"), [best], Winner(best, failed_baseline=failed(SLOW)))
    endings = ["refuted: local=8×1", "checked only", "none yet", "2.5e-07    local=8×1 (baseline: wrong)"]
    assert all(map(str.endswith, views.entries_text(table, table.entries()).splitlines()[1:], endings))
    rows = [views.entry_data(table, entry) for entry in table.entries()]
    assert [row["state"] for row in rows] == ["refuted", "checked only", "unfinished", "tuned"]
    assert (rows[0]["best"], rows[0]["refuted"]["local_size"]) == (None, (8, 1))


def test_checks_leave_a_recording_as_it_was(tmp_path: Path) -> None:
    table, untimed = table_of([SLOW, FAST], FAST), Trial(sample_trial(4).config, Status.ok, strategy=CHECK)
    table.store(sample_subject("b", kernel=SUBJECT.kernel), [replace(FAST, strategy=CHECK)])
    table.store(SUBJECT, [untimed])
    assert list(Recording.load(table, SUBJECT.kernel).trials.values()) == [SLOW, FAST]
    assert export(table, table.entries(), tmp_path / "out.json", None)[0] == "2 trial(s)"


def test_an_endless_error_is_stored_as_valid_json(tmp_path: Path) -> None:
    table, trial = open_table(path := tmp_path / "t.jsonl"), replace(failed(FAST), max_error=math.inf)
    table.store(SUBJECT, [trial])
    assert (table.trials(SUBJECT), table.entries()) == ([trial], [Entry(SUBJECT)])
    assert "Infinity" not in path.read_text()
