"""The data and the two estimators that the tests of reported faults share."""

import warnings

import numpy as np
import pytest
from sklearn.ensemble import ExtraTreesRegressor

from skreject import AbstainingRegressor, SelectiveRegressor, UnmetTargetWarning


def network(**params):
    return AbstainingRegressor(**{"random_state": 0} | params)


def trees(**params):
    return SelectiveRegressor(ExtraTreesRegressor(30), **{"random_state": 0} | params)


both = pytest.mark.parametrize("make", [network, trees])


def data_u(n_rows, seed=0):
    """The noise grows with the last of three uniform features."""
    rng = np.random.default_rng(seed)
    X = rng.random((n_rows, 3))
    return X, 3 * np.sin(4 * X[:, 0]) + X[:, 1] + rng.normal(0, 0.1 + 1.5 * X[:, 2] ** 2)


def rms(values):
    return np.sqrt(np.mean(np.square(values)))


def quietly():
    """For a target that may be out of reach."""
    return warnings.catch_warnings(action="ignore", category=UnmetTargetWarning)
