"""The prediction is the mean, and the deviation and the flag rest on the labels as given."""

import numpy as np
import pytest
from sklearn.linear_model import LinearRegression

from skreject import SelectiveRegressor, UnmetTargetWarning, assess
from tests.batch.common import both, data_u, network, quietly, rms


@both
def test_a_rare_regime_is_predicted_or_refused(make):
    X, y = data_u(2500)
    flag = np.arange(2500) % 125 == 7
    model = make(max_abstention=0.1).fit(np.column_stack([X, flag]), y + 1000 * flag)
    X, y = data_u(1000, seed=1)
    said = assess(model, np.column_stack([X, np.ones(1000)]))
    assert (said.abstain | (np.abs(said.prediction - y - 1000) < 30)).all()
    said = assess(model, np.column_stack([X, np.zeros(1000)]))
    assert rms(said.prediction - y) < 1.25 * rms(0.1 + 1.5 * X[:, 2] ** 2)


@both
def test_labels_that_are_mostly_zero_get_their_mean_and_deviation(make):
    rng = np.random.default_rng(0)
    X = rng.random((45_000, 3))
    y = rng.lognormal(X[:, 0], 0.7) * (rng.random(45_000) < 0.05)
    said = assess(make(max_abstention=0.2).fit(X[:5000], y[:5000]), X[5000:])
    if make is network:  # a wrapped model's predictions are its own
        assert said.prediction.mean() == pytest.approx(y[5000:].mean(), rel=0.2)
    for rows in (slice(None), ~said.abstain):
        assert 1 / 1.3 < rms((said.prediction - y[5000:])[rows]) / rms(said.std[rows]) < 1.3
    assert said.lower.min() == 0


@both
def test_a_wild_label_counts_against_the_flag(make):
    X, y = data_u(600)
    y[X[:, 2].argmin()] = 1e6
    with pytest.warns(UnmetTargetWarning):
        assert not make(max_rmse=2, max_abstention=0.001).fit(X, y).targets_met_


def test_few_rows_with_heavy_tails_seldom_claim_an_rmse_falsely():
    rng, false = np.random.default_rng(0), []
    new = rng.random((1000, 2))
    for seed in range(60):
        X = rng.random((30 + seed // 2, 2))
        model = SelectiveRegressor(LinearRegression(), max_rmse=1.3, random_state=seed)
        with quietly():
            model.fit(X, 3 * X[:, 0] + rng.standard_t(4, len(X)))
        # The noise has variance 2, so every claim is false.
        false.append(model.targets_met_ and not model.predict_abstain(new).all())
    assert np.mean(false) <= 0.1
