"""Values on a boundary: a tree's threshold, a label's bound, a group's edge, and outliers."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.linear_model import QuantileRegressor, Ridge
from threadpoolctl import threadpool_info, threadpool_limits

from skreject import SelectiveRegressor, UnmetTargetWarning
from skreject._batch.calibration.grouping import Groups
from skreject._batch.columns.scaling import isolated
from skreject._batch.learners.learner import Outputs
from skreject._batch.learners.neighbors import NEIGHBORS
from skreject._batch.retired.blend import BlendByDistance
from skreject._batch.tools.threads import one_blas_thread
from skreject._batch.trees.reading import read_trees
from tests.online.streams import data_h

STUMP = """
num_leaves=2
split_feature=0
threshold=0.5
decision_type=2
left_child=-1
right_child=-2
leaf_value=1 2
"""


def test_a_value_on_the_threshold_goes_left(either_path):
    x = np.float32([[0.5], [np.nextafter(np.float32(0.5), 1)]])
    assert_array_equal(read_trees(STUMP).predict(x), [[1], [2]])


def test_an_interval_ends_at_the_labels_bound():
    X, y = data_h()
    model = SelectiveRegressor(Ridge(), random_state=0).fit(X, y.clip(0, 2))
    lower, upper = model.predict_interval(X, 0.99)
    assert (lower.min(), upper.max()) == (0, 2)


def test_rare_values_are_a_group_apart_from_every_common_one():
    groups = Groups(0, np.array([2.0, 5.0]))
    assert groups.of(np.array([1, 2, 3, 5, 9, np.nan])).tolist() == [0, 1, 0, 2, 0, 0]


@pytest.mark.parametrize(("n_large", "n_isolated"), [(1, 1), (2, 2), (3, 0), (30, 0)])
def test_a_large_value_that_recurs_is_not_isolated(n_large, n_isolated):
    size = np.where(np.arange(1000) < n_large, 1e4, 1.0)
    assert isolated(size[:, None]).sum() == n_isolated


def test_an_outlying_label_moves_no_threshold_but_counts_against_the_flag():
    X, y = data_h(1000)
    model = SelectiveRegressor(QuantileRegressor(alpha=0), max_rmse=0.3, random_state=0)
    clean = model.fit(X, y).predict_abstain(X).mean()
    assert model.targets_met_
    y[X[:, 1].argmin()] = 1e6
    with pytest.warns(UnmetTargetWarning):
        model.fit(X, y)
    assert model.predict_abstain(X).mean() == pytest.approx(clean, abs=0.1)


def test_in_format_2_the_neighbours_share_falls_with_their_distance():
    blend = BlendByDistance(
        {"model": np.ones(1)}, np.zeros(1), np.array([[0.8], [0.2]]), halfway=2.0
    )
    distance = np.reshape([0, 2, 1e12], (1, 3, 1))
    outputs = {
        "model": Outputs(np.zeros((1, 3, 1)), {}),
        NEIGHBORS: Outputs(np.full((1, 3, 1), 10.0), {"distance": distance}),
    }
    assert_allclose(blend.combine(outputs, 3).ravel(), [8, 5, 2])


def test_overlapping_calls_give_blas_its_threads_back():
    def threads():
        return {lib["num_threads"] for lib in threadpool_info() if lib["user_api"] == "blas"}

    with threadpool_limits(2, "blas"):
        before, first, second = threads(), one_blas_thread(), one_blas_thread()
        first.__enter__(), second.__enter__()
        first.__exit__(None, None, None)
        assert 1 in threads()
        second.__exit__(None, None, None)
        assert threads() == before
