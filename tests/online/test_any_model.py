import pickle

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from river import base, compose, linear_model, multioutput, optim, preprocessing, tree
from sklearn.base import clone
from sklearn.frozen import FrozenEstimator
from sklearn.linear_model import SGDRegressor
from sklearn.multioutput import MultiOutputRegressor
from sklearn.neural_network import MLPRegressor

from skreject import OnlineRejectingRegressor
from tests.online.streams import REJECTORS, assert_same, data_h, joined, replay

MODELS = {
    "sgd": SGDRegressor(random_state=0),
    "mlp": MLPRegressor(hidden_layer_sizes=(4,), random_state=0),
    "multi": MultiOutputRegressor(SGDRegressor(random_state=0)),
    "tree": tree.HoeffdingTreeRegressor(),
    "pipeline": preprocessing.StandardScaler() | linear_model.LinearRegression(),
    "chain": multioutput.RegressorChain(linear_model.LinearRegression()),
}


@pytest.mark.parametrize("rejector", REJECTORS)
@pytest.mark.parametrize("name", MODELS)
@pytest.mark.parametrize("n_outputs", [1, 2])
def test_every_model_with_every_rejector(name, rejector, n_outputs):
    X, y = data_h(40)
    y = y if n_outputs == 1 else np.column_stack([y, -y])
    X[::5, 0] = X[::3, 1] = np.nan
    before = pickle.dumps(MODELS[name])
    model = OnlineRejectingRegressor(MODELS[name], rejector, max_abstention=0.2, delay=1)
    said = model.partial_fit_predict(X, y)
    assert said.prediction.shape == y.shape
    assert np.isfinite(said.prediction).all()
    assert said.abstain[30]
    assert said.abstain[20:].mean() < 0.7
    assert model.predict(X[:2]).shape == y[:2].shape
    assert pickle.dumps(MODELS[name]) == before


@pytest.mark.parametrize("delay", [0, 3])
def test_predictions_are_those_of_the_bare_models(delay):
    X, y = data_h(150)
    y = np.column_stack([y, y**2])
    sgd, pipeline, expected = clone(MODELS["sgd"]), MODELS["pipeline"].clone(), []
    for t in range(150):
        if t > delay:
            expected.append(
                [*sgd.predict(X[t : t + 1]), pipeline.predict_one(dict(enumerate(X[t])))]
            )
        if (s := t - delay) >= 0:
            sgd.partial_fit(X[s : s + 1], y[s : s + 1, 0])
            pipeline.learn_one(dict(enumerate(X[s])), y[s, 1])
    for j, name in enumerate(["sgd", "pipeline"]):
        said = replay(X, y, MODELS[name], delay=delay)
        assert_allclose(said.prediction[delay + 1 :, j], np.array(expected)[:, j])


def test_a_wrapped_model_resumes_from_a_pickle():
    X, y = data_h()
    model = OnlineRejectingRegressor(MODELS["tree"], max_abstention=0.3, delay=2)
    first = model.partial_fit_predict(X[:250], y[:250])
    second = pickle.loads(pickle.dumps(model)).partial_fit_predict(X[250:], y[250:])
    assert_same(joined([first, second]), replay(X, y, MODELS["tree"], max_abstention=0.3, delay=2))


def test_what_the_users_instance_had_learned_is_neither_used_nor_changed():
    X, y = data_h(50)
    trained = linear_model.LinearRegression()
    trained.learn_one({0: 1.0}, 100.0)
    assert_same(replay(X, y, trained), replay(X, y, trained.clone()))
    frozen = FrozenEstimator(SGDRegressor(random_state=0).partial_fit(X, y))
    before = frozen.coef_.copy()
    replay(X, y, frozen)
    assert_allclose(frozen.coef_, before, rtol=0)


def test_a_river_pipeline_gets_the_column_names():
    X, y = data_h()
    model = compose.Select("speed") | linear_model.LinearRegression(optim.SGD(0.1))
    said = replay(pd.DataFrame(X, columns=["speed", "slope"]), y, model)
    assert np.corrcoef(said.prediction[200:], X[200:, 0])[0, 1] > 0.95


class Echo(base.Regressor):
    """Predicts its first feature, and misbehaves as its second one says."""

    def learn_one(self, x, y):
        pass

    def predict_one(self, x):
        if x[1] == 5:
            raise KeyError("a bug")
        return {1: np.nan, 2: None, 3: 1e12}.get(x[1], x[0]) if x[1] != 4 else 10.0**400


def test_a_missing_value_becomes_the_running_mean():
    model = OnlineRejectingRegressor(Echo()).fit([[1, 0], [2, 0], [6, 0]], [1, 2, 6])
    assert model.predict([[np.nan, 0]]) == [3]


@pytest.mark.parametrize("rejector", REJECTORS)
def test_an_unusable_prediction_is_refused(rejector):
    X, y = data_h(300)
    X[100:104, 1] = [1, 2, 3, 4]
    said = replay(X, y, Echo(), rejector, max_rmse=100)
    assert said.abstain[100:104].all()
    assert not said.abstain[104:].any()
    assert np.isfinite([said.prediction, said.score]).all()


@pytest.mark.parametrize("rejector", ["risk", "drift"])
@pytest.mark.parametrize(
    ("estimator", "unit"),
    [
        (SGDRegressor(), 1e4),
        (SGDRegressor(learning_rate="constant", eta0=1e300), 1e30),
        (linear_model.LinearRegression(), 1e4),
        (MLPRegressor(hidden_layer_sizes=(4,), solver="sgd", random_state=0), 1e60),
    ],
    ids=["sgd", "overflow", "river", "mlp"],
)
def test_a_diverging_model_abstains(estimator, unit, rejector):
    X, y = data_h(100)
    model = OnlineRejectingRegressor(estimator, rejector, max_abstention=0.1)
    said = model.partial_fit_predict(unit * X, y)
    assert said.abstain.all()
    assert np.isfinite([said.prediction, said.score]).all()


def test_an_error_in_the_model_passes_through_and_the_stream_goes_on():
    X, y = data_h()
    model = OnlineRejectingRegressor(Echo(), max_abstention=0.3).fit(X[:200], y[:200])
    with pytest.raises(KeyError, match="a bug"):
        model.partial_fit([[0.5, 0.5], [1.9, 5]], [7, 7])
    expected = replay(X, y, Echo(), max_abstention=0.3)
    assert_same(model.partial_fit_predict(X[200:], y[200:]), [part[200:] for part in expected])
    with pytest.raises(ValueError, match="eta0"):
        replay(X, y, SGDRegressor(eta0=-1))
