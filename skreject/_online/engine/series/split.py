"""Gives each of several interleaved series a predictor of its own, beside that of the whole stream.

A row is answered by whichever of the two has lately done better on its series.
"""

from typing import TYPE_CHECKING, Any

import numpy as np

from skreject._data import Floats
from skreject._online.engine.compiled.compiler import Integers, Vector, compiled
from skreject._online.engine.compiled.vectors import copy_values, mean_square
from skreject._online.engine.predictor import Predictor
from skreject._online.engine.regressors.stack.regressor import StackedRegressor
from skreject._online.engine.rows import NO_LABELS_YET, VALID, PendingRows
from skreject._online.limits import MAX_SERIES_BYTES
from skreject._storage import raise_damaged

if TYPE_CHECKING:
    from skreject._online.engine.stream import Stream

# A series' two predictors are compared over about this many of its labels. A split is given up if
# no series has gained from it after ten times as many for each.
HORIZON = 40


class SeriesSplit:
    """The column that the stream is split by, if any, and a predictor for each of its values."""

    # The series' own working, row for row beside the stream's tables.
    rows: Any = None
    what_if: Any = None

    def __init__(self, n_series: int) -> None:
        self.column, self.n_compared = -1, 0
        self.places: dict[float, int] = {}
        self.predictors: list[Predictor] = []
        self.advantage = np.zeros(n_series)  # of each series' own predictor: between -1 and 1
        # Compiled now, so that no live loop waits for them when the stream splits.
        compiled(_next_series)
        compiled(_take_better)

    def review(self, stream: "Stream") -> None:
        """Start or stop splitting, as the evidence says."""
        finder = stream.finder
        if self.n_compared > 10 * HORIZON * len(self.predictors) > 0 and self.advantage.max() <= 0:
            finder.candidates["dropped"][finder.columns == self.column] = 1
        column = finder.choose_column(stream.reader.codes, self.column)
        if column != self.column:
            self._split_by(column, stream.rows)
            stream.rows.info["series"] = -1

    def _split_by(self, column: int, main: PendingRows) -> None:
        self.column, self.n_compared, self.places, self.predictors = column, 0, {}, []
        self.advantage[:] = 0
        self.rows = self.what_if = None
        if column >= 0:
            self.rows = PendingRows(len(main.info), main.shape, main.kept, 0, True)
            self.what_if = main.for_what_if()

    def assign(self, rows: PendingRows, X: Floats, stream: "Stream") -> None:
        """Say which series each of the table's new rows belongs to."""
        values = X[:, self.column].tolist()
        for value in values if rows.is_live else ():
            if value not in self.places and value == value and self._has_room():
                sizes = {**stream.sizes, "memory": stream.sizes["series_memory"]}
                regressor = StackedRegressor.of(None, rows.x.shape[1], stream.n_outputs, sizes)
                self.places[value] = len(self.predictors)
                self.predictors.append(Predictor(stream, regressor))
        events = rows.events
        rows.info["series"][events[events >= 0]] = [self.places.get(value, -1) for value in values]

    def _has_room(self) -> bool:
        n = len(self.predictors)
        size = self.predictors[0].regressor.nbytes if n else 0
        return n < len(self.advantage) and n * size < MAX_SERIES_BYTES

    def run(self, rows: PendingRows) -> None:
        """Go through the table's events, after the whole stream's predictor has."""
        own = self.rows if rows.is_live else self.what_if
        done = np.zeros(len(self.advantage), np.int64)
        while (series := compiled(_next_series)(rows.handle, own.handle, done)) >= 0:
            self.predictors[series].predict(own)
        self.n_compared += compiled(_take_better)(rows.handle, own.handle, self.advantage)

    def to_state(self) -> dict[str, Any]:
        """Everything but scratch space."""
        return {
            "column": self.column,
            "n_compared": self.n_compared,
            "advantage": self.advantage.copy(),
            "values": list(self.places),
            "predictors": [predictor.to_state() for predictor in self.predictors],
            "rows": self.rows.to_state() if self.rows else {},
        }

    def load(self, state: dict[str, Any], stream: "Stream") -> None:
        """Undo `to_state`, for a stream whose own rows are loaded."""
        column, advantage = state["column"], state["advantage"]
        if column not in (-1, *stream.finder.columns) or state["n_compared"] < 0:
            raise_damaged("the series", f"cannot be split by column {column}")
        if (advantage.dtype, advantage.shape) != (np.float64, self.advantage.shape):
            raise_damaged("the series' advantage", f"must have the shape {self.advantage.shape}")
        self._split_by(column, stream.rows)
        self.advantage[:], self.n_compared = advantage, state["n_compared"]
        for value, own in zip(state["values"], state["predictors"], strict=True):
            if own["regressor"].kept != stream.rows.kept:
                raise_damaged("a series", "has a regressor of another kind than the stream's")
            self.places[value] = len(self.predictors)
            self.predictors.append(Predictor(stream, own["regressor"]))
            self.predictors[-1].load(own)
        if not stream.rows.info["series"].max() < len(self.predictors) <= len(self.advantage):
            raise_damaged("a pending row", "belongs to a series that has no model")
        if self.rows is not None:
            self.rows.load(state["rows"], "series.rows")


def _next_series(rows: PendingRows, own: PendingRows, done: Integers) -> int:
    """List in `own` the events of a series that is not `done`, and copy their rows.

    Return that series, or -1 if all have had their turn.
    """
    series, n = -1, 0
    for i in range(rows.work.n_events):
        event = rows.work_events[i]
        slot = max(event, ~event)
        row = rows.info[slot]
        if series < 0 <= row.series and not done[row.series]:
            series, done[row.series] = row.series, 1
        if row.series == series >= 0:
            copy_values(rows.raw[slot], own.raw[slot])
            copy_values(rows.y[slot], own.y[slot])
            own.work_events[n] = event
            n += 1
    own.work.n_events = n
    return series


def _take_better(rows: PendingRows, own: PendingRows, advantage: Vector) -> int:
    """Put in the series' own answers where those have been better. Count the labels compared."""
    n_compared = 0
    for i in range(rows.work.n_events):
        event = rows.work_events[i]
        slot = max(event, ~event)
        row, other = rows.info[slot], own.info[slot]
        if row.series < 0 or other.fault == NO_LABELS_YET:
            continue
        if event < 0:
            pooled = mean_square(rows.y[slot], rows.prediction[slot])
            alone = mean_square(rows.y[slot], own.prediction[slot])
            gain = (pooled - alone) / (pooled + alone + 1e-300)
            advantage[row.series] += (gain - advantage[row.series]) / HORIZON
            n_compared += 1
        elif advantage[row.series] > 0 and other.fault == VALID and other.has_range:
            row.risk, row.novelty = other.risk, other.novelty
            row.reason, row.column = other.reason, other.column
            for j in range(rows.y.shape[1]):
                rows.answer[slot, j] = own.answer[slot, j]
    return n_compared
