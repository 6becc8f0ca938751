import pickle

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.stats import norm
from sklearn.base import BaseEstimator, RegressorMixin
from sklearn.compose import TransformedTargetRegressor
from sklearn.frozen import FrozenEstimator
from sklearn.linear_model import Ridge
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import parametrize_with_checks

from skreject import (
    AbstainingRegressor,
    CertifiedRegressor,
    SelectiveRegressor,
    UnmetTargetWarning,
    calibrate,
)
from skreject._batch.miss_tests import Sample, plan_tests, run_tests


def draw(n_rows, seed):
    """The noise grows with x1, from 0.1 to 1.1."""
    rng = np.random.default_rng(seed)
    X = rng.uniform(size=(n_rows, 2))
    return X, X[:, 0] + rng.normal(0, 0.1 + X[:, 1])


X, y = draw(2000, 0)
X_new, y_new = draw(5000, 1)


def certified(estimator=None, **params):
    estimator = SelectiveRegressor(Ridge()) if estimator is None else estimator
    return CertifiedRegressor(estimator, **{"tolerance": 1.0, "random_state": 0} | params)


@pytest.fixture(scope="module")
def frozen():
    return FrozenEstimator(SelectiveRegressor(Ridge(), random_state=0).fit(*draw(1000, 2)))


@pytest.mark.filterwarnings("ignore::skreject.UnmetTargetWarning")
@parametrize_with_checks([certified(SelectiveRegressor(Ridge(), cv=2))])
def test_scikit_learn_checks(estimator, check):
    check(estimator)


@pytest.mark.parametrize(
    "estimator",
    [
        SelectiveRegressor(Ridge()),
        make_pipeline(StandardScaler(), SelectiveRegressor(Ridge(), max_abstention=0)),
        TransformedTargetRegressor(SelectiveRegressor(Ridge()), transformer=StandardScaler()),
    ],
)
def test_answers_keep_the_promise(estimator):
    model = certified(estimator).fit(X, y)
    answered = ~model.predict_abstain(X_new)
    assert_allclose(model.predict(X_new), model.estimator_.predict(X_new))
    assert model.targets_met_
    assert 0.35 < answered.mean() == pytest.approx(model.coverage_, abs=0.06)
    assert np.mean(np.abs(y_new - model.predict(X_new))[answered] > 1) < 0.05
    assert model.predict_abstain([[0.5, -9]])[0]


def test_around_the_network():
    model = certified(AbstainingRegressor(max_epochs=5), tolerance=3).fit(X[:400], y[:400])
    assert model.targets_met_
    assert model.predict_abstain(X_new).mean() < 0.2


@pytest.mark.parametrize("levels", [10**6, 4])
@pytest.mark.parametrize("floor", [0.0, 0.051])
def test_the_certificate_is_false_no_more_often_than_allowed(levels, floor):
    # Risk is uniform on some levels, and a row of risk r misses with probability floor + slope·r.
    slope = 0.0 if floor else 0.2
    rng = np.random.default_rng(0)

    def rows():
        risk = rng.integers(1, levels + 1, 600) / levels
        return Sample(risk, rng.random(600) < floor + slope * risk)

    false = 0
    for _ in range(1500):
        thresholds, shares = plan_tests(rows(), 0.05)
        threshold = run_tests(thresholds, 0.1 * shares, rows(), 0.05)
        if threshold is not None:
            false += floor + slope * (min(threshold, 1) + 1 / levels) / 2 > 0.05
    assert 0 < false <= 150
    assert shares.sum() == pytest.approx(1)


def test_a_level_is_handed_on_only_by_a_test_that_passed():
    # Fifty rows without a miss have a p-value of 0.95⁵⁰ = 0.077, and sixty of 0.046.
    risk, thresholds = np.repeat([1.0, 2.0], [50, 10]), np.array([0.0, 1.0, 2.0])

    def loosest(*levels):
        return run_tests(thresholds, np.array(levels), Sample(risk, np.zeros(60, bool)), 0.05)

    assert loosest(0, 0.08, 0) == 2
    assert loosest(0, 0.07, 0.03) is None
    assert loosest(0.05, 0.05, 0) is None
    assert loosest(0, 0.05, 0.05) == 2


def test_the_true_miss_rate_of_whole_fits(frozen):
    model = certified(frozen, confidence=0.8).fit(X, y)
    bias, std = model.predict(X_new) - X_new[:, 0], 0.1 + X_new[:, 1]
    chance = norm.sf(1, bias, std) + norm.cdf(-1, bias, std)
    risk = model.threshold_ - model.score_samples(X_new)
    rates = np.array(
        [chance[risk <= model.fit(*draw(1000, s)).threshold_].mean() for s in range(10, 70)]
    )
    assert np.mean(rates > 0.05) <= 0.2
    assert np.median(rates) > 0.035


class Remembers(RegressorMixin, BaseEstimator):
    def fit(self, X, y):
        self.seen_ = X[:, 0].copy()
        return self

    def predict(self, X):
        return np.where(np.isin(X[:, 0], self.seen_), 1e3, X[:, 0])


def test_the_wrapped_fit_never_sees_the_calibration_rows():
    model = certified(SelectiveRegressor(Remembers()), calibration_size=0.4).fit(X, y)
    assert len(model.estimator_.estimator_.seen_) == pytest.approx(1200, abs=20)
    assert len(model._evidence_.rows.errors) == pytest.approx(800, abs=20)
    assert np.abs(model._evidence_.rows.errors).max() < 10


def test_the_plan_does_not_depend_on_the_calibration_rows(frozen, monkeypatch):
    plans = []
    monkeypatch.setattr(
        "skreject._batch.miss_tests.run_tests", lambda *args: plans.append(args[:2]) or 0.0
    )
    for seed in (3, 4):
        certified(frozen).fit(*draw(300, seed))
    assert_array_equal(*plans)
    assert plans[0][1].sum() == pytest.approx(0.1)


@pytest.mark.parametrize(("n_rows", "tolerance"), [(2000, 1e-3), (44, 1e3)])
def test_nothing_certified_refuses_every_row(frozen, n_rows, tolerance):
    with pytest.warns(UnmetTargetWarning, match="at least 51 answered rows"):
        model = certified(frozen, tolerance=tolerance).fit(X[:n_rows], y[:n_rows])
    assert not model.targets_met_
    assert model.predict_abstain(X_new).all()
    assert np.isfinite(model.score_samples(X_new)).all()


def test_the_rows_that_the_warning_names_are_enough(frozen):
    assert certified(frozen, tolerance=1e3).fit(X[:51], y[:51]).coverage_ == 1


def test_the_first_test_has_enough_rows_to_pass():
    risk = np.linspace(0, 1, 1000)
    for least, start in [(0.0, 0.3), (0.5, 0.5), (2.0, 50)]:
        thresholds, shares = plan_tests(
            Sample(risk, (risk > 0.3) & (np.arange(1000) % 5 == 0)), 0.05, least
        )
        assert thresholds[shares.argmax()] == pytest.approx(start, abs=0.01)


def test_a_miss_is_the_root_of_the_mean_over_outputs():
    labels = np.column_stack([np.zeros(600), np.tile([-1.0, 1.0], 300)])
    assert certified(tolerance=0.9).fit(X[:600], labels).coverage_ > 0.95
    with pytest.warns(UnmetTargetWarning):
        certified(tolerance=0.6).fit(X[:600], labels)


def test_calibrate_certifies_again(frozen):
    model = certified(frozen).fit(X, y)
    strict = model.coverage_
    assert calibrate(model.set_params(tolerance=1.5)).coverage_ > strict
    expected = certified(frozen, tolerance=1.5).fit(X_new, y_new)
    assert calibrate(model, X_new, y_new).threshold_ == expected.threshold_
    before = pickle.dumps(model)
    with pytest.raises(ValueError, match="1 output"):
        calibrate(model, X, X)
    assert pickle.dumps(model) == before


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("estimator", Ridge()),
        ("estimator", FrozenEstimator(Ridge().fit(X, y))),
        ("tolerance", 0),
        ("max_miss_rate", 1),
        ("confidence", 90),
        ("calibration_size", 0),
        ("random_state", "seed"),
    ],
)
def test_bad_parameters(name, value):
    with pytest.raises(ValueError, match=f"{name} must"):
        certified(**{name: value}).fit(X, y)


def test_takes_no_weights():
    with pytest.raises(TypeError, match="sample_weight"):
        certified().fit(X, y, sample_weight=np.ones(len(y)))
