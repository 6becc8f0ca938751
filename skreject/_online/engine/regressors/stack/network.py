"""A small neural network that learns what the linear model leaves, by replaying stored samples.

It has one hidden layer of rectified units, and is trained by RMSprop on a robust loss. Predictions
use a running average of the weights, which takes out most of the noise of the steps.
"""

from typing import TYPE_CHECKING

import numpy as np

from skreject._online.engine.compiled.compiler import Matrix, Vector, kernel
from skreject._online.engine.compiled.structs import Record, Struct
from skreject._online.engine.compiled.vectors import add_scaled, clip, dot, fill
from skreject._online.engine.regressors.stack.experts import NETWORK
from skreject._online.engine.regressors.stack.linear import LinearModel
from skreject._online.engine.rows import PendingRows

if TYPE_CHECKING:
    from skreject._online.engine.regressors.stack.regressor import StackedRegressor

LEARNING_RATE = 0.01
WEIGHT_DECAY = 0.01
# The steps that the gradients' squares and the weights are averaged over.
STEPS = 50
# The inputs' means and variances are those of about this many rows.
HORIZON = 4000
# Samples are replayed in batches of BATCH, and about EFFORT inputs are spent on each new row. So
# the time per row is the same at any number of features.
BATCH = 16
EFFORT = 180
# A replayed sample's age is the span of the memory times u^RECENCY, for a uniform u.
RECENCY = 2.0
# The loss is Huber's, with its bend at this many deviations of the target.
HUBER_BEND = 0.5


class NetworkState(Record):
    """How far training has come."""

    n_rows: int
    n_steps: int
    seed: int


class Perceptron(Struct):
    """Each matrix of parameters has a row for each input, one for the bias, and one per output."""

    state: NetworkState
    weights: Matrix
    averaged_weights: Matrix
    gradient_squares: Matrix
    mean: Vector  # of each input; 0 for each target
    variance: Vector
    inverse_std: Vector
    work_gradient: Matrix
    work_inputs: Vector  # standardised
    work_hidden: Vector
    work_back: Vector

    def __init__(self, n_inputs: int, n_outputs: int, n_hidden: int) -> None:
        self.state, shape = NetworkState.zero(), (n_inputs + 1 + n_outputs, n_hidden)
        start = np.random.RandomState(0).normal(size=(n_inputs + 1, n_hidden))
        self.weights, self.gradient_squares, self.work_gradient = np.zeros((3, *shape))
        self.weights[: n_inputs + 1] = 0.5 * start / np.sqrt(n_inputs)
        self.averaged_weights = self.weights.copy()
        self.mean, self.variance, self.inverse_std = np.zeros((3, n_inputs + n_outputs))
        self.work_inputs = np.zeros(n_inputs)
        self.work_hidden, self.work_back = np.zeros((2, n_hidden))


@kernel
def _forward(network: Perceptron, weights: Matrix, sample: Vector) -> None:
    """Fill in `work_inputs` and `work_hidden`."""
    standard, hidden, p = network.work_inputs, network.work_hidden, len(network.work_inputs)
    mean, inverse_std = network.mean, network.inverse_std
    for i in range(p):
        standard[i] = clip((sample[i] - mean[i]) * inverse_std[i], -4.0, 4.0)
    for h in range(len(hidden)):
        hidden[h] = weights[p, h]
    # Four inputs a pass save most of the traffic to and from `hidden`.
    for i in range(0, p - 3, 4):
        a, b, c, d = weights[i], weights[i + 1], weights[i + 2], weights[i + 3]
        xa, xb, xc, xd = standard[i], standard[i + 1], standard[i + 2], standard[i + 3]
        for h in range(len(hidden)):
            hidden[h] += xa * a[h] + xb * b[h] + xc * c[h] + xd * d[h]
    for i in range(p - p % 4, p):
        value = standard[i]
        for h in range(len(hidden)):
            hidden[h] += value * weights[i, h]
    for h in range(len(hidden)):
        hidden[h] = hidden[h] if hidden[h] > 0 else 0.0


@kernel
def _residual(linear: LinearModel, sample: Vector, j: int) -> float:
    """What the linear model leaves of a sample's label `j`, which is the network's target."""
    slopes, centre = linear.lagged_slopes, linear.centre
    p = slopes.shape[1]
    residual = sample[p + j] - centre[p + j]
    for i in range(p):
        residual -= slopes[j, i] * (sample[i] - centre[i])
    return residual


def propose(model: "StackedRegressor", rows: PendingRows, slot: int) -> None:
    """Give the network's part of its expert's proposal."""
    network = model.network
    if rows.info[slot].n_neighbors:
        weights, p = network.averaged_weights, len(network.work_inputs)
        _forward(network, weights, rows.sample[slot])
        for j in range(rows.y.shape[1]):
            deviation = np.sqrt(network.variance[p + j]) if network.state.n_rows else 0.0
            rows.proposals[slot, j, NETWORK] = deviation * dot(
                network.work_hidden, weights[p + 1 + j]
            )


def learn(model: "StackedRegressor", rows: PendingRows, slot: int) -> None:
    """Take a new sample into the means and variances, and now and then train on a batch."""
    if not rows.info[slot].trains_regressor:
        return
    network, linear, sample = model.network, model.linear, rows.sample[slot]
    state, mean, variance, inverse_std = (
        network.state,
        network.mean,
        network.variance,
        network.inverse_std,
    )
    state.n_rows += 1
    p, rate = len(network.work_inputs), 1 / min(state.n_rows, HORIZON)
    for i in range(len(sample)):
        if i < p:
            deviation = sample[i] - mean[i] if state.n_rows > 1 else 0.0
            mean[i] = mean[i] + rate * deviation if state.n_rows > 1 else sample[i]
        else:
            deviation = _residual(linear, sample, i - p)
        variance[i] = (1 - rate) * variance[i] + rate * deviation * deviation
        inverse_std[i] = 1 / np.sqrt(variance[i]) if variance[i] > 1e-300 else 0.0
    if state.n_rows % (1 + BATCH * len(sample) // EFFORT):
        return

    weights, gradient, samples = network.weights, network.work_gradient, model.samples
    standard, hidden, back = network.work_inputs, network.work_hidden, network.work_back
    n_stored = model.state.n_stored
    span = min(n_stored - model.state.n_forgotten, len(samples))
    for _ in range(BATCH):
        # Park and Miller's generator.
        state.seed = max(state.seed % 2147483647, 1) * 48271 % 2147483647
        age = int((state.seed / 2147483647) ** RECENCY * span)
        replayed = samples[(n_stored - 1 - age) % len(samples)]
        _forward(network, weights, replayed)
        fill(back, 0.0)
        for j in range(len(sample) - p):
            outgoing, target = (
                weights[p + 1 + j],
                _residual(linear, replayed, j) * inverse_std[p + j],
            )
            slope = clip(dot(hidden, outgoing) - target, -HUBER_BEND, HUBER_BEND)
            add_scaled(gradient[p + 1 + j], slope, hidden)
            add_scaled(back, slope, outgoing)
        for h in range(len(hidden)):
            back[h] = back[h] if hidden[h] > 0 else 0.0
        for i in range(p + 1):
            value = standard[i] if i < p else 1.0
            if value != 0:
                for h in range(len(hidden)):
                    gradient[i, h] += value * back[h]

    state.n_steps += 1
    rate, squares, averaged = (
        1 / min(state.n_steps, STEPS),
        network.gradient_squares,
        network.averaged_weights,
    )
    for i in range(len(weights)):
        for h in range(len(hidden)):
            slope, weight = gradient[i, h], weights[i, h]
            # The floors keep idle weights out of the subnormal numbers, which are slow.
            square = squares[i, h] = (1 - rate) * squares[i, h] + rate * (slope * slope + 1e-6)
            weight -= LEARNING_RATE * (slope / np.sqrt(square) + WEIGHT_DECAY * weight + 1e-100)
            averaged[i, h] += rate * (weight - averaged[i, h])
            weights[i, h], gradient[i, h] = weight, 0.0
