"""The forward pass and loss (5), written once for NumPy and TensorFlow: `xp` is either module.

Every tensor's first axis runs over the members. A layer's last row is its bias.
"""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from skreject._batch import kernels
from skreject._data import Floats
from skreject._storage import stage


def _silu(xp: Any, z: Any) -> Any:
    half = 0.5 * z
    result = xp.tanh(half)
    result *= half
    result += half
    return result


ACTIVATIONS = {
    "silu": _silu,
    "relu": lambda xp, z: xp.maximum(z, 0.0),
    "elu": lambda xp, z: xp.maximum(z, xp.exp(xp.minimum(z, 0.0)) - 1),
}

# The periodic features start with frequencies of these sizes, in turns per standard deviation.
FREQUENCY_SCALES = (0.07, 1.5)


class Weights(NamedTuple):
    """The weights of all members."""

    # (members, 2, n_frequencies * n_numbers): each periodic feature's frequency and phase.
    periodic: Any
    # The last layer's columns are the outputs and then the gate.
    layers: Sequence[Any]


@stage("batch.network.shape", eq=True)
class Shape:
    """What the weights do not say about a network."""

    activation: str
    n_frequencies: int
    gate_gain: float


def hidden(xp: Any, shape: Shape, weights: Weights, x: Any) -> Any:
    """The last hidden layer for inputs of shape (members or 1, rows, inputs)."""
    first, width = weights.layers[0], x.shape[2]
    z = x @ first[:, :width]
    if shape.n_frequencies:
        columns = x[..., : weights.periodic.shape[2] // shape.n_frequencies]
        turns = xp.concat([columns] * shape.n_frequencies, axis=2) * weights.periodic[:, :1]
        turns += weights.periodic[:, 1:]
        turns -= xp.floor(turns + 0.5)
        # Two parabolas follow a sine to within 6%, at a fraction of its cost.
        z += (turns * (8 - 16 * xp.abs(turns))) @ first[:, width:-1]
    x = _activate(xp, shape.activation, z, first[:, -1:])
    for layer in weights.layers[1:-1]:
        x = _activate(xp, shape.activation, x @ layer[:, :-1], layer[:, -1:])
    return x


def _activate(xp: Any, activation: str, z: Any, bias: Any) -> Any:
    """The activation of `z` plus `bias`. An array `z` is overwritten."""
    if xp is np and activation == "silu" and z.dtype == np.float64 and kernels.loaded:
        z = np.ascontiguousarray(z)
        kernels.loaded.silu(z, bias.copy())
        return z
    z += bias
    return ACTIVATIONS[activation](xp, z)


def dense(layer: Any, x: Any) -> Any:
    """One linear layer."""
    z = x @ layer[:, :-1]
    z += layer[:, -1:]
    return z


def heads(shape: Shape, weights: Weights, features: Any) -> tuple[Any, Any]:
    """The prediction, and the logit z − 0.5 of the gate: it abstains where that is positive."""
    out = dense(weights.layers[-1], features)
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
    n_numbers: int,
    n_frequencies: int,
    n_members: int,
) -> Weights:
    """Random weights for layers of the given `sizes`, inputs first and outputs last."""
    scales: Floats = np.repeat(np.geomspace(*FREQUENCY_SCALES, n_frequencies), n_numbers)
    size = (n_members, len(scales))
    periodic = np.stack([rng.normal(size=size) * scales, rng.random(size)], axis=1)
    fan_in = [sizes[0] + len(scales), *sizes[1:-1]]
    fan_out = [*sizes[1:-1], sizes[-1] + 1]
    layers = [
        rng.normal(size=(n_members, a + 1, b)) / np.sqrt(a)
        for a, b in zip(fan_in, fan_out, strict=True)
    ]
    # However many other inputs there are, the numbers themselves start with unit effect.
    layers[0][:, :n_numbers] *= np.sqrt(fan_in[0] / max(n_numbers, 1))
    layers[-1] *= 0.1
    return Weights(periodic.astype(np.float32), [layer.astype(np.float32) for layer in layers])
