"""The pipeline's smaller stages, against hand values and other libraries."""

from types import SimpleNamespace

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.linear_model import GammaRegressor, LinearRegression

from skreject._batch.blend.fitting import fit_blend
from skreject._batch.columns.encoding import Encoder
from skreject._batch.columns.scaling import Scale, Scaler
from skreject._batch.columns.target_encoding import TargetEncoder
from skreject._batch.domain.fitting import _ranges, _tails
from skreject._batch.folds.distinct import merge_rows
from skreject._batch.folds.splits import block_folds, order_correlation, shuffled_folds
from skreject._batch.learners.learner import Outputs
from skreject._batch.learners.neighbors import NEIGHBORS
from skreject._batch.risk.gamma import fit_log_variance


def test_the_variance_is_a_gamma_regression():
    rng = np.random.default_rng(0)
    X, weight = rng.normal(size=(500, 3)), rng.uniform(0.5, 1.5, 500)
    errors = np.exp(X @ [1.0, -0.5, 0.0] + 1) * rng.gamma(4, 1 / 4, 500)
    reference = GammaRegressor(alpha=20 / weight.sum(), tol=1e-9).fit(X, errors, weight)
    layer = fit_log_variance(X, errors[:, None], weight, ridge=20)[:, 0]
    assert_allclose(layer, [*reference.coef_, reference.intercept_], atol=0.01)


def held_out_rows(predictions, y, weight, **signals):
    """What the blend reads of held-out rows, all in one fold."""
    signals = {name: size[None, :, None] for name, size in signals.items()}
    outputs = {name: Outputs(own[None, :, None], signals) for name, own in predictions.items()}
    scale, fold = Scale.of_labels(y[:, None], weight), np.zeros(len(y), int)
    standard = scale.standardize(y[:, None])
    held = SimpleNamespace(outputs=outputs, scale=scale, fold=fold, y=standard, weight=weight)
    held.errors = lambda prediction: standard - scale.standardize(prediction)
    return held


def test_the_blend_is_non_negative_least_squares(monkeypatch):
    monkeypatch.setattr("skreject._batch.blend.fitting.FAR_APART", 1e9)
    monkeypatch.setattr("skreject._batch.blend.fitting._precision", lambda _, p: np.ones_like(p))
    rng = np.random.default_rng(0)
    each, weight = rng.normal(size=(20_000, 3)), rng.uniform(0.5, 1.5, 20_000)
    y = each @ [0.7, 0.3, -0.2] + rng.normal(4, 0.3, 20_000)
    held = held_out_rows(dict(zip("abc", each.T, strict=True)), y, weight)
    found = fit_blend(held).combine(held.outputs, 20_000)[0, :, 0]
    reference = LinearRegression(positive=True).fit(each, y, weight)
    assert_allclose(found, reference.predict(each), atol=0.01)


def test_noisy_rows_do_not_set_the_blend_of_the_others():
    rng = np.random.default_rng(0)
    truth, noisy = rng.normal(size=2000), np.arange(2000) < 300
    noise = np.where(noisy, 3.0, 0.1)
    y = truth + rng.normal(noisy, noise)
    held = held_out_rows({"model": truth}, y, np.ones(2000), spread=noise)
    found = fit_blend(held).combine(held.outputs, 2000)[0, :, 0]
    # Plain least squares would shift every row by 0.15.
    assert np.abs(found - truth)[~noisy].mean() < 0.02


def test_one_row_that_throws_a_learner_far_out_does_not_set_the_weights():
    rng = np.random.default_rng(0)
    y = rng.normal(size=2000)
    good, poor = y + rng.normal(0, 0.1, 2000), y + rng.normal(0, 0.5, 2000)
    good[0] = 1000
    blend = fit_blend(held_out_rows({"good": good, "poor": poor}, y, np.ones(2000)))
    assert blend.weights["good"] > 0.85


@pytest.mark.parametrize(("noise", "used"), [(0.2, True), (3.0, False)])
def test_the_neighbours_join_the_blend_only_for_a_clear_gain(noise, used):
    rng = np.random.default_rng(0)
    y = rng.normal(size=500)
    each = {"model": y + rng.normal(0, 0.2, 500), NEIGHBORS: y + rng.normal(0, noise, 500)}
    assert (NEIGHBORS in fit_blend(held_out_rows(each, y, np.ones(500))).learners) == used


def test_equal_rows_merge_and_their_weights_add():
    X = np.random.default_rng(0).random((50, 3))
    X[0, 1] = np.nan
    rows = np.append(np.arange(50), [0, 0, 1])
    merged = merge_rows(X[rows], np.append(rows[:-1], 99)[:, None], np.ones(53))
    assert sorted(merged.source) == [*range(50), 52]
    assert_allclose(merged.weight[merged.inverse[[0, 1, 52]]] * 53 / 51, [3, 1, 1])
    assert merged.point[merged.inverse[1]] == merged.point[merged.inverse[52]]


def test_folds_test_each_row_once_and_keep_clusters_whole():
    cluster = np.arange(200) // 2
    blocks = block_folds(cluster, np.arange(200), 5, 0.5)
    assert_array_equal(blocks.fold, np.arange(200) // 10 % 5)
    for folds in (blocks, shuffled_folds(cluster, 5, np.random.default_rng(0), 200)):
        assert sorted(np.concatenate([test for _, test in folds.splits])) == list(range(200))
        for train, test in folds.splits:
            assert len(train) == 160
            assert not np.isin(cluster[test], cluster[train]).any()


def test_the_order_correlation_is_spearman_s():
    noise, rows = np.random.default_rng(0).normal(size=(5001, 1)), np.arange(5000)
    errors = noise[1:] + noise[:-1]
    expected = 6 / np.pi * np.arcsin(0.5 / 2)
    assert order_correlation(errors, errors, rows, rows) == pytest.approx(expected, abs=0.03)
    assert order_correlation(noise[1:], errors, rows, rows) == 0


@pytest.mark.parametrize("n_rows", [3, 14, 200])
def test_the_ranges_of_folds_join_into_those_of_all_rows(n_rows):
    X, rows = np.random.default_rng(0).lognormal(size=(n_rows, 3)), np.arange(n_rows)
    X[::5, 1], X[1:, 2] = np.nan, np.nan
    whole, joined = (
        _ranges([_tails(X, rows[k::n]) for k in range(n)], np.full(3, 0.1), n_rows > 20)
        for n in (1, 3)
    )
    assert_allclose(list(vars(joined).values()), list(vars(whole).values()))
    assert not whole.excess(X).size.any()
    assert whole.excess(np.array([[1e3, 1, np.nan]])).size > 0


def test_a_target_statistic_does_not_follow_the_row_s_own_label():
    rng, rows, ones = np.random.default_rng(0), np.arange(4000), np.ones(4000)
    level = rng.integers(1000, size=4000)
    effect, noise = rng.normal(size=1000)[level], rng.normal(size=4000)
    encoder, codes = Encoder.fit(np.array([[f"c{k}"] for k in level], object), strict=True)
    scaler, folds = Scaler.fit(encoder, codes, rows, ones), shuffled_folds(rows, 5, rng, 4000)

    def statistics(y):
        return TargetEncoder.fit(scaler, codes, y[:, None], ones, folds.splits, rows)[1]

    found = statistics(effect + noise)
    assert np.corrcoef(effect, found.T)[0, 1:].min() > 0.6
    assert np.abs(np.corrcoef(noise, found.T)[0, 1:]).max() < 0.06
    assert_array_equal(statistics(effect + noise + 9 * (folds.fold == 0))[:, 0], found[:, 0])
