"""The neighbours, and what is learned from held-out rows, against independent answers."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from sklearn.gaussian_process import GaussianProcessRegressor
from sklearn.gaussian_process.kernels import Matern
from sklearn.linear_model import LassoLars

from skreject import SelectiveRegressor
from skreject._batch.blending import Blend, averaged_away
from skreject._batch.learners.learner import Outputs
from skreject._batch.neighbors import NEIGHBORS, NeighborIndex, krige
from skreject._batch.risk import _calibrate
from skreject._batch.scaling import Scale
from tests.batch.common import network


def test_kriging_is_a_gaussian_process_around_the_neighbours_mean():
    rng = np.random.default_rng(0)
    offsets, labels = rng.normal(size=(8, 3)), rng.normal(size=8)
    process = GaussianProcessRegressor(Matern(2.0, nu=0.5), alpha=0.1, optimizer=None)
    mean, std = process.fit(offsets, labels - labels.mean()).predict([[0, 0, 0]], return_std=True)
    weights, unexplained = krige(offsets[None], 2.0, 0.1)
    assert_allclose(weights @ labels, mean + labels.mean())
    assert_allclose(unexplained, std**2)


@pytest.mark.parametrize("unit_size", [1, 4])
def test_a_held_out_row_has_no_neighbour_from_its_own_unit(unit_size):
    rng = np.random.default_rng(0)
    unit = np.arange(200) // unit_size
    points = rng.random((200, 2))[unit] + rng.normal(0, 1e-4, (200, 2))
    index = NeighborIndex(np.eye(2), np.eye(2), points, points, 5, 2, 0.0, 1.0, 0.1)
    near = index.search_apart(points, unit, unit, rng)
    assert (unit[near] != unit[:, None]).all()
    distance = np.linalg.norm(points[:, None] - points, axis=2) + 9 * (unit[:, None] == unit)
    # A row with relatives passes over a twentieth of the other rows too.
    assert np.mean(near[:, 0] == distance.argmin(axis=1)) > (0.999 if unit_size == 1 else 0.85)


def test_neighbours_get_their_share_only_where_they_are_close():
    rng = np.random.default_rng(0)
    y, distance = rng.normal(size=(1, 4000, 1)), np.resize([1e-3, 1.0, 1e3], (1, 4000, 1))
    outputs = {
        "model": Outputs(y + rng.normal(0, 0.2, y.shape), {}),
        NEIGHBORS: Outputs(y + rng.normal(0, np.minimum(distance, 3) / 3), {"distance": distance}),
    }
    unit = Scale(np.zeros(1), np.ones(1))
    near, far = Blend.fit(outputs, np.zeros(4000, int), y[0], np.ones((4000, 1)), unit).local
    assert near > 0.6
    assert far < 0.05


def test_averaging_removes_the_folds_own_noise():
    rng = np.random.default_rng(0)
    fold, y = np.arange(5000) % 5, rng.normal(0, 10, (5000, 1))
    # Five models with independent noise of variance 1; their mean has a fifth of that.
    assert averaged_away(rng.normal(size=(5, 5000, 1)), fold, y).mean() == pytest.approx(0.8, 0.05)


def test_rare_large_errors_among_sure_rows_raise_only_their_variance():
    rng = np.random.default_rng(0)
    logs = np.repeat([-8.0, 0.0], 5000)
    wild = (np.arange(10_000) < 50) * 1.0
    squares = rng.normal(0, np.sqrt(np.exp(logs) + wild)) ** 2
    raw = np.column_stack([logs, 0 * logs])
    slopes, level, floor = _calibrate(raw, squares, np.ones(10_000))
    variance = np.exp(np.logaddexp(raw @ slopes + level, floor))
    assert_allclose(variance[[0, -1]], [squares[:5000].mean(), 1], rtol=0.3)


def test_a_series_is_found_although_the_learners_can_follow_its_dates():
    rng = np.random.default_rng(0)
    hours = np.arange(1500)
    X = np.column_stack([hours, rng.random(1500)])
    y = np.sin(hours / 5) + np.sin(hours / 13) + X[:, 1] + rng.normal(0, 0.05, 1500)
    assert network(max_epochs=2).fit(X, y).cv_strategy_ == "blocks"


@pytest.mark.parametrize("seed", range(3))
def test_the_share_refused_holds_with_more_columns_than_rows(seed):
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(1200, 250))
    y = X[:, 0] + 0.3 * np.exp(X[:, 1] / 2) * rng.normal(size=1200)
    model = SelectiveRegressor(LassoLars(0.05), max_abstention=0.3, random_state=seed)
    refused = model.fit(X[:200], y[:200]).predict_abstain(X[200:])
    assert refused.mean() == pytest.approx(0.3, abs=0.1)
