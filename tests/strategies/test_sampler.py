"""tunekit's sampler in a user's own Optuna study."""

import math
import pickle

import optuna
import pytest
from landscapes import GRID, bowl, recording
from optuna.distributions import CategoricalDistribution, IntDistribution

import tunekit
from tunekit.strategies.bayesian import Bayesian
from tunekit.strategies.sampler import GuidedSampler

BOWL = recording()
BEST = {"X": 16, "Y": 3, "U": 2, "T": "half"}
DISTRIBUTIONS = {name: CategoricalDistribution(values) for name, values in GRID.items()}


def objective(trial):
    return bowl(**{name: trial.suggest_categorical(name, values) for name, values in GRID.items()})


def study_of(*args, seed=0, legal=None, **options):
    return optuna.create_study(sampler=GuidedSampler(*args, legal=legal, seed=seed), **options)


def combinations(study):
    return [tuple(sorted(trial.params.items())) for trial in study.trials]


def known_trials(time_of):
    listed = [config.params for config in BOWL.trials][::7]
    return [optuna.create_trial(params=each, distributions=DISTRIBUTIONS, value=time_of(**each)) for each in listed]


@pytest.mark.parametrize(
    ("direction", "value"),
    [("minimize", lambda t: t), ("maximize", lambda t: 1 / t), ("maximize", lambda t: 1 - t), ("minimize", math.log)],
    ids=["time", "rate", "negative", "zero"],
)
def test_finds_the_optimum_without_repeats(direction, value):
    study = study_of(direction=direction)
    study.optimize(lambda trial: value(objective(trial)), n_trials=45)
    assert study.best_params == BEST
    assert len(set(combinations(study))) == 45


def test_takes_every_kind_of_suggestion():
    def mixed(trial):
        whole, stepped = trial.suggest_int("whole", -5, 5), trial.suggest_int("stepped", 8, 128, step=8)
        share, rate = trial.suggest_float("share", 0, 1, step=0.1), trial.suggest_float("rate", 1e-4, 1, log=True)
        kind, _ = trial.suggest_categorical("kind", [None, "a", 3]), trial.suggest_int("single", 4, 4)
        extra = trial.suggest_int("extra", 0, 1) if kind == "a" else 0
        return 1 + abs(whole - 2) + abs(stepped - 64) / 16 + abs(share - 0.3) + abs(math.log10(rate) + 2) + extra

    study = study_of()
    study.optimize(mixed, n_trials=60)
    assert study.best_value < 1.8


@pytest.mark.parametrize("x", [2, 32])
def test_added_trials_steer_it(x):
    study = study_of()
    study.add_trials(known_trials(lambda **params: bowl(**params, x=x)))
    study.optimize(lambda trial: bowl(**{n: trial.suggest_categorical(n, v) for n, v in GRID.items()}, x=x), n_trials=5)
    assert study.best_params == BEST | {"X": x}


def test_an_enqueued_trial_is_completed_legally_and_not_repeated():
    study = study_of(GRID, legal=lambda params: params["X"] * params["Y"] <= 64)
    study.enqueue_trial(BEST)
    for _ in range(8):
        study.enqueue_trial({"X": 64})
    study.optimize(objective, n_trials=30)
    assert [(trial.params["X"], trial.params["Y"]) for trial in study.trials[1:9]] == [(64, 1)] * 8
    assert all(trial.params["X"] * trial.params["Y"] <= 64 for trial in study.trials)
    assert len(set(combinations(study))) == 30


def test_keeps_to_a_tunekit_space():
    study = study_of(BOWL.space)
    study.optimize(objective, n_trials=40)
    assert (BOWL.space.find(tunekit.Config(trial.params) for trial in study.trials) >= 0).all()
    assert study.best_params == BEST


def test_running_trials_of_another_process_are_left_alone():
    storage, ranges = optuna.storages.InMemoryStorage(), {"A": IntDistribution(1, 12)}
    studies = [study_of(storage=storage, study_name="shared", load_if_exists=True) for _ in range(2)]
    assert sorted(studies[turn % 2].ask(ranges).params["A"] for turn in range(12)) == list(range(1, 13))


def test_threads_get_distinct_combinations():
    study = study_of(GRID)
    study.optimize(objective, n_trials=30, n_jobs=4)
    assert len(set(combinations(study))) == 30


@pytest.mark.parametrize("error", [ValueError, optuna.TrialPruned])
def test_learns_to_avoid_trials_that_fail(error):
    def fragile(trial):
        time = objective(trial)
        if trial.params["Y"] > 3:
            raise error
        return time

    study = study_of()
    study.optimize(fragile, n_trials=60, catch=ValueError)
    assert sum(trial.value is None for trial in study.trials[20:]) <= 12  # At random it would be 23.


def test_resumes_from_a_storage_and_from_a_pickle(tmp_path):
    options = {"storage": f"sqlite:///{tmp_path / 'study.db'}", "study_name": "kept", "load_if_exists": True}
    first = study_of(**options)
    first.optimize(objective, n_trials=20)
    again = optuna.create_study(sampler=pickle.loads(pickle.dumps(first.sampler)), **options)
    again.optimize(objective, n_trials=20)
    assert len(set(combinations(again))) == 40
    assert again.best_params == BEST


def test_repeats_the_best_once_nothing_else_is_left():
    study = study_of()
    study.optimize(lambda trial: abs(trial.suggest_int("A", 1, 4) - 3), n_trials=6)
    chosen = [trial.params["A"] for trial in study.trials]
    assert (sorted(chosen[:4]), chosen[4:]) == ([1, 2, 3, 4], [3, 3])


def test_one_sampler_serves_studies_in_turn():
    sampler = GuidedSampler({"A": [1, 2, 3]})
    for _ in range(2):
        study = optuna.create_study(sampler=sampler, study_name="same")
        study.optimize(lambda trial: trial.suggest_int("A", 1, 3), n_trials=3)
        assert len(set(combinations(study))) == 3


@pytest.mark.parametrize(
    ("attempt", "message"),
    [
        (lambda: GuidedSampler(legal=bool), "legal needs a space"),
        (lambda: GuidedSampler([1, 2]), "space must give"),
        (lambda: study_of({"X": "abc"}).optimize(objective, 1), "needs a list"),
        (lambda: study_of(GRID, legal=lambda params: False).optimize(objective, 1), "no combination"),
        (lambda: study_of({"X": [5, 7]}).optimize(objective, 1), "outside"),
        (lambda: study_of(directions=["minimize"] * 2).optimize(objective, 1), "one objective"),
    ],
)
def test_bad_input(attempt, message):
    with pytest.raises(tunekit.TunekitError, match=message):
        attempt()


class TestInASearch:
    def test_enqueued_trials_are_measured_unless_illegal_or_known(self):
        strategy, baseline = Bayesian(), next(iter(BOWL.trials)).params
        for params in (BEST | {"X": 64, "Y": 12}, BEST | {"T": "none"}, baseline, BEST, BEST, {"X": 2}):
            strategy.study.enqueue_trial(params)
        trials = tunekit.replay(BOWL, strategy, budget=3, seed=0, pending=2).trials
        assert (trials[1].config.params, trials[2].config.params["X"]) == (BEST, 2)

    @pytest.mark.parametrize("x", [2, 32])
    @pytest.mark.parametrize("sampler", [None, GuidedSampler()])
    def test_added_trials_steer_it_but_are_not_reported(self, x, sampler):
        strategy = Bayesian(sampler)
        strategy.study.add_trials(known_trials(lambda **params: bowl(**params, x=x) / 10))
        trials = tunekit.replay(BOWL, strategy, budget=4, seed=0).trials
        assert len(trials) == 4 and all(trial.time_ms >= 1 for trial in trials)
        assert abs(math.log2(trials[1].config.params["X"] / x)) <= 1
