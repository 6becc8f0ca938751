"""Weights, groups, splitters and fit parameters."""

import numpy as np
import pytest
import sklearn
from numpy.testing import assert_allclose
from sklearn.base import BaseEstimator, RegressorMixin
from sklearn.compose import TransformedTargetRegressor
from sklearn.dummy import DummyRegressor
from sklearn.ensemble import (
    BaggingRegressor,
    StackingRegressor,
    VotingRegressor,
)
from sklearn.linear_model import Ridge
from sklearn.model_selection import (
    GridSearchCV,
    GroupKFold,
    KFold,
    RepeatedKFold,
    ShuffleSplit,
    TimeSeriesSplit,
)
from sklearn.neighbors import KNeighborsRegressor
from sklearn.pipeline import make_pipeline

from skreject import UnmetTargetWarning
from tests.batch.common import network
from tests.batch.selective.common import X, X_new, assert_same, noisy, selective, y, y_new
from tests.online.streams import data_h


@pytest.mark.parametrize(
    "wrap",
    [
        lambda model: model,
        lambda model: make_pipeline("passthrough", make_pipeline(model)),
        lambda model: TransformedTargetRegressor(make_pipeline(model)),
        lambda model: GridSearchCV(model, {"alpha": [1.0]}, cv=2),
        lambda model: VotingRegressor([("ridge", model)]),
    ],
)
def test_weights_reach_the_model(wrap):
    weight = np.where(y > 1, 5.0, 0.2)
    model = selective(wrap(Ridge())).fit(X, y, weight)
    assert_allclose(model.predict(X_new), Ridge().fit(X, y, weight).predict(X_new))


def test_weights_reach_the_model_of_every_fold():
    labels = np.tile([0.0, 10.0], 200)
    model = selective(DummyRegressor()).fit(X, labels, np.where(labels == 0, 1, 1e-9))
    assert_allclose(np.sort(model._rows_.errors[:, 0] ** 2), np.repeat([0, 100], 200), atol=1e-5)


def test_weights_reach_the_model_under_metadata_routing():
    weight = np.where(y > 1, 5.0, 0.2)
    with sklearn.config_context(enable_metadata_routing=True):
        pipeline = make_pipeline(Ridge().set_fit_request(sample_weight=True))
        model = selective(pipeline).fit(X, y, weight)
    assert_allclose(model.predict(X_new), Ridge().fit(X, y, weight).predict(X_new))


@pytest.mark.parametrize(
    "estimator",
    [
        KNeighborsRegressor(),
        make_pipeline(KNeighborsRegressor()),
        StackingRegressor([("knn", KNeighborsRegressor())]),
    ],
)
def test_weights_that_cannot_reach_the_model_raise(estimator):
    with pytest.raises((TypeError, ValueError), match=r"sample.weight"):
        selective(estimator).fit(X, y, np.full(400, 0.5))


def test_the_rate_is_a_share_of_the_weight():
    model = selective(max_abstention=0.1).fit(X, y, np.where(X[:, 1] < 0.5, 9, 1))
    assert abs(model.predict_abstain(X_new).mean() - 0.5) < 0.1


def test_the_expected_loss_is_weighted():
    rng = np.random.default_rng(4)
    X = rng.uniform(size=(2000, 2))
    wide = rng.random(2000) < 0.5
    labels = rng.normal(0, np.where(wide & (X[:, 1] > 0.5), 3, 1))
    std = selective().fit(X, labels, np.where(wide, 1e-3, 1)).predict_std(X_new)
    assert np.median(std[noisy]) < 1.2 * np.median(std[~noisy])


def test_rows_without_weight_change_nothing():
    padded = selective().fit(
        np.vstack([X * 50, X]), np.append(-y, y), np.repeat([0.0, 1.0], len(y))
    )
    assert_same(padded, np.vstack([X_new, X * 50]), selective().fit(X, y))


@pytest.mark.parametrize("cv", [5, GroupKFold(4)])
def test_groups_keep_near_copies_from_flattering_the_model(cv):
    rng = np.random.default_rng(0)
    groups = np.repeat(np.arange(150), 6)
    X = rng.uniform(size=(150, 2))[groups] + rng.normal(0, 1e-4, (900, 2))
    y = rng.normal(size=150)[groups]
    model = selective(KNeighborsRegressor(1), max_rmse=0.6, cv=cv)
    with pytest.warns(UnmetTargetWarning):
        model.fit(X, y, groups=[f"mix {group}" for group in groups])
    assert 1.1 < np.median(model.predict_std(X_new)) < 1.7


@pytest.mark.parametrize(
    ("cv", "n_held_out"),
    [
        (TimeSeriesSplit(3), 300),
        (KFold(4), 400),
        (RepeatedKFold(n_splits=2, n_repeats=3, random_state=0), 400),
        (ShuffleSplit(1, test_size=0.5, random_state=0), 200),
        ([(np.arange(100), np.arange(100, 400))], 300),
    ],
)
def test_any_splitter(cv, n_held_out):
    model = selective(cv=cv, max_abstention=0.5).fit(X, y)
    assert len(model._rows_.labels) == n_held_out
    assert np.mean(model.predict_abstain(X_new) == noisy) > 0.88


def test_the_risk_model_takes_a_sample_of_many_rows(monkeypatch):
    monkeypatch.setattr("skreject._batch.training_set.MAX_JUDGED_ROWS", 320)
    model = selective(max_abstention=0.5).fit(*data_h(1000))
    assert len(model._rows_.labels) == 320
    assert np.mean(model.predict_abstain(X_new) == noisy) > 0.88


def test_whole_weights_reach_a_model_that_takes_none_as_repeats():
    counts = np.arange(400) % 3
    model = selective(KNeighborsRegressor()).fit(X, y, counts)
    repeated = KNeighborsRegressor().fit(X.repeat(counts, axis=0), y.repeat(counts))
    assert_allclose(model.predict(X_new), repeated.predict(X_new))


def test_bagging_can_wrap_a_model_that_takes_no_weights():
    bag = BaggingRegressor(selective(KNeighborsRegressor()), 3, random_state=0).fit(X, y)
    assert bag.score(X_new, y_new) > 0.55


@pytest.mark.parametrize("routing", [False, True])
def test_groups_reach_an_inner_search(routing):
    groups = np.arange(400) % 20
    search = GridSearchCV(Ridge(), {"alpha": [0.1, 10]}, cv=GroupKFold(3))
    with sklearn.config_context(enable_metadata_routing=routing):
        model = selective(search).fit(X, y, groups=groups)
        assert model.estimator_.best_score_ == search.fit(X, y, groups=groups).best_score_


@pytest.mark.parametrize("inner", [selective(), network(max_epochs=1)], ids=["wrapper", "network"])
def test_an_outer_search_hands_its_groups_on_under_routing(inner):
    search = GridSearchCV(inner, {"max_abstention": [0.2]}, cv=GroupKFold(2))
    with sklearn.config_context(enable_metadata_routing=True):
        search.fit(X, y, groups=np.arange(400) % 20)
    assert search.best_estimator_.cv_strategy_ == "groups"


def test_a_model_that_declines_weights_gets_none():
    with sklearn.config_context(enable_metadata_routing=True):
        ridge = Ridge().set_fit_request(sample_weight=False)
        model = selective(ridge).fit(X, y, np.where(y > 1, 5.0, 0.2))
    assert_allclose(model.predict(X_new), Ridge().fit(X, y).predict(X_new))


class Offset(RegressorMixin, BaseEstimator):
    def fit(self, X, y, offset=None, factor=1):
        self.mean_ = factor * np.mean(y - offset)
        return self

    def predict(self, X):
        return np.full(len(X), self.mean_)


@pytest.mark.parametrize("routing", [False, True])
def test_fit_parameters_are_split_with_the_rows(routing):
    with sklearn.config_context(enable_metadata_routing=routing):
        inner = Offset().set_fit_request(offset=True, factor=True) if routing else Offset()
        model = selective(inner).fit(X, y, offset=y - 1, factor=3)
    assert_allclose(model.predict(X_new), 3)
    assert_allclose(model._rows_.out_of_fold.prediction, 3)
