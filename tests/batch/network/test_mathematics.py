"""The network's parts against hand values, finite differences and other libraries."""

from types import SimpleNamespace

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.special import expit

from skreject._batch.learners.network import program, solvers
from skreject._batch.learners.network.alpha import AlphaRule
from skreject._batch.learners.network.forward import (
    ACTIVATIONS,
    Shape,
    Weights,
    abstention_loss,
    heads,
    hidden,
    initialize,
)
from skreject._batch.learners.network.training import _draw

tf = program.tf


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
    prediction, logit = heads(Shape("relu", 0, 1.0), Weights(None, [last]), np.array([[[2.0]]]))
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
    weights = [part.astype(float) for part in (start.periodic, *start.layers)]
    x, y, alpha = rng.normal(size=(2, 6, 3)), rng.normal(size=(2, 6, 2)), np.array([[0.3], [2.0]])

    def loss():
        network = Weights(weights[0], weights[1:])
        prediction, logit = heads(shape, network, hidden(np, shape, network, x))
        error, keep = ((prediction - y) ** 2).sum(axis=2), 1 - expit(logit)
        rows = keep * error - alpha * np.log(keep)
        return rows.mean(axis=1).sum()

    with tf.Graph().as_default(), tf.compat.v1.Session() as session:
        tensors = [tf.constant(part) for part in weights]
        block = SimpleNamespace(alpha=alpha)
        network = Weights(tensors[0], tensors[1:])
        slopes = program.gradients(shape, program.abstention, network, tf.constant(x), y, block)
        slopes = session.run(slopes)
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
    return solvers.start(solver, Weights(np.zeros((1, 2, 0), np.float32), [layer])), layer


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
    state[1] = solvers.refresh(
        tf, state[1]._replace(covariances=covariances), lambda matrix: tf.linalg.eigh(matrix)[1]
    )
    # In that basis the gradient is diagonal, and Adam's first step is its sign. Rounding errors
    # beside the diagonal would get a sign too, unless they have a past.
    off_diagonal = np.array([[[1, 1], [0, 1], [1, 0]]], np.float32)
    state[1] = state[1]._replace(power=off_diagonal)
    left, _, right = np.linalg.svd(slope[0], full_matrices=False)
    moved = take_step("soap", state, slope, 1)[1].weight
    assert_allclose((layer - moved)[0], 0.1 * left @ right, atol=1e-5)


def test_batches_follow_the_weights():
    plan, rows = SimpleNamespace(steps_per_epoch=2, batch_size=5), np.arange(10, 20)
    even = _draw(rows, np.ones(10), plan, np.random.default_rng(0))
    assert all(sorted(next(even).ravel()) == list(rows) for _ in range(3))
    weight = np.arange(1.0, 11)
    uneven = _draw(rows, weight, plan, np.random.default_rng(0))
    counts = np.bincount(np.concatenate([next(uneven).ravel() for _ in range(2000)]))[10:]
    assert_allclose(counts / counts.sum(), weight / weight.sum(), atol=0.003)
