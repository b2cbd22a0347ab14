"""JSON Lines tables that a person or another program has rewritten."""

import pytest

import tunekit
from tunekit.errors import TableError
from tunekit.plugin import Config, DeviceInfo, Status, Subject, Trial
from tunekit.records import Winner

SUBJECT = Subject("id", "launch", "code", "label", "blur", DeviceInfo("GPU"), (64,))


@pytest.fixture
def path(tmp_path):
    with tunekit.open_table(tmp_path / "t.jsonl") as table:
        for local, time_ms in ((8, 1.25), (16, 2.5)):
            table.store(SUBJECT, [Trial(Config({}, (local,)), Status.ok, (time_ms,))])
    return tmp_path / "t.jsonl"


@pytest.mark.parametrize("word", ["NaN", "Infinity"])
def test_a_time_that_is_no_number_is_damage(path, word):
    path.write_text(path.read_text().replace("1.25", word))
    with pytest.warns(tunekit.TunekitWarning, match="damaged"), tunekit.open_table(path) as table:
        assert [trial.time_ms for trial in table.trials(SUBJECT)] == [2.5]


def test_a_quoted_version_is_not_taken_for_a_newer_one(path):
    path.write_text(path.read_text().replace("1", '"1"', 1))
    with pytest.raises(TableError, match="without quotes"), tunekit.open_table(path) as table:
        table.entries()


def test_the_latest_sound_winner_counts(tmp_path):
    path, subject = tmp_path / "winners.jsonl", Subject("id", "launch", "code", "label", "k", DeviceInfo("device"))
    with tunekit.open_table(path) as table:
        for width in (1, 2, 4):
            table.store(subject, winner=Winner(Trial(Config({}, (width,)), Status.ok, (1.0,))))
    assert tunekit.open_table(path).entries(launch="launch")[0].winner.best.config.local_size == (4,)
    path.write_text(path.read_text().replace("[4]", "[4"))
    with pytest.warns(tunekit.TunekitWarning, match="line 5 is damaged"):
        assert tunekit.open_table(path).entries(launch="launch")[0].winner.best.config.local_size == (2,)


@pytest.mark.parametrize("given", ['"name":"GPU"', '"kernel":"blur"', '"compute_units":1'])
def test_a_null_in_place_of_a_name_or_a_count_is_damage(path, given):
    path.write_text(path.read_text().replace(given, given.split(":")[0] + ":null"))
    with pytest.warns(tunekit.TunekitWarning, match="line 2 is damaged"):
        assert not tunekit.open_table(path).entries()
