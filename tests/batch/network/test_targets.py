"""The network keeps to its targets on new rows."""

import copy

import numpy as np
import pytest

import skreject
from skreject import AbstainingRegressor, UnmetTargetWarning
from skreject.datasets import make_hill
from tests.online.streams import data_h


def fit(X, y, sample_weight=None, groups=None, **params):
    return AbstainingRegressor(random_state=0, **params).fit(X, y, sample_weight, groups)


def answered_rmse(model, X, y):
    return np.sqrt(np.mean((model.predict(X) - y)[~model.predict_abstain(X)] ** 2))


def aimed(model, **targets):
    model = copy.deepcopy(model).set_params(**targets)
    skreject.calibrate(model)
    return model


@pytest.fixture(scope="module")
def model():
    return fit(*data_h(2000))


@pytest.fixture(scope="module")
def fresh():
    return data_h(10_000, seed=1)


def test_hill_with_a_rate():
    model = fit(*make_hill(3375, random_state=0), max_abstention=0.3)
    X, y, truth = make_hill(20_000, return_truth=True, random_state=1)
    answered = ~model.predict_abstain(X)
    prediction, std = model.predict(X, return_std=True)
    assert answered[truth.outlier].mean() <= 0.01
    floor = np.sqrt(np.mean((y - truth.mean)[answered & ~truth.outlier] ** 2))
    assert answered_rmse(model, X, y) <= 1.04 * floor
    assert 0.93 <= np.mean((np.abs(y - prediction) <= 2 * std)[answered]) <= 0.97


def test_hill_with_no_target():
    model = fit(*make_hill(3375, random_state=0))
    X, _, truth = make_hill(20_000, return_truth=True, random_state=1)
    abstain = model.predict_abstain(X)
    assert 0.26 <= abstain.mean() <= 0.33
    assert abstain[truth.outlier].mean() > 0.95


@pytest.mark.parametrize("rate", [0.1, 0.3, 0.6])
def test_rate(model, fresh, rate):
    abstain = aimed(model, max_abstention=rate).predict_abstain(fresh[0])
    assert abstain.mean() == pytest.approx(rate, abs=0.03)


def test_rmse_is_reached_with_few_refusals(model, fresh):
    model = aimed(model, max_rmse=0.25)
    assert model.targets_met_
    assert 0.2 < answered_rmse(model, *fresh) <= 0.25 * 1.05


def test_normalized_mse_is_over_the_largest_answered_label(model, fresh):
    model = aimed(model, max_normalized_mse=0.004)
    X, y = fresh
    peak = y[~model.predict_abstain(X)].max()
    assert 0.001 < (answered_rmse(model, X, y) / peak) ** 2 <= 0.004 * 1.1


def test_an_rmse_out_of_reach_takes_the_cap(fresh):
    with pytest.warns(UnmetTargetWarning, match=r"max_rmse=0.01 .* Reached an RMSE of 0\.[23]"):
        model = fit(*data_h(), max_rmse=0.01, max_abstention=0.2)
    assert not model.targets_met_
    assert model.predict_abstain(fresh[0]).mean() == pytest.approx(0.2, abs=0.06)


def test_rows_outside_are_trusted_least(model, fresh):
    outside = [[1.5, 0.2], [0.5, -3.0], [1e6, 1e6], [1e30, 0.2], [np.nan, 0.2]]
    assert model.score_samples(outside).max() < min(model.score_samples(fresh[0]).min(), 0)
    assert not aimed(model, max_abstention=0).predict_abstain(outside).any()


def test_refusing_outside_can_be_turned_off():
    model = fit(*data_h(), refuse_outside=False, max_abstention=0.01)
    assert not model.predict_abstain([[0.5, -0.2]])[0]


def test_a_broken_relation_between_features_is_refused():
    rng = np.random.default_rng(0)
    base, gap = rng.random((2, 500))
    model = fit(np.column_stack([base, base + 1e-3 * gap]), gap, max_abstention=0.02)
    assert model.predict([[0.5, 0.5003]])[0] == pytest.approx(0.3, abs=0.01)
    assert model.predict_abstain([[0.5, 0.5003], [0.5, 0.6]]).tolist() == [False, True]


def test_shares_are_weighted(fresh):
    X, y = data_h(2000)
    model = fit(X, y, np.where(X[:, 1] < 0.5, 1, 4), max_abstention=0.4)
    weight = np.where(fresh[0][:, 1] < 0.5, 1, 4)
    share = np.average(model.predict_abstain(fresh[0]), weights=weight)
    assert share == pytest.approx(0.4, abs=0.04)


def test_weights_pull_the_prediction():
    X, _ = data_h()
    y = np.arange(400) % 2
    assert fit(X, y, 1 + 19 * y).predict(X).mean() > 0.85


def test_groups_give_the_error_of_unseen_groups():
    rng = np.random.default_rng(0)
    groups = np.repeat(np.arange(150), 6)
    X = rng.random((150, 2))[groups] + rng.normal(0, 1e-4, (900, 2))
    y = rng.normal(size=150)[groups] + rng.normal(0, 0.05, 900)
    new = rng.uniform(0.1, 0.9, (500, 2))
    assert 0.8 < np.median(fit(X, y, groups=groups.astype(str)).predict_std(new)) < 1.4


def test_noise_gets_its_mean_and_deviation():
    rng = np.random.default_rng(0)
    model = fit(rng.normal(size=(800, 2)), rng.normal(size=800))
    X = rng.normal(size=(2000, 2))
    prediction, std = model.predict(X, return_std=True)
    assert np.sqrt(np.mean(prediction**2)) < 0.2
    assert std.mean() == pytest.approx(1, abs=0.1)
    assert model.predict_abstain(X).mean() < 0.03


def test_the_deviation_holds_with_many_features():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(2300, 60))
    y = X[:, :8].sum(axis=1) + rng.normal(size=2300)
    prediction, std = fit(X[:300], y[:300]).predict(X[300:], return_std=True)
    assert np.mean(np.abs(y[300:] - prediction) <= 2 * std) > 0.92


def test_neighbours_catch_what_is_too_fine_for_the_network():
    X = np.random.default_rng(0).random((3500, 2))
    waves = np.random.default_rng(1).normal(0, 30, (2, 50))
    y = np.cos(X @ waves + np.arange(50)).sum(axis=1)
    models = [fit(X[:2500], y[:2500], n_neighbors=k, max_abstention=0.3) for k in (16, 0)]
    helped, plain = (answered_rmse(model, X[2500:], y[2500:]) for model in models)
    assert helped < 0.7 * plain
    assert models[0].predict_abstain(X[2500:]).mean() == pytest.approx(0.3, abs=0.05)


def test_missing_features_are_learned():
    X, y = data_h(1000)
    X[::4, 0] = np.nan
    std = fit(X, y).predict_std([[0.5, 0.1], [np.nan, 0.1]])
    assert std[0] < 0.12
    assert std[1] == pytest.approx(2 / np.sqrt(12), rel=0.3)


def test_each_output_has_its_own_scale():
    X, y = data_h(1000)
    noise = np.random.default_rng(1).normal(size=1000)
    model = fit(X, np.column_stack([y, 1000 * X[:, 1] + 10 * noise]))
    prediction, std = model.predict([[0.5, 0.1], [0.5, 0.9]], return_std=True)
    np.testing.assert_allclose(prediction, [[1, 100], [1, 900]], rtol=0.2)
    np.testing.assert_allclose(std, [[0.05, 10], [0.5, 10]], rtol=0.4)


def test_a_held_out_row_has_no_neighbours_from_its_own_group():
    rng = np.random.default_rng(0)
    sites = rng.random((2400, 2))
    labels = np.cos(sites @ rng.normal(0, 30, (2, 50)) + np.arange(50)).sum(axis=1)
    groups = np.repeat(np.arange(1400), 2)
    model = fit(sites[groups] + rng.normal(0, 1e-5, (2800, 2)), labels[groups], groups=groups)
    assert "neighbors" in model._model_.learners
    prediction, std = model.predict(sites[1400:], return_std=True)
    assert np.mean(np.abs(labels[1400:] - prediction) <= 2 * std) > 0.9
