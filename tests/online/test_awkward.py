import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy.signal import lfilter

from skreject import OnlineRejectingRegressor
from skreject import WindowedKNeighborsRegressor as KNN
from tests.online.streams import REJECTORS, answered_rmse, data_h, replay

MODELS = pytest.mark.parametrize("estimator", [None, KNN()], ids=["default", "knn"])


@MODELS
@pytest.mark.parametrize("n_rows", [1, 2, 9, 10, 11, 20])
def test_few_rows_of_many_features(estimator, n_rows):
    X = np.random.default_rng(0).normal(size=(n_rows, 50))
    model = OnlineRejectingRegressor(estimator).fit(X, X[:, 0])
    prediction, std = model.predict(X, return_std=True)
    assert np.isfinite([prediction, std, model.score_samples(X)]).all()
    assert (std > 0).all()
    assert n_rows > 15 or model.predict_abstain(X).all()


@MODELS
@pytest.mark.parametrize("rejector", REJECTORS)
@pytest.mark.parametrize("value", [0, 0.1, -1e30])
@pytest.mark.parametrize("targets", [{}, {"max_abstention": 0.3}, {"max_rmse": 1}], ids=str)
def test_a_constant_stream_is_answered_exactly(estimator, rejector, value, targets):
    said = replay(np.full((200, 2), value), np.full(200, value), estimator, rejector, **targets)
    assert (said.prediction[1:] == value).all()
    assert not said.abstain[16:].any()


@MODELS
def test_constant_labels_have_a_positive_deviation_and_far_rows_are_refused(estimator):
    X = data_h()[0]
    model = OnlineRejectingRegressor(estimator).fit(X, np.full(400, 3.0))
    std = model.predict_std([[0.5, 0.5], [1e6, 1e6]])
    assert ((std > 0) & (std < np.inf)).all()
    assert model.predict_abstain([[0.5, 0.5], [1e6, 1e6]]).tolist() == [False, True]


@MODELS
def test_a_constant_stream_that_comes_alive(estimator):
    X, y = data_h(4000)
    X[:500], y[:500] = 0.5, 1.0
    X[200], y[300] = 1e30, 1e30
    said = replay(X, y, estimator, max_abstention=0.5)
    assert answered_rmse(y, said, 2000) < 0.2
    assert said.abstain[2000:].mean() == pytest.approx(0.5, abs=0.05)


@MODELS
@pytest.mark.parametrize("at", [0, 1, 9, 12, 1000])
@pytest.mark.parametrize("where", ["X", "y"])
@pytest.mark.parametrize("wild", [1e8, -1e30])
def test_the_stream_recovers_from_one_wild_reading(estimator, at, where, wild):
    X, y = data_h(2000)
    clean = answered_rmse(y, replay(X, y, estimator, max_abstention=0.6), 1001)
    {"X": X[:, 0], "y": y}[where][at] = wild
    model = OnlineRejectingRegressor(estimator, max_abstention=0.6)
    said = model.partial_fit_predict(X, y)
    assert answered_rmse(y, said, 1001) < 1.25 * clean
    assert said.abstain[1001:].mean() == pytest.approx(0.6, abs=0.05)
    assert where == "y" or said.abstain[at]
    assert model.predict_abstain([[9, 0.1]])
    assert model.predict_std([[0.5, 0.1]]) < 0.2


@pytest.mark.parametrize("targets", [{}, {"max_abstention": 0.01}, {"max_rmse": 100}], ids=str)
def test_a_far_row_is_refused_but_a_lasting_shift_is_learned(targets):
    X, y = data_h(3000)
    X[1000:, 0] += 1e6
    said = replay(X, y, **targets)
    assert said.abstain[1000:1010].all()
    assert np.sqrt(np.mean((said.prediction - y)[2500:] ** 2)) < 0.42
    assert said.abstain[2500:].mean() < 0.4


def test_the_papers_rules_have_no_range_check():
    model = OnlineRejectingRegressor(KNN(), "baseline", max_rmse=100).fit(*data_h())
    assert not model.predict_abstain([[1e6, 1e6]])


@pytest.mark.parametrize(
    "extra",
    [
        lambda X: 1.7e18 + 1e9 * np.arange(len(X)),
        lambda X: np.full(len(X), 0.1),
        lambda X: np.full(len(X), np.nan),
        lambda X: X[:, 0],
        lambda X: np.where(np.arange(len(X)) < 300, np.nan, 1e6 + X[:, 0]),
    ],
    ids=["timestamp", "constant", "missing", "duplicate", "late"],
)
def test_an_awkward_column_does_little_harm(extra):
    X, y = data_h(3000)
    clean = answered_rmse(y, replay(X, y, max_abstention=0.55), 1000)
    said = replay(np.column_stack([X, extra(X)]), y, max_abstention=0.55)
    assert answered_rmse(y, said, 1000) < 1.4 * clean
    assert said.abstain[16:].mean() == pytest.approx(0.55, abs=0.015)


@MODELS
@pytest.mark.parametrize("rejector", REJECTORS)
def test_an_outage_is_refused_and_leaves_no_trace(estimator, rejector):
    X, y = data_h(2500)
    clean = answered_rmse(y, replay(X, y, estimator, rejector, max_abstention=0.3), 1500)
    X[:5] = X[500:1000] = np.nan
    said = replay(X, y, estimator, rejector, max_abstention=0.3)
    assert said.abstain[500:1000].all()
    assert np.isfinite(said.prediction).all()
    assert answered_rmse(y, said, 1500) < 1.25 * clean
    assert not said.abstain[1000:1100].all()


def test_the_default_learns_which_features_matter():
    rng = np.random.default_rng(0)
    X = rng.uniform(-1, 1, size=(3000, 10))
    y = np.sin(5 * X[:, 0]) * X[:, 1]
    ours, plain = (replay(X, y, model, max_abstention=0) for model in (None, KNN()))
    assert answered_rmse(y, ours, 2000) < 0.3 * answered_rmse(y, plain, 2000)


def test_the_default_finds_a_linear_law_and_follows_a_random_walk():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(2000, 6))
    y = X @ np.arange(6.0)
    assert_allclose(replay(X, y).prediction[1000:], y[1000:], atol=0.05)
    walk = np.cumsum(rng.normal(size=2000))
    assert answered_rmse(walk, replay(X, walk, max_abstention=0), 1000) < 1.05


def test_importing_loads_no_heavy_library():
    code = (
        "import sys, skreject, skreject.rejectors, skreject.datasets;"
        "skreject.OnlineRejectingRegressor(skreject.WindowedKNeighborsRegressor(), 'drift');"
        "assert not {'numba', 'river', 'tensorflow', 'matplotlib'} & sys.modules.keys()"
    )
    subprocess.run([sys.executable, "-c", code], check=True)


def test_a_second_process_compiles_nothing():
    code = (
        "import numpy, skreject; X = numpy.arange(90.0).reshape(30, 3);"
        "skreject.OnlineRejectingRegressor().fit(X, X[:, 0])"
    )
    X = np.arange(90.0).reshape(30, 3)
    OnlineRejectingRegressor().fit(X, X[:, 0])
    environment = {**os.environ, "NUMBA_DEBUG_CACHE": "1"}
    log = subprocess.check_output([sys.executable, "-c", code], env=environment, text=True)
    assert "data loaded" in log
    assert "data saved" not in log


@settings(derandomize=True, max_examples=60, deadline=None, database=None)
@given(st.integers(0, 10**6), st.sampled_from(REJECTORS), st.booleans())
def test_any_legal_values_give_finite_answers(seed, rejector, default):
    rng = np.random.default_rng(seed)
    d, m = rng.integers(1, 8), rng.integers(1, 4)
    values = rng.normal(size=(300, d + m)).round(rng.integers(3)) * 10.0 ** rng.integers(-99, 99)
    odd = rng.random(values.shape) < rng.choice([0.003, 0.05, 0.6])
    values[odd] = rng.choice([0, 1e100, -1e100, 5e-324, 1e-160, 1], odd.sum())
    X, y = values[:, :d].copy(), values[:, d:]
    X[rng.random(X.shape) < rng.choice([0, 0.3, 0.9])] = np.nan
    model = OnlineRejectingRegressor(
        None if default else KNN(rng.integers(1, 4), rng.integers(3, 40), weights="distance"),
        rejector,
        max_abstention=rng.choice([None, 0, 0.3]),
        max_rmse=rng.choice([None, 1e-200, 1, 1e200]),
        delay=rng.integers(20),
        smoothing=rng.choice([0, 1e-9, 5]),
    )
    said = model.partial_fit_predict(X, y)
    assert np.isfinite(said.prediction).all()
    assert np.isfinite(said.score).all()
    assert np.isfinite([said.std, said.lower, said.upper]).all()
    assert (said.std > 0).all()
    assert (said.lower <= said.upper).all()
    if model.targets_met_ and model.max_abstention:
        assert said.abstain[said.reason != "warm-up"].mean() <= model.max_abstention + 0.05 + 1e-12
    if model.targets_met_ and model.max_rmse and model.max_abstention != 0:
        assert answered_rmse(y, said, 0, 300 - model.delay) / 1.05 <= model.max_rmse


def test_no_kernel_leaves_its_arrays(tmp_path):
    """numba checks bounds only when told to at compile time, so this needs its own process."""
    environment = {**os.environ, "NUMBA_BOUNDSCHECK": "1", "NUMBA_CACHE_DIR": str(tmp_path)}
    chosen = "legal_values or TestCalls or bounded or slides or bare_models or split_stream"
    command = ["-m", "pytest", "-qx", "-p", "no:cacheprovider", "-k", chosen, Path(__file__).parent]
    result = subprocess.run(
        [sys.executable, *command], env=environment, capture_output=True, text=True
    )
    assert result.returncode == 0, result.stdout


def test_the_default_uses_the_label_before_last():
    rng = np.random.default_rng(0)
    y = lfilter([1], [1, 0, 0.9], rng.normal(size=3000))
    assert answered_rmse(y, replay(rng.normal(size=(3000, 2)), y, max_abstention=0), 1000) < 1.05
