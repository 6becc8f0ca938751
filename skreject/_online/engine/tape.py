"""Regressor stages that record what a regressor said about each row, and play it back."""

from typing import Any

import numpy as np

from skreject._online.engine.pending import N_SIGNALS, PendingRows


def _said(rows: PendingRows) -> list[tuple[Any, Any, Any]]:
    """Each column that a regressor writes, with the slots that it has written and their ids."""
    decided, labelled = rows.events[rows.events >= 0], ~rows.events[rows.events < 0]
    columns = [
        rows.prediction,
        rows.signals,
        *(rows.info[n] for n in ("fault", "nearest", "reach")),
    ]
    written = [(column, decided) for column in columns] + [(rows.info["restart"], labelled)]
    return [(column, slots, rows.info["id"][slots]) for column, slots in written]


class Recorder:
    """Runs a regressor stage, and keeps its output in `tape`."""

    def __init__(self, regressor: Any, n_rows: int, n_outputs: int) -> None:
        self.regressor = regressor
        shapes = [(n_outputs,), (N_SIGNALS, n_outputs), (), (), (), ()]
        self.tape = [np.empty((n_rows, *shape)) for shape in shapes]

    def run(self, rows: PendingRows) -> None:
        """Run the regressor, and copy what it said."""
        self.regressor.run(rows)
        for track, (column, slots, ids) in zip(self.tape, _said(rows), strict=True):
            track[ids] = column[slots]


class Playback:
    """Says again what a `Recorder` kept."""

    n_memo = 0

    def __init__(self, tape: list[Any]) -> None:
        self.tape = tape

    def run(self, rows: PendingRows) -> None:
        """Fill in the decided rows."""
        for track, (column, slots, ids) in zip(self.tape, _said(rows), strict=True):
            column[slots] = track[ids]
