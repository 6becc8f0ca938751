import pickle

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.signal import lfilter
from scipy.stats import norm
from sklearn import config_context
from sklearn.base import BaseEstimator, RegressorMixin
from sklearn.compose import TransformedTargetRegressor, make_column_transformer
from sklearn.ensemble import ExtraTreesRegressor
from sklearn.feature_selection import SelectKBest, f_regression
from sklearn.frozen import FrozenEstimator
from sklearn.linear_model import Ridge
from sklearn.model_selection import GroupKFold, cross_validate
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler, TargetEncoder
from sklearn.utils.estimator_checks import parametrize_with_checks

from skreject import (
    AbstainingRegressor,
    CertifiedRegressor,
    SelectiveRegressor,
    UnmetTargetWarning,
    assess,
    calibrate,
    explain,
    monitor,
    predict_abstain,
)
from skreject._batch.certificate.miss_tests import (
    Sample,
    certify,
    fewest_needed,
    plan_tests,
    run_tests,
)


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
        "skreject._batch.certificate.miss_tests.run_tests",
        lambda *args: plans.append(args[:2]) or 0.0,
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
        ("tolerance", [1, 1]),
        ("relative_tolerance", -1),
        ("max_miss_rate", 1),
        ("max_miss_rate", None),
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


def test_a_tolerance_is_needed():
    with pytest.raises(ValueError, match="needs tolerance or relative_tolerance"):
        certified(tolerance=None).fit(X, y)


def test_a_refusal_names_a_rate_that_could_have_been_certified(frozen):
    with pytest.warns(UnmetTargetWarning, match="could have certified") as said:
        model = certified(frozen, tolerance=0.2).fit(X, y)
    rate = float(str(said[0].message).rpartition("max_miss_rate=")[2].partition(",")[0])
    calibrate(model.set_params(max_miss_rate=rate))
    assert f"with {model.coverage_:.0%} answered" in str(said[0].message)


def test_a_refusal_says_when_the_rows_lie_outside_the_training_data(frozen):
    with pytest.warns(UnmetTargetWarning, match="100% of the rows are unlike"):
        certified(frozen, tolerance=1e3).fit(X + 50, y)


def test_calibrate_keeps_the_latest_rows_and_their_intervals(frozen):
    model, (X_later, y_later) = certified(frozen, tolerance=2).fit(X, y), draw(2000, 5)
    stale = model.coverage_
    y_later = X_later[:, 0] + 2 * (y_later - X_later[:, 0])
    fresh = calibrate(model, X_later, y_later).coverage_
    assert calibrate(pickle.loads(pickle.dumps(model))).coverage_ == fresh < stale - 0.2
    lower, upper = model.predict_interval(X_new)
    drifted = X_new[:, 0] + 2 * (y_new - X_new[:, 0])
    assert np.mean((lower <= drifted) & (drifted <= upper)) == pytest.approx(0.9, abs=0.03)


def test_the_units_inside_a_target_transform_change_nothing():
    inner = TransformedTargetRegressor(SelectiveRegressor(Ridge()), transformer=StandardScaler())
    plain, scaled = (
        certified(model, tolerance=1000).fit(X, 1000 * y).predict_abstain(X_new)
        for model in (None, inner)
    )
    assert 0.2 < plain.mean() < 0.7
    assert np.mean(plain != scaled) < 0.03


def test_a_relative_tolerance_ranks_by_its_own_misses():
    # The noise is even, so only the size of the label tells the rows apart.
    labels, new = (
        2 + 20 * rows[:, 0] + np.random.default_rng(len(rows)).normal(0, 0.5, len(rows))
        for rows in (X, X_new)
    )
    model = certified(tolerance=None, relative_tolerance=0.1).fit(X, labels)
    said = assess(model, X_new)
    missed = np.abs(new - said.prediction) > 0.1 * new
    assert missed[~said.abstain].mean() < 0.05 < missed.mean()
    assert X_new[said.abstain, 0].max() < 0.5
    assert said.miss_probability.mean() == pytest.approx(missed.mean(), abs=0.02)
    assert (explain(model, X_new[said.abstain][:50]).argmax(axis=1) == 0).all()


def test_a_list_limits_each_output():
    def both(rows, labels):
        return np.column_stack([labels, 1000 * np.random.default_rng(9).normal(size=len(rows))])

    model = certified(tolerance=[1, 4000]).fit(X, both(X, y))
    answered = ~model.predict_abstain(X_new)
    missed = (np.abs(both(X_new, y_new) - model.predict(X_new)) > [1, 4000]).any(axis=1)
    assert answered.mean() > 0.35
    assert missed[answered].mean() < 0.05


def test_answers_speak_of_the_users_columns():
    def frame(rows):
        return pd.DataFrame({"site": np.where(rows[:, 0] > 0.5, "a", "b"), "u": rows[:, 1]})

    columns = make_column_transformer((StandardScaler(), ["u"]), (OneHotEncoder(), ["site"]))
    model = certified(make_pipeline(columns, SelectiveRegressor(Ridge()))).fit(frame(X), y)
    said = assess(model, frame(np.array([[0.2, 0.05], [0.2, 0.95], [0.2, 30]])))
    assert said.reason.tolist() == ["", "noise", "outside"]
    assert said.column.tolist() == [None, None, "u"]
    assert_array_equal(
        [said.lower[:1], said.upper[:1]], model.predict_interval(frame(np.array([[0.2, 0.05]])))
    )
    assert explain(model, frame(np.array([[0.2, 0.95]]))).argmax() == 1
    report = monitor(model, frame(X_new[:500]), y_new[:500])
    assert report.ok
    assert report.fit_abstention == pytest.approx(1 - model.coverage_)
    assert report.interval_coverage == pytest.approx(0.9, abs=0.04)
    assert "of the answers miss" in str(monitor(model, frame(X_new[:500]), y_new[:500] + 1.0))


def test_copies_count_once(frozen):
    twice = np.tile(np.arange(500), 2)
    once = certified(frozen).fit(X[:500], y[:500])
    assert certified(frozen).fit(X[twice], y[twice]).threshold_ == once.threshold_ > -100
    # Thirty rows are too few, however often they are given.
    with pytest.warns(UnmetTargetWarning, match="of 30 distinct"):
        certified(frozen, tolerance=1e3).fit(X[twice % 30], y[twice % 30])


@pytest.mark.parametrize("jitter", [0, 1e-5])
def test_copies_stay_on_one_side(jitter):
    rng = np.random.default_rng(0)
    rows = rng.permutation(np.tile(np.arange(700), 4))
    trees = SelectiveRegressor(ExtraTreesRegressor(5), cv=2)
    model = certified(trees, tolerance=3).fit(
        X[rows] + jitter * rng.normal(size=(2800, 2)), y[rows]
    )
    errors = model._evidence_.rows.errors
    assert len(errors) == pytest.approx(210, abs=10)
    assert np.mean(np.abs(errors) < 1e-9) < 0.02


@pytest.mark.parametrize("n_copies", [1, 3])
def test_near_copies_along_a_single_feature(n_copies):
    rows, rng = np.tile(np.arange(1000), n_copies), np.random.default_rng(0)
    x = X[rows, 1:] + 1e-4 * rng.normal(size=(len(rows), 1))
    model = certified(tolerance=3).fit(x, y[rows])
    assert len(model._evidence_.rows.errors) == pytest.approx(300, abs=15)


@pytest.mark.parametrize("rows", [X.round(), np.sort(X[:, :1], axis=0)], ids=["tied", "sorted"])
def test_independent_rows_that_lie_close_all_count(rows):
    assert len(certified(tolerance=3).fit(rows, y)._evidence_.rows.errors) > 570


def groups_of(size, n_rows=2000):
    return np.arange(n_rows) // size


@pytest.mark.parametrize("shared", [False, True])
def test_the_certificate_for_groups_is_false_no_more_often_than_allowed(shared):
    # Every threshold's true rate is just over the target, so every certificate is false.
    rng, size = np.random.default_rng(0), np.tile([1, 3, 12], 40)
    group = np.repeat(np.arange(len(size)), size)

    def rows(rate):
        missed = (rng.random(len(group)) < rate)[group if shared else slice(None)]
        return Sample(rng.integers(3, size=len(size))[group] * 1.0, missed, group)

    def passed(rate, n_draws, **change):
        draws = ((rows(rate), rows(rate)._replace(**change)) for _ in range(n_draws))
        return np.mean([certify(*pair, 0.2, 0.1) is not None for pair in draws])

    assert passed(0.201, 500) <= 0.1
    assert passed(0.05, 50) > 0.9
    assert not shared or passed(0.201, 500, group=None) > 0.2


def test_large_groups_that_miss_cannot_hide_among_small_ones():
    group = np.append(np.arange(1000), np.full(200, 1000))
    rows = Sample(np.zeros(1200), group == 1000, group)
    assert certify(rows, rows, 0.05, 0.1) is None
    assert certify(rows, rows, 0.2, 0.1) is not None


def test_the_groups_that_the_warning_names_are_enough():
    def passes(n_groups):
        rows = Sample(
            np.zeros(3 * n_groups), np.zeros(3 * n_groups, bool), groups_of(3, 3 * n_groups)
        )
        return certify(rows, rows, 0.05, 0.1) is not None

    assert passes(fewest_needed(0.05, 0.1, grouped=True))
    # No valid test can do with fewer: 44 groups without a miss are likelier than one in ten.
    assert not passes(44)


@pytest.mark.parametrize("routing", [False, True])
def test_whole_groups_calibrate_and_the_rest_reach_the_model(routing):
    inner = make_pipeline(StandardScaler(), SelectiveRegressor(Ridge()))
    with config_context(enable_metadata_routing=routing):
        model = certified(inner, max_miss_rate=0.1).fit(X, y, groups=groups_of(4).astype(str))
    assert model.targets_met_
    assert model.estimator_[-1].cv_strategy_ == "groups"
    assert_array_equal(np.bincount(model._evidence_.rows.cluster), np.full(150, 4))
    with pytest.raises(ValueError, match="fresh rows' groups"):
        calibrate(model, X_new, y_new)
    with pytest.warns(UnmetTargetWarning, match="in 10 groups"):
        calibrate(model, X_new, y_new, groups=groups_of(500, 5000))


def test_groups_are_asked_for_by_default():
    with config_context(enable_metadata_routing=True):
        found = cross_validate(
            certified(tolerance=3),
            X,
            y,
            cv=GroupKFold(2),
            params={"groups": groups_of(2)},
            return_estimator=True,
        )
    assert [model.estimator_.cv_strategy_ for model in found["estimator"]] == ["groups"] * 2


def test_too_few_groups():
    with pytest.raises(ValueError, match="2 group"):
        certified().fit(X, y, groups=groups_of(1000))


def series(n_columns):
    steps = np.random.default_rng(0).normal(size=(1500, n_columns))
    return lfilter([0.14], [1, -0.99], steps, axis=0)


@pytest.mark.parametrize("model", [Ridge(), ExtraTreesRegressor(5)], ids=["ridge", "trees"])
@pytest.mark.parametrize("clock", ["none", "row", "seconds"])
def test_a_time_series_is_declined(model, clock):
    z = series(4)
    time = {"none": 0, "row": 1, "seconds": np.random.default_rng(1).exponential(size=1500)}[clock]
    rows = np.column_stack([z[:, :3], np.cumsum(time * np.ones(1500))])
    with pytest.warns(UnmetTargetWarning, match="in their order.*OnlineRejectingRegressor"):
        model = certified(SelectiveRegressor(model, cv=2), tolerance=9).fit(rows, z[:, 0] + z[:, 3])
    assert not model.targets_met_
    assert model.predict_abstain(rows).all()


@pytest.mark.parametrize("spells", [False, True])
def test_ordered_rows_are_declined_around_a_frozen_model_and_in_calibrate(frozen, spells):
    slow, noise = series(1)[:, 0], y[:1500] - X[:1500, 0]
    labels = X[:1500, 0] + (noise * np.exp(slow) if spells else slow)
    with pytest.warns(UnmetTargetWarning, match="in their order"):
        certified(frozen, tolerance=9).fit(X[:1500], labels)
    model = certified(frozen, tolerance=9).fit(X, y)
    for rows in [(X[:1500], labels), ()]:
        with pytest.warns(UnmetTargetWarning, match="in their order"):
            assert not calibrate(model, *rows).targets_met_
    order = np.random.default_rng(0).permutation(1500)
    assert calibrate(model, X[order], labels[order]).targets_met_


@pytest.mark.parametrize("key", ["x0", "x1", "label", "label, in two parts"])
def test_a_sorted_table_is_not_declined(key):
    # Ridge cannot follow the sine, so neighbours in x0 err alike.
    labels = y + 2 * np.sin(9 * X[:, 0])
    by = {"x0": X[:, 0], "x1": -X[:, 1], "label": labels}.get(key, labels + 99 * groups_of(1200))
    order = np.argsort(by)
    assert certified(tolerance=5).fit(X[order], labels[order]).targets_met_


@pytest.mark.parametrize(
    "step",
    [
        SelectKBest(f_regression, k=2),
        make_column_transformer((TargetEncoder(), [0]), remainder="passthrough"),
    ],
)
def test_a_step_that_saw_the_calibration_labels_voids_the_certificate(step):
    model = make_pipeline(step, certified(tolerance=3)).fit(X.round(1), y)
    for call in (
        lambda: predict_abstain(model, X),
        lambda: assess(model, X),
        lambda: calibrate(model),
    ):
        with pytest.raises(ValueError, match="Put the step inside"):
            call()
    calibrate(model, X_new.round(1), y_new)
    assert predict_abstain(pickle.loads(pickle.dumps(model)), X_new.round(1)).mean() < 0.2


@pytest.mark.parametrize(
    "step", [StandardScaler(), FrozenEstimator(SelectKBest(f_regression, k=2).fit(X_new, y_new))]
)
def test_a_step_that_saw_no_labels_is_allowed(step):
    model = make_pipeline(step, certified(tolerance=3)).fit(X, y)
    assert predict_abstain(model, X_new).mean() < 0.05
