"""The latest labelled rows as they came: facts that no change of the engine can outdate."""

from typing import Annotated, Any, ClassVar

import numpy as np

from skreject._online.engine.compiled.compiler import Integers, Matrix
from skreject._online.engine.compiled.structs import Record, array_of
from skreject._online.engine.compiled.vectors import copy_values
from skreject._online.engine.pipeline import Stage, Steps
from skreject._online.engine.rows import PendingRows

# A column's typical values are so many of its quantiles.
N_TYPICAL = 8


class Count(Record):
    """How many rows have been written down."""

    n_labels: int


class Timing(Record):
    """A row's id, and the number of rows that had been decided when its label came."""

    id: int
    arrived: int


def _write_down(history: "History", rows: PendingRows, slot: int) -> None:
    at = history.state.n_labels % len(history.timing)
    history.state.n_labels += 1
    row, timing = rows.info[slot], history.timing[at]
    timing.id, timing.arrived = row.id, row.arrived
    copy_values(rows.raw[slot], history.raw[at])
    for j in range(rows.y.shape[1]):
        history.y[at, j] = rows.y[slot, j]
        history.prediction[at, j] = rows.answer[slot, j].prediction


class History(Stage):
    """A ring of rows in the order of their labels."""

    state: Count
    timing: Annotated[Any, array_of(Timing)]
    raw: Matrix
    y: Matrix
    prediction: Matrix

    on_label: ClassVar[Steps] = (_write_down,)

    def __init__(self, size: int, n_columns: int, n_outputs: int) -> None:
        self.state, self.timing = Count.zero(), Timing.zeros(size)
        self.raw = np.zeros((size, n_columns))
        self.y, self.prediction = np.zeros((2, size, n_outputs))

    def order(self) -> Integers:
        """The places that are filled, oldest label first."""
        n, size = self.state.n_labels, len(self.timing)
        return np.arange(max(n - size, 0), n) % size

    def typical_rows(self) -> Matrix:
        """Evenly spaced quantiles of each column. Without any rows, one of missing values."""
        values = np.sort(self.raw[self.order()], axis=0)
        if not len(values):
            return np.full((1, self.raw.shape[1]), np.nan)
        return values[((np.arange(N_TYPICAL) + 0.5) * len(values) / N_TYPICAL).astype(int)]
