import numpy as np
import pytest
from simulated import Simulated, noisy

import tunekit

TIMES = np.linspace(2, 1, 50)


@pytest.mark.parametrize("strategy", ["exhaustive", "random", "normal", "rapid", "bayesian"])
def test_a_budget_counts_distinct_configurations(strategy):
    result = Simulated(TIMES).tune(strategy, budget=40)
    assert len({trial.config for trial in result.trials}) == len(result.trials) == 40
    assert result.trials[0].config == result.baseline.config


@pytest.mark.parametrize(
    ("option", "said"),
    [
        ({"budget": 0}, "budget"),
        ({"budget": -3}, "budget"),
        ({"budget": 2.5}, "budget"),
        ({"time_limit_s": 0}, "time limit"),
        ({"seed": -1}, "seed"),
        ({"progress": True}, "must be a function"),
        ({"budgit": 3}, "did you mean 'budget'"),
        ({"strategy": "nromal"}, "did you mean 'normal'"),
        ({"strategy": 3}, "instance of tunekit.Strategy"),
    ],
)
def test_bad_options_are_refused(option, said):
    with pytest.raises(tunekit.TunekitError, match=said):
        Simulated(TIMES).tune(**option)


def test_a_time_limit_stops_proposals_but_still_gives_a_result():
    assert len(Simulated(TIMES).tune(time_limit_s=1e-9).trials) == 1


def test_an_unseeded_search_resumes_and_has_no_winner_until_it_ends():
    def interrupt(progress):
        if progress.done >= 17:
            raise RuntimeError("stop")

    table = tunekit.open_table(None)
    with pytest.raises(RuntimeError, match="stop"):
        Simulated(TIMES).tune("random", budget=30, table=table, progress=interrupt)
    assert table.entries()[0].winner is None
    kept = len(table.trials(table.entries()[0].subject))
    result = Simulated(TIMES).tune("random", budget=30, table=table)
    assert 17 <= kept < 30 and [trial.reused for trial in result.trials] == [True] * kept + [False] * (30 - kept)
    assert table.entries()[0].winner.best.config == result.best.config


def test_a_finished_search_launches_only_its_winner_and_baseline_and_added_candidates_reuse_it():
    table = tunekit.open_table(None)
    first = Simulated(TIMES[:20]).tune(table=table)
    again = Simulated(TIMES[:20])
    assert again.tune(table=table).best.config == first.best.config
    assert again.launches == {0: 3, 19: 3}
    wider = Simulated(TIMES).tune(table=table)
    assert sum(trial.reused for trial in wider.trials) == 20
    assert wider.best.config.params == {"X": 49}


@pytest.mark.parametrize(
    ("now", "winner"),
    [(TIMES[::-1], 0), (np.r_[TIMES[:-1], 9], 48), (3 * TIMES, 49)],
    ids=["the order is reversed", "the winner is slow", "all are slow"],
)
def test_times_that_no_longer_hold_start_the_search_again(now, winner):
    table = tunekit.open_table(None)
    Simulated(TIMES).tune(table=table)
    result = Simulated(now).tune(table=table)
    assert result.best.config.params == {"X": winner} and result.best.time_ms == pytest.approx(now[winner])
    assert "no longer hold" in result.notes[0] and not any(trial.reused for trial in result.trials)


def test_a_stored_winner_comes_with_fresh_times_and_retune_starts_over():
    table = tunekit.open_table(None)
    Simulated(TIMES).tune(table=table)
    again = Simulated(1.1 * TIMES).tune(table=table)
    assert (again.best.time_ms, again.baseline.time_ms, again.notes) == (pytest.approx(1.1), pytest.approx(2.2), ())
    assert all(trial.reused for trial in again.trials)
    assert not any(trial.reused for trial in Simulated(TIMES).tune(table=table, retune=True).trials)


def test_a_small_search_does_not_displace_a_better_stored_winner():
    table = tunekit.open_table(None)
    best = Simulated(TIMES).tune(table=table).best.config
    assert Simulated(TIMES).tune("random", budget=3, seed=0, table=table).best.config == best
    assert table.entries()[0].winner.best.config == best


def test_a_strategy_that_repeats_itself_is_named():
    class Stuck(tunekit.Strategy):
        def ask(self, count):
            return [1]

    with pytest.raises(tunekit.TunekitError, match="Stuck"):
        Simulated(TIMES).tune(Stuck())


@pytest.mark.parametrize(("launch_ms", "limit_s"), [(1, 0.5), (30, 4), (200, 4), (400, 25)])
def test_a_time_limit_covers_the_race(monkeypatch, launch_ms, limit_s):
    """By a clock that only launches move."""
    now, distort = [0.0], noisy(0)

    def read(row, ms):
        now[0] += (reading := distort(row, ms)) / 1e3
        return reading

    monkeypatch.setattr("time.perf_counter", lambda: now[0])
    measurer = Simulated(launch_ms * np.r_[2, 1 + np.arange(2000) % 7 / 50], read)
    measurer.room = lambda remaining: 1
    result = measurer.tune(time_limit_s=limit_s)
    assert result.cut_short and result.best.config != result.baseline.config
    assert 0.7 * limit_s < now[0] < 1.1 * limit_s


@pytest.mark.parametrize("name", ["t.db", "t.jsonl"])
def test_a_search_that_its_strategy_ended_is_not_continued_by_the_same_request(name, tmp_path, monkeypatch):
    class Fickle(tunekit.Strategy):
        """Whatever is known, it wants three rows more."""

        def start(self, search):
            super().start(search)
            self.left = 3

        def ask(self, count):
            rows = np.flatnonzero(~self.search.taken)[: min(count, self.left)]
            self.left -= len(rows)
            return rows

    load = tunekit.registry.load
    monkeypatch.setattr("tunekit.registry.load", lambda kind, n: Fickle if n == "fickle" else load(kind, n))

    def held(times=TIMES, strategy="fickle", **options):
        return len(Simulated(times).tune(strategy, table=tmp_path / name, **options).trials)

    assert [held(TIMES[:20]), held(TIMES[:20]), held(TIMES[:20])] == [4, 4, 4]
    assert [held(), held()] == [7, 7]
    assert [held(budget=30), held(strategy=Fickle()), held(strategy=Fickle())] == [10, 13, 16]
    assert [held(time_limit_s=1e-9), held(), held()] == [16, 19, 19]


def test_looking_at_a_stored_winner_again_keeps_to_the_time_limit(monkeypatch):
    table, spent_ms = tunekit.open_table(None), []
    Simulated([1000.0, 900.0]).tune(table=table)
    monkeypatch.setattr("time.perf_counter", lambda: sum(spent_ms) / 1e3)
    again = Simulated([1000.0, 900.0], lambda row, ms: spent_ms.append(ms) or ms).tune(table=table, time_limit_s=3)
    assert again.best.config.params == {"X": 1} and sum(spent_ms) <= 3000
