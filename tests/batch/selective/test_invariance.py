"""What must not change the result of a `SelectiveRegressor`."""

import pickle

import joblib
import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone
from sklearn.ensemble import (
    ExtraTreesRegressor,
    RandomForestRegressor,
)
from sklearn.linear_model import LinearRegression
from sklearn.neighbors import KNeighborsRegressor
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from tests.batch.selective.common import (
    X,
    X_new,
    assert_same,
    parts,
    selective,
    y,
)


@pytest.mark.parametrize(("scale", "origin"), [(1e4, 1e6), (1e-4, 0), (1e30, 0), (1e-30, 1e-29)])
@pytest.mark.parametrize("decimals", [1, 15])
def test_units_and_origin_change_nothing(scale, origin, decimals):
    def convert(X):
        return X.round(decimals) * [scale, 3.7] + [origin, -40]

    estimator = make_pipeline(StandardScaler(), LinearRegression())
    plain = selective(estimator, max_abstention=0.3).fit(X.round(decimals), y)
    moved = clone(plain).fit(convert(X), y * scale + origin)
    _, std, score = parts(plain, X_new.round(decimals))
    assert_allclose(moved.score_samples(convert(X_new)), score, atol=1e-6)
    assert_allclose(moved.predict_std(convert(X_new)), std * scale, rtol=1e-6)


def test_a_row_is_judged_alone(monkeypatch):
    model = selective(ExtraTreesRegressor(5)).fit(X.round(1), y)
    together = model.score_samples(X_new[:40])
    assert_array_equal([model.score_samples([row])[0] for row in X_new[:40]], together)
    monkeypatch.setattr("skreject._batch.model.CHUNK_ROWS", 7)
    assert_array_equal(model.score_samples(X_new[:40]), together)


def test_a_seed_reaches_the_model_and_jobs_and_pickles_change_nothing():
    model = selective(RandomForestRegressor(5)).fit(X, y)
    assert model.estimator.random_state is None
    with joblib.parallel_config("threading"):
        assert_same(model, X_new, clone(model).set_params(n_jobs=2).fit(X, y))
    assert_same(model, X_new, pickle.loads(pickle.dumps(model)))


def test_inputs_are_neither_changed_nor_kept():
    X_given, y_given = X.copy(), y.copy()
    model = selective(KNeighborsRegressor(algorithm="brute")).fit(X_given, y_given)
    X_given[:], y_given[:] = 0, 0
    assert_same(model, X_new, clone(model).fit(X, y))


@pytest.mark.parametrize(
    "hold",
    [
        np.ndarray.tolist,
        np.asfortranarray,
        lambda X: X.astype(np.int32),
        lambda X: X.astype(np.float32),
        lambda X: X.astype(object),
        lambda X: pd.DataFrame(X, index=np.arange(len(X))[::-1]).astype("Int64"),
        lambda X: pl.DataFrame(X, orient="row"),
    ],
)
def test_containers_give_the_clean_result(hold):
    whole = np.round(X * 100)
    model = selective().fit(hold(whole), y.tolist())
    assert_same(model, hold(whole), selective().fit(whole, y), whole)


def test_outputs_are_shaped_like_y():
    model = selective(RandomForestRegressor(3)).fit(X, y[:, None])
    assert [part.shape for part in parts(model, X[:1])] == [(1, 1), (1, 1), (1,)]
