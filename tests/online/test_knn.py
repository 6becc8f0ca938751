import numpy as np
import pytest
from numpy.testing import assert_allclose
from sklearn.neighbors import KNeighborsRegressor
from sklearn.utils.estimator_checks import parametrize_with_checks

from skreject import OnlineRejectingRegressor
from skreject import WindowedKNeighborsRegressor as KNN
from tests.online.streams import data_h


@parametrize_with_checks([KNN()])
def test_scikit_learn_checks(estimator, check):
    check(estimator)


@pytest.mark.parametrize("weights", ["uniform", "distance"])
@pytest.mark.parametrize("n_features", [1, 3, 8])
@pytest.mark.parametrize("k", [4, 10])
def test_matches_scikit_learn_on_the_window(weights, n_features, k):
    rng = np.random.default_rng(0)
    X, y = rng.normal(size=(330, n_features)), rng.normal(size=(330, 2))
    model = KNN(k, 50, weights=weights, scale=False)
    for end in range(10, 300, 10):
        model.partial_fit(X[end - 10 : end], y[end - 10 : end])
        window = slice(max(end - 50, 0), end)
        expected = KNeighborsRegressor(k, weights=weights).fit(X[window], y[window])
        assert_allclose(model.predict(X[300:]), expected.predict(X[300:]), atol=1e-10)


def test_scales_by_the_deviations_in_the_window():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(100, 3)) * [1e-3, 1, 1e3] + [5, 0, 1e6]
    y = rng.normal(size=100)
    # A window under 16 rows is measured anew with every row.
    window, scale = slice(65, 80), X[65:80].std(axis=0)
    expected = KNeighborsRegressor(3).fit(X[window] / scale, y[window]).predict(X[80:] / scale)
    assert_allclose(KNN(3, 15).fit(X[:80], y[:80]).predict(X[80:]), expected)


def test_exact_matches_share_the_weight():
    model = KNN(3, weights="distance").fit([[0], [0], [1]], [1, 3, 100])
    assert model.predict([[0]]) == [2]


def test_the_newer_of_equally_near_rows_wins():
    model = KNN(1, 4).fit([[0]] * 6, range(6))
    assert model.predict([[0]]) == [5]


def test_missing_features():
    model = KNN(1).fit([[0, 0], [1, 10], [np.nan, np.nan]], [0, 4, 100])
    assert_allclose(model.predict([[np.nan, 9], [0.1, np.nan], [np.nan, np.nan]]), [4, 0, 2])


def test_a_feature_that_starts_late_has_no_origin():
    X, y = data_h()
    X[:50, 0] = np.nan
    near, far = (KNN().fit(X + shift, y).predict(X[50:] + shift) for shift in (0, 1000))
    assert_allclose(near, far)


def test_a_wild_reading_does_not_flatten_its_feature():
    X, y = data_h()
    X[100, 0] = 1e30
    assert KNN().fit(X[:300], y[:300]).score(X[300:], y[300:]) > 0.55


def test_is_the_same_inside_the_stream_estimator():
    X, y = data_h()
    inside = OnlineRejectingRegressor(KNN(3, 70)).fit(X[:300], y[:300])
    assert_allclose(inside.predict(X[300:]), KNN(3, 70).fit(X[:300], y[:300]).predict(X[300:]))


@pytest.mark.parametrize(
    ("X", "y", "message"), [([[0]], [0], "1 features"), ([[0, 0]], [[0, 0]], "2 output")]
)
def test_changed_shapes_are_refused(X, y, message):
    with pytest.raises(ValueError, match=message):
        KNN().fit(*data_h()).partial_fit(np.array(X), np.array(y))


def test_a_constant_feature_counts_as_soon_as_it_varies():
    X = np.column_stack([data_h()[0][:, 0], np.zeros(400)])
    model = KNN(1).fit(X, np.zeros(400)).partial_fit([[0.0, 1.0]], [7])
    assert model.predict([[0.5, 1.0]]) == [7]


def test_what_the_risk_rejector_is_told():
    model = OnlineRejectingRegressor(KNN(2, scale=False)).fit([[0], [1], [5]], [0, 4, 20])
    model.predict([[4.0]])
    rows = model._journal_.stream.what_if
    # The neighbours are 5 and 1, whose own predictions were 2 and 0. Their centre is 1 away.
    spread, past_loss, slope = rows.hints[0, 0][["spread", "past_loss", "disagreement"]]
    nearest, distance = rows.info[0][["nearest", "distance"]]
    assert (spread, past_loss, nearest, distance) == (64, (18**2 + 4**2) / 2, 1, 5)
    assert slope == pytest.approx(4**2, rel=0.01)
