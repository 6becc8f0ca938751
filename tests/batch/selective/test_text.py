"""Frames, text and dates reach the wrapped model intact, and tell of risk."""

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import BaseEstimator, RegressorMixin
from sklearn.ensemble import (
    RandomForestRegressor,
)
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.pipeline import make_pipeline

from tests.batch.selective.common import (
    X,
    X_new,
    assert_same,
    noisy,
    selective,
    text_pipeline,
    with_site,
    y,
)


class Spy(RegressorMixin, BaseEstimator):
    seen = []  # noqa: RUF012

    def fit(self, X, y):
        self.seen.append((X, y))
        self.model_ = text_pipeline().fit(X, y)
        return self

    def predict(self, X):
        return self.model_.predict(X)


def test_a_pipeline_gets_the_frame_intact_and_split_by_position():
    frame = with_site(X[:60]).astype({"site": "category"}).set_axis(range(100, 160))
    frame.loc[107, "x"] = np.nan
    labels = pd.Series(y[:60], index=range(159, 99, -1))
    model = selective(Spy()).fit(frame, labels)
    # Each row is in four of the five folds, and in the last fit.
    assert len(Spy.seen) == 6
    assert sorted(i for part, _ in Spy.seen for i in part.index) == sorted(5 * [*frame.index])
    for part, part_labels in Spy.seen:
        pd.testing.assert_frame_equal(part, frame.loc[part.index])
        assert_array_equal(part_labels, y[part.index - 100])
    assert_allclose(model.predict(frame), text_pipeline().fit(frame, y[:60]).predict(frame))


@pytest.mark.parametrize(
    ("hold", "names"),
    [
        (lambda frame: frame, ("site", "x")),
        (lambda frame: frame.astype({"site": "category"}), ("site", "x")),
        (lambda frame: frame.convert_dtypes(), ("site", "x")),
        (lambda frame: pl.DataFrame(frame.to_dict("list")), ("site", "x")),
        (lambda frame: frame.to_numpy().tolist(), (1, 0)),
    ],
)
def test_a_text_column_tells_of_risk_and_an_unknown_category_is_refused(hold, names):
    model = selective(text_pipeline(*names), max_abstention=0.5).fit(hold(with_site(X)), y)
    assert np.mean(model.predict_abstain(hold(with_site(X_new))) == noisy) > 0.95
    new = pd.DataFrame({"x": [0.5, 0.5], "site": ["calm", "mars"]})
    assert_array_equal(model.predict_abstain(hold(new)), [False, True])


def test_new_names_and_later_dates_are_not_strange():
    def frame(X, start):
        rows = np.arange(start, start + len(X))
        days = pd.Series(pd.to_datetime(rows, unit="D", utc=True)).mask(rows % 50 == 0)
        return with_site(X).assign(name=[f"part {i}" for i in rows], day=days, wait=days.diff())

    model = selective(text_pipeline(), max_abstention=0.5).fit(frame(X, 0), y)
    assert np.mean(model.predict_abstain(frame(X_new, 400)) == noisy) > 0.8


@pytest.mark.parametrize("hold", [list, pd.Series])
def test_documents(hold):
    def documents(X):
        return hold([f"{'hazy' if b >= 0.5 else 'clear'} day number {a:.6f}" for a, b in X])

    estimator = make_pipeline(TfidfVectorizer(), RandomForestRegressor(3, max_depth=2))
    model = selective(estimator, max_abstention=0.5).fit(documents(X), y - 2 * X[:, 0])
    assert np.mean(model.predict_abstain(documents(X_new)) == noisy) > 0.9


@pytest.mark.parametrize("before", [np.nan, np.where(y > 2, 1.0, np.nan)], ids=["empty", "numbers"])
def test_a_dropped_column_may_hold_text_later(before):
    model = selective(text_pipeline()).fit(with_site(X).assign(note=before), y)
    later, empty = (with_site(X_new).assign(note=note) for note in ("see file", np.nan))
    assert_same(model, later, model, empty)
