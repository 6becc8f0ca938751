"""How far the prediction is from the last label."""

from typing import TYPE_CHECKING

from skreject._online.engine.risk.group import log_ratio

if TYPE_CHECKING:
    from skreject._online.engine.risk.model import ErrorModel
    from skreject._online.engine.rows import PendingRows

WEIGHTS = {"step": 0.0}


def measure(model: "ErrorModel", rows: "PendingRows", slot: int) -> None:
    """The mean square of that step over the group's outputs."""
    size = rows.y.shape[1] // len(model.groups)
    for g in range(len(model.groups)):
        total = 0.0
        for j in range(g * size, (g + 1) * size):
            total += (rows.prediction[slot, j] - model.last_label[j]) ** 2
        rows.signals[slot, g].step = log_ratio(total / size, model.groups[g])
