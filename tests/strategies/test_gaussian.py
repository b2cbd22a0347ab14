from dataclasses import replace

import numpy as np
import pytest

from tunekit.strategies.gaussian import Covariance, Posterior

POINTS = np.random.default_rng(0).random((40, 3)) - 0.5
TARGETS = np.sin(6 * POINTS[:, 0])
START = Covariance.expecting(np.zeros(3))


def test_the_slope_is_that_of_the_marginal_likelihood():
    def likelihood(step):
        covariance = replace(START, logs=START.logs + step)
        matrix = covariance.among(covariance.scaled(POINTS))
        return -(TARGETS @ np.linalg.solve(matrix, TARGETS) + np.linalg.slogdet(matrix)[1]) / 2

    differences = [(likelihood(step) - likelihood(-step)) / 2e-5 for step in 1e-5 * np.eye(5)]
    assert START._slope(POINTS, TARGETS) == pytest.approx(differences, rel=1e-4)


def test_fitting_finds_the_feature_that_matters():
    logs = START.fitted(POINTS, TARGETS, 16).logs
    assert logs[0] > max(logs[1:3]) + 2


def test_taking_points_one_by_one_equals_starting_with_them():
    stepwise = Posterior(START, POINTS[:10], POINTS, spare=5)
    for candidate in range(10, 15):
        stepwise.take(candidate)
    assert stepwise.full
    at_once = Posterior(START, POINTS[:15], POINTS, spare=0)
    np.testing.assert_allclose(stepwise.predict(TARGETS[:15]), at_once.predict(TARGETS[:15]), atol=1e-3)


def test_a_pending_point_narrows_the_deviation_and_leaves_the_mean():
    mean, deviation = Posterior(START, POINTS[1:10], POINTS, spare=0).predict(TARGETS[1:10])
    believed, narrowed = Posterior(START, POINTS[:10], POINTS, spare=0).predict(np.r_[np.nan, TARGETS[1:10]])
    np.testing.assert_allclose(believed, mean, atol=1e-3)
    assert narrowed[0] < deviation[0] / 2
