import pickle
from itertools import permutations

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.compose import TransformedTargetRegressor
from sklearn.exceptions import NotFittedError
from sklearn.frozen import FrozenEstimator
from sklearn.linear_model import Ridge
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import Pipeline, make_pipeline
from sklearn.preprocessing import (
    FunctionTransformer,
    PowerTransformer,
    QuantileTransformer,
    StandardScaler,
)

from skreject import (
    CertifiedRegressor,
    OnlineRejectingRegressor,
    SelectiveRegressor,
    calibrate,
    predict_abstain,
    predict_selective,
    predict_std,
)
from skreject._unwrap import Unwrapped, unwrap
from skreject.metrics import aurc, risk_coverage_scorer

rng = np.random.default_rng(0)
X_all = rng.uniform(size=(600, 2))
y_all = np.exp(X_all[:, 0] + rng.normal(0, 0.05 + 0.3 * X_all[:, 1]))
X, y, X_new, y_new = X_all[:200], y_all[:200], X_all[200:], y_all[200:]


def selective(**params):
    return SelectiveRegressor(Ridge(), cv=2, random_state=0, **params)


def in_pipeline(model):
    steps = [("root", FunctionTransformer(np.sqrt)), ("none", "passthrough"), ("model", model)]
    return Pipeline(steps)


def in_log(model):
    return TransformedTargetRegressor(model, func=np.log, inverse_func=np.exp)


def in_search(model):
    return GridSearchCV(model, {}, cv=2)


@pytest.mark.parametrize("wrappers", list(permutations([in_pipeline, in_log, in_search])))
def test_any_nesting(wrappers):
    bare = selective(max_abstention=0.3).fit(np.sqrt(X), np.log(y))
    model = selective(max_abstention=0.3)
    for wrap in wrappers:
        model = wrap(model)
    model = make_pipeline(FrozenEstimator(model.fit(X, y)))

    said = bare._assess(np.sqrt(X_new))
    mean, std, score = said.prediction, said.std, said.score
    assert_array_equal(predict_abstain(model, X_new), score < 0)
    assert_allclose(predict_selective(model, X_new), np.where(score < 0, np.nan, np.exp(mean)))
    assert_allclose(predict_std(model, X_new), np.exp(mean) * np.sinh(std))
    assert risk_coverage_scorer(model, X_new, y_new) == -aurc(y_new, np.exp(mean), score)

    unwrap(model).estimator.set_params(max_abstention=0.6)
    assert calibrate(model) is model
    calibrate(bare.set_params(max_abstention=0.6))
    assert_array_equal(predict_abstain(model, X_new), bare.predict_abstain(np.sqrt(X_new)))
    # Of 400 rows and the new one, 40% are answered.
    assert np.sum(~predict_abstain(calibrate(model, X_new, y_new), X_new)) == 161


def test_nested_steps_keep_their_order_and_leave_the_inputs_alone():
    inner = TransformedTargetRegressor(
        make_pipeline(StandardScaler(), Ridge()), transformer=StandardScaler(copy=False)
    )
    labels = np.column_stack([y, y**2])
    model = in_log(in_pipeline(inner)).fit(X, labels)
    unwrapped = unwrap(model)
    prediction = unwrapped.estimator.predict(unwrapped.transform(X))
    before = prediction.copy()
    assert_allclose(unwrapped.inverse_y(prediction), model.predict(X))
    assert_array_equal(prediction, before)
    assert_allclose(unwrapped.transform_y(model.predict(X)), prediction, atol=1e-12)


def test_calibrate_transforms_the_labels():
    model = in_log(selective()).fit(X, y)
    seen = []
    model.regressor_._calibrate = lambda X, y, groups: seen.append(y)
    calibrate(model, X_new, list(y_new))
    assert_allclose(seen[0], np.log(y_new))


def test_calibrate_meets_an_rmse_on_fresh_rows_and_keeps_them():
    rng = np.random.default_rng(1)
    X_new = rng.uniform(size=(4000, 2))
    y_new = np.exp(X_new[:, 0] + rng.normal(0, 0.05 + 0.3 * X_new[:, 1]))
    model = selective(max_abstention=0.3).fit(X, y)
    first = calibrate(model, X_new, y_new).threshold_
    model.fit(X, y)
    calibrate(model.set_params(max_abstention=None, max_rmse=0.25), X_new, y_new)
    assert 0.2 < np.nanmean((predict_selective(model, X_new) - y_new) ** 2) ** 0.5 <= 0.25
    assert calibrate(model.set_params(max_abstention=0.3, max_rmse=None)).threshold_ == first


def test_a_larger_rate_refuses_a_superset():
    model = selective().fit(X, y)
    masks = [
        predict_abstain(calibrate(model.set_params(max_abstention=rate)), X_new)
        for rate in np.arange(0, 1, 0.1)
    ]
    assert not masks[0].any()
    assert (np.diff(np.array(masks, int), axis=0) >= 0).all()
    assert masks[-1].mean() > 0.8


@pytest.mark.parametrize(
    ("arguments", "message"),
    [((X,), "only X"), ((None, y), "only y"), ((X, y[1:]), "200 rows"), ((X, X), "1 output")],
)
def test_a_failed_calibration_changes_nothing(arguments, message):
    model = selective(max_abstention=0.3).fit(X, y)
    before = pickle.dumps(model)
    with pytest.raises(ValueError, match=message):
        calibrate(model, *arguments)
    assert pickle.dumps(model) == before


@pytest.mark.parametrize(
    "inner", [selective(max_rmse=5), CertifiedRegressor(selective(), tolerance=5, random_state=0)]
)
def test_a_target_in_the_wrong_units_is_refused(inner):
    with pytest.raises(ValueError, match=r"SelectiveRegressor\(TransformedTargetRegressor"):
        predict_abstain(in_log(in_pipeline(inner)).fit(X, y), X)


@pytest.mark.parametrize(
    "transformer",
    [
        PowerTransformer("box-cox"),
        QuantileTransformer(n_quantiles=20),
        FunctionTransformer(np.negative, np.negative),
    ],
)
def test_the_deviation_stays_positive_where_an_inverse_ends_or_falls(transformer):
    unwrapped = Unwrapped(None, [], [transformer.fit(y[:, None])])
    std = unwrapped.inverse_std(np.array([0.0, 2.0, 2.0]), np.array([100.0, 0.1, 0.5]))
    assert (np.isfinite(std) & (std > 0)).all()


def test_an_answer_that_overflows_on_the_way_out_is_refused():
    model = in_log(selective(refuse_outside=False, max_abstention=0.001)).fit(X, y)
    assert not model.regressor_.predict_abstain([[1e4, 0]])[0]
    assert_array_equal(predict_abstain(model, [[1e4, 0], [0.5, 0]]), [True, False])


def test_predict_selective_blanks_whole_rows():
    model = selective(max_abstention=0.3).fit(X, np.column_stack([y, y]))
    blank = np.isnan(predict_selective(model, X_new))
    assert_array_equal(blank.T, [model.predict_abstain(X_new)] * 2)


def test_an_unfitted_stream_opens_inside_stateless_wrappers():
    stream = OnlineRejectingRegressor()
    unwrapped = unwrap(in_pipeline(in_log(stream)))
    assert unwrapped.estimator is stream
    assert_allclose(unwrapped.transform_y(y), np.log(y))
    with pytest.raises(ValueError, match="moves its own threshold"):
        calibrate(stream)


@pytest.mark.parametrize("function", [predict_abstain, predict_selective, predict_std])
def test_clear_errors(function):
    with pytest.raises(ValueError, match=r"reject option.*got Ridge"):
        function(in_pipeline(Ridge()).fit(X, y), X)
    for model in (
        selective(),
        in_search(selective()),
        in_log(selective()),
        TransformedTargetRegressor(selective(), transformer=StandardScaler()),
    ):
        with pytest.raises(NotFittedError):
            function(model, X)
