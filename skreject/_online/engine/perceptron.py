"""A small neural network that learns from a stream by replaying stored rows.

It has one hidden layer of rectified units, and is trained by RMSprop on a robust loss. Predictions
use a running average of the weights, which takes out most of the noise of the steps.
"""

import numpy as np

from skreject._online.engine.compiler import Cube, Matrix, Vector, kernel
from skreject._online.engine.structs import Struct
from skreject._online.engine.vectors import add_scaled, clip, copy_values, dot

HIDDEN = 48
LEARNING_RATE = 0.01
WEIGHT_DECAY = 0.01
# The steps that the gradients' squares and the weights are averaged over.
STEPS = 50
# The inputs' means and variances are those of about this many rows.
HORIZON = 4000

WEIGHTS, AVERAGE, GRADIENT, SQUARE = range(4)


class Perceptron(Struct):
    """Each layer of `parameters` has a row for each input, one for the bias, and one per output."""

    n_rows: int
    n_steps: int
    parameters: Cube
    mean: Vector  # of each input, and then each target
    variance: Vector
    inverse_std: Vector
    work_inputs: Vector
    work: Matrix

    def __init__(self, n_inputs: int, n_outputs: int) -> None:
        self.parameters = np.zeros((SQUARE + 1, n_inputs + 1 + n_outputs, HIDDEN))
        start = np.random.RandomState(0).normal(size=(n_inputs + 1, HIDDEN))
        self.parameters[:GRADIENT, : n_inputs + 1] = 0.5 * start / np.sqrt(n_inputs)
        self.mean, self.variance, self.inverse_std = (
            np.zeros(n_inputs + n_outputs) for _ in range(3)
        )
        self.work_inputs, self.work = np.zeros(n_inputs), np.zeros((2, HIDDEN))


@kernel
def observe(network: Perceptron, inputs: Vector, targets: Vector) -> None:
    """Take a new row into the means and variances."""
    network.n_rows += 1
    mean, variance, p = network.mean, network.variance, len(inputs)
    rate = 1 / min(network.n_rows, HORIZON)
    for i in range(len(mean)):
        value = inputs[i] if i < p else targets[i - p]
        if network.n_rows == 1:
            mean[i] = value if i < p else 0.0
        deviation = value - mean[i]
        mean[i] += rate * deviation if i < p else 0.0
        variance[i] += rate * (deviation * deviation - variance[i])
        network.inverse_std[i] = 1 / np.sqrt(variance[i]) if variance[i] > 1e-300 else 0.0


@kernel
def _forward(network: Perceptron, weights: Matrix, inputs: Vector) -> None:
    """Leave the standardised inputs in `work_inputs`, and the hidden layer in `work[0]`."""
    standard, hidden, p = network.work_inputs, network.work[0], len(network.work_inputs)
    mean, inverse_std = network.mean, network.inverse_std
    for i in range(p):
        standard[i] = clip((inputs[i] - mean[i]) * inverse_std[i], -4.0, 4.0)
    copy_values(weights[p], hidden)
    # Four inputs a pass save most of the traffic to and from `hidden`.
    for i in range(0, p - 3, 4):
        a, b, c, d = weights[i], weights[i + 1], weights[i + 2], weights[i + 3]
        xa, xb, xc, xd = standard[i], standard[i + 1], standard[i + 2], standard[i + 3]
        for h in range(HIDDEN):
            hidden[h] += xa * a[h] + xb * b[h] + xc * c[h] + xd * d[h]
    for i in range(p - p % 4, p):
        add_scaled(hidden, standard[i], weights[i])
    for h in range(HIDDEN):
        hidden[h] = hidden[h] if hidden[h] > 0 else 0.0


@kernel
def predict(network: Perceptron, inputs: Vector, out: Vector) -> None:
    """The targets, by the averaged weights."""
    weights, p = network.parameters[AVERAGE], len(network.work_inputs)
    _forward(network, weights, inputs)
    for j in range(len(out)):
        out[j] = dot(network.work[0], weights[p + 1 + j]) * np.sqrt(network.variance[p + j])


@kernel
def add_gradient(network: Perceptron, inputs: Vector, targets: Vector) -> None:
    """Add one row to the next step's batch."""
    weights, gradient = network.parameters[WEIGHTS], network.parameters[GRADIENT]
    _forward(network, weights, inputs)
    hidden, back, standard = network.work[0], network.work[1], network.work_inputs
    p = len(standard)
    for h in range(HIDDEN):
        back[h] = 0.0
    for j in range(len(targets)):
        error = dot(hidden, weights[p + 1 + j]) - targets[j] * network.inverse_std[p + j]
        # The slope of a Huber loss, so that the hard rows, which get refused, do not set the fit.
        slope = clip(error, -0.5, 0.5)
        add_scaled(gradient[p + 1 + j], slope, hidden)
        add_scaled(back, slope, weights[p + 1 + j])
    for h in range(HIDDEN):
        back[h] = back[h] if hidden[h] > 0 else 0.0
    for i in range(p + 1):
        value, line = standard[i] if i < p else 1.0, gradient[i]
        if value != 0:
            for h in range(HIDDEN):
                line[h] += value * back[h]


@kernel
def take_step(network: Perceptron) -> None:
    """Move the weights against the batch's gradient, and start a new batch."""
    network.n_steps += 1
    rate, parameters = 1 / min(network.n_steps, STEPS), network.parameters
    for i in range(parameters.shape[1]):
        weights, average = parameters[WEIGHTS, i], parameters[AVERAGE, i]
        gradient, square = parameters[GRADIENT, i], parameters[SQUARE, i]
        for h in range(HIDDEN):
            # The floors keep idle weights out of the subnormal numbers, which are slow.
            square[h] += rate * (gradient[h] * gradient[h] + 1e-6 - square[h])
            step = gradient[h] / np.sqrt(square[h]) + WEIGHT_DECAY * weights[h] + 1e-100
            weights[h] -= LEARNING_RATE * step
            average[h] += rate * (weights[h] - average[h])
            gradient[h] = 0.0
