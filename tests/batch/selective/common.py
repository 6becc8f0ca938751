"""The data and the models that the tests of `SelectiveRegressor` share."""

import numpy as np
import pandas as pd
from numpy.testing import assert_allclose
from sklearn.compose import make_column_transformer
from sklearn.impute import SimpleImputer
from sklearn.linear_model import Ridge
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder

from skreject import SelectiveRegressor
from tests.online.streams import data_h

X, y = data_h()
X_new, y_new = data_h(2000, seed=1)
noisy = X_new[:, 1] >= 0.5


def selective(estimator=None, **params):
    return SelectiveRegressor(Ridge() if estimator is None else estimator, random_state=0, **params)


def parts(model, X):
    said = model._assess(X)
    return said.prediction, said.std, said.score


def assert_same(model, X, other, X_other=None, **tolerance):
    for mine, theirs in zip(
        parts(model, X), parts(other, X if X_other is None else X_other), strict=True
    ):
        assert_allclose(mine, theirs, **{"atol": 1e-9} | tolerance)


def with_site(X):
    return pd.DataFrame({"x": X[:, 0], "site": np.where(X[:, 1] < 0.5, "calm", "wild")})


def text_pipeline(text="site", number="x", last=None):
    columns = make_column_transformer(
        (OneHotEncoder(handle_unknown="ignore"), [text]), (SimpleImputer(), [number])
    )
    return make_pipeline(columns, Ridge() if last is None else last)
