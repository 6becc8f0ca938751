"""The estimator: scikit-learn's checks, parameters, the paper's method, and reported faults."""

import pickle

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.utils.estimator_checks import parametrize_with_checks

from skreject import AbstainingRegressor, UnmetTargetWarning
from skreject._batch.columns.scaling import Rows
from skreject.datasets import make_hill
from tests.online.streams import data_h

PAPER = AbstainingRegressor.from_paper(
    hidden_layer_sizes=(50,), max_epochs=300, alpha_init=10.0, random_state=0
).get_params()


def fit(X, y, sample_weight=None, **params):
    return AbstainingRegressor(**{"random_state": 0, **params}).fit(X, y, sample_weight)


@parametrize_with_checks([AbstainingRegressor()])
def test_scikit_learn_checks(estimator, check):
    check(estimator)


def test_the_paper_s_method_finds_the_outliers():
    X, y, truth = make_hill(5000, return_truth=True, random_state=1)
    shares = []
    # α follows 600 validation rows, so one seed's share is off by 2 points or so.
    for seed in range(3):
        model = AbstainingRegressor(**PAPER).set_params(
            max_abstention=0.33, max_normalized_mse=0.01
        )
        with pytest.warns(UnmetTargetWarning, match="max_normalized_mse=0.01"):
            model.set_params(random_state=seed).fit(*make_hill(3000, random_state=0))
        answered = ~model.predict_abstain(X)
        assert answered[truth.outlier].mean() < 0.05
        shares.append(answered.mean())
    assert np.mean(shares) == pytest.approx(0.67, abs=0.04 / np.sqrt(3))
    # The variance stage saw answered rows only, so the outliers do not widen it.
    prediction, std = model.predict(X[answered], return_std=True)
    assert np.mean(np.abs(y[answered] - prediction) <= 2 * std) > 0.92
    assert np.median(std) < 6
    last = model.history_["validation_abstention"][-1]
    assert last == pytest.approx(1 - answered.mean(), abs=0.04)


def test_the_paper_s_alpha_follows_the_validation_rows():
    settings = {**PAPER, "max_epochs": 20, "max_abstention": 0.33}
    history = fit(*make_hill(3000, random_state=0), **settings).history_
    factors = np.minimum(1 + np.maximum(history["validation_abstention"] - 0.33, 0), 1.25)
    assert_allclose(history["alpha"], 10 * np.cumprod([1, *factors[:-1]]))
    assert history["alpha"][-1] > 15


def test_history_is_in_the_units_of_y():
    X, y = data_h()
    one, ten = (fit(X, scale * y, max_epochs=6).history_ for scale in (1, 10))
    powers = {"alpha": 2, "loss": 2, "error": 1, "abstention": 0}
    names = [f"{rows}_{name}" for rows in ("train", "validation") for name in list(powers)[1:]]
    assert set(one) == {"alpha", *names}
    for name, values in one.items():
        assert values.shape == (6,)
        assert_allclose(ten[name], values * 10 ** powers[name.split("_")[-1]])


def test_alpha_settles_at_the_rate():
    history = fit(*data_h(2000), max_abstention=0.4, alpha_init=50.0, max_epochs=30).history_
    assert history["alpha"][0] == pytest.approx(50)
    assert history["validation_abstention"][-3:].mean() == pytest.approx(0.4, abs=0.08)


def test_early_stopping_goes_back_before_the_overfit():
    X, y = np.random.default_rng(0).normal(size=(600, 2)), np.random.default_rng(1).normal(size=600)
    settings = {"n_frequencies": 6, "weight_decay": 0.0, "n_neighbors": 0, "input_scaling": None}
    settings |= {"steps_per_epoch": 10, "max_epochs": 100}
    early, late = (fit(X[:200], y[:200], early_stopping=flag, **settings) for flag in (True, False))

    def spread(model):
        # The blend gives a network that has learned only noise no weight, so ask the network.
        rows = Rows(model._model_.scaler, X[200:])
        return (
            model._model_.learners["network"].predict(rows, signals=False).prediction.mean(0).std()
        )

    assert spread(early) < 0.7 * spread(late)


def test_progress_shows_only_when_asked(capfd):
    fit(*data_h(), max_epochs=2)
    assert capfd.readouterr() == ("", "")
    fit(*data_h(), max_epochs=2, verbose=1)
    shown = capfd.readouterr().err
    assert all(word in shown for word in ("2/2", "α=", "abstained=", "RMSE="))


@pytest.mark.parametrize("name", AbstainingRegressor().get_params())
@pytest.mark.parametrize("value", ["wrong", -1, float("nan"), [1, 2, "3"]])
def test_a_bad_parameter_is_named(name, value):
    model = AbstainingRegressor(**{name: value})
    before = dict(vars(model))
    with pytest.raises(ValueError, match=rf"{name}(\[2\])? must be .*; got "):
        model.fit([[0.0]], [0.0])
    assert vars(model) == before


@pytest.mark.parametrize(
    ("params", "message"),
    [
        ({"max_rmse": 1, "max_normalized_mse": 1}, "None when max_rmse is given"),
        ({"hidden_layer_sizes": (10**5, 10**5)}, "the limit is 50,000,000"),
        ({"batch_size": 10**9}, "the limit is 50,000,000"),
        ({**PAPER, "learning_rate": 1e4}, "diverged .* Lower learning_rate"),
    ],
)
def test_a_failed_fit_leaves_the_model(params, message):
    model = fit(*data_h(), max_epochs=2).set_params(**params)
    before = pickle.dumps(model)
    with pytest.raises(ValueError, match=message):
        model.fit(*make_hill(100, random_state=0))
    assert pickle.dumps(model) == before


def test_weights_equal_repeats_in_any_order():
    X, y = data_h()
    counts = np.random.default_rng(0).integers(0, 4, 400)
    order = np.random.default_rng(1).permutation(np.repeat(np.arange(400), counts))
    weighted = fit(X, y, counts, max_abstention=0.3)
    repeated = fit(X[order], y[order], max_abstention=0.3)
    assert_allclose(weighted.predict(X, return_std=True), repeated.predict(X, return_std=True))
    assert_allclose(weighted.score_samples(X), repeated.score_samples(X), atol=1e-9)


@pytest.mark.parametrize(("scale", "origin"), [(1e4, 1e6), (1e-4, 0), (1e30, 0), (1e-30, 0)])
def test_means_and_deviations_follow_the_units(scale, origin):
    X, y = data_h()
    new = data_h(seed=1)[0]
    plain = fit(X, y, max_abstention=0.3)
    moved = fit(X * scale + origin, y * scale + origin, max_abstention=0.3)
    prediction, std = moved.predict(new * scale + origin, return_std=True)
    assert_allclose((prediction - origin) / scale, plain.predict(new), atol=1e-9)
    assert_allclose(std / scale, plain.predict_std(new))
    assert_array_equal(moved.predict_abstain(new * scale + origin), plain.predict_abstain(new))


@pytest.mark.parametrize(("outlier", "seed"), [("label", 0), ("feature", 0), ("feature", 2)])
def test_one_outlier_spoils_no_other_row(outlier, seed):
    X, y = data_h(seed=seed)
    if outlier == "label":
        y[0] = 1e8
    else:
        X[0, 0] = 1e8
    model = fit(X, y, max_abstention=0.5)
    quiet = data_h(seed=1)[0] * [1, 0.4]
    prediction, std = model.predict(quiet, return_std=True)
    assert np.sqrt(np.mean((prediction - 2 * quiet[:, 0]) ** 2)) < 0.05
    assert 0.03 < np.median(std) < 0.12
    assert model.predict_abstain([[1e6, 1e6], [50.0, 0.2]]).all()


def test_constant_labels():
    X, _ = data_h()
    model = fit(X, np.full(400, 3.0), max_abstention=0.3)
    prediction, std = model.predict(np.vstack([X, [1e6, 1e6]]), return_std=True)
    assert_allclose(prediction[:-1], 3)
    assert ((std > 0) & (std < 1e-3)).all()
    assert model.predict_abstain([[1e6, 1e6]])[0]


def test_equal_risks_are_all_answered():
    X = np.full((50, 2), 0.1)
    model = fit(X, np.random.default_rng(0).normal(size=50), max_abstention=0.3)
    assert not model.predict_abstain(X).any()


@pytest.mark.parametrize(("rate", "refused"), [(0.1, []), (0.5, [2]), (0.8, [1, 2])])
def test_tied_rows_are_answered_together(rate, refused):
    level = np.arange(600) % 3
    y = np.random.default_rng(0).normal(level, 3.0**level)
    model = fit(np.column_stack([level, level == 1]), y, max_abstention=rate)
    assert np.flatnonzero(model.predict_abstain([[0, 0], [1, 1], [2, 0]])).tolist() == refused


def test_a_wild_label_among_a_few_levels():
    X, _ = data_h()
    y = np.floor(3 * X[:, 0])
    y[0] = 1e8
    assert_allclose(fit(X, y).predict([[0.15, 0.5], [0.5, 0.5], [0.85, 0.5]]), [0, 1, 2], atol=0.1)


def test_a_constant_output_does_not_set_the_ranking():
    X, y = data_h()
    model = fit(X, np.column_stack([1e-12 * y, 0 * y]), max_abstention=0.5)
    assert np.mean(model.predict_abstain(X) == (X[:, 1] >= 0.5)) > 0.9


def test_one_group_cannot_be_held_out():
    groups = np.arange(400) % 2
    with pytest.raises(ValueError, match="groups must hold at least 2 groups"):
        AbstainingRegressor().fit(*data_h(), sample_weight=groups, groups=groups)
