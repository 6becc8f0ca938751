"""Unfamiliar means far, in the columns that matter."""

import numpy as np
import pandas as pd
import pytest
from sklearn.compose import make_column_transformer
from sklearn.linear_model import Ridge
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import PolynomialFeatures, StandardScaler

from skreject import SelectiveRegressor, assess
from tests.batch.common import both, data_u, rms


@both
@pytest.mark.parametrize("targets", [{}, {"max_abstention": 0.05}, {"max_rmse": 10}])
def test_rows_in_a_hole_are_refused(make, targets):
    rng = np.random.default_rng(0)
    X = rng.random((2000, 2))
    X = X[(X <= 0.4).any(axis=1)]
    y = X.sum(axis=1) + 30 * np.maximum(X - 0.4, 0).prod(axis=1) + rng.normal(0, 0.05, len(X))
    said = assess(make(**targets).fit(X, y), rng.uniform(0.7, 1, (300, 2)))
    assert (said.reason == "unfamiliar").all()


@both
def test_rare_bits_that_nothing_uses_refuse_no_row(make):
    rng = np.random.default_rng(0)
    x = rng.random(3000)
    X = np.column_stack([x, rng.random((3000, 1024)) < 0.001])
    y = 5 * x + rng.normal(0, 0.05 + 0.5 * x**2)
    said = assess(make(max_abstention=0.1).fit(X[:1000], y[:1000]), X[1000:])
    assert said.abstain.mean() == pytest.approx(0.1, abs=0.03)
    errors = said.prediction - y[1000:]
    assert rms(errors[said.abstain]) > 1.5 * rms(errors[~said.abstain])


@both
def test_the_share_holds_on_a_wide_sparse_table(make):
    rng = np.random.default_rng(0)
    X = rng.lognormal(size=(3500, 500)) * (rng.random((3500, 500)) < 0.02)
    y = X[:, :20].sum(axis=1) + rng.normal(0, 0.3, 3500)
    model = make(max_abstention=0.05).fit(X[:500], y[:500])
    assert model.predict_abstain(X[500:]).mean() == pytest.approx(0.05, abs=0.03)


CLOCKS = {
    "row number": lambda rows: rows,
    "year": lambda rows: 2000 + rows // 300,
    "ISO text": lambda rows: (np.datetime64("2015-01-01") + rows).astype(str),
}


@both
@pytest.mark.parametrize("clock", CLOCKS)
def test_the_passing_of_time_is_no_reason_to_refuse(make, clock):
    X, y = data_u(3500)
    frame = pd.DataFrame(X, columns=list("abc")).assign(when=CLOCKS[clock](np.arange(3500)))
    model = make(max_abstention=0.2)
    if clock == "ISO text" and hasattr(model, "estimator"):
        columns = make_column_transformer(("passthrough", list("abc")))
        model.estimator = make_pipeline(columns, model.estimator)
    said = assess(model.fit(frame[:1500], y[:1500]), frame[1500:])
    assert said.abstain.mean() == pytest.approx(0.2, abs=0.05)
    assert rms((said.prediction - y[1500:])[~said.abstain]) < 0.65


@both
def test_only_a_column_that_matters_is_blamed(make):
    X, y = data_u(1500)
    frame = pd.DataFrame(X, columns=list("abc")).assign(idle=np.random.default_rng(1).random(1500))
    rows = pd.DataFrame({"a": [0.5, 1.6, 0.5, np.nan], "b": 0.5, "c": 0.1, "idle": 0.5})
    rows.loc[2, "idle"] = 1.6
    said = assess(make(max_abstention=0.1).fit(frame, y), rows)
    assert said.reason.tolist() == ["", "outside", "", "outside"]
    assert said.column.tolist() == [None, "a", None, "a"]


@both
def test_a_row_without_any_value_is_invalid(make):
    assert assess(make().fit(*data_u(200)), [[np.nan] * 3]).reason.tolist() == ["invalid"]


@both
def test_a_far_row_does_not_look_sure(make):
    X, y = data_u(600)
    near, far = make().fit(X, y).predict_std([[0.5, 0.5, 0.1], [5.0, 0.5, 0.1]])
    assert near < 0.3 * y.std() < 0.9 * y.std() < far


def test_a_model_that_runs_away_along_a_row_number_is_refused():
    X, y = data_u(600)
    curved = make_pipeline(StandardScaler(), PolynomialFeatures(3), Ridge())
    model = SelectiveRegressor(curved, max_abstention=0.05, random_state=0)
    model.fit(np.column_stack([X, np.arange(600)]), y)
    said = assess(model, [[0.5, 0.5, 0.1, 610], [0.5, 0.5, 0.1, 60_000]])
    assert abs(said.prediction[1] - said.prediction[0]) > 10
    assert said.column.tolist() == [None, 3]
