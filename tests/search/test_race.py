import math

import numpy as np
import pytest
from simulated import Simulated, noisy

import tunekit


def test_noise_spikes_and_drift_leave_the_winner_within_three_percent():
    close = 0
    for seed in range(100):
        times = np.random.default_rng(seed).permutation(np.r_[1 + 0.02 * np.arange(20), np.linspace(1.5, 9, 30)])
        result = Simulated(times, noisy(seed)).tune(seed=seed)
        close += times[result.best.config.params["X"]] <= 1.03
    assert close >= 95


def test_a_hopeless_candidate_gets_two_launches_at_most():
    measurer = Simulated([2, 1, 100, 1.1, 100], noisy(0))
    measurer.tune()
    assert measurer.launches[2] <= 2 and measurer.launches[4] <= 2 < measurer.launches[1]


def test_noise_alone_seldom_replaces_the_baseline():
    results = [Simulated([1.0] * 20, noisy(seed)).tune(seed=seed) for seed in range(40)]
    assert sum(result.best.config != result.baseline.config for result in results) <= 4
    assert all(result.speedup >= 1 for result in results)


def test_the_reported_time_is_not_the_lucky_first_sample():
    first = {1: 0.5}
    result = Simulated([2.0, 1.0, 3.0], lambda row, ms: first.pop(row, ms)).tune()
    assert (result.best.time_ms, result.baseline.time_ms, result.speedup) == (1.0, 2.0, 2.0)


@pytest.mark.parametrize("reading", [0.0, -1.0, math.nan, math.inf, 1e-9, 1e13])
def test_a_broken_timer_never_wins_and_is_not_stored_as_valid(reading):
    table, once = tunekit.open_table(None), {3: reading}
    result = Simulated([3, 2, 9, 4], lambda row, ms: reading if row == 2 else once.pop(row, ms)).tune(table=table)
    stored = {trial.config.params["X"]: trial for trial in table.trials(result.subject)}
    assert result.best.config.params == {"X": 1}
    assert stored[2].status == "launch_failed" and "timer" in stored[2].message
    assert stored[3].time_ms == 4


def test_a_timer_that_breaks_during_the_race_does_not_decide_it():
    measurer = Simulated([3, 1, 1.01])
    measurer.read = lambda row, ms: 0.0 if row == 2 and measurer.launches[2] > 1 else ms
    assert measurer.tune().best.config.params == {"X": 1}


def test_race_launches_limits_the_race():
    measurer = Simulated(np.linspace(1.2, 1, 16), noisy(0))
    measurer.tune(race_launches=12)
    assert measurer.launches.total() <= 16 + 12 + 24
