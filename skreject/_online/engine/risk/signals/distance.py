"""How far the row's nearest and its average neighbour are, against how far they have been."""

from typing import TYPE_CHECKING

import numpy as np

from skreject._online.engine.compiled.compiler import kernel
from skreject._online.engine.risk.group import bounded

if TYPE_CHECKING:
    from skreject._online.engine.risk.model import ErrorModel
    from skreject._online.engine.rows import PendingRows

WEIGHTS = {"nearest": 0.2, "distance": 0.2}
MEMORY = ("mean_log_nearest", "mean_log_distance", "n_distances")
RATE = 0.002


@kernel
def _deviation(square: float, mean_log: float, n_before: float) -> float:
    """The log of a squared distance, less the mean of such logs."""
    # An exact match counts as very near, not as infinitely near.
    floor = 1e-3 * np.exp(mean_log) if n_before else 0.0
    return bounded(np.log(min(square, 1e300) + floor + 1e-12) - mean_log)


def measure(model: "ErrorModel", rows: "PendingRows", slot: int) -> None:
    """Compare each distance with its mean, which the first group keeps for all."""
    memory, row, nearest, distance = model.memory[0], rows.info[slot], 0.0, 0.0
    if memory.n_distances and row.distance >= 0:
        nearest = _deviation(row.nearest, memory.mean_log_nearest, memory.n_distances)
        distance = _deviation(row.distance, memory.mean_log_distance, memory.n_distances)
    for g in range(len(model.groups)):
        signals = rows.signals[slot, g]
        signals.nearest, signals.distance = nearest, distance


def learn(model: "ErrorModel", rows: "PendingRows", slot: int) -> None:
    """Update those means."""
    memory, row = model.memory[0], rows.info[slot]
    if row.trains_risk and row.distance >= 0:
        n = memory.n_distances
        rate, memory.n_distances = max(RATE, 1 / (n + 1)), n + 1
        memory.mean_log_nearest += rate * _deviation(row.nearest, memory.mean_log_nearest, n)
        memory.mean_log_distance += rate * _deviation(row.distance, memory.mean_log_distance, n)
