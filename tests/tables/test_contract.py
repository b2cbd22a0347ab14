import tempfile
from collections.abc import Callable, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Unpack

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tunekit.records import Config, Entry, Status, Subject, Trial, Winner
from tunekit.tables import open_table
from tunekit.tables.base import Batch, Table, Where
from tunekit.testing.tables import TableContract, sample_subject


class TestMemory(TableContract):
    keeps_verdicts = keeps_objectives = True

    @pytest.fixture
    def reopen(self) -> Callable[[], Table]:
        table = open_table(None)
        return lambda: table


class TestJsonLines(TableContract):
    keeps_verdicts = keeps_objectives = True

    @pytest.fixture
    def reopen(self, tmp_path: Path) -> Callable[[], Table]:
        return lambda: open_table(tmp_path / "new folder é" / "t.jsonl")


class TestSqlite(TableContract):
    keeps_verdicts = keeps_objectives = True

    @pytest.fixture
    def reopen(self, tmp_path: Path) -> Callable[[], Table]:
        return lambda: open_table(tmp_path / "new folder é" / "t?#%20.db")


class TestArm(TableContract):
    @pytest.fixture
    def reopen(self, tmp_path: Path) -> Callable[[], Table]:
        return lambda: open_table(tmp_path / "new folder é" / "t.csv")


class PlainTable(Table):
    """Has only the required methods, and drops the optional fields."""

    def __init__(self) -> None:
        self._memory = open_table(None)

    def store(self, subject: Subject, trials: Sequence[Trial] = (), winner: Winner | None = None) -> None:
        plain = [replace(trial, reference="", max_error=0.0) for trial in trials]
        self._memory.store(subject, plain, winner and replace(winner, failed_baseline=None))

    def trials(self, subject: Subject) -> list[Trial]:
        return self._memory.trials(subject)

    def entries(self, **where: Unpack[Where]) -> list[Entry]:
        return self._memory.entries(**where)


class TestPlainPlugin(TableContract):
    @pytest.fixture
    def reopen(self) -> Callable[[], Table]:
        table = PlainTable()
        return lambda: table


values = st.sampled_from([1, 1.0, True, "1", 0, -0.0]) | st.integers(-(2**62), 2**62) | st.text(max_size=4)
values |= st.floats(allow_nan=False, allow_infinity=False)
configs = st.builds(Config, st.dictionaries(st.sampled_from("AB"), values), st.sampled_from([None, (1,), (1, 1)]))
samples = st.lists(st.floats(0, 1e9), max_size=2).map(tuple)
trials = st.builds(Trial, configs, st.sampled_from(Status), samples, st.text(max_size=5))
subjects = st.builds(sample_subject, st.sampled_from(["a", "b", 'é"']), label=st.sampled_from("xy"))
batches = st.builds(Batch, subjects, st.lists(trials, max_size=4), st.none() | st.builds(Winner, trials))


@pytest.mark.parametrize("name", ["t.db", "t.jsonl"])
@settings(derandomize=True, database=None, deadline=None, max_examples=25)
@given(history=st.lists(batches, max_size=6))
def test_a_stored_kind_agrees_with_memory(name: str, history: list[Batch]) -> None:
    model = open_table(None)
    with tempfile.TemporaryDirectory() as folder, open_table(Path(folder, name)) as first:
        with open_table(Path(folder, name)) as second:
            for turn, batch in enumerate(history):
                model.store(*batch)
                (first, second)[turn % 2].store(*batch)
        assert first.entries() == model.entries()
        assert first.entries(label="x") == model.entries(label="x")
        for entry in model.entries():
            assert repr(first.trials(entry.subject)) == repr(model.trials(entry.subject))
        for subject, stored, _ in history:
            assert [first.trial(subject, t.config) for t in stored] == [model.trial(subject, t.config) for t in stored]
