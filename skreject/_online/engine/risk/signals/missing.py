"""How many of the row's features are missing."""

from typing import TYPE_CHECKING

import numpy as np

from skreject._online.engine.compiled.vectors import count_missing

if TYPE_CHECKING:
    from skreject._online.engine.risk.model import ErrorModel
    from skreject._online.engine.rows import PendingRows

WEIGHTS = {"missing": 0.0}


def measure(model: "ErrorModel", rows: "PendingRows", slot: int) -> None:
    """The root of their share, scaled to the size of the other signals."""
    signal = 3 * np.sqrt(count_missing(rows.x[slot]) / rows.x.shape[1])
    for g in range(len(model.groups)):
        rows.signals[slot, g].missing = signal
