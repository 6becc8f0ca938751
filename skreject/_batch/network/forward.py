"""The forward pass and loss (5), written once for NumPy and TensorFlow: `xp` is either module.

Every tensor's first axis runs over the members. A layer's last row is its bias.
"""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from skreject._data import Floats

ACTIVATIONS = {
    "silu": lambda xp, z: (half := 0.5 * z) + half * xp.tanh(half),
    "relu": lambda xp, z: xp.maximum(z, 0.0),
    "elu": lambda xp, z: xp.maximum(z, xp.exp(xp.minimum(z, 0.0)) - 1),
}

# The waves start with frequencies of these sizes, in turns per standard deviation.
FREQUENCY_SCALES = (0.07, 1.5)


class Network(NamedTuple):
    """The weights of all members."""

    # (members, 2, n_frequencies * n_columns): each wave's frequency and phase.
    waves: Any
    # The last layer's columns are the outputs and then the gate.
    layers: Sequence[Any]


class Shape(NamedTuple):
    """What the weights do not say about a network."""

    activation: str
    n_frequencies: int
    gate_gain: float


def hidden(xp: Any, shape: Shape, network: Network, x: Any) -> Any:
    """The last hidden layer for inputs of shape (members, rows, inputs)."""
    if shape.n_frequencies:
        columns = x[..., : network.waves.shape[2] // shape.n_frequencies]
        turns = xp.concat([columns] * shape.n_frequencies, axis=2) * network.waves[:, :1]
        turns += network.waves[:, 1:]
        turns -= xp.floor(turns + 0.5)
        # Two parabolas follow a sine to within 6%, at a fraction of its cost.
        x = xp.concat([x, turns * (8 - 16 * xp.abs(turns))], axis=2)
    for layer in network.layers[:-1]:
        x = ACTIVATIONS[shape.activation](xp, dense(layer, x))
    return x


def dense(layer: Any, x: Any) -> Any:
    """One linear layer."""
    return x @ layer[:, :-1] + layer[:, -1:]


def heads(shape: Shape, network: Network, features: Any) -> tuple[Any, Any]:
    """The prediction, and the logit z − 0.5 of the gate: it abstains where that is positive."""
    out = dense(network.layers[-1], features)
    return out[..., :-1], shape.gate_gain * out[..., -1] - 0.5


def abstention_loss(xp: Any, error: Any, logit: Any, alpha: Any) -> Any:
    """Loss (5) per row, from the squared error summed over outputs."""
    log1p = np.log1p if xp is np else xp.math.log1p
    # −log(1 − a), in a form that cannot overflow and has the right gradient at 0.
    penalty = 0.5 * (logit + xp.abs(logit)) + log1p(xp.exp(-xp.abs(logit)))
    return xp.exp(-penalty) * error + alpha * penalty


def initialize(
    rng: np.random.Generator,
    sizes: Sequence[int],
    n_columns: int,
    n_frequencies: int,
    n_members: int,
) -> Network:
    """Random weights for layers of the given `sizes`, inputs first and outputs last."""
    scales: Floats = np.repeat(np.geomspace(*FREQUENCY_SCALES, n_frequencies), n_columns)
    size = (n_members, len(scales))
    waves = np.stack([rng.normal(size=size) * scales, rng.random(size)], axis=1)
    fan_in = [sizes[0] + len(scales), *sizes[1:-1]]
    fan_out = [*sizes[1:-1], sizes[-1] + 1]
    layers = [
        rng.normal(size=(n_members, a + 1, b)) / np.sqrt(a)
        for a, b in zip(fan_in, fan_out, strict=True)
    ]
    # However many waves there are, the columns themselves start with unit effect.
    layers[0][:, :n_columns] *= np.sqrt(fan_in[0] / n_columns)
    layers[-1] *= 0.1
    return Network(waves.astype(np.float32), [layer.astype(np.float32) for layer in layers])
