"""The network's parts against hand values, finite differences and other libraries."""

from types import SimpleNamespace

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.special import expit
from sklearn.gaussian_process import GaussianProcessRegressor
from sklearn.gaussian_process.kernels import Matern
from sklearn.linear_model import GammaRegressor

from skreject._batch.domain import Domain, survey
from skreject._batch.gamma import fit_log_variance
from skreject._batch.network import engine, solvers
from skreject._batch.network.alpha import AlphaRule
from skreject._batch.network.forward import (
    ACTIVATIONS,
    Network,
    Shape,
    abstention_loss,
    heads,
    hidden,
    initialize,
)
from skreject._batch.network.neighbors import Kernel, Memory
from skreject._batch.network.risk import fit_variance
from skreject._batch.network.training import _draw
from skreject._batch.rows import merge_rows

tf = engine.tf


@pytest.mark.parametrize("xp", [np, tf])
def test_loss_is_equation_5(xp):
    error, logit = np.array([4.0, 4.0, 9.0]), np.array([0.0, np.log(3), -800.0])
    expected = [0.5 * 4 + 2 * np.log(2), 0.25 * 4 + 2 * np.log(4), 9.0]
    assert_allclose(abstention_loss(xp, error, logit, 2.0), expected)


def test_loss_is_lowest_where_the_gate_is_alpha_over_the_error():
    logit = np.linspace(-3, 6, 9001)
    best = logit[abstention_loss(np, 10.0, logit, 2.0).argmin()]
    assert 1 - expit(best) == pytest.approx(0.2, abs=1e-3)


def test_the_gate_is_shifted_by_a_half():
    last = np.array([[[2.0, 3.0], [1.0, -1.0]]])
    prediction, logit = heads(Shape("relu", 0, 1.0), Network(None, [last]), np.array([[[2.0]]]))
    assert (prediction.item(), logit.item()) == (5.0, 4.5)


def test_activations():
    z = np.linspace(-4, 4, 17)
    assert_allclose(ACTIVATIONS["silu"](np, z), z * expit(z))
    assert_allclose(ACTIVATIONS["relu"](np, z), np.maximum(z, 0))
    assert_allclose(ACTIVATIONS["elu"](np, z), np.where(z > 0, z, np.expm1(z)))


@pytest.mark.parametrize("activation", ACTIVATIONS)
@pytest.mark.parametrize("n_frequencies", [0, 2])
def test_gradients_match_finite_differences(activation, n_frequencies):
    rng = np.random.default_rng(0)
    shape = Shape(activation, n_frequencies, 4.0)
    start = initialize(rng, [3, 4, 4, 2], 2, n_frequencies, 2)
    weights = [part.astype(float) for part in (start.waves, *start.layers)]
    x, y, alpha = rng.normal(size=(2, 6, 3)), rng.normal(size=(2, 6, 2)), np.array([[0.3], [2.0]])

    def loss():
        network = Network(weights[0], weights[1:])
        prediction, logit = heads(shape, network, hidden(np, shape, network, x))
        error, keep = ((prediction - y) ** 2).sum(axis=2), 1 - expit(logit)
        rows = keep * error - alpha * np.log(keep)
        return rows.mean(axis=1).sum()

    tensors = [tf.constant(part) for part in weights]
    block = SimpleNamespace(alpha=alpha)
    network = Network(tensors[0], tensors[1:])
    slopes = engine.gradients(shape, engine.row_losses, network, tf.constant(x), y, block)
    for part, slope in zip(weights, slopes, strict=True):
        expected = np.zeros(part.shape)
        for index in np.ndindex(part.shape):
            for step in (1e-6, -1e-6):
                part[index] += step
                expected[index] += loss() / (2 * step)
                part[index] -= step
        assert_allclose(slope, expected, atol=1e-6)


@pytest.mark.parametrize(
    ("abstention", "error", "gains", "clip", "factor"),
    [
        (0.2, 0.01, (1, 1), None, 1.0),  # both targets hold
        (0.5, 0.01, (1, 1), None, 1.2),
        (0.2, 0.15, (1, 1), None, 0.9),
        (0.5, 0.15, (1, 1), None, 1.1),
        (0.5, 0.15, (3, 2), None, 1.1),
        (0.2, 1.55, (1, 1), None, 0.99),  # negative, so reset
        (1.0, 0.00, (1, 1), (0.8, 1.25), 1.25),
        (0.0, 0.55, (1, 1), (0.8, 1.25), 0.8),
    ],
)
def test_algorithm_1_as_printed(abstention, error, gains, clip, factor):
    rule = AlphaRule(0.3, 0.05, gains, clip, two_sided=False)
    assert rule.factor(abstention, error) == pytest.approx(factor)


@pytest.mark.parametrize(
    ("rate", "max_error", "abstention", "error", "factor"),
    [
        (0.3, None, 0.2, 1.0, 0.8),
        (0.3, None, 0.4, 1.0, 1.2),
        (0.3, None, 1.0, 0.0, 2.0),
        (None, None, 0.3, 1.0, 1.0),
        (None, 1.0, 0.3, 1.5, 0.6),  # too much error: abstaining gets cheaper
        (None, 1.0, 0.3, 2 / 3, 1.4),
        (0.2, 1.0, 0.3, 1.5, 1.2),  # the cap comes first
    ],
)
def test_algorithm_1_two_sided(rate, max_error, abstention, error, factor):
    rule = AlphaRule(rate, max_error, (2, 2), (0.5, 2), two_sided=True)
    assert rule.factor(abstention, error) == pytest.approx(factor)


def one_layer(solver):
    layer = np.arange(1.0, 7.0, dtype=np.float32).reshape(1, 3, 2)
    return solvers.start(solver, Network(np.zeros((1, 2, 0), np.float32), [layer])), layer


def take_step(solver, state, slope, count):
    slopes = [state[0].weight, tf.constant(slope, tf.float32)]
    return solvers.step(tf, solver, state, slopes, 0.1, float(count), 0.0, 1.0)


def test_sgd_has_nesterov_momentum():
    state, layer = one_layer("sgd")
    for count in (1, 2):
        state = take_step("sgd", state, np.ones(layer.shape), count)
    assert_allclose(state[1].weight, layer - 0.1 * (1.9 + 2.71), rtol=1e-6)


def test_soap_steps_along_the_gradient_s_singular_vectors():
    state, layer = one_layer("soap")
    slope = np.array([[[3.0, 1.0], [-1.0, 0.5], [2.0, 0.1]]])
    covariances = take_step("soap", state, slope, 1)[1].covariances
    state[1] = solvers.refresh(tf, state[1]._replace(covariances=covariances), engine.eigenvectors)
    # In that basis the gradient is diagonal, and Adam's first step is its sign. Rounding errors
    # beside the diagonal would get a sign too, unless they have a past.
    off_diagonal = np.array([[[1, 1], [0, 1], [1, 0]]], np.float32)
    state[1] = state[1]._replace(power=off_diagonal)
    left, _, right = np.linalg.svd(slope[0], full_matrices=False)
    moved = take_step("soap", state, slope, 1)[1].weight
    assert_allclose((layer - moved)[0], 0.1 * left @ right, atol=1e-5)


def test_the_variance_is_a_gamma_regression():
    rng = np.random.default_rng(0)
    X, weight = rng.normal(size=(500, 3)), rng.uniform(0.5, 1.5, 500)
    errors = np.exp(X @ [1.0, -0.5, 0.0] + 1) * rng.gamma(4, 1 / 4, 500)
    reference = GammaRegressor(alpha=20 / weight.sum(), tol=1e-9).fit(X, errors, weight)
    layer = fit_log_variance(X, errors[:, None], weight, ridge=20)[:, 0]
    assert_allclose(layer, [*reference.coef_, reference.intercept_], atol=0.01)


def test_rare_large_errors_among_the_surest_rows_raise_their_variance():
    rng = np.random.default_rng(0)
    signal = rng.uniform(-12, 0, 20_000)
    variance = np.exp(signal) + 0.5 * (rng.random(20_000) < 0.01)
    errors = variance * rng.normal(size=20_000) ** 2
    data = signal[:, None, None], errors[:, None], np.ones(20_000), np.arange(20_000)
    found = np.exp(fit_variance(*data, rng)[0].log_variance(np.array([[[-11.0]], [[-1.0]]])))
    assert_allclose(found.ravel(), [0.005, np.exp(-1)], rtol=0.5)


def test_kriging_is_a_gaussian_process():
    rng = np.random.default_rng(0)
    points, query = rng.normal(size=(9, 2)), rng.normal(size=(1, 2))
    near = Memory(points, 8).search(query)
    labels = rng.normal(size=8)
    labels -= labels.mean()
    process = GaussianProcessRegressor(Matern(2.0, nu=0.5), alpha=0.1, optimizer=None)
    mean, std = process.fit(points[near.rows[0]], labels).predict(query, return_std=True)
    weights, unexplained = Kernel(2.0, 0.1).krige(points, near)
    assert_allclose([weights @ labels, unexplained, weights.sum(axis=1)], [mean, std**2, [1]])


def test_a_stored_row_is_not_its_own_neighbour_nor_its_group_s():
    memory, rows = Memory(np.array([[0.0], [1.0], [4.0], [20.0]]), 1), np.arange(4)
    assert memory.search_apart(rows, None).rows.ravel().tolist() == [1, 0, 1, 2]
    assert memory.search_apart(rows, np.array([0, 0, 1, 1])).rows.ravel().tolist() == [2, 2, 1, 1]


def test_batches_follow_the_weights():
    plan, rows = SimpleNamespace(steps_per_epoch=2, batch_size=5), np.arange(10, 20)
    even = _draw(rows, np.ones(10), plan, np.random.default_rng(0))
    assert all(sorted(next(even).ravel()) == list(rows) for _ in range(3))
    weight = np.arange(1.0, 11)
    uneven = _draw(rows, weight, plan, np.random.default_rng(0))
    counts = np.bincount(np.concatenate([next(uneven).ravel() for _ in range(2000)]))[10:]
    assert_allclose(counts / counts.sum(), weight / weight.sum(), atol=0.003)


def test_merged_rows():
    X = np.array([[2, np.nan], [1, 5], [2, np.nan], [1, 5], [0, 0]])
    rows = merge_rows(X, np.array([[7.0], [8], [7], [6], [0]]), np.array([1.0, 2, 3, 6, 0]), None)
    assert rows.source.tolist() == [3, 1, 0]
    assert rows.weight.tolist() == [1.5, 0.5, 1.0]
    assert (rows.copies.tolist(), rows.site.tolist()) == ([1, 1, 2], [0, 0, 1])


@pytest.mark.parametrize("n_rows", [3, 14, 200])
def test_surveyed_domains_equal_fitted_ones(n_rows):
    X = np.random.default_rng(0).lognormal(size=(n_rows, 3))
    X[::5, 1], X[1:, 2] = np.nan, np.nan
    fold = np.arange(n_rows) % 3
    whole, others = survey(X, np.arange(n_rows), fold)
    assert_allclose(whole, Domain.fit(X))
    assert_allclose(others, [Domain.fit(X, fold != k) for k in range(3)])
