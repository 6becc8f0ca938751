import pickle

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from PyNomaly.loop import LocalOutlierProbability
from river import drift
from sklearn.linear_model import SGDRegressor

from skreject import OnlineRejectingRegressor, WindowedKNeighborsRegressor
from skreject.rejectors import (
    BaselineRejector,
    DriftRejector,
    LoOPDataRejector,
    LoOPErrorRejector,
    Rejector,
    RiskRejector,
)
from tests.online.streams import REJECTORS, answered_rmse, data_h, replay

X0 = np.zeros(1)


def scores_after(rule, errors):
    rule.reset(1)
    scores = []
    for error in errors:
        rule.update(X0, float(error))
        scores.append(rule.score(X0, X0))
    return np.array(scores)


def probability(rule, x):
    return max(rule.beta - rule.score(np.array(x, float), X0), 0)


def pynomaly(points, k):
    fitted = LocalOutlierProbability(points, extent=3, n_neighbors=k).fit()
    return float(fitted.local_outlier_probabilities[-1])


def test_baseline_hand_values():
    scores = scores_after(BaselineRejector(gamma=1.2, window_size=2), [1, 1, 4, 2, 2])
    assert_allclose(scores, 1.2 - np.array([1, 1, 2.5 / 2, 3 / 2, 2 / 2]))


@pytest.mark.parametrize("unit", [1, 1000])
def test_drift_rejects_a_rise_and_never_a_fall(unit):
    rise = scores_after(DriftRejector(), unit * np.repeat([1, 5], 200))
    # Each error of 5 adds about 3.7 long-run means to the test's sum, so the sixth passes 20.
    assert np.flatnonzero(rise < 0)[0] == 205
    assert_allclose(rise, scores_after(DriftRejector(), np.repeat([1, 5], 200)))
    assert (scores_after(DriftRejector(), unit * np.repeat([5, 1], 200)) > 0).all()


def test_drift_is_the_papers_rule_around_rivers_detector():
    rng = np.random.default_rng(0)
    errors = rng.exponential(np.repeat([1, 4, 1, 6, 0.5], 150))
    detector = drift.PageHinkley(min_instances=2, threshold=8, mode="up")
    paused, expected = False, []
    for t in range(1, len(errors) + 1):
        if paused:
            paused = not errors[:t][-10:].mean() < 0.9 * errors[:t].mean()
        else:
            detector.update(errors[t - 1] / errors[:t].mean())
            paused = detector.drift_detected
        expected.append(paused)
    rule = DriftRejector(threshold=8, alpha=0.9, window_size=10)
    assert_array_equal(scores_after(rule, errors) < 0, expected)
    assert np.count_nonzero(np.diff(expected)) >= 4


@pytest.mark.parametrize("detector", [drift.ADWIN(), drift.KSWIN(alpha=1e-4, seed=0)], ids=str)
def test_drift_takes_any_river_detector(detector):
    errors = np.random.default_rng(0).uniform(0.5, 1.5, 600) * np.repeat([1, 5], 300)
    before = pickle.dumps(detector)
    rejected = scores_after(DriftRejector(detector=detector), errors) < 0
    assert not rejected[:300].any()
    assert rejected[370:].all()
    assert pickle.dumps(detector) == before
    said = replay(*data_h(1500), rejector=DriftRejector(detector=detector), max_abstention=0.2)
    assert said.abstain[16:].mean() == pytest.approx(0.2, abs=0.025)


@pytest.mark.parametrize("rule", [DriftRejector(), BaselineRejector()], ids=repr)
@pytest.mark.parametrize("at", [0, 300])
def test_one_wild_error_does_not_silence_the_rule(rule, at):
    errors = np.repeat([1.0, 5.0], [600, 10])
    errors[at] = 1e30
    scores = scores_after(rule, errors)
    assert scores[599] > 0 > scores[-1]


@pytest.mark.parametrize(("n_features", "k", "size"), [(1, 2, 9), (3, 5, 40), (4, 10, 15)])
def test_loop_matches_pynomaly_as_the_window_slides(n_features, k, size):
    rng = np.random.default_rng(0)
    points = rng.normal(size=(250, n_features)) + np.arange(250)[:, None] // 60 * 3
    rule = LoOPDataRejector(n_neighbors=k, window_size=size, scale=False)
    rule.reset(n_features)
    for t, x in enumerate(points):
        if t > k:
            expected = pynomaly(points[max(t - size, 0) : t + 1], k)
            assert probability(rule, x) == pytest.approx(expected, abs=1e-9)
        rule.update(x, 0.0)


def test_loop_on_errors_matches_pynomaly():
    errors = np.random.default_rng(0).exponential(size=120)
    scores = scores_after(LoOPErrorRejector(beta=0.4, n_neighbors=4, window_size=30), errors)
    expected = [pynomaly(errors[t - 30 : t + 1, None], 4) for t in range(30, 120)]
    assert_allclose(np.maximum(0.4 - scores[30:], 0), expected, atol=1e-9)
    assert (scores > 0.4).any()


def test_a_point_is_not_its_own_neighbour():
    points, found = [0, 1, 3, 7, 20], []
    for point in points:
        rule = LoOPDataRejector(n_neighbors=2, extent=3)
        rule.reset(1)
        for other in points:
            if other != point:
                rule.update(np.array([other]), 0.0)
        found.append(probability(rule, [point]))
    assert_allclose(found, [0.0147, 0, 0.0598, 0.2571, 0.4910], atol=5e-5)


def test_loop_among_copies():
    model = OnlineRejectingRegressor(rejector=LoOPDataRejector(n_neighbors=5))
    model.fit(np.ones((20, 2)), np.ones(20))
    assert model.predict_abstain([[1, 1], [5, 5]]).tolist() == [False, True]


def test_loop_checks_the_length_of_a_row_given_by_hand():
    rule = LoOPDataRejector()
    rule.reset(2)
    with pytest.raises(ValueError, match=r"shape \(2,\)"):
        rule.update(np.zeros(50), 0.0)


@pytest.mark.parametrize("rejector", REJECTORS)
def test_scoring_a_point_changes_nothing(rejector):
    model = OnlineRejectingRegressor(rejector=rejector, smoothing=3).fit(*data_h(100))
    before = pickle.dumps(model)
    assert len({(*model.predict([[9, 9]]), *model.score_samples([[9, 9]])) for _ in range(50)}) == 1
    assert pickle.dumps(model) == before


@pytest.mark.parametrize(
    "estimator", [None, WindowedKNeighborsRegressor(), SGDRegressor(eta0=0.1)], ids=repr
)
def test_risk_finds_noise_that_depends_on_the_row(estimator):
    X, y = data_h(2500)
    said = replay(X, y, estimator, max_abstention=0.5)
    assert (said.abstain == (X[:, 1] > 0.5))[1000:].mean() > 0.88


def test_risk_without_a_target_refuses_twice_the_mean_loss():
    rng = np.random.default_rng(0)
    X = rng.integers(3, size=(6000, 1))
    # The mean loss is 1, so the three kinds of row have 0.1, 0.3 and 2.6 times as much.
    y = rng.normal(0, np.sqrt([0.1, 0.3, 2.6])[X[:, 0]])
    for ratio, expected in ((2.0, 2), (0.18, 1), (5.0, 3)):
        said = replay(X, y, rejector=RiskRejector(ratio=ratio))
        assert (said.abstain == (X[:, 0] >= expected))[2000:].mean() > 0.9


def test_deviations_follow_the_noise_of_each_output():
    X, y = data_h(5000)
    y = np.column_stack([y, 10 * data_h(5000, seed=1)[1]])
    model = OnlineRejectingRegressor().fit(X[:3000], y[:3000])
    prediction, std = model.predict(X[3000:], return_std=True)
    assert_allclose((np.abs(prediction - y[3000:]) < 2 * std).mean(axis=0), 0.95, atol=0.04)
    std = OnlineRejectingRegressor().fit(X, y[:, 0]).predict_std([[0.5, 0.2], [0.5, 0.8]])
    assert_allclose(std, [0.05, 0.5], rtol=0.5)


def test_the_deviation_is_the_same_under_every_rule():
    X, y = data_h()
    assert_array_equal(replay(X, y, rejector="drift").std, replay(X, y).std)


class SecondFeature(Rejector):
    def __init__(self, unit=1.0):
        self.unit = unit

    def score(self, x, prediction):
        return self.unit * (0.5 - x[1])

    def update(self, x, error):
        self.error_ = error


@pytest.mark.parametrize("unit", [1e-20, 1, 1e200])
def test_a_rule_of_ones_own(unit):
    X, y = data_h(2000)
    rule = SecondFeature(unit)
    assert_array_equal(replay(X, y, rejector=rule).abstain[16:], X[16:, 1] > 0.5)
    said = replay(X, y, rejector=rule, max_abstention=0.2)
    assert (said.abstain == (X[:, 1] > 0.8))[16:].mean() > 0.96
    assert not hasattr(rule, "error_")


def test_a_rule_sees_the_error_of_what_was_said():
    seen = []

    class Spy(SecondFeature):
        def update(self, x, error):
            seen.append(error)

    X, y = data_h(60)
    y = np.column_stack([y, y**2])
    said = replay(X, y, rejector=Spy(), delay=4)
    # Five rows come before the first label, and four labels are still on their way.
    assert_allclose(seen, np.sqrt(np.square(y - said.prediction).mean(axis=1))[5:-4])


def test_a_score_that_is_not_finite_abstains():
    X, y = data_h()
    X[200::2, 1] = np.nan
    said = replay(X, y, rejector=SecondFeature(), max_abstention=0.6)
    assert said.abstain[200::2].all()
    assert np.isfinite(said.score).all()
    assert answered_rmse(y, said) < 0.5


def test_two_deviations_hold_95_percent_of_errors_that_are_not_normal():
    rng = np.random.default_rng(0)
    X, y = rng.uniform(size=(9000, 1)), rng.uniform(size=9000)
    prediction, std = OnlineRejectingRegressor().fit(X[:6000], y[:6000]).predict(X[6000:], True)
    # Two true deviations of uniform noise would hold every row.
    assert 0.9 < np.mean(np.abs(prediction - y[6000:]) < 2 * std) < 0.98
