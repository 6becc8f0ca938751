"""Model stages that record what a model said about each row, and play it back."""

from typing import Any

import numpy as np

from skreject._engine.jit import Arrays, Events
from skreject._engine.ledger import N_DISTANCES, N_SQUARES, Rows


def _said(rows: Arrays, events: Events) -> tuple[Arrays, Events, Events]:
    """The columns that a model writes, the decided slots, and their row ids."""
    table, slots = Rows(*rows), events[events >= 0]
    return (table.prediction, table.signals, table.info["fault"]), slots, table.info["id"][slots]


class Recorder:
    """Runs a model stage, and keeps its output in `tape`."""

    def __init__(self, model: Any, n_rows: int, n_outputs: int) -> None:
        self.model = model
        self.tape = (
            np.empty((n_rows, n_outputs)),
            np.empty((n_rows, N_SQUARES + N_DISTANCES)),
            np.empty(n_rows, np.int64),
        )

    def run(self, rows: Arrays, events: Events, live: bool) -> None:
        """Run the model, and copy what it said."""
        self.model.run(rows, events, live)
        columns, slots, ids = _said(rows, events)
        for track, column in zip(self.tape, columns, strict=True):
            track[ids] = column[slots]


class Playback:
    """Says again what a `Recorder` kept."""

    n_memo = 0

    def __init__(self, tape: Arrays) -> None:
        self.tape = tape

    def run(self, rows: Arrays, events: Events, live: bool) -> None:
        """Fill in the decided rows."""
        columns, slots, ids = _said(rows, events)
        for track, column in zip(self.tape, columns, strict=True):
            column[slots] = track[ids]
