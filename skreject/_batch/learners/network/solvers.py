"""One optimiser step, on plain tensors. `tf` is passed in.

"soap" is Adam in the eigenbasis of each layer's gradient covariances, after Vyas and others,
"SOAP: Improving and Stabilizing Shampoo using Adam" (doi:10.48550/arXiv.2409.11321).
"""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from skreject._batch.learners.network.forward import Weights

SOLVERS = ("soap", "adam", "sgd")
MOMENTUM = 0.9
MEMORY = 0.99
# Rotating a side costs its square at each step; longer sides get plain Adam.
LONGEST_ROTATED_SIDE = 150


class Slot(NamedTuple):
    """One weight tensor and the optimiser's memory of it."""

    weight: Any
    momentum: Any
    power: Any
    # By axis, 1 or 2, for the sides that are rotated.
    covariances: dict[int, Any]
    bases: dict[int, Any]


def start(solver: str, weights: Weights) -> list[Slot]:
    """The state before the first step: the periodic features, then each layer."""
    state = []
    for index, weight in enumerate([weights.periodic, *weights.layers]):
        bases = {
            axis: np.tile(np.eye(weight.shape[axis], dtype=np.float32), (len(weight), 1, 1))
            for axis in (1, 2)
            if solver == "soap" and index > 0 and weight.shape[axis] <= LONGEST_ROTATED_SIDE
        }
        covariances = {axis: 0 * basis for axis, basis in bases.items()}
        power = np.zeros((), np.float32) if solver == "sgd" else 0 * weight
        state.append(Slot(weight, 0 * weight, power, covariances, bases))
    return state


def weights_of(state: list[Slot]) -> Weights:
    """The weights alone."""
    return Weights(state[0].weight, [slot.weight for slot in state[1:]])


def step(
    tf: Any,
    solver: str,
    state: list[Slot],
    slopes: list[Any],
    rate: Any,
    count: Any,
    weight_decay: Any,
    masks: Any,
) -> list[Slot]:
    """The state after step number `count`, which starts at 1."""
    if solver == "sgd":
        moved = []
        for slot, slope in zip(state, slopes, strict=True):
            momentum = MOMENTUM * slot.momentum + slope
            update = slope + MOMENTUM * momentum + weight_decay * slot.weight
            moved.append(slot._replace(weight=slot.weight - rate * update, momentum=momentum))
        return moved

    slopes = [slopes[0], slopes[1] * masks, *slopes[2:]]
    # Unit-length gradients keep one outlying batch, or a change of α, from swamping the averages.
    length = tf.sqrt(tf.add_n([tf.reduce_sum(g * g, [1, 2], keepdims=True) for g in slopes]))
    warm_up = tf.sqrt(1 - MEMORY**count) / (1 - MOMENTUM**count)
    moved = []
    for index, (slot, slope) in enumerate(zip(state, slopes, strict=True)):
        slope /= length + 1e-20
        covariances = {
            axis: MEMORY * old + tf.matmul(slope, slope, axis == 2, axis == 1)
            for axis, old in slot.covariances.items()
        }
        slope = _rotate(tf, slope, slot.bases)
        momentum = MOMENTUM * slot.momentum + (1 - MOMENTUM) * slope
        power = MEMORY * slot.power + (1 - MEMORY) * slope * slope
        update = warm_up * momentum * tf.math.rsqrt(power + 1e-16)
        update = _rotate(tf, update, slot.bases, back=True)
        if index == 1:
            update *= masks
        # Only hidden layers decay: frequencies have no natural zero, and the gate must stay sharp.
        if 0 < index < len(state) - 1:
            update += weight_decay * slot.weight
        moved.append(Slot(slot.weight - rate * update, momentum, power, covariances, slot.bases))
    return moved


def refresh(tf: Any, slot: Slot, eigenvectors: Callable[[Any], Any]) -> Slot:
    """Move to the eigenbasis of the present covariances, and carry the averages over."""
    bases = {axis: eigenvectors(matrix) for axis, matrix in slot.covariances.items()}
    turns = {axis: tf.matmul(slot.bases[axis], basis, True) for axis, basis in bases.items()}
    return slot._replace(
        momentum=_rotate(tf, slot.momentum, turns),
        power=_rotate(tf, slot.power, {axis: turn * turn for axis, turn in turns.items()}),
        bases=bases,
    )


def _rotate(tf: Any, tensor: Any, bases: dict[int, Any], *, back: bool = False) -> Any:
    if 1 in bases:
        tensor = tf.matmul(bases[1], tensor, transpose_a=not back)
    if 2 in bases:
        tensor = tf.matmul(tensor, bases[2], transpose_b=back)
    return tensor
