import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from skreject import OnlineRejectingRegressor
from skreject._online.engine.decider.ranks import Ranks, push
from skreject.datasets import make_chaotic_stream
from tests.online.streams import REJECTORS, answered_rmse, data_h, replay


@pytest.fixture(scope="module")
def chaotic():
    return make_chaotic_stream("roessler-lorenz", random_state=3)


@pytest.mark.parametrize("rejector", REJECTORS)
@pytest.mark.parametrize("share", [0.05, 0.3, 0.8])
def test_the_rate_holds_through_changes(chaotic, rejector, share):
    abstain = replay(*chaotic, rejector=rejector, max_abstention=share).abstain[16:]
    assert abstain.mean() == pytest.approx(share, abs=0.015)
    assert np.abs(np.convolve(abstain, np.ones(2000) / 2000, "valid") - share).max() <= 0.05


@pytest.mark.parametrize("direction", [1, -1])
def test_the_rate_holds_when_the_risk_only_rises_or_falls(direction):
    noise = np.exp(direction * np.arange(6000) / 100) * (-1) ** np.arange(6000)
    X = np.random.default_rng(0).uniform(size=(6000, 1))
    assert replay(X, noise, max_abstention=0.3).abstain[16:].mean() == pytest.approx(0.3, abs=0.015)


def test_it_abstains_until_it_has_seen_enough():
    X, y = data_h(100)
    # The first label arrives after row 3, and the first one that meets a prediction after row 7.
    abstain = replay(X, y, rejector="baseline", max_abstention=0.01, delay=3).abstain
    assert abstain[:22].all()
    assert not abstain[22]


@pytest.mark.parametrize("rejector", REJECTORS)
def test_a_share_of_zero_never_abstains(rejector):
    X, y = data_h()
    X[100], X[200] = np.nan, 1e9
    assert not replay(X, y, rejector=rejector, max_abstention=0).abstain.any()


def test_a_share_of_zero_keeps_the_ranking():
    model = OnlineRejectingRegressor(max_abstention=0).fit(*data_h(2000))
    score = model.score_samples([[0.5, 0.2], [0.5, 0.8], [9, 9], [1e6, 1e6], [np.nan, np.nan]])
    assert (np.diff(score) < 0).all()
    assert score[-1] >= 0


@pytest.mark.parametrize("rmse", [0.15, 0.3])
def test_a_reachable_rmse_is_held(rmse):
    X, y = data_h(8000)
    model = OnlineRejectingRegressor(max_rmse=rmse)
    said = model.partial_fit_predict(X, y)
    assert answered_rmse(y, said, 1000) == pytest.approx(rmse, rel=0.05)
    assert model.targets_met_


def test_the_rmse_is_held_after_the_noise_doubles():
    X, y = data_h(10_000)
    y[4000:] += y[4000:] - 2 * X[4000:, 0]
    assert answered_rmse(y, replay(X, y, max_rmse=0.3), 5000) == pytest.approx(0.3, rel=0.05)


def test_a_loose_rmse_refuses_nothing():
    X, y = data_h(2000)
    for share in (None, 0.3):
        assert not replay(X, y, max_rmse=1.0, max_abstention=share).abstain[30:].any()


def test_with_both_targets_the_share_is_a_cap():
    X, y = data_h(5000)
    model = OnlineRejectingRegressor(max_rmse=0.1, max_abstention=0.2)
    assert model.partial_fit_predict(X, y).abstain[16:].mean() == pytest.approx(0.2, abs=0.015)
    assert not model.targets_met_
    said = replay(X, y, max_rmse=0.3, max_abstention=0.6)
    assert answered_rmse(y, said, 1000) == pytest.approx(0.3, rel=0.05)
    assert said.abstain.mean() < 0.4


def test_an_rmse_out_of_reach_takes_the_lowest_and_says_so():
    X, y = data_h(5000)
    model = OnlineRejectingRegressor(max_rmse=1e-3)
    said = model.partial_fit_predict(X, y)
    assert answered_rmse(y, said, 2000) < 0.1
    assert not model.targets_met_


def test_targets_met_describes_the_recent_past():
    X, y = data_h(3000)
    model = OnlineRejectingRegressor(max_abstention=0.1).fit(X, y)
    assert model.targets_met_
    assert not model.partial_fit(np.full((400, 2), np.nan), y[:400]).targets_met_
    assert model.partial_fit(X, y).targets_met_


@pytest.mark.parametrize("rejector", ["risk", "drift"])
def test_smoothing_steadies_the_decision_and_keeps_the_rate(chaotic, rejector):
    abstain = replay(*chaotic, rejector=rejector, max_abstention=0.3, smoothing=60).abstain
    assert np.diff(abstain).mean() <= 0.01
    assert abstain.mean() == pytest.approx(0.3, abs=0.03)


def test_smoothing_still_follows_slow_changes_in_the_noise():
    rng = np.random.default_rng(0)
    noisy = np.arange(6000) % 1000 > 750
    X, y = rng.uniform(size=(6000, 1)), rng.normal(0, np.where(noisy, 1, 0.1))
    abstain = replay(X, y, smoothing=10).abstain[2000:]
    assert (abstain == noisy[2000:]).mean() > 0.9
    assert np.diff(abstain).sum() <= 12


@settings(derandomize=True, max_examples=40, deadline=None, database=None)
@given(st.integers(1, 150), st.integers(1, 500), st.integers(0, 100))
def test_ranks_are_the_latest_keys_in_order(size, n_distinct, seed):
    keys = np.random.default_rng(seed).integers(n_distinct, size=400).astype(float)
    ranks = Ranks(size, True)
    for n, key in enumerate(keys):
        push(ranks, key, float(n))
    order = 400 - size + np.argsort(keys[-size:], kind="stable")
    assert ranks.values.tolist() == order.tolist()
    assert ranks.keys.tolist() == keys[order].tolist()


def test_a_burst_of_large_errors_is_refused():
    X, y = data_h(3000)
    y[1500:1540] += np.random.default_rng(1).normal(0, 20, 40)
    abstain = replay(X, y, max_abstention=0.2).abstain
    assert abstain[1504:1540].mean() > 0.9
    assert abstain[16:].mean() == pytest.approx(0.2, abs=0.01)


@pytest.mark.xfail(strict=True, reason="the debt of refusals nears its bound after about 35 rows")
def test_a_long_burst_is_refused_whole():
    X, y = data_h(3000)
    y[1500:1560] += np.random.default_rng(1).normal(0, 20, 60)
    assert replay(X, y, max_abstention=0.2).abstain[1505:1560].all()


def test_a_steady_stream_stays_far_inside_the_limits():
    abstain = replay(*data_h(20_000), max_abstention=0.3).abstain[16:]
    assert np.abs(np.cumsum(abstain - 0.3)[2000:]).max() < 40


def test_a_long_stream_keeps_the_rate_over_every_stretch():
    X, y = data_h(24_000)
    y[20_000:22_000] *= 30
    abstain = replay(X, y, max_abstention=0.3).abstain[16:]
    assert np.abs(np.convolve(abstain, np.ones(2000) / 2000, "valid") - 0.3).max() <= 0.05
