"""Tolerances, intervals, reasons, and what the flag and `monitor` say."""

import pickle

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.stats import norm
from sklearn.compose import TransformedTargetRegressor
from sklearn.preprocessing import StandardScaler

from skreject import OnlineRejectingRegressor, assess, explain, monitor, prequential
from skreject.rejectors import Rejector
from tests.online.streams import answered_rmse, data_h, data_u, replay


class ThirdFeature(Rejector):
    def score(self, x, prediction):
        return -1e9 * x[2]

    def update(self, x, error):
        pass


@pytest.mark.parametrize("rejector", ["risk", ThirdFeature()], ids=str)
@pytest.mark.parametrize("delay", [0, 24])
@pytest.mark.parametrize("relative", [False, True])
def test_a_miss_rate_is_held(rejector, delay, relative):
    X, y = data_u(9000)
    y += 10
    tolerance = {"relative_tolerance": 0.07} if relative else {"tolerance": 0.8}
    said = replay(X, y, None, rejector, max_miss_rate=0.1, delay=delay, **tolerance)
    missed = np.abs(y - said.prediction) > (0.07 * y if relative else 0.8)
    assert missed[2000:][~said.abstain[2000:]].mean() == pytest.approx(0.1, abs=0.015)
    assert said.abstain[2000:].mean() < 0.35


def test_the_chance_of_a_miss_is_the_true_one_and_decides_without_a_target():
    X, y = data_u(6000)
    said = replay(X, y, tolerance=0.5)
    truth = 2 * norm.sf(0.5 / (0.1 + 1.5 * X[:, 2] ** 2))
    assert np.abs(said.miss_probability - truth)[2000:].mean() < 0.06
    noisy = said.reason[2000:] != "outside"
    assert (said.abstain == (said.miss_probability > 0.5))[2000:][noisy].mean() > 0.999
    assert replay(X[:50], y[:50]).miss_probability is None


def two_outputs(n):
    """Outputs 1e5 apart in scale, whose noise grows with different features."""
    rng = np.random.default_rng(0)
    X = rng.uniform(size=(n, 3))
    std = (0.1 + X[:, 1:] ** 2) * [1e5, 1]
    return X, X[:, :1] * [1e5, 1] + rng.normal(0, std), std


def test_each_output_has_its_own_deviation():
    X, y, std = two_outputs(3000)
    ratio = np.log(replay(X, y).std / std)[1000:]
    assert np.abs(ratio).mean(axis=0).max() < 0.3


def test_many_outputs_of_unlike_scales_each_have_their_own_deviation():
    rng = np.random.default_rng(0)
    scale = np.geomspace(1, 1e5, 10)
    said = replay(rng.uniform(size=(1500, 2)), rng.normal(size=(1500, 10)) * scale)
    assert_allclose(np.median(said.std[1000:], axis=0), scale, rtol=0.25)


def test_each_output_gets_its_say_through_a_list():
    X, y, _ = two_outputs(9000)
    model = OnlineRejectingRegressor(max_rmse=[0.3e5, 0.4])
    said = model.partial_fit_predict(X, y)
    error, answered = np.abs(y - said.prediction)[2000:], ~said.abstain[2000:]
    assert_allclose(np.sqrt(np.mean(error[answered] ** 2, axis=0)), [0.3e5, 0.4], rtol=0.05)
    said = replay(X, y, tolerance=[0.6e5, 0.6], max_miss_rate=0.15)
    missed = (error > [0.6e5, 0.6]).any(axis=1)
    assert missed[~said.abstain[2000:]].mean() == pytest.approx(0.15, abs=0.015)


def test_a_list_must_fit_the_outputs():
    X, y, _ = two_outputs(50)
    model = OnlineRejectingRegressor(max_rmse=[1, 2, 3])
    assert model.decide(X[:1]).prediction.shape == (1, 3)
    with pytest.raises(ValueError, match=r"one for each output \(2\)"):
        model.learn(0, y[0])
    with pytest.raises(ValueError, match="needs tolerance"):
        replay(X, y, max_miss_rate=0.1)


@pytest.mark.parametrize("delay", [0, 24])
def test_intervals_cover_skewed_labels_whether_answered_or_not(delay):
    rng = np.random.default_rng(0)
    X = rng.uniform(size=(12_000, 2))
    y = np.exp(2 * X[:, 0] + rng.normal(0, 0.2 + 0.6 * X[:, 1]))
    model, found = OnlineRejectingRegressor(max_abstention=0.4, delay=delay), []
    model.fit(X[:2000], y[:2000])
    for rows in np.split(np.arange(2000, 12_000), 2000):
        ends = [model.predict_interval(X[rows], level) for level in (0.5, 0.9, 0.99)]
        inside = [(lower <= y[rows]) & (y[rows] <= upper) for lower, upper in ends]
        found.append([*inside, model.predict_abstain(X[rows]), ends[2][0] >= 0])
        model.partial_fit(X[rows], y[rows])
    *inside, refused, positive = np.hstack(found)
    for rows in (refused, ~refused):
        assert_allclose(np.mean(np.array(inside)[:, rows], axis=1), [0.5, 0.9, 0.99], atol=0.02)
    assert positive.all()
    said = assess(model, X[:200])
    assert np.mean(said.upper - said.prediction) > 1.3 * np.mean(said.prediction - said.lower)


def test_an_extreme_that_keeps_coming_bounds_the_interval():
    X, y = data_h(1500)
    said = replay(X, np.clip(y, -0.2, 1.8))
    assert (said.lower[500:].min(), said.upper[500:].max()) == (-0.2, 1.8)


def test_a_decision_is_an_assessment_and_still_a_tuple_of_four():
    X, y = data_h(600)
    X = pd.DataFrame(X, columns=["a", "b"])
    model = OnlineRejectingRegressor(tolerance=0.3).fit(X[:-1], y[:-1])
    expected = assess(model, X[-1:]).to_pandas().reset_index(drop=True).assign(row_id=599)
    said = pickle.loads(pickle.dumps(model.decide(X[-1:])))
    pd.testing.assert_frame_equal(said.to_pandas(), expected)
    assert said.to_polars().columns == list(expected)
    prediction, score, abstain, row_id = said
    assert (prediction, abstain, row_id) == (said.prediction, score < 0, 599)


def test_a_replay_through_a_target_transform_is_in_the_units_of_y():
    X, y = data_h(600)
    inner = OnlineRejectingRegressor(max_abstention=0.3)
    model = TransformedTargetRegressor(inner, transformer=StandardScaler()).fit(X[:99], y[:99])
    said, expected = prequential(model, X[99:], y[99:]), replay(X, y, max_abstention=0.3)
    assert_allclose([said.std, said.upper], [expected.std[99:], expected.upper[99:]], rtol=1e-5)


def test_each_refusal_has_its_reason():
    X, y = data_h(1500)
    X[:, 0] = np.where(X[:, 0] < 0.5, X[:, 0], X[:, 0] + 5)
    X[1000], X[1001, 1], X[1002] = np.nan, 50, [3, 0.9]
    said = replay(pd.DataFrame(X, columns=["a", "b"]), y, max_abstention=0.5)
    assert_array_equal(said.reason != "", said.abstain)
    assert set(said.reason[:16]) == {"warm-up"}
    assert said.reason[1000:1003].tolist() == ["invalid", "outside", "unfamiliar"]
    assert said.column[1000:1003].tolist() == [None, "b", None]
    assert (said.reason[1003:][said.abstain[1003:]] == "noise").mean() > 0.98


def test_explain_ranks_first_the_column_that_drives_the_noise():
    X, y = data_u(3500)
    model = OnlineRejectingRegressor(max_abstention=0.3).fit(X[:3000], y[:3000])
    refused = X[3000:][model.predict_abstain(X[3000:])]
    assert (explain(model, refused).argmax(axis=1) == 2).mean() > 0.9
    assert abs(explain(model, X[3000:]).mean()) < 0.1
    assert explain(model, [[0.5, 99, 0.9]]).argmax() == 1


def test_monitor_passes_a_like_batch_and_catches_a_noisier_one():
    X, y = data_u(4500)
    model = OnlineRejectingRegressor(max_rmse=0.5).fit(X[:4000], y[:4000])
    X, y = X[4000:], y[4000:]
    assert monitor(model, X).ok
    assert monitor(model, X, y).ok
    assert not monitor(model, X * [1, 1, 0.3] + [0, 0, 0.7]).ok
    assert not monitor(model, X, y + np.random.default_rng(0).normal(0, 1, 500)).ok


def test_the_flag_heeds_unclipped_errors():
    X, y = data_u(6000)
    assert OnlineRejectingRegressor(max_rmse=0.5).fit(X, y).targets_met_
    for spike in (30, -9999):
        spiked = np.where(np.arange(6000) % 500 == 250, spike, y)
        quiet = np.where((spiked != y)[:, None], X * [1, 1, 0.3], X)
        assert not OnlineRejectingRegressor(max_rmse=0.5).fit(quiet, spiked).targets_met_


def test_the_flag_needs_recent_labels():
    X, y = data_u(5000)
    model = OnlineRejectingRegressor(max_rmse=5).fit(X[:2900], y[:2900])
    assert model.targets_met_
    model.decide(X[2900:])
    assert not model.targets_met_
    assert not OnlineRejectingRegressor(max_rmse=5).fit(X[:25], y[:25]).targets_met_


def test_the_flag_heeds_the_miss_rate():
    X, y = data_h(3000)
    model = OnlineRejectingRegressor(tolerance=0.3, max_miss_rate=0.1, max_abstention=0.05)
    assert not model.fit(X, y).targets_met_
    assert model.set_params(max_miss_rate=0.4).targets_met_


@pytest.mark.parametrize("seed", range(4))
def test_an_rmse_target_is_no_worse_than_answering_everything(seed):
    rng = np.random.default_rng(seed)
    hour, holiday = np.arange(9600) % 24, np.repeat(rng.random(400) < 0.04, 24)
    y = (10 + 8 * np.sin(2 * np.pi * hour / 24)) * (1 - 0.6 * holiday) + rng.normal(0, 0.5, 9600)
    everything = answered_rmse(y, replay(hour[:, None], y, max_abstention=0, delay=24), 2000)
    said = replay(hour[:, None], y, max_rmse=0.95 * everything, delay=24)
    assert answered_rmse(y, said, 2000) < 1.02 * everything
    assert said.abstain[2000:].mean() < 0.4


def test_the_flag_needs_every_output_within_its_limit():
    X, y, _ = two_outputs(1500)
    model = OnlineRejectingRegressor(max_rmse=[1e6, 10], max_abstention=0.05).fit(X, y)
    assert model.targets_met_
    assert not model.set_params(max_rmse=[1e6, 0.1]).targets_met_
