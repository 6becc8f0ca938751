import pickle

import numpy as np
import pytest
import sklearn
from sklearn.exceptions import UnsetMetadataPassedError
from sklearn.frozen import FrozenEstimator
from sklearn.linear_model import Ridge
from sklearn.model_selection import GridSearchCV, cross_validate
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from skreject import OnlineRejectingRegressor, SelectiveRegressor, metrics
from skreject.datasets import make_hill
from skreject.metrics import make_selective_scorer, risk_coverage_scorer, rmse_reject_scorer

X, y = make_hill(600, random_state=0)
weight = np.where(y > 20, 5.0, 1.0)
halves = [(np.arange(300), np.arange(300, 600))]


@pytest.fixture(scope="module")
def model():
    return SelectiveRegressor(Ridge(), random_state=0).fit(X[:300], y[:300], weight[:300])


def on_second_half(metric, model, **kwargs):
    rows = X[300:]
    return metric(y[300:], model.predict(rows), model.score_samples(rows), **kwargs)


@pytest.mark.parametrize(
    ("metric", "kwargs", "sign"),
    [
        (metrics.aurc, {}, -1),
        (metrics.rmse_reject_auc, {}, -1),
        (metrics.augrc, {}, -1),
        (metrics.selective_rmse, {}, -1),
        (metrics.abstention_rate, {}, -1),
        (metrics.abstention_cost, {"cost": 9}, -1),
        (metrics.rmse_at_coverage, {"coverage": 0.7}, -1),
        (metrics.coverage_at_rmse, {"rmse": 12}, 1),
    ],
)
def test_each_metric_has_its_direction_and_pickles(model, metric, kwargs, sign):
    scorer = pickle.loads(pickle.dumps(make_selective_scorer(metric, **kwargs)))
    expected = on_second_half(metric, model, **kwargs)
    assert expected > 0
    assert scorer(model, X[300:], y[300:]) == sign * expected


def test_ready_scorers(model):
    assert risk_coverage_scorer(model, X[300:], y[300:]) == -on_second_half(metrics.aurc, model)
    area = on_second_half(metrics.rmse_reject_auc, model)
    assert rmse_reject_scorer(model, X[300:], y[300:]) == -area
    assert repr(rmse_reject_scorer) == "make_selective_scorer(rmse_reject_auc)"


def worst_answer(y_true, y_pred, y_score):
    return np.abs(y_true - y_pred)[y_score >= 0].max()


def test_another_metric_needs_a_direction(model):
    with pytest.raises(ValueError, match="greater_is_better must"):
        make_selective_scorer(worst_answer)
    scorer = make_selective_scorer(worst_answer, greater_is_better=False)
    assert scorer(model, X[300:], y[300:]) == -on_second_half(worst_answer, model)
    assert not scorer._accept_sample_weight()


def test_mistakes_show_when_the_scorer_is_made():
    with pytest.raises(TypeError, match="cost"):
        make_selective_scorer(metrics.abstention_cost)
    with pytest.raises(ValueError, match="coverage must"):
        make_selective_scorer(metrics.rmse_at_coverage, coverage=70)
    with pytest.raises(ValueError, match="metric must"):
        make_selective_scorer(metrics.risk_coverage_curve)


def test_a_search_passes_its_weights_to_the_scorers(model):
    scoring = {"aurc": risk_coverage_scorer, "r2": "r2"}
    search = GridSearchCV(model, {"cv": [5]}, scoring=scoring, refit=False, cv=halves)
    score = search.fit(X, y, sample_weight=weight).cv_results_["mean_test_aurc"][0]
    assert score == -on_second_half(metrics.aurc, model, sample_weight=weight[300:])


def test_metadata_routing(model):
    scorer = make_selective_scorer(metrics.aurc)
    with pytest.raises(RuntimeError, match="enable_metadata_routing"):
        scorer.set_score_request(sample_weight=True)
    with sklearn.config_context(enable_metadata_routing=True):
        routed = sklearn.clone(model).set_fit_request(sample_weight=True)

        def score():
            params = {"sample_weight": weight}
            return cross_validate(routed, X, y, scoring={"a": scorer}, cv=halves, params=params)

        with pytest.raises(UnsetMetadataPassedError):
            score()
        scorer.set_score_request(sample_weight=True)
        weighted = score()["test_a"][0]
        scorer.set_score_request(sample_weight=False)
        plain = score()["test_a"][0]
    assert weighted == -on_second_half(metrics.aurc, model, sample_weight=weight[300:])
    assert plain == -on_second_half(metrics.aurc, model)


def test_a_stream_model_is_scored_as_if_live_and_left_unchanged():
    pipeline = make_pipeline(StandardScaler(), OnlineRejectingRegressor(rejector="baseline"))
    pipeline.fit(X[:300], y[:300])
    before = pickle.dumps(pipeline)
    score = risk_coverage_scorer(FrozenEstimator(pipeline), X[300:], y[300:])
    assert pickle.dumps(pipeline) == before
    live = pipeline[-1].partial_fit_predict(pipeline[0].transform(X[300:]), y[300:])
    assert score == -metrics.aurc(y[300:], live.prediction, live.score)
