"""Noise that depends on the row: a sum of piecewise linear curves, one over each feature's bulk."""

from typing import TYPE_CHECKING

from skreject._online.engine.risk.group import bounded

if TYPE_CHECKING:
    from skreject._online.engine.risk.model import ErrorModel
    from skreject._online.engine.rows import PendingRows

WEIGHTS = {"curves": 1.0}
# The curves share this step, and a residual counts for at most LARGEST_RESIDUAL.
RATE = 0.05
LARGEST_RESIDUAL = 4.0


def measure(model: "ErrorModel", rows: "PendingRows", slot: int) -> None:
    """Sum the curves at the row's positions."""
    position, curves = rows.position[slot], model.curves
    n_pieces = curves.shape[2] - 1
    for g in range(len(curves)):
        total = 0.0
        for j in range(len(position)):
            at = min(int(position[j] * n_pieces), n_pieces - 1)
            part = position[j] * n_pieces - at
            total += (1 - part) * curves[g, j, at] + part * curves[g, j, at + 1]
        rows.signals[slot, g].curves = bounded(total)


def learn(model: "ErrorModel", rows: "PendingRows", slot: int) -> None:
    """Take a gradient step on the Gamma deviance, at the two knots around each position."""
    if not rows.info[slot].trains_risk:
        return
    position, curves = rows.position[slot], model.curves
    n_pieces = curves.shape[2] - 1
    for g in range(len(curves)):
        step = RATE / (len(position) + 1) * min(model.groups[g].residual, LARGEST_RESIDUAL)
        for j in range(len(position)):
            at = min(int(position[j] * n_pieces), n_pieces - 1)
            part = position[j] * n_pieces - at
            curves[g, j, at] += (1 - part) * step
            curves[g, j, at + 1] += part * step
