"""Any kind of model can be wrapped, and keeps its predictions."""

import copy
import pickle

import numpy as np
import pytest
from lightgbm import LGBMRegressor
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import BaseEstimator, RegressorMixin, clone
from sklearn.compose import TransformedTargetRegressor
from sklearn.dummy import DummyRegressor
from sklearn.ensemble import (
    BaggingRegressor,
    ExtraTreesRegressor,
    HistGradientBoostingRegressor,
    RandomForestRegressor,
    VotingRegressor,
)
from sklearn.frozen import FrozenEstimator
from sklearn.gaussian_process import GaussianProcessRegressor
from sklearn.linear_model import Ridge
from sklearn.model_selection import (
    GridSearchCV,
)
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import parametrize_with_checks

from skreject import SelectiveRegressor
from skreject._batch.learners.external import consult
from tests.batch.selective.common import (
    X,
    X_new,
    noisy,
    parts,
    selective,
    y,
    y_new,
)
from tests.online.streams import data_h


@parametrize_with_checks([SelectiveRegressor(Ridge())])
def test_scikit_learn_checks(estimator, check):
    check(estimator)


MODELS = [
    Ridge(),
    RandomForestRegressor(20, random_state=0),
    ExtraTreesRegressor(20, random_state=0),
    BaggingRegressor(Ridge(), random_state=0),
    HistGradientBoostingRegressor(max_iter=30, random_state=0),
    LGBMRegressor(n_estimators=30, verbose=-1, n_jobs=1, random_state=0),
    GaussianProcessRegressor(alpha=0.1),
    TransformedTargetRegressor(
        RandomForestRegressor(10, random_state=0), transformer=StandardScaler()
    ),
    GridSearchCV(make_pipeline(StandardScaler(), Ridge()), {"ridge__alpha": [0.1, 10]}, cv=2),
]


@pytest.mark.parametrize("estimator", MODELS, ids=lambda model: type(model).__name__)
def test_keeps_the_predictions_and_refuses_the_noisy_half(estimator):
    model = selective(estimator, max_abstention=0.5).fit(X, y)
    assert_allclose(model.predict(X_new), clone(estimator).fit(X, y).predict(X_new), atol=1e-9)
    abstain = model.predict_abstain(X_new)
    assert abs(abstain.mean() - 0.5) < 0.06
    assert np.mean(abstain == noisy) > 0.88
    assert 0.9 < np.mean(np.abs(y_new - model.predict(X_new)) < 2 * model.predict_std(X_new)) < 0.99


class Breaks(RegressorMixin, BaseEstimator):
    def fit(self, X, y):
        self.fitted_ = True
        return self

    def predict(self, X):
        return np.where(X[:, 0] > 0.9, np.nan, 2 * X[:, 0])


def test_a_non_finite_prediction_is_refused_and_counts_toward_the_rate():
    model = selective(Breaks(), max_abstention=0.3).fit(X, y)
    assert all(np.isfinite(part).all() for part in parts(model, X_new))
    assert model.predict_abstain(X_new)[X_new[:, 0] > 0.9].all()
    assert abs(model.predict_abstain(X_new).mean() - 0.3) < 0.06


def test_the_spread_of_each_kind_of_model():
    rows = X_new[:20]
    forest = RandomForestRegressor(5, random_state=0).fit(X, y)
    spread = np.std([tree.predict(rows) for tree in forest], axis=0)
    assert_allclose(consult(forest, rows)[1], spread)
    voting = VotingRegressor([("a", Ridge()), ("b", DummyRegressor())]).fit(X, y)
    assert_allclose(consult(voting, rows)[1], voting.transform(rows).std(axis=1))
    process = make_pipeline(StandardScaler(), GaussianProcessRegressor(alpha=0.1)).fit(X, y)
    assert_allclose(consult(process, rows)[1], process.predict(rows, return_std=True)[1])
    scaled = TransformedTargetRegressor(forest, func=lambda y: y / 8, inverse_func=lambda y: y * 8)
    assert_allclose(consult(scaled.fit(X, y), rows)[1], spread)


class Oracle(Breaks):
    """It knows the noise, which depends on the inputs in a way that nothing could learn."""

    def predict(self, X, return_std=False):
        std = np.where(X[:, 0] * 1e6 % 1 < 0.5, 0.1, 1.0)
        return (np.zeros(len(X)), std) if return_std else np.zeros(len(X))


def test_the_models_own_spread_is_used():
    labels = np.random.default_rng(5).normal(*Oracle().predict(X, True))
    model = selective(Oracle(), max_abstention=0.5).fit(X, labels)
    assert np.mean(model.predict_abstain(X_new) == (Oracle().predict(X_new, True)[1] == 1)) > 0.9


def test_a_frozen_model_is_not_fitted_again():
    ridge = Ridge().fit(*data_h(50, seed=3))
    before = pickle.dumps(ridge)
    model = selective(FrozenEstimator(ridge), max_abstention=0.5).fit(X, y, np.ones(400))
    assert pickle.dumps(ridge) == before
    assert_array_equal(model.predict(X_new), ridge.predict(X_new))
    assert np.mean(model.predict_abstain(X_new) == noisy) > 0.9
    with pytest.raises(ValueError, match=r"y has 2 output.* predicts 1 value"):
        model.fit(X, X)


class MeanAndVariance(Breaks):
    def predict(self, X):
        return np.column_stack([2 * X[:, 0], np.ones(len(X))])


def test_a_mean_and_a_variance_are_not_taken_for_twice_the_rows():
    with pytest.raises(ValueError, match="a mean and a variance"):
        selective(MeanAndVariance()).fit(X, y)


class CopiesItsList(Breaks):
    """It treats a list as CatBoost treats `cat_features`."""

    def __init__(self, columns=()):
        self.columns = copy.copy(columns)


def test_a_list_that_cannot_be_cloned_gets_the_remedy():
    with pytest.raises(RuntimeError, match="a tuple in its place"):
        selective(CopiesItsList(["a"])).fit(X, y)
    assert_allclose(selective(CopiesItsList(("a",))).fit(X, y).predict([[0.25, 0]]), 0.5)


def test_a_frozen_model_takes_no_fit_parameters():
    with pytest.raises(TypeError, match=r"no fit parameters; got \['verbose'\]"):
        selective(FrozenEstimator(Ridge().fit(X, y))).fit(X, y, verbose=True)
