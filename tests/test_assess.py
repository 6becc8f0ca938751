"""`assess`, `predict_interval` and `explain`, through scikit-learn's wrappers."""

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.compose import TransformedTargetRegressor, make_column_transformer
from sklearn.decomposition import PCA
from sklearn.feature_extraction.text import CountVectorizer
from sklearn.feature_selection import VarianceThreshold
from sklearn.frozen import FrozenEstimator
from sklearn.impute import SimpleImputer
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline, make_union
from sklearn.preprocessing import (
    FunctionTransformer,
    OneHotEncoder,
    PolynomialFeatures,
    PowerTransformer,
    SplineTransformer,
    StandardScaler,
)

from skreject import Assessment, assess, explain, predict_interval
from skreject._contract import NO_COLUMN, OUTSIDE, WARM_UP
from skreject._sources import column_names, trace_sources
from tests.known_truth import KnownTruth, draw

rng = np.random.default_rng(0)
X, y = draw(rng, 400)
FRAME = pd.DataFrame(
    {
        # Encoded, "a" with the value "b" gets the name of another column.
        "a": rng.choice(["b", "c"], 400),
        "a_b": X[:, 1],
        "noisy": X[:, 0],
        "note": rng.choice(["red oak", "blue oak"], 400),
    },
    index=np.arange(400) + 1000,
)


def encoder():
    return make_column_transformer(
        (FunctionTransformer(), ["noisy"]),
        (OneHotEncoder(), ["a"]),
        (StandardScaler(), ["a_b"]),
        (CountVectorizer(), "note"),
        sparse_threshold=0,
    )


def test_a_reason_and_a_column_are_given_for_refused_rows_only():
    codes = np.array([OUTSIDE, OUTSIDE, 0, WARM_UP]), np.array([1, 1, NO_COLUMN, NO_COLUMN])
    rows = np.zeros(4), None, np.array([0.0, -1, -1, -1])
    said = Assessment(*rows, *codes, ["size", "age"])
    assert said.reason.tolist() == ["", "outside", "noise", "warm-up"]
    assert said.column.tolist() == [None, "age", None, None]
    assert Assessment(*rows, *codes).column.tolist() == [None, 1, None, None]
    assert said.to_polars()["column"].to_list() == [None, "age", None, None]
    assert list(said.to_pandas()) == ["prediction", "score", "abstain", "reason", "column"]
    assert "reason=['', 'outside'" in repr(said)


def test_frames_have_a_column_per_output_and_keep_the_index():
    model = make_pipeline(encoder(), KnownTruth()).fit(FRAME, np.column_stack([y, 2 * y]))
    said = assess(model, FRAME)
    frame = said.to_pandas()
    assert frame.index.equals(FRAME.index)
    assert said.to_polars().columns == list(frame)
    assert_array_equal(frame[["upper_0", "upper_1"]], predict_interval(model, FRAME)[1])


@pytest.mark.parametrize("level", [0, 1, 90, "0.9", np.nan])
def test_a_bad_level_is_named(level):
    for function in (assess, predict_interval, KnownTruth.predict_interval):
        with pytest.raises(ValueError, match=r"level must be a number in \(0, 1\)"):
            function(KnownTruth().fit(X, y), X, level)


@pytest.mark.parametrize("sign", [1, -1])
def test_the_ends_go_back_through_a_rising_or_falling_transform(sign):
    pair = {"func": lambda y: sign * np.log(y), "inverse_func": lambda z: np.exp(sign * z)}
    model = GridSearchCV(TransformedTargetRegressor(KnownTruth(), **pair), {}, cv=2)
    found = predict_interval(FrozenEstimator(model.fit(X, np.exp(y))), X, 0.8)
    assert_allclose(np.log(found), KnownTruth().fit(X, y).predict_interval(X, 0.8))


def test_an_end_stops_where_the_inverse_turns_round_or_ends():
    root = TransformedTargetRegressor(KnownTruth(), func=np.sqrt, inverse_func=np.square)
    root.fit(X, y**2).regressor_.fit(X, y)
    assert (predict_interval(root, X)[0] == 0).all()

    labels = rng.uniform(size=400)
    model = TransformedTargetRegressor(KnownTruth(), transformer=PowerTransformer("box-cox"))
    lower, upper = predict_interval(model.fit(X, labels), X, 0.999)
    assert 0 <= lower.min() < 1e-9
    assert np.mean((lower <= labels) & (labels <= upper)) > 0.99


@pytest.mark.parametrize("target", ["max_rmse", "tolerance", "relative_tolerance"])
def test_a_target_on_the_labels_is_refused_inside_a_transform(target):
    model = TransformedTargetRegressor(KnownTruth(**{target: 1}), transformer=StandardScaler())
    with pytest.raises(ValueError, match=f"{target}=1 would be read in the transformed units"):
        assess(model.fit(X, y), X)


@pytest.mark.parametrize(
    ("step", "sources"),
    [
        (encoder(), [2, 0, 0, 1, 3, 3, 3]),
        (make_column_transformer((OneHotEncoder(), [True, False, False, False])), [0, 0]),
        (make_column_transformer((PCA(), slice("a_b", "noisy"))), [-1, -1]),
        (
            make_column_transformer(("drop", [0, -1]), remainder=SplineTransformer(2, 1)),
            [1, 1, 2, 2],
        ),
        (
            make_pipeline(
                make_column_transformer((FunctionTransformer(np.exp), [2, 1])),
                SimpleImputer(),
                PolynomialFeatures(),
                VarianceThreshold(),
            ),
            [2, 1, 2, -1, 1],
        ),
        (make_column_transformer((make_union(PCA(1), StandardScaler()), ["noisy"])), [2, 2]),
        (FunctionTransformer(lambda frame: frame[["noisy"]]), -1),
    ],
)
def test_encoded_columns_are_traced_to_the_users(step, sources):
    assert trace_sources([step.fit(FRAME)], column_names(FRAME)).tolist() == sources


def test_the_column_to_blame_is_the_users_in_any_order():
    model = make_pipeline(encoder(), KnownTruth()).fit(FRAME, y)
    rows = FRAME[:3].assign(a_b=[0.5, 99, 0.5], noisy=[0.1, 0.1, 99])
    for frame in (rows, rows.iloc[:, ::-1]):
        assert assess(model, frame).column.tolist() == [None, "a_b", "noisy"]
    mixed = assess(make_pipeline(PCA(), KnownTruth()).fit(X, y), [[99, 99]])
    assert (mixed.reason[0], mixed.column[0]) == ("outside", None)


@pytest.mark.parametrize("frame", [FRAME, pl.DataFrame(FRAME.to_dict("list"))], ids=["pd", "pl"])
def test_explain_speaks_of_the_users_columns(frame):
    model = make_pipeline(encoder(), KnownTruth()).fit(frame, y)
    over_mean, over_median = (
        np.outer(X[:20, 0] - typical(X[:, 0]), [0, 0, 1, 0]) for typical in (np.mean, np.median)
    )
    assert_allclose(explain(model, frame[:1]), over_mean[:1])
    assert_allclose(explain(model, frame[:20], background=frame), over_median, atol=0.01)


def test_explain_sees_through_a_step_that_mixes_columns():
    mix = FunctionTransformer(lambda X: np.asarray(X) @ [[0.25, 1], [0.75, 1]])
    model = make_pipeline(mix, KnownTruth()).fit(X, y)
    assert_allclose(explain(model, X), (X - 0.5) * [0.25, 0.75], atol=0.1)
    assert_allclose(explain(model, [[1, 0]], background=X), [[0.125, -0.375]], atol=0.1)
    with pytest.raises(ValueError, match="Pass some training rows as background"):
        explain(model, X[:1])
    with pytest.raises(ValueError, match="same kind of table"):
        explain(model, X, background=pd.DataFrame(X))
