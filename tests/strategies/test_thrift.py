"""Searches on a simulated clock, where builds are slow and uneven."""

import math

import numpy as np
import pytest
from landscapes import recording

import tunekit
from tunekit.measure.blocking import run_inline
from tunekit.measure.replay import ParallelReplayMeasurer
from tunekit.plugin import Config, Search, Space, Status, Trial
from tunekit.search.loop import search
from tunekit.strategies.bayesian import Bayesian
from tunekit.strategies.clock import Clock
from tunekit.strategies.costs import Costs
from tunekit.strategies.features import Features

GRID = {"X": (16, 32, 64), "Y": (1, 2, 4), "TX": (1, 2, 4, 8), "TY": (1, 2, 4, 8), "SHARED": (0, 1)}
SMALL = GRID | {"X": (32,)}


def time_ms(X, Y, TX, TY, SHARED):
    return 1 + 0.1 * math.log2(X * Y / 128) ** 2 + 0.3 * math.log2(TX) + 0.2 * math.log2(TY / 4) ** 2 + 0.4 * SHARED


def unrolled(TX, TY, **params):
    return 0.5 + 0.4 * TX * TY


def run(source, strategy="normal", builders=15, seed=0, **options):
    measurer = ParallelReplayMeasurer(source, builders=builders)
    return run_inline(search(measurer, strategy, seed=seed, **options)), measurer.clock()


@pytest.mark.parametrize("strategy", ["normal", "bayesian"])
@pytest.mark.parametrize("grid", [GRID, SMALL], ids=["larger than the budget", "smaller"])
def test_slow_builds_that_promise_nothing_are_not_waited_for(strategy, grid):
    source = recording(time_ms, grid, cost_s=unrolled)
    for seed in range(2):
        result, simulated_s = run(source, strategy, seed=seed)
        assert result.best.time_ms == 1
        assert simulated_s < unrolled(8, 8) / 2


def test_a_slow_build_that_promises_much_is_waited_for():
    source = recording(lambda TX, TY, **params: 1 + 30 / (TX * TY), GRID, cost_s=unrolled)
    assert [run(source, seed=seed)[0].best.time_ms for seed in range(4)] == [source.best_ms] * 4


@pytest.mark.parametrize("builders", [1, 15])
@pytest.mark.parametrize(("grid", "count"), [(GRID, 200), (SMALL, 96)])
def test_cheap_builds_use_the_whole_budget(builders, grid, count):
    assert len(run(recording(time_ms, grid, cost_s=lambda **params: 0.4), builders=builders)[0].trials) == count


@pytest.mark.parametrize("budget", [90, 96])
def test_a_users_budget_is_spent_however_slow_the_builds(budget):
    assert len(run(recording(time_ms, SMALL, cost_s=unrolled), budget=budget)[0].trials) == budget


def test_a_search_that_has_stopped_does_not_start_again_from_its_table():
    source, table = recording(time_ms, GRID, cost_s=unrolled), tunekit.open_table(None)
    first, again = (run(source, table=table, seed=seed)[0] for seed in range(2))
    assert len(again.trials) == len(first.trials) < 200


def test_the_study_marks_what_was_abandoned():
    strategy = Bayesian()
    result, _ = run(recording(time_ms, GRID, cost_s=unrolled), strategy)
    statuses = [trial.user_attrs["status"] for trial in strategy.study.trials]
    assert set(statuses) == {"ok", "abandoned"}
    assert statuses.count("ok") == len(result.trials)


def costs_of(space):
    state = Search(space, recording().subject, len(space), np.random.default_rng(0))
    clock = Clock(state)
    return state, clock, Costs(state, Features(space), clock)


def test_costs_are_learned_from_a_few_trials():
    source = recording(time_ms, GRID, cost_s=unrolled)
    trials, (_, _, costs) = list(source.trials.values()), costs_of(source.space)
    for row in np.random.default_rng(0).permutation(len(trials))[:25]:
        costs.tell(row, trials[row])
    ratios = costs.predict(np.arange(len(trials))) / [trial.cost_s for trial in trials]
    assert np.abs(np.log(ratios)).max() < math.log(1.7)


def test_a_pending_row_bounds_its_cost_but_one_in_the_queue_does_not():
    space = Space.of([Config({"A": a}) for a in ("told", "building", "queued")])
    state, clock, costs = costs_of(space)
    costs.tell(0, Trial(space.config(0), Status.ok, (1.0,), cost_s=1))
    clock.start(1)
    clock.start(2)
    state.elapsed_s = 20
    _, building, queued = costs.predict(np.arange(3))
    assert building > 20 > queued


def test_only_the_first_local_size_pays_for_a_build():
    space = Space.of([Config({"A": a}, (size,)) for a in (1, 2) for size in (8, 16)])
    costs = costs_of(space)[2]
    costs.tell(0, Trial(space.config(0), Status.ok, (1.0,), cost_s=5))
    _, built, *unbuilt = costs.predict(np.arange(4))
    assert built < 0.1 and min(unbuilt) > 4
