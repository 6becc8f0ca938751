"""The neighbours, and what is learned from held-out rows, against independent answers."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from sklearn.gaussian_process import GaussianProcessRegressor
from sklearn.gaussian_process.kernels import Matern
from sklearn.linear_model import LassoLars

from skreject import SelectiveRegressor
from skreject._batch.learners.neighbors import NeighborIndex, krige
from skreject._batch.risk.variance import _calibrate
from tests.batch.common import network


def test_kriging_is_a_gaussian_process_around_the_neighbours_mean(either_path):
    rng = np.random.default_rng(0)
    offsets, labels = rng.normal(size=(8, 3)), rng.normal(size=8)
    process = GaussianProcessRegressor(Matern(2.0, nu=0.5), alpha=0.1, optimizer=None)
    mean, std = process.fit(offsets, labels - labels.mean()).predict([[0, 0, 0]], return_std=True)
    weights, unexplained, nearest = krige(
        offsets + 5, np.full((1, 3), 5.0), np.arange(8)[None], 2.0, 0.1
    )
    assert_allclose(nearest, np.linalg.norm(offsets, axis=1).min())
    assert_allclose(weights @ labels, mean + labels.mean())
    assert_allclose(unexplained, std**2)


@pytest.mark.parametrize("cluster_size", [1, 4])
def test_a_held_out_row_has_no_neighbour_from_its_own_cluster(cluster_size):
    rng = np.random.default_rng(0)
    cluster = np.arange(200) // cluster_size
    points = rng.random((200, 2))[cluster] + rng.normal(0, 1e-4, (200, 2))
    index = NeighborIndex(np.eye(2), np.eye(2), points, points, 5, 2, 0.0, 1.0, 0.1)
    near = index.search_apart(points, cluster, cluster, rng)
    assert (cluster[near] != cluster[:, None]).all()
    distance = np.linalg.norm(points[:, None] - points, axis=2) + 9 * (cluster[:, None] == cluster)
    # A row with relatives passes over a twentieth of the other rows too.
    assert np.mean(near[:, 0] == distance.argmin(axis=1)) > (0.999 if cluster_size == 1 else 0.85)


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
