"""Bad runs, lasting shifts and far-off rows."""

from functools import cache

import numpy as np
import pytest

from skreject import OnlineRejectingRegressor
from skreject import WindowedKNeighborsRegressor as KNN
from tests.online.streams import answered_rmse, data_u, replay

AT = 3000
TARGETS = {"none": {}, "rate": {"max_abstention": 0.3}, "rmse": {"max_rmse": 0.5}}


@cache
def clean(target, delay):
    X, y = data_u(AT + 2000)
    return replay(X, y, delay=delay, **TARGETS[target])


def assert_back_to_normal(y, said, target, delay, end, unit=1, most=1.25):
    """Over the 1,000 rows that start 500 after the trouble."""
    span, usual = (end + 500, end + 1500), clean(target, delay)
    assert answered_rmse(y, said, *span) / unit < most * answered_rmse(
        data_u(AT + 2000)[1], usual, *span
    )
    share = usual.abstain[slice(*span)].mean()
    # A model that has restarted is still a little worse, which costs more refusals for one RMSE.
    leeway = 0.2 if target == "rmse" else 0.1
    assert said.abstain[slice(*span)].mean() == pytest.approx(share, abs=leeway)


@pytest.mark.parametrize("target", TARGETS)
@pytest.mark.parametrize("delay", [0, 24])
@pytest.mark.parametrize("where", ["X", "y"])
@pytest.mark.parametrize(
    ("length", "value", "noise"),
    [(10, -9999, 0), (10, 40, 1), (100, -9999, 0), (300, -9999, 0), (100, 0, 1e6), (10, 1e30, 0)],
)
def test_a_run_of_bad_values_leaves_no_trace(target, delay, where, length, value, noise):
    X, y = data_u(AT + 2000)
    bad = value + noise * np.random.default_rng(1).normal(size=length)
    {"X": X[:, 0], "y": y}[where][AT : AT + length] = bad
    said = replay(X, y, delay=delay, **TARGETS[target])
    assert_back_to_normal(y, said, target, delay, AT + length)
    if length == 10:
        assert answered_rmse(y, said, AT + 10, AT + 500) < 0.8
        assert where == "y" or said.abstain[AT : AT + 10].all()


@pytest.mark.parametrize("target", TARGETS)
@pytest.mark.parametrize("delay", [0, 24])
@pytest.mark.parametrize("shift", [3, 15, 100, -1e9])
def test_a_lasting_shift_of_level_is_learned(target, delay, shift):
    X, y = data_u(AT + 2000)
    y[AT:] += shift
    said = replay(X, y, delay=delay, **TARGETS[target])
    assert_back_to_normal(y, said, target, delay, AT)
    if abs(shift) >= 100:
        # Nothing can be known before two of the new labels have come.
        assert answered_rmse(y, said, AT + delay + 2, AT + 500) < 1.5


@pytest.mark.parametrize("target", ["none", "rate"])
@pytest.mark.parametrize("unit", [1e-4, 0.01, 0.2, 5, 100, 1e6])
def test_a_lasting_shift_of_scale_is_learned(target, unit):
    X, y = data_u(AT + 2000)
    y[AT:] *= unit
    assert_back_to_normal(y, replay(X, y, **TARGETS[target]), target, 0, AT, unit, most=1.4)


@pytest.mark.parametrize(("shift", "n_restarts"), [(0, 0), (3, 1), (100, 1)])
def test_a_change_within_or_beyond_the_range_sets_off_the_one_restart(shift, n_restarts):
    X, y = data_u(AT + 1000)
    y[AT:] += shift
    model = OnlineRejectingRegressor().fit(X, y)
    assert model._journal_.stream.pool.guard.state.epoch == n_restarts


def test_a_window_of_neighbours_does_not_learn_absurd_labels():
    X, y = data_u(AT)
    y[2000:2010] = -9999
    assert answered_rmse(y, replay(X, y, KNN(), max_abstention=0.3), 2010) < 0.7


@pytest.mark.parametrize("duty", [5, 60])
def test_pulses_that_recur_are_learned_however_large(duty):
    rng = np.random.default_rng(0)
    on = np.arange(5000) % 120 >= 120 - duty
    y = 100 * on + rng.normal(0, 0.2, 5000)
    said = replay(np.column_stack([on, rng.uniform(size=5000)]), y, max_abstention=0.1)
    assert np.sqrt(np.mean((y - said.prediction)[3000:] ** 2)) < 0.5
    assert said.abstain[3000:].mean() == pytest.approx(0.1, abs=0.04)


@pytest.mark.parametrize("targets", TARGETS.values(), ids=str)
def test_far_rows_are_refused_however_often_they_recur(targets):
    rng = np.random.default_rng(0)
    X, far = rng.normal(size=(15_000, 3)), rng.random(15_000) < 0.005
    X[far, 0] = rng.uniform(8, 20, far.sum()) * rng.choice([-1, 1], far.sum())
    y = X[:, 0] ** 2 + np.sin(2 * X[:, 1]) + rng.normal(0, 0.2, 15_000)
    said = replay(X, y, **targets)
    far[:100] = False
    assert set(zip(said.reason[far], said.column[far], strict=True)) == {("outside", 0)}


def test_rare_values_that_do_no_harm_are_answered():
    rng = np.random.default_rng(0)
    X, y = data_u(6000)
    rare = rng.lognormal(size=(6000, 5)) * (rng.random((6000, 5)) < 0.015)
    said = replay(np.column_stack([X, rare]), y, max_abstention=0.2)
    assert said.abstain[3000:][rare[3000:].any(axis=1)].mean() < 0.35


def test_the_deviation_widens_as_labels_go_stale():
    rng = np.random.default_rng(0)
    X, y = data_u(6000)
    y += np.cumsum(rng.normal(0, 0.1, 6000))
    model = OnlineRejectingRegressor().fit(X[:3000], y[:3000])
    std = model.decide(np.tile(X[0], (3000, 1))).std
    assert (np.diff(std[10:]) > 0).all()
    assert std[-1] > 1.5 * std[0]


def test_the_deviation_allows_for_the_help_of_the_latest_label_being_lost():
    X = np.random.default_rng(0).uniform(size=(2200, 1))
    y = 5 * X[:, 0] + np.sin(np.arange(2200) / 10)
    said = OnlineRejectingRegressor().fit(X[:2000], y[:2000]).decide(X[2000:])
    assert said.std[-1] > 2 * said.std[0]
    assert np.mean(np.abs(said.prediction - y[2000:]) < 2 * said.std) > 0.9
