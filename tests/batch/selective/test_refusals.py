"""`SelectiveRegressor` learns the noise and keeps to its targets."""

import numpy as np
import pytest
from lightgbm import LGBMRegressor
from numpy.testing import assert_allclose
from sklearn.frozen import FrozenEstimator
from sklearn.linear_model import LinearRegression, QuantileRegressor, Ridge
from sklearn.neighbors import KNeighborsRegressor

from skreject import UnmetTargetWarning, calibrate
from skreject.metrics import selective_rmse
from tests.batch.selective.common import X, X_new, assert_same, noisy, parts, selective, y, y_new
from tests.online.streams import data_h


def test_the_deviation_is_the_noise():
    std = selective().fit(*data_h(3000)).predict_std(X_new)
    assert_allclose([np.median(std[~noisy]), np.median(std[noisy])], [0.05, 0.5], rtol=0.15)


def test_each_output_has_its_own_deviation():
    X, y = data_h(2000)
    other = np.random.default_rng(2).normal(0, np.where(X[:, 1] < 0.5, 0.4, 0.1))
    std = selective().fit(X, np.column_stack([y, other])).predict_std(X_new)
    medians = [np.median(std[~noisy], axis=0), np.median(std[noisy], axis=0)]
    assert_allclose(medians, [[0.05, 0.4], [0.5, 0.1]], rtol=0.25)


def test_with_no_target_it_refuses_where_the_loss_is_over_twice_the_mean():
    rng = np.random.default_rng(0)
    X = rng.uniform(size=(2000, 2))
    even = selective().fit(X, rng.normal(size=2000))
    assert even.predict_abstain(X_new).mean() < 0.01
    patchy = selective().fit(X, rng.normal(0, np.where(X[:, 1] > 0.8, 5, 1)))
    assert np.mean(patchy.predict_abstain(X_new) == (X_new[:, 1] > 0.8)) > 0.96


def test_the_rate_holds_although_the_final_model_saw_more_rows():
    rng = np.random.default_rng(0)
    X = rng.uniform(size=(12_000, 2))
    y = np.sin(9 * X[:, 0]) + np.sin(9 * X[:, 1])
    model = selective(KNeighborsRegressor(1), max_abstention=0.3, cv=2).fit(X[:4000], y[:4000])
    assert abs(model.predict_abstain(X[4000:]).mean() - 0.3) < 0.04


def test_the_rate_holds_where_nothing_tells_of_risk():
    rng = np.random.default_rng(0)
    X, y = rng.uniform(size=(12_000, 3)), rng.normal(size=12_000)
    model = selective(max_abstention=0.3).fit(X[:6000], y[:6000])
    assert abs(model.predict_abstain(X[6000:]).mean() - 0.3) < 0.02


def test_the_rate_holds_where_each_group_lies_apart():
    groups = np.arange(400) % 5
    model = selective(max_abstention=0.3).fit(np.column_stack([X, groups == 0]), y, groups=groups)
    new = np.column_stack([X_new, np.arange(2000) % 5 == 0])
    assert abs(model.predict_abstain(new).mean() - 0.3) < 0.06


def test_max_rmse():
    model = selective(max_rmse=0.2).fit(*data_h(2000))
    assert model.targets_met_
    assert 0.14 < selective_rmse(y_new, model.predict(X_new), model.score_samples(X_new)) < 0.21


def test_an_unmet_target_warns_and_takes_the_cap():
    with pytest.warns(UnmetTargetWarning, match="max_rmse=0.01"):
        model = selective(max_rmse=0.01, max_abstention=0.2).fit(X, y)
    assert not model.targets_met_
    assert abs(model.predict_abstain(X_new).mean() - 0.2) < 0.06


def test_calibrate_equals_a_fit_with_those_targets():
    model = calibrate(selective().fit(X, y).set_params(max_abstention=0.3))
    assert_same(model, X_new, selective(max_abstention=0.3).fit(X, y))


def test_rows_outside_the_data_are_refused_unless_switched_off():
    far = [[0.5, -3.0], [1e6, 1e6], [1e90, -1e90]]
    model = selective(max_abstention=0.01).fit(X, y)
    assert model.score_samples(far).max() < min(0, model.score_samples(X_new).min())
    assert np.isfinite(model._assess(far).std).all()
    assert not selective(refuse_outside=False).fit(X, y).predict_abstain(far)[0]
    assert not selective(max_abstention=0).fit(X, y).predict_abstain(far).any()


@pytest.mark.parametrize("n_rows", [2, 3, 4, 7, 12])
@pytest.mark.parametrize("frozen", [False, True])
def test_a_few_rows(n_rows, frozen):
    estimator = FrozenEstimator(Ridge().fit(X, y)) if frozen else Ridge()
    _, std, score = parts(selective(estimator).fit(X[:n_rows], y[:n_rows]), X_new[:50])
    assert np.isfinite(score).all()
    assert 0.005 < std.min() <= std.max() < 20


@pytest.mark.parametrize("labels", [np.full(400, 3.0), np.zeros(400), X @ [1.0, 2.0]])
def test_an_exact_model_answers_everything(labels):
    model = selective(LinearRegression()).fit(X, labels)
    assert not model.predict_abstain(X_new).any()
    assert 0 < model.predict_std(X_new).min() <= model.predict_std(X_new).max() < 1e-6


def test_one_wild_label_does_not_blind_the_risk_model():
    labels = np.append(1e8, y[1:])
    model = selective(QuantileRegressor(alpha=0), max_abstention=0.5).fit(X, labels)
    assert np.mean(model.predict_abstain(X_new) == noisy) > 0.88
    assert np.median(model.predict_std(X_new)[~noisy]) < 0.15


def test_missing_values_tell_of_risk_if_the_model_takes_them():
    def gappy(X):
        return np.column_stack([X[:, 0], np.where(X[:, 1] < 0.5, 1.0, np.nan), X[:, 0] * np.nan])

    model = selective(LGBMRegressor(n_estimators=30, verbose=-1, n_jobs=1), max_abstention=0.5)
    assert np.mean(model.fit(gappy(X), y).predict_abstain(gappy(X_new)) == noisy) > 0.93
    with pytest.raises(ValueError, match="NaN"):
        selective().fit(gappy(X), y)
