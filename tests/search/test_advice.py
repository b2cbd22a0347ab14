import itertools

import pytest

from tunekit.records import Config, Details, Status, Trial, Winner
from tunekit.search.advice import advise
from tunekit.search.ranking import Ranking

A, B = (2, 4, 8, 16), (1, 2, 3)


def advice(kind, outcome, ranges=None, configs=None):
    """`outcome` gives a configuration's time, or the status with which it fails."""
    trials = []
    for config in configs or [Config({"A": a, "B": b}) for a, b in itertools.product(A, B)]:
        ending = outcome(*config.params.values(), *config.local_size or ())
        trials.append(Trial(config, ending) if isinstance(ending, Status) else Trial(config, Status.ok, (ending,)))
    winner = Winner(min(trials, key=lambda trial: trial.time_ms), details=Details(ranges=ranges or {}))
    return [each.text for each in advise(Ranking(winner, trials)) if each.kind == kind]


def test_good_values_are_named_only_for_the_parameter_that_matters():
    times = {2: 3.0, 4: 1.05, 8: 1.0, 16: 2.0}
    assert advice("good_values", lambda a, b: times[a] * (1 + b / 1000)) == [
        "A=4, 8 are good; the best trial with another value was 2.00× as slow"
    ]


def test_many_good_values_are_given_by_their_ends():
    configs = [Config({"A": a}) for a in range(40)]
    (text,) = advice("good_values", lambda a: 1.0 if 10 <= a < 30 else 3.0, configs=configs)
    assert text.startswith("all 20 values of A tried from 10 to 29 are good")


def test_a_few_scattered_trials_do_not_say_which_values_are_good():
    configs = [Config({"A": a, "B": b}) for a, b in zip(A, B, strict=False)]
    assert advice("good_values", lambda a, b: a, configs=configs) == []


@pytest.mark.parametrize(
    ("outcome", "said"),
    [
        (lambda a, b: 1 / a, ["the winner has the largest listed A, 16; add larger values"]),
        (lambda a, b: a * b, ["the winner has the smallest listed A, 2; add smaller values"]),  # No B is below 1.
        (lambda a, b: 1 + abs(a - 8) + abs(b - 2), []),
        (lambda a, b: 1.0, []),
    ],
)
def test_a_winner_at_an_edge_is_pointed_out_where_going_on_could_help(outcome, said):
    assert advice("edge", outcome, {"A": (2, 16), "B": (1, 3)}) == said


@pytest.mark.parametrize(
    ("fails", "said"),
    [
        (lambda a, b: b == 3, ["all 4 configurations that gave wrong outputs have B=3, and none that worked has"]),
        (
            lambda a, b: a >= 8,
            ["all 6 configurations that gave wrong outputs have A of at least 8, and none that worked has"],
        ),
        (lambda a, b: (a, b) in [(2, 1), (16, 2), (4, 3)], []),
        (lambda a, b: (a, b) in [(2, 1), (16, 1)], []),  # Two of four would share it by chance.
        (lambda a, b: (a, b) == (2, 1), []),
    ],
)
def test_failures_that_share_a_value(fails, said):
    assert advice("failures", lambda a, b: Status.wrong if fails(a, b) else 1.0) == said


def test_each_kind_of_failure_may_have_its_own_cause():
    assert advice("failures", lambda a, b: Status.build_failed if a == 16 else Status.wrong if b == 1 else 1.0) == [
        "all 3 configurations that gave wrong outputs have B=1, and none that worked has",
        "all 3 configurations that failed to build have A=16, and none that worked has",
    ]


def test_failures_may_share_the_size_of_their_groups():
    configs = [Config({}, size) for size in itertools.product(A, A)]
    (text,) = advice("failures", lambda x, y: Status.launch_failed if x * y > 32 else 1.0, configs=configs)
    assert "failed to launch have at least 64 work-items per group" in text
