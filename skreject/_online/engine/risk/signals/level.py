"""Where the prediction lies among the labels, since errors often grow with it."""

from typing import TYPE_CHECKING

from skreject._online.engine.compiled.vectors import clip

if TYPE_CHECKING:
    from skreject._online.engine.risk.model import ErrorModel
    from skreject._online.engine.rows import PendingRows

WEIGHTS = {"level": 0.0}
MEMORY = ("label_centre", "label_spread")
RATE = 0.002


def measure(model: "ErrorModel", rows: "PendingRows", slot: int) -> None:
    """The group's first prediction, in mean absolute deviations from the mean label."""
    size = rows.y.shape[1] // len(model.groups)
    for g in range(len(model.groups)):
        memory = model.memory[g]
        offset = rows.prediction[slot, g * size] - memory.label_centre
        rows.signals[slot, g].level = clip(offset / (memory.label_spread + 1e-300), -4.0, 4.0)


def learn(model: "ErrorModel", rows: "PendingRows", slot: int) -> None:
    """Update that mean and deviation."""
    if not rows.info[slot].trains_risk:
        return
    size, rate = rows.y.shape[1] // len(model.groups), max(RATE, 1 / model.state.n_labels)
    for g in range(len(model.groups)):
        memory, label = model.memory[g], rows.clipped_y[slot, g * size]
        memory.label_centre += rate * (label - memory.label_centre)
        memory.label_spread += rate * (abs(label - memory.label_centre) - memory.label_spread)
