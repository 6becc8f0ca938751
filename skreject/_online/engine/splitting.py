"""Gives each of several interleaved series a model of its own. `series.py` has the evidence."""

from collections.abc import Iterator
from typing import Any

from skreject._data import Floats
from skreject._online.engine.pending import BLOCK, PendingRows
from skreject._online.engine.prediction import OnlinePredictor
from skreject._online.engine.series import (
    MAX_SERIES,
    SeriesFinder,
    next_series,
    take_better,
    weigh_candidates,
)
from skreject._online.engine.stacking import StackedRegressor
from skreject._online.limits import MAX_SERIES_BYTES
from skreject._online.table import TableReader

# A series keeps fewer rows for its network than the whole stream does.
SERIES_MEMORY = 2000


class SeriesSplit:
    """The column that the stream is split by, if any, and a predictor for each of its values."""

    rows: Any
    what_if: Any

    def __init__(self, reader: TableReader) -> None:
        self.finder = SeriesFinder(reader.codes, reader.widths)
        self.ever_split = False
        self._split_by(-1, None)

    def _split_by(self, column: int, main: PendingRows | None) -> None:
        self.column = column
        self.places: dict[float, int] = {}
        self.predictors: list[OnlinePredictor] = []
        # The series' own working, row for row beside the stream's tables.
        self.rows = self.what_if = None
        if main is not None and column >= 0:
            self.rows = PendingRows(len(main.info), main.widths, 0)
            self.what_if = PendingRows(BLOCK, main.widths, 0, live=False)

    def review(self, stream: Any) -> None:
        """Start or stop splitting, as the evidence says."""
        kinds = stream.pool.guard.features.work_kinds
        column = self.finder.choose_column(kinds, self.column, len(self.predictors))
        if column != self.column:
            self._split_by(column, stream.rows)
            self.ever_split = True
            stream.rows.info["series"] = -1
            self.finder.advantage[:], self.finder.n_compared = 0, 0

    def assign(self, rows: PendingRows, X: Floats, stream: Any) -> None:
        """Say which series each of the table's new rows belongs to."""
        if self.column < 0:
            return
        values = X[:, self.column].tolist()
        for value in values if rows.work_live else ():
            if value not in self.places and value == value and self._has_room():
                self.places[value] = len(self.predictors)
                regressor = StackedRegressor(rows.x.shape[1], stream.n_outputs, SERIES_MEMORY)
                self.predictors.append(OnlinePredictor(stream.reader, regressor, stream.n_outputs))
        events = rows.events
        rows.info["series"][events[events >= 0]] = [self.places.get(value, -1) for value in values]

    def _has_room(self) -> bool:
        size = self.predictors[0].regressor.nbytes if self.predictors else 0
        return len(self.predictors) < MAX_SERIES and len(self.predictors) * size < MAX_SERIES_BYTES

    def run(self, rows: PendingRows) -> None:
        """Go through the table's events, after the pool's predictor has."""
        weigh_candidates(self.finder.address, rows.address)
        if self.column >= 0:
            own = self.rows if rows.work_live else self.what_if
            for _ in self._run_each(rows, own):
                pass
            take_better(self.finder.address, rows.address, own.address)

    def explain(self, rows: PendingRows, added: Floats) -> None:
        """Put the series' own explanations in place of the pool's, where they give the answers."""
        for series in self._run_each(rows, self.what_if) if self.column >= 0 else ():
            if self.finder.advantage[series] > 0:
                slots = self.what_if.events
                added[slots] = self.predictors[series].errors.contributions(self.what_if, slots)

    def _run_each(self, rows: PendingRows, own: Any) -> Iterator[int]:
        at = -1
        while (at := next_series(self.finder.address, rows.address, own.address, at + 1)) >= 0:
            event = rows.work_events.item(at)
            series = rows.info["series"].item(max(event, ~event))
            self.predictors[series].run(own)
            yield series

    def to_state(self) -> dict[str, Any]:
        """Everything but scratch space."""
        return {
            "finder": self.finder.to_state(),
            "column": self.column,
            "values": list(self.places),
            "predictors": [predictor.to_state() for predictor in self.predictors],
            "rows": self.rows and self.rows.to_state(),
        }

    def load(self, state: dict[str, Any], stream: Any) -> None:
        """Undo `to_state`, for a stream whose own rows are loaded."""
        self.finder.load(state["finder"], "series")
        if state["column"] not in (-1, *self.finder.work_columns):
            raise ValueError(f"It cannot be split by column {state['column']}.")
        self._split_by(state["column"], stream.rows)
        for value, own in zip(state["values"], state["predictors"], strict=True):
            self.places[value] = len(self.predictors)
            if own["regressor"].n_memo != stream.pool.regressor.n_memo:
                raise ValueError("A series has a regressor of another kind than the stream's.")
            self.predictors.append(
                OnlinePredictor(stream.reader, own["regressor"], stream.n_outputs)
            )
            self.predictors[-1].load(own)
        if not stream.rows.info["series"].max() < len(self.predictors) <= MAX_SERIES:
            raise ValueError("A pending row belongs to a series that has no model.")
        if self.rows is not None:
            self.rows.load(state["rows"], "series.rows")
