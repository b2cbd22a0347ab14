import gzip
from dataclasses import replace

import pytest
from landscapes import recording
from t4_files import write_t4

import tunekit
from tunekit.measure.blocking import run_inline
from tunekit.measure.replay import ParallelReplayMeasurer, Recording
from tunekit.plugin import Config, Status, Trial
from tunekit.search.loop import search

SMALL = recording(lambda A: 10 / A, {"A": (1, 2, 4, 5)})
TRIALS = list(SMALL.trials.values())


@pytest.mark.parametrize("zipped", [False, True])
@pytest.mark.parametrize("name", ["t4.json", "table.db", "table.jsonl"])
def test_replays_each_kind_of_file_and_leaves_it_alone(tmp_path, name, zipped):
    path = tmp_path / name
    if name == "t4.json":
        write_t4(SMALL.subject, TRIALS, path)
    else:
        with tunekit.open_table(path) as table:
            table.store(SMALL.subject, TRIALS)
    if zipped:
        content, path = gzip.compress(path.read_bytes()), tmp_path / f"{name}.gz"
        path.write_bytes(content)
    before = path.read_bytes()
    result = tunekit.replay(path, "exhaustive")
    assert (result.best.config.params, result.speedup, len(result.trials)) == ({"A": 5}, 5, 4)
    assert path.read_bytes() == before


def test_noise_comes_from_the_recorded_samples_and_repeats_from_a_seed():
    samples = tuple(1 + index / 100 for index in range(32))
    noisy = Recording(SMALL.subject, [Trial(Config({"A": a}), Status.ok, samples) for a in range(5)])
    first, again, other = (
        [sample for trial in tunekit.replay(noisy, "exhaustive", seed=seed).trials for sample in trial.samples_ms]
        for seed in (0, 0, 1)
    )
    assert first == again != other
    assert set(first) < set(samples)


def test_keeps_the_asked_number_pending():
    class Watcher(tunekit.Strategy):
        most = 0

        def ask(self, count):
            taken = int(self.search.taken.sum())
            self.most = max(self.most, taken + count - int((self.search.time_ms > 0).sum()))
            return range(taken, taken + count)

    watcher = Watcher()
    assert len(tunekit.replay(recording(), watcher, budget=30, pending=7).trials) == 30
    assert watcher.most == 7


def test_simulated_builders_finish_out_of_order_and_keep_the_clock():
    class InOrder(tunekit.Strategy):
        def ask(self, count):
            return (~self.search.taken).nonzero()[0][:count]

    source = recording(lambda A: A, {"A": (1, 9, 2, 3, 4)}, cost_s=lambda A: A)
    measurer = ParallelReplayMeasurer(source, builders=2)
    trials = run_inline(search(measurer, InOrder())).trials
    assert [trial.config.params["A"] for trial in trials] == [1, 2, 3, 9, 4]
    assert measurer.clock() == 10


def test_a_table_of_several_problems_needs_a_choice():
    table, other = tunekit.open_table(None), recording(lambda A: A, {"A": (1, 2)}, device="another")
    table.store(SMALL.subject, TRIALS)
    table.store(other.subject, list(other.trials.values()))
    with pytest.raises(tunekit.TunekitError, match="holds 2 problems"):
        tunekit.replay(table)
    assert tunekit.replay(table, device="another").space_size == 2
    assert tunekit.replay(table, problem=SMALL.subject.id).space_size == 4


def test_bad_input(tmp_path):
    with pytest.raises(tunekit.TunekitError, match="no such file"):
        tunekit.replay(tmp_path / "missing.db")
    with pytest.raises(tunekit.TunekitError, match="pending"):
        tunekit.replay(SMALL, pending=0)
    with pytest.raises(tunekit.TunekitError, match="no working configuration"):
        Recording(SMALL.subject, [replace(trial, status=Status.wrong) for trial in TRIALS])
