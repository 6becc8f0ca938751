"""Held-out rows are as hard as new ones, despite copies and rows in time order."""

import numpy as np
import pytest
from scipy.signal import lfilter
from sklearn.model_selection import TimeSeriesSplit

from skreject import assess
from tests.batch.common import both, data_u, quietly, rms

REPEATS = {
    "some": lambda rng: np.append(np.arange(1500), rng.integers(1500, size=300)),
    "bootstrap": lambda rng: rng.integers(1500, size=1500),
    "twice": lambda rng: np.tile(np.arange(1500), 2),
}


@both
@pytest.mark.parametrize("repeats", REPEATS)
def test_a_repeat_is_a_weight(make, repeats):
    X, y = data_u(1500)
    rows = REPEATS[repeats](np.random.default_rng(0))
    model = make(max_abstention=0.2).fit(X[rows], y[rows])
    assert model.predict_abstain(data_u(5000, seed=1)[0]).mean() == pytest.approx(0.2, abs=0.04)
    assert "Copies" in model.cv_reason_


@both
def test_near_copies_are_held_out_together_unasked(make):
    rng = np.random.default_rng(0)
    X, y = data_u(500)
    rows = rng.permutation(2000) % 500
    X, y = X[rows] + rng.normal(0, 1e-4, (2000, 3)), y[rows] + rng.normal(0, 1e-4, 2000)
    with quietly():
        model = make(max_rmse=0.5).fit(X, y)
    X, y = data_u(5000, seed=1)
    said = assess(model, X)
    assert np.mean(np.abs(y - said.prediction) <= 2 * said.std) > 0.9
    assert model.targets_met_
    assert rms((y - said.prediction)[~said.abstain]) < 0.5 * 1.05


@both
def test_rows_in_time_order_meet_the_target_or_say_so(make):
    ratios = []
    # 3,000 such rows are worth about 15 independent ones, so one series says little of the level.
    for seed in range(3):
        noise = np.random.default_rng(seed).normal(size=(12_000, 4))
        series = lfilter([np.sqrt(1 - 0.99**2)], [1, -0.99], noise, axis=0)
        X, y = series[:, :3], series[:, 0] + series[:, 3]
        with quietly():
            model = make(max_rmse=0.5).fit(X[:3000], y[:3000])
        assert model.cv_strategy_ == "blocks"
        assert "time order" in model.cv_reason_
        # The fourth series has deviation 1, and nothing tells of it.
        assert not model.targets_met_
        said = assess(model, X[3000:])
        ratios.append(rms(y[3000:] - said.prediction) / rms(said.std))
    assert 1 / 1.3 < np.mean(ratios) < 1.3


@both
@pytest.mark.parametrize("key", ["label", "feature"])
def test_a_sorted_file_is_not_taken_for_a_series(make, key):
    X, y = data_u(800)
    order = np.argsort(y if key == "label" else X[:, 2])
    assert make().fit(X[order], y[order]).cv_strategy_ == "shuffled"


@both
def test_months_that_early_folds_did_not_see_do_not_use_up_the_share(make):
    def table(n_rows, seed):
        X, y = data_u(n_rows, seed)
        month = np.arange(n_rows) * 12 // n_rows + 1
        return np.column_stack([X, month]), y + 0.3 * np.sin(month)

    model = make(max_abstention=0.2, cv=TimeSeriesSplit()).fit(*table(2400, 0))
    assert model.cv_strategy_ == "given"
    assert model.predict_abstain(table(5000, 1)[0]).mean() == pytest.approx(0.2, abs=0.05)
