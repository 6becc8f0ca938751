"""What the regressor says about its own prediction. `Hints` in `rows.py` describes each."""

from typing import TYPE_CHECKING

from skreject._online.engine.risk.group import log_ratio

if TYPE_CHECKING:
    from skreject._online.engine.risk.model import ErrorModel
    from skreject._online.engine.rows import PendingRows

WEIGHTS = {"spread": 0.2, "past_loss": 0.0, "disagreement": 0.0, "correction": 0.0}


def measure(model: "ErrorModel", rows: "PendingRows", slot: int) -> None:
    """Average each hint over the group's outputs."""
    size = rows.y.shape[1] // len(model.groups)
    for g in range(len(model.groups)):
        spread = past_loss = disagreement = correction = 0.0
        for j in range(g * size, (g + 1) * size):
            hints = rows.hints[slot, j]
            spread += hints.spread
            past_loss += hints.past_loss
            disagreement += hints.disagreement
            correction += hints.correction
        signals, group = rows.signals[slot, g], model.groups[g]
        signals.spread = log_ratio(spread / size, group)
        signals.past_loss = log_ratio(past_loss / size, group)
        signals.disagreement = log_ratio(disagreement / size, group)
        signals.correction = log_ratio(correction / size, group)
