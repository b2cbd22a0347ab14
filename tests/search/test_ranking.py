"""The ranking's scale, its ties and the speed-up's interval, against times that are known."""

import itertools
from dataclasses import replace

import numpy as np
import pytest
from simulated import Simulated, noisy

import tunekit
from tunekit.records import Config, Status, Trial, Winner
from tunekit.search.advice import advise
from tunekit.search.ranking import Ranking
from tunekit.search.speedup import speedup_of

TIMES = [3.0, 1.5, 1.0, 2.0, 1.2, 1.0, 2.5, 1.1]


def trial(x, *samples, **fields):
    return Trial(Config({"X": x}), Status.ok, samples, **fields)


def values(ranking):
    return {row.config.params["X"]: round(row.value, 9) for row in ranking.rows}


def standings(ranking):
    return {row.config.params["X"]: row.standing for row in ranking.rows}


@pytest.mark.parametrize("factor", [0.6, 1.7])
@pytest.mark.parametrize("launch", [8, 14, 17, 20])
def test_a_change_of_speed_at_any_point_of_the_race_leaves_the_ratios_true(launch, factor):
    clock = itertools.count()
    result = Simulated(TIMES, lambda row, ms: ms * (factor if next(clock) >= launch else 1)).tune(seed=0)
    ratios = {t.config.params["X"]: t.time_ms / result.best.time_ms for t in result.ranked}
    assert ratios == pytest.approx(dict(enumerate(TIMES)))
    assert {t.config.params["X"] for t in (result.best, *result.ties)} == {2, 5}


def test_a_runner_that_dropped_out_early_is_placed_by_the_passes_that_it_ran():
    winner = trial(0, 1, 1, 2, 2, 2, 2, 2, passes=tuple(range(7)))
    finalists = winner, trial(1, 1.3, 1.3, passes=(0, 1)), trial(2, 1.5, 1.5, passes=(0, 1))
    ranking = Ranking(Winner(trial(0, 2, 2), trial(9, 8, 8), finalists), [])
    assert values(ranking) == {0: 2, 1: 2.6, 2: 3, 9: 8}


def test_finalists_stored_without_passes_are_scaled_through_the_winner():
    finalists = trial(0, 2.8, 2.8), trial(1, 2.9, 2.9)
    searched = [trial(9, 14), trial(0, 2.8), trial(1, 2.9), trial(2, 3.0)]
    ranking = Ranking(Winner(trial(0, 4.2, 4.2), trial(9, 21, 21), finalists), searched)
    assert values(ranking) == {0: 4.2, 1: 4.35, 2: 4.5, 9: 21}


def test_each_run_in_a_table_has_its_own_drift():
    first = [trial(0, 1, elapsed_s=1), trial(1, 3, elapsed_s=2)]
    second = [trial(2, 2.4, elapsed_s=0.5), trial(3, 4, elapsed_s=1.5)]
    winner = Winner(trial(0, 1, 1), trial(9, 5, 5), (trial(0, 1, 1), trial(2, 1.2, 1.2)))
    for trials in ([*first, *second], [*(replace(t, reused=True) for t in first), *second]):
        assert values(Ranking(winner, trials)) == {0: 1, 2: 1.2, 3: 2, 1: 3, 9: 5}


def test_a_much_faster_trial_that_never_raced_is_neither_a_tie_nor_in_the_ranking():
    ranking = Ranking(Winner(trial(0, 1, 1.01), trial(9, 5, 5)), [trial(0, 1), trial(1, 0.5), trial(2, 1.004)])
    assert standings(ranking) == {0: "winner", 1: "unconfirmed", 2: "tie", 9: "behind"}
    assert [row.config.params["X"] for _, row in ranking.shown()] == [0, 2, 9]
    assert advise(ranking)[0].text.startswith("X=1 looked 2.00× as fast as the winner, but has not raced")


def test_under_noise_only_ties_are_ahead_and_the_interval_holds_the_truth():
    times, held, equals = [3.0, 1.0, 1.0, 1.05, *np.linspace(1.3, 3, 12).tolist()], [], []
    for seed in range(60):
        result = Simulated(times, noisy(seed)).tune(seed=seed)
        best, (low, high) = times[result.best.config.params["X"]], result.speedup_interval
        assert low <= result.speedup <= high
        held.append(low <= 3 / best <= high)
        for _, row in result.summary.ranking.shown()[1:]:
            assert row.standing == "tie" or row.value > result.best.time_ms
            assert row.standing != "tie" or times[row.config.params["X"]] < 2.2
            equals += [row.standing == "tie"] * (times[row.config.params["X"]] == best)
    assert np.mean(held) >= 0.9 and np.mean(equals) >= 0.85


def test_one_spike_does_not_widen_the_interval():
    low, high = speedup_of(trial(0, 1, 1.01, 0.99, 1, 9), trial(1, 2, 2.02, 1.98, 2, 2)).interval
    assert 1.9 < low < 2 < high < 2.1


def test_there_is_no_interval_from_one_sample_or_for_the_baseline_itself():
    assert speedup_of(trial(0, 1), trial(1, 2, 2)).certainty == "from 1 and 2 samples"
    assert Simulated([1.0, 2.0]).tune().speedup_interval is None


@pytest.mark.parametrize("name", ["t.db", "t.jsonl"])
def test_a_table_gives_the_ranking_of_the_fresh_result(name, tmp_path):
    result = Simulated(TIMES, noisy(1)).tune(seed=1, table=tmp_path / name)
    with tunekit.open_table(tmp_path / name) as table:
        stored = Ranking(table.entries()[0].winner, table.trials(result.subject))
    assert (values(stored), standings(stored)) == (values(result.summary.ranking), standings(result.summary.ranking))


def test_the_json_has_every_trial_on_the_scale_of_the_winner():
    clock = itertools.count()
    data = Simulated(TIMES, lambda row, ms: ms * (2 if next(clock) >= len(TIMES) else 1)).tune(seed=0).to_dict()
    rows = sorted(data["trials"], key=lambda row: row["params"]["X"])
    assert [row["time_ms"] for row in rows] == pytest.approx([2 * ms for ms in TIMES])
    assert (rows[6]["measured_ms"], rows[6]["samples"]) == (TIMES[6], 1)
    assert [row["standing"] for row in data["ranking"][:3]] == ["winner", "tie", "behind"]
    assert data["speedup_interval"] == pytest.approx((3, 3))
