"""The loss over shorter and longer spans than the baseline's."""

from typing import TYPE_CHECKING

import numpy as np

from skreject._online.engine.risk.group import baseline, bounded, log_ratio

if TYPE_CHECKING:
    from skreject._online.engine.risk.model import ErrorModel
    from skreject._online.engine.rows import PendingRows

WEIGHTS = {
    "last_loss": 0.0,
    "latest_loss": 0.3,
    "slow_loss": 0.0,
    "mean_loss": 0.0,
    "mean_log_loss": 0.0,
}
MEMORY = ("latest_loss", "slow_loss", "mean_log_loss")
LATEST_RATE = 0.3
SLOW_RATE = 0.005
# One large error does not swamp a mean of logarithms.
LOG_RATE = 0.1


def measure(model: "ErrorModel", rows: "PendingRows", slot: int) -> None:
    """Compare each mean with the baseline."""
    for g in range(len(model.groups)):
        signals, group, memory = rows.signals[slot, g], model.groups[g], model.memory[g]
        signals.last_loss = log_ratio(group.loss, group)
        signals.latest_loss = log_ratio(memory.latest_loss, group)
        signals.slow_loss = log_ratio(memory.slow_loss, group)
        signals.mean_loss = log_ratio(group.mean_loss, group)
        signals.mean_log_loss = bounded(memory.mean_log_loss - np.log(baseline(group)))


def learn(model: "ErrorModel", rows: "PendingRows", slot: int) -> None:
    """Update the means."""
    if not rows.info[slot].trains_risk:
        return
    start = 1 / model.state.n_labels
    for g in range(len(model.groups)):
        group, memory = model.groups[g], model.memory[g]
        rate = max(LATEST_RATE, start)
        memory.latest_loss = (1 - rate) * memory.latest_loss + rate * group.loss
        rate = max(SLOW_RATE, start)
        memory.slow_loss = (1 - rate) * memory.slow_loss + rate * group.loss
        log_loss = np.log(group.loss + 1e-3 * group.recent_loss + group.floor + 1e-300)
        memory.mean_log_loss += max(LOG_RATE, start) * (log_loss - memory.mean_log_loss)
