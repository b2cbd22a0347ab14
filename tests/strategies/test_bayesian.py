import importlib.util
import math
import subprocess
import sys
from functools import partial

import numpy as np
import optuna
import pytest
from landscapes import bowl, recording

import tunekit
from tunekit.plugin import Prior, Search, Space, Status, Trial
from tunekit.strategies.bayesian import Bayesian
from tunekit.strategies.features import Features
from tunekit.strategies.warm import PriorSpeeds
from tunekit.testing import StrategyContract

BOWL = recording()


class TestOwnSampler(StrategyContract):
    @pytest.fixture
    def strategy(self):
        return Bayesian()


class TestStockSampler(StrategyContract):
    @pytest.fixture
    def strategy(self):
        return Bayesian("tpe")


def found(source, budget, seed=0, strategy="bayesian", **options):
    return min(t.time_ms for t in tunekit.replay(source, strategy, budget=budget, seed=seed, **options).trials)


def table_of(*recordings):
    table = tunekit.open_table(None)
    for prior in recordings:
        table.store(prior.subject, list(prior.trials.values()))
    return table


@pytest.mark.parametrize(("pending", "budget"), [(1, 40), (16, 70)])
def test_finds_the_optimum_in_a_small_part_of_the_space(pending, budget):
    assert [found(BOWL, budget, seed, pending=pending) for seed in range(3)] == [1, 1, 1]


def test_learns_to_avoid_failures():
    half_broken = recording(lambda **params: math.inf if params["Y"] > 3 else bowl(**params))
    trials = tunekit.replay(half_broken, "bayesian", budget=60, seed=0).trials
    assert sum(not trial.ok for trial in trials[20:]) <= 14  # At random it would be 22.


@pytest.mark.parametrize("values", [(1,), (1, 2), ("a", 2, 0.5, True, "e"), (-2, -1, 0, 1.5, 1e300), (0, 3, 5, 7, 9)])
@pytest.mark.parametrize("sampler", [None, "tpe"])
def test_measures_all_of_a_tiny_space(values, sampler):
    tiny = recording(lambda A: 9 - values.index(A), {"A": values})
    result = tunekit.replay(tiny, Bayesian(sampler), seed=0)
    assert len(result.trials) == len(values)
    assert result.best.config.params == {"A": values[-1]}


@pytest.mark.parametrize("budget", [1, 2, 4, None, 330])
def test_spends_exactly_its_budget(budget):
    assert len(tunekit.replay(BOWL, "bayesian", budget=budget, seed=0).trials) == (budget or 200)


def test_copes_with_equal_times():
    assert len(tunekit.replay(recording(lambda **params: 1), "bayesian", budget=30).trials) == 30


def test_keeps_to_the_given_rows_unless_the_budget_is_larger():
    rows = np.arange(100, 120)
    for budget, count in ((None, 21), (30, 30)):
        trials = tunekit.replay(BOWL, Bayesian(rows=rows), budget=budget, seed=0).trials
        assert len(trials) == count
        assert sorted(BOWL.space.find(trial.config for trial in trials[1:21])) == rows.tolist()


def test_resumes_with_what_it_had_learned():
    table = tunekit.open_table(None)
    tunekit.replay(BOWL, "bayesian", budget=25, seed=0, table=table)
    result = tunekit.replay(BOWL, "bayesian", budget=40, seed=1, table=table)
    assert [trial.reused for trial in result.trials] == [True] * 25 + [False] * 15
    assert result.best.time_ms == 1


def test_searches_a_million_rows():
    codes = np.indices((10,) * 6, np.uint8).reshape(6, -1).T
    space = Space({name: tuple(range(1, 11)) for name in "ABCDEF"}, codes, codes[:, :0])
    search, strategy, row = Search(space, BOWL.subject, 80, np.random.default_rng(0)), Bayesian(), 0
    strategy.start(search)
    for _ in range(80):
        search.taken[row], search.time_ms[row] = True, 1 + (np.log2((codes[row] + 1.0) / 4) ** 2).sum()
        strategy.tell(row, Trial(space.config(row), Status.ok, (search.time_ms[row],)))
        [row] = strategy.ask(1)
    assert np.nanmin(search.time_ms) < 1.2


def test_first_rows_need_neither_optuna_nor_scipy():
    script = (
        "import sys, landscapes, tunekit; tunekit.replay(landscapes.recording(), 'bayesian', budget=4);"
        "assert 'optuna' not in sys.modules; tunekit.replay(landscapes.recording(), 'bayesian', budget=12);"
        "print(sorted({'optuna', 'scipy', 'torch'} & sys.modules.keys()))"
    )
    folder = sys.modules["landscapes"].__file__.removesuffix("landscapes.py")
    assert subprocess.check_output([sys.executable, "-c", script], cwd=folder, text=True) == "['optuna']\n"


class TestWarmStart:
    def test_follows_another_device_but_reports_only_its_own_times(self):
        table = table_of(recording(lambda **params: bowl(**params) / 10, device="a faster GPU"))
        result = tunekit.replay(BOWL, "bayesian", budget=3, seed=0, table=table)
        assert result.best.time_ms == 1
        assert not any(trial.reused for trial in result.trials)

    def test_can_be_switched_off(self):
        assert found(BOWL, 3, table=table_of(recording(device="another")), warm_start=False) == found(BOWL, 3) > 1

    def test_fills_the_gaps_in_a_sparse_prior(self):
        times, rows = np.array([trial.time_ms for trial in BOWL.trials.values()]), np.arange(len(BOWL.space))
        prior = Prior(BOWL.subject, rows[::11], times[::11])
        guesses = PriorSpeeds([prior], Features(BOWL.space), len(rows), np.random.default_rng(0)).speeds(rows)[:, 0]
        assert np.corrcoef(guesses, 1 / times)[0, 1] > 0.9

    def test_trusts_the_nearest_size_most(self):
        priors = [recording(partial(bowl, x=x), n=x * 100) for x in (4, 8)]
        for n, x in ((300, 4), (900, 8)):
            first = tunekit.replay(recording(n=n), "bayesian", budget=2, table=table_of(*priors)).trials[1]
            assert first.config.params["X"] == x

    def test_recovers_from_a_misleading_prior(self):
        backwards = recording(lambda **params: 1 / bowl(**params), device="another")
        assert [found(BOWL, 50, seed, table=table_of(backwards)) for seed in range(3)] == [1, 1, 1]

    def test_costs_rank_its_rows_only_after_the_first_dozen(self):
        def rows(cost_s):
            table = table_of(recording(partial(bowl, x=4), device="another"))
            trials = tunekit.replay(recording(cost_s=cost_s), "bayesian", budget=30, seed=0, table=table).trials
            return [trial.config for trial in trials]

        even, uneven = rows(lambda **params: 1), rows(lambda X, **params: X)
        assert even[:12] == uneven[:12]
        assert even[12:] != uneven[12:]


class TestOptuna:
    @pytest.mark.filterwarnings("ignore::optuna.exceptions.ExperimentalWarning")
    @pytest.mark.parametrize("name", ["TPESampler", "CmaEsSampler", "QMCSampler", "NSGAIISampler", "BruteForceSampler"])
    def test_a_stock_sampler_gets_legal_rows_and_the_study_records_them(self, name):
        grid = {"X": (64, 1, 8, 32), "Y": (1, 2, 6, 12), "U": (0, 1)}
        source = recording(lambda X, Y, U: math.inf if X == 8 else X + Y + U, grid)
        strategy = Bayesian(getattr(optuna.samplers, name)())
        trials = tunekit.replay(source, strategy, pending=3).trials
        assert len(trials) == len(source.trials)
        recorded = {t.value: t.params for t in strategy.study.trials if t.value < math.inf}
        assert all(sum(sorted(grid[k[0]])[v] for k, v in ranks.items()) == time for time, ranks in recorded.items())

    def test_a_storage_holds_every_trial(self, tmp_path):
        url = f"sqlite:///{tmp_path / 'study.db'}"
        source = recording(lambda **params: math.inf if params["U"] == 1 else bowl(**params))
        trials = tunekit.replay(source, Bayesian(storage=url), budget=12, seed=0).trials
        stored = optuna.load_study(study_name=None, storage=url).trials
        assert [(t.params, t.value) for t in stored] == [(t.config.params, t.time_ms) for t in trials]

    def test_pending_trials_are_closed_when_the_search_breaks_off(self):
        def stop(progress):
            if progress.done == 15:
                raise OSError("disk full")

        strategy = Bayesian()
        with pytest.raises(OSError, match="disk full"):
            tunekit.replay(BOWL, strategy, pending=4, progress=stop)
        assert {trial.state.name for trial in strategy.study.trials} == {"COMPLETE", "FAIL"}

    @pytest.mark.parametrize(
        ("options", "message"),
        [({"sampler": "annealing"}, "tpe, gp, cmaes"), ({"storage": "nonsense"}, "cannot open the Optuna storage")],
    )
    def test_bad_options(self, options, message):
        with pytest.raises(tunekit.TunekitError, match=message):
            tunekit.replay(BOWL, Bayesian(**options))

    @pytest.mark.skipif(importlib.util.find_spec("torch") is not None, reason="torch is installed")
    def test_a_missing_package_is_named_before_any_measurement(self):
        reports = []
        with pytest.raises(tunekit.TunekitError, match="needs the package torch"):
            tunekit.replay(BOWL, Bayesian("gp"), progress=reports.append)
        assert not reports
