"""Intervals and miss probabilities, against known distributions and simulation."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.stats import expon

from skreject._batch.calibration.errors import ErrorDistribution
from skreject._targets import Targets


def learn(n_outputs):
    rng, n_rows = np.random.default_rng(0), 40_000
    std, z = rng.lognormal(0, 0.3, (n_rows, n_outputs)), rng.exponential(size=(n_rows, n_outputs))
    rows = np.ones(n_rows), np.zeros(n_rows, int)
    return ErrorDistribution.fit((z - 1) * std, 0 * std, std, *rows, 1)


@pytest.mark.parametrize("level", [0.5, 0.9, 0.99])
def test_intervals_follow_a_lopsided_error(level):
    ends = learn(1).interval(np.array([[5.0]]), np.array([[2.0]]), np.zeros(1, int), level)
    assert_allclose(np.ravel(ends), 3 + 2 * np.array(expon.interval(level)), rtol=0.05)


@pytest.mark.parametrize(
    ("n_outputs", "limits"),
    [
        (1, {"tolerance": 1.2}),
        (1, {"relative_tolerance": 0.3}),
        (1, {"tolerance": 0.6, "relative_tolerance": 0.1}),
        (2, {"tolerance": 1.2}),
        (2, {"tolerance": (0.8, 2.0)}),
        (2, {"relative_tolerance": 0.3}),
    ],
)
def test_miss_probabilities_match_simulation(n_outputs, limits):
    targets, prediction = Targets(**limits), np.outer([-6, -0.3, 2, 5], np.ones(n_outputs))
    labels = prediction + np.random.default_rng(1).exponential(size=(50_000, 1, n_outputs)) - 1
    found = learn(n_outputs).miss_probability(prediction, np.ones(prediction.shape), targets)
    assert_allclose(found, targets.misses(labels, prediction).mean(axis=0), atol=0.025)
