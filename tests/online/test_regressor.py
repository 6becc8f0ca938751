import pickle

import joblib
import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from river import drift, naive_bayes
from sklearn.compose import TransformedTargetRegressor
from sklearn.exceptions import NotFittedError
from sklearn.frozen import FrozenEstimator
from sklearn.linear_model import Ridge, SGDClassifier, SGDRegressor
from sklearn.model_selection import GridSearchCV, TimeSeriesSplit
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import parametrize_with_checks

from skreject import OnlineRejectingRegressor, prequential, rejectors, sweep_rejectors
from skreject import WindowedKNeighborsRegressor as KNN
from skreject.metrics import abstention_cost, make_selective_scorer, selective_rmse
from tests.online.streams import REJECTORS, answered_rmse, assert_same, data_h, joined, replay


@parametrize_with_checks([OnlineRejectingRegressor(rejector=name) for name in REJECTORS])
def test_scikit_learn_checks(estimator, check):
    check(estimator)


@pytest.mark.parametrize("rejector", REJECTORS)
@pytest.mark.parametrize("estimator", [None, KNN(window_size=60)], ids=["default", "knn"])
def test_cuts_and_pickles_change_nothing(estimator, rejector):
    X, y = data_h(700)
    X[::7, 0] = X[::11, 1] = np.nan
    parameters = {"max_abstention": 0.4, "max_rmse": 0.3, "delay": 3, "smoothing": 2}
    model, parts = OnlineRejectingRegressor(estimator, rejector, **parameters), []
    for rows in np.split(np.arange(700), [1, 2, 9, 10, 139, 140, 500]):
        parts.append(model.partial_fit_predict(X[rows], y[rows]))
        model = pickle.loads(pickle.dumps(model))
    assert_same(joined(parts), replay(X, y, estimator, rejector, **parameters))


@pytest.mark.parametrize("rejector", REJECTORS)
@pytest.mark.parametrize("delay", [0, 6])
def test_no_decision_uses_a_label_that_had_not_arrived(rejector, delay):
    X, y = data_h()
    other = np.concatenate([y[:200], y[200:] + 1])
    a, b = (replay(X, labels, None, rejector, max_rmse=0.3, delay=delay) for labels in (y, other))
    first = 201 + delay
    assert_same([part[:first] for part in a], [part[:first] for part in b])
    assert a.prediction[first] != b.prediction[first]


@pytest.mark.parametrize("rejector", REJECTORS)
def test_the_contract_judges_each_row_as_if_it_came_next(rejector):
    X, y = data_h()
    model = OnlineRejectingRegressor(rejector=rejector, max_abstention=0.3, delay=2, smoothing=2)
    model.fit(X[:200], y[:200])
    prediction, score = model.predict(X[200:]), model.score_samples(X[200:])
    for i in (0, 5, 199):
        said = prequential(model, X[200 + i][None], [0.0])
        assert (said.prediction[0], said.score[0]) == (prediction[i], score[i])


@pytest.mark.parametrize("rejector", REJECTORS)
@pytest.mark.parametrize("estimator", [None, KNN()], ids=["default", "knn"])
@pytest.mark.parametrize(("unit", "origin"), [(1e4, 1e6), (1e-4, 0), (1e30, 0), (1e-30, 0)])
def test_units_and_origin_change_nothing(estimator, rejector, unit, origin):
    X, y = data_h()
    plain = replay(X, y, estimator, rejector, max_abstention=0.3)
    moved = X * [unit, 1 / unit] + [origin, 0], unit * y + origin
    said = replay(*moved, estimator, rejector, max_abstention=0.3)
    assert_allclose((said.prediction[1:] - origin) / unit, plain.prediction[1:], atol=1e-6)
    assert_array_equal(said.abstain, plain.abstain)
    assert_allclose(said.score, plain.score, atol=1e-5)


def test_fit_forgets():
    X, y = data_h()
    used = OnlineRejectingRegressor().fit(np.ones((30, 5)), np.ones((30, 2)))
    assert_array_equal(used.fit(X, y).predict(X), OnlineRejectingRegressor().fit(X, y).predict(X))


def read_only(values):
    values = values.copy()
    values.flags.writeable = False
    return values


@pytest.mark.parametrize(
    "hold",
    [
        np.ndarray.tolist,
        read_only,
        np.asfortranarray,
        lambda a: a.astype(np.float32),
        lambda a: a.astype(np.int8),
        lambda a: a.astype(">f8"),
        lambda a: np.repeat(a, 2, axis=0)[::2],
        lambda a: pd.DataFrame(a, index=np.arange(len(a))[::-1]).astype("Int64"),
        lambda a: pl.DataFrame(a, orient="row") if a.ndim == 2 else pl.Series(a),
    ],
)
def test_data_as_users_hold_it(hold):
    X, y = (np.round(20 * values) for values in data_h(90))
    model = OnlineRejectingRegressor()
    parts = [model.partial_fit_predict(hold(X[a:b]), hold(y[a:b])) for a, b in ((0, 40), (40, 89))]
    parts.append(model.decide(hold(X[89:])))
    model.learn(parts[-1].row_id, hold(y[89:]))
    assert_same(joined(parts), replay(X, y))
    assert_array_equal(model.predict(hold(X)).ravel(), type(model)().fit(X, y).predict(X))


def test_a_column_of_labels_stays_a_column():
    X, y = data_h(50)
    assert replay(X, y[:, None]).prediction.shape == (50, 1)
    assert OnlineRejectingRegressor().fit(X, y[:, None]).predict_std(X[:1]).shape == (1, 1)


def test_inputs_are_not_kept_by_reference():
    X, y = data_h(50)
    model = OnlineRejectingRegressor(rejector="loop_data", delay=5).fit(X, y)
    said = model.decide(X)
    before = pickle.dumps(model)
    for array in (X, y, *said):
        array[:] = 0
    assert pickle.dumps(model) == before


@pytest.mark.parametrize("estimator", [None, SGDRegressor(random_state=0)], ids=["default", "sgd"])
def test_a_model_on_read_only_memory_maps_goes_on(tmp_path, estimator):
    X, y = data_h()
    model = OnlineRejectingRegressor(estimator, "loop_data").fit(X[:200], y[:200])
    joblib.dump(model, tmp_path / "model")
    loaded = joblib.load(tmp_path / "model", mmap_mode="r")
    assert_same(*(m.partial_fit_predict(X[200:], y[200:]) for m in (loaded, model)))


@pytest.mark.parametrize(
    ("parameters", "message"),
    [
        ({"max_abstention": 1}, r"max_abstention must be .*\[0, 1\).*got 1"),
        ({"max_rmse": 0}, "max_rmse must be"),
        ({"delay": -1}, "delay must be"),
        ({"delay": 1.5}, "delay must be an integer"),
        ({"delay": 10**12}, r"delay must be .*10000\)"),
        ({"smoothing": -1}, "smoothing must be"),
        ({"rejector": "page"}, "rejector must be .*'drift'.*got 'page'"),
        ({"rejector": rejectors.DriftRejector}, "rejector must be a Rejector instance"),
        ({"rejector": rejectors.Rejector()}, "both score and update"),
        ({"rejector": rejectors.RiskRejector(ratio=0)}, "ratio must be"),
        ({"rejector": rejectors.DriftRejector(threshold=-1)}, "threshold must be"),
        ({"rejector": rejectors.DriftRejector(alpha="1")}, "alpha must be"),
        ({"rejector": rejectors.DriftRejector(window_size=0)}, "window_size must be"),
        ({"rejector": rejectors.DriftRejector(detector=drift.binary.DDM())}, "detector must be"),
        ({"rejector": rejectors.BaselineRejector(gamma=np.nan)}, "gamma must be"),
        ({"rejector": rejectors.LoOPDataRejector(beta=2)}, "beta must be"),
        ({"rejector": rejectors.LoOPDataRejector(scale=1)}, "scale must be"),
        ({"rejector": rejectors.LoOPDataRejector(window_size=10**9)}, "window_size .*20000"),
        ({"rejector": rejectors.LoOPErrorRejector(n_neighbors=1000)}, "n_neighbors must be"),
        ({"rejector": rejectors.LoOPErrorRejector(extent=0)}, "extent must be"),
        ({"estimator": Ridge()}, "estimator must be .*partial_fit"),
        ({"estimator": SGDClassifier()}, "estimator must be"),
        ({"estimator": naive_bayes.GaussianNB()}, "estimator must be"),
        ({"estimator": KNN}, "estimator must be"),
        ({"estimator": KNN(0)}, "n_neighbors must be"),
        ({"estimator": KNN(6, 5)}, "n_neighbors must be"),
        ({"estimator": KNN(window_size=10**12)}, "window_size .*1000000"),
        ({"estimator": KNN(weights="gauss")}, "weights must be"),
        ({"estimator": KNN(scale="no")}, "scale must be"),
    ],
)
def test_a_bad_parameter_is_named_and_changes_nothing(parameters, message):
    X, y = data_h(30)
    model = OnlineRejectingRegressor(**parameters)
    with pytest.raises(ValueError, match=message):
        model.decide(X)
    with pytest.raises(NotFittedError):
        model.predict(X)
    fitted = OnlineRejectingRegressor().fit(X, y)
    stream = fitted._journal_
    with pytest.raises(ValueError, match=message):
        fitted.set_params(**parameters).fit(X, y)
    assert fitted._journal_ is stream


@pytest.mark.parametrize("estimator", [None, KNN(window_size=10**6)], ids=["default", "knn"])
def test_state_that_would_exhaust_memory_is_refused(estimator):
    with pytest.raises(ValueError, match="the limit is 2 GiB"):
        OnlineRejectingRegressor(estimator).fit(np.zeros((1, 50_000)), [0])


@pytest.mark.parametrize(
    ("X", "y", "message"),
    [
        (np.zeros((2, 3)), np.zeros(2), "3 features"),
        (np.zeros((2, 1)), np.zeros(2), "1 features"),
        (np.zeros(2), np.zeros(2), "2D"),
        (np.zeros((0, 2)), np.zeros(0), "non-empty"),
        (np.zeros((2, 2)), np.zeros(3), "must have 2 rows"),
        (np.zeros((2, 2)), np.zeros(1), "must have 2 rows"),
        (np.zeros((2, 2)), np.zeros((2, 2)), "2 output"),
        (np.zeros((2, 2)), np.zeros((2, 1, 1)), "dim 3"),
        (np.zeros((2, 2)), np.array([0, np.nan]), "NaN in row 1"),
        (np.array([[0, 0], [0, np.inf]]), np.zeros(2), "row 1, column 1"),
        (np.zeros((2, 2)), None, "y is None"),
    ],
)
def test_bad_data_is_named_and_changes_nothing(X, y, message):
    model = OnlineRejectingRegressor().fit(*data_h(30))
    before = pickle.dumps(model)
    with pytest.raises(ValueError, match=message):
        model.partial_fit(X, y)
    assert pickle.dumps(model) == before


def test_only_targets_may_change_within_a_stream():
    X, y = data_h(3000)
    model = OnlineRejectingRegressor(max_abstention=0.1).fit(X[:1000], y[:1000])
    said = model.set_params(max_abstention=0.6).partial_fit_predict(X[1000:], y[1000:])
    assert said.abstain.mean() == pytest.approx(0.6, abs=0.02)
    with pytest.raises(ValueError, match="max_abstention must be"):
        model.set_params(max_abstention=2).decide(X)
    with pytest.raises(ValueError, match="delay was 0"):
        model.set_params(max_abstention=None, delay=3).decide(X)


def test_prequential_goes_through_wrappers_and_changes_nothing():
    X, y = data_h()
    inner = OnlineRejectingRegressor(max_abstention=0.3, delay=2)
    scaled = TransformedTargetRegressor(inner, transformer=StandardScaler())
    model = FrozenEstimator(make_pipeline(StandardScaler(), scaled).fit(X[:200], y[:200]))
    before = pickle.dumps(model)
    said = prequential(model, X[200:], y[200:])
    expected = prequential(inner, X, y)
    assert_allclose(said.prediction, expected.prediction[200:], atol=1e-8)
    assert_array_equal(said.abstain, expected.abstain[200:])
    assert_array_equal(said.row_id, np.arange(200, 400))
    assert pickle.dumps(model) == before
    with pytest.raises(ValueError, match="model must be an OnlineRejectingRegressor"):
        prequential(Ridge(), X, y)


def test_the_scorers_replay_with_the_delay():
    X, y = data_h()
    model = OnlineRejectingRegressor(max_abstention=0.3, delay=6).fit(X[:200], y[:200])
    expected = answered_rmse(y, replay(X, y, max_abstention=0.3, delay=6), 200)
    assert make_selective_scorer(selective_rmse)(model, X[200:], y[200:]) == pytest.approx(
        -expected
    )


def test_a_search_finds_the_noisy_half():
    model = make_pipeline(StandardScaler(), OnlineRejectingRegressor())
    grid = {"onlinerejectingregressor__max_abstention": [0.1, 0.5, 0.9]}
    scorer = make_selective_scorer(abstention_cost, cost=0.3)
    search = GridSearchCV(model, grid, scoring=scorer, cv=TimeSeriesSplit(3)).fit(*data_h(3000))
    assert search.best_index_ == 1


@pytest.mark.parametrize("parameters", [{}, {"max_abstention": 0.3, "delay": 4, "smoothing": 3}])
def test_a_sweep_gives_what_single_runs_give(parameters):
    X, y = data_h()
    X[100] = np.nan
    result = sweep_rejectors(OnlineRejectingRegressor(**parameters), X, y, REJECTORS, start=50)
    for i, rejector in enumerate(REJECTORS):
        said = replay(X, y, None, rejector, **parameters)
        assert_same([result["score"][i], result["prediction"]], [said.score, said.prediction])
        assert result["rmse"][i] == pytest.approx(answered_rmse(y, said, 50))
        assert result["abstention"][i] == pytest.approx(said.abstain[50:].mean())


def test_a_sweep_runs_the_regressor_once():
    calls = []

    class Counted(KNN):
        def partial_fit(self, X, y):
            calls.append(len(X))
            return super().partial_fit(X, y)

    sweep_rejectors(OnlineRejectingRegressor(Counted()), *data_h(50), REJECTORS)
    assert sum(calls) == 50
    for bad in ([], "drift", ["page"]):
        with pytest.raises(ValueError, match=r"rejectors? must be"):
            sweep_rejectors(OnlineRejectingRegressor(Counted()), *data_h(50), bad)
    assert sum(calls) == 50
