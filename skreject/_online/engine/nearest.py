"""The paper's regressor: the mean label of the nearest rows in a sliding window."""

from typing import Any, Self

import numpy as np

from skreject._online.engine.compiler import Integers, Matrix, Vector, entry, kernel
from skreject._online.engine.pending import (
    ABSURD,
    DISAGREEMENT,
    PAST_LOSS,
    SOUND,
    SPREAD,
    PendingRows,
    state_prediction,
)
from skreject._online.engine.structs import Fixed, Struct
from skreject._online.engine.vectors import copy_values, count_missing, fill
from skreject._online.engine.window import Window, add, search
from skreject._storage import stored


@stored("stream.neighbor_mean")
class NeighborMean(Struct):
    """A regressor stage that also works alone, on plain arrays."""

    k: Fixed
    by_distance: Fixed
    window: Window
    labels: Matrix
    losses: Matrix  # of the prediction that was made for each point; NaN if there was none
    work_places: Integers
    work_squares: Vector
    work_prediction: Vector

    n_memo = 0

    def __init__(
        self, n_features: int, n_outputs: int, k: int, size: int, by_distance: bool, scaled: bool
    ) -> None:
        self.k, self.by_distance = k, by_distance
        self.window = Window(size, n_features, scaled, max(size // 8, 1), 2 * n_outputs)
        self.labels, self.losses = np.zeros((size, n_outputs)), np.zeros((size, n_outputs))
        self.work_places, self.work_squares = np.zeros(k, np.int64), np.zeros(k)
        self.work_prediction = np.zeros(n_outputs)

    @classmethod
    def from_state(cls, state: dict[str, Any]) -> Self:
        """Undo `to_state`."""
        (size, m), window = np.shape(state["labels"]), state["window"]
        size = max(size, 1)
        k, flags = min(max(state["k"], 1), size), (state["by_distance"], window["scaled"])
        self = cls(len(window["mean"]), m, k, size, *map(bool, flags))
        self.load(state, "neighbor_mean")
        return self

    @property
    def shape(self) -> tuple[int, int]:
        """The numbers of features and outputs."""
        return len(self.window.mean), self.labels.shape[1]

    def run(self, rows: PendingRows) -> None:
        """Predict and learn, in the order of the table's events."""
        _run(self.address, rows.address)

    def learn(self, X: Matrix, y: Matrix) -> None:
        """Add rows to the window."""
        _learn_all(self.address, X, y)

    def predict(self, X: Matrix) -> Matrix:
        """Predict each row from the window as it stands."""
        out = np.empty((len(X), self.labels.shape[1]))
        _predict_all(self.address, X, out)
        return out


@kernel
def _predict(model: NeighborMean, x: Vector, out: Vector) -> int:
    window, places, squares = model.window, model.work_places, model.work_squares
    n = search(window, x, window.weight, places, squares)
    # To a row with no features, every point is equally near.
    blind, total = count_missing(x) == len(x), 0.0
    fill(out, 0.0)
    for i in range(window.size if blind else n):
        share, label = 1.0, model.labels[i if blind else places[i]]
        if model.by_distance and not blind and squares[i] != squares[0]:
            # Relative to the nearest, so that exact matches share all the weight between them.
            share = np.sqrt(squares[0] / squares[i])
        total += share
        # A running mean returns equal labels exactly.
        for j in range(len(out)):
            out[j] += (label[j] - out[j]) * (share / total)
    return n


@kernel
def _learn(model: NeighborMean, x: Vector, y: Vector) -> int:
    """Add a row. Return its place, or -1 if it has no features."""
    if count_missing(x) == len(x):
        return -1
    at, _ = add(model.window, x)
    copy_values(y, model.labels[at])
    fill(model.losses[at], np.nan)
    return at


@kernel
def _describe(model: NeighborMean, rows: PendingRows, slot: int, n: int) -> None:
    window, places, x, signals = model.window, model.work_places, rows.x[slot], rows.signals[slot]
    offset = reach = 0.0
    for i in range(n):
        reach += model.work_squares[i] / n
    for j in range(len(x)):
        if not np.isnan(x[j]):
            centre = 0.0
            for i in range(n):
                centre += window.points[j, places[i]] - x[j]
            offset += window.weight[j] * (centre / n) ** 2
    for j in range(signals.shape[1]):
        spread = lost = count = 0.0
        for i in range(n):
            spread += (model.labels[places[i], j] - rows.prediction[slot, j]) ** 2 / n
            if not np.isnan(model.losses[places[i], j]):
                lost += model.losses[places[i], j]
                count += 1
        signals[SPREAD, j], signals[PAST_LOSS, j] = spread, lost / count
        # The mean label belongs to the neighbours' centre. This is the slope among them, times how
        # far the row lies from that centre.
        signals[DISAGREEMENT, j] = spread * offset / (reach - 0.99 * offset)
    rows.info[slot].nearest, rows.info[slot].reach = model.work_squares[0], reach


@entry
def _run(model: NeighborMean, rows: PendingRows) -> None:
    for i in range(rows.work_count):
        event = rows.work_events[i]
        if event < 0:
            slot, row = ~event, rows.info[~event]
            if row.wild_label != ABSURD and row.wild_features != ABSURD:
                at = _learn(model, rows.x[slot], rows.y[slot])
                for j in range(rows.y.shape[1] if at >= 0 and row.fault == SOUND else 0):
                    model.losses[at, j] = (rows.tame_y[slot, j] - rows.prediction[slot, j]) ** 2
        elif model.window.size:
            n = _predict(model, rows.x[event], model.work_prediction)
            state_prediction(rows, event, model.work_prediction)
            _describe(model, rows, event, n)


@entry
def _learn_all(model: NeighborMean, X: Matrix, y: Matrix) -> None:
    for i in range(len(X)):
        _learn(model, X[i], y[i])


@entry
def _predict_all(model: NeighborMean, X: Matrix, out: Matrix) -> None:
    for i in range(len(X)):
        _predict(model, X[i], out[i])
