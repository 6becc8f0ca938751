"""Bad parameters and data get an error that names the cause."""

import pickle

import numpy as np
import pytest
from scipy.sparse import csr_array
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.svm import SVR

from tests.batch.selective.common import (
    X,
    selective,
    text_pipeline,
    with_site,
    y,
)


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("estimator", Ridge),
        ("estimator", "ridge"),
        ("estimator", LogisticRegression()),
        ("estimator", SVR(kernel="precomputed")),
        ("max_abstention", 1),
        ("max_rmse", 0),
        ("cv", 1),
        ("cv", "five"),
        ("cv", []),
        ("cv", [(np.arange(400), np.arange(9))]),
        ("refuse_outside", "no"),
        ("n_jobs", 0),
        ("random_state", -1),
    ],
)
def test_bad_parameters(name, value):
    with pytest.raises(ValueError, match=f"{name} must"):
        selective().set_params(**{name: value}).fit(X, y)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ((with_site(X), y), r"text in the columns \['site'\]"),
        ((with_site(X).assign(x=np.inf), y), "infinity.*column 'x'"),
        ((with_site(X)[:0], y[:0]), "at least one row"),
        ((csr_array(X), y), "sparse"),
        ((X[:1], y[:1]), "1 sample"),
        ((X, y[1:]), "400 rows"),
        ((X, y, -np.ones(400)), "negative"),
        ((X, y, None, np.zeros(400)), "1 group"),
    ],
)
def test_bad_data_leaves_the_model_as_it_was(arguments, message):
    model = selective().fit(X[:50], y[:50])
    before = pickle.dumps(model)
    with pytest.raises((TypeError, ValueError), match=message):
        model.fit(*arguments)
    assert pickle.dumps(model) == before


def test_columns_must_be_as_in_fit():
    frame = with_site(X)
    model = selective(text_pipeline()).fit(frame, y)
    with pytest.raises(ValueError, match="same order"):
        model.predict(frame[["site", "x"]])
    with pytest.raises(ValueError, match=r"text in the columns \['x'"):
        model.predict(frame.assign(x="high"))
