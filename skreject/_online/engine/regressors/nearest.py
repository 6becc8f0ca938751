"""The paper's regressor: the mean label of the nearest rows in a sliding window."""

from typing import Any, ClassVar, Self

import numpy as np

from skreject._online.engine.compiled.compiler import Integers, Matrix, Vector, compiled, kernel
from skreject._online.engine.compiled.structs import Record
from skreject._online.engine.compiled.vectors import copy_values, count_missing, fill
from skreject._online.engine.compiled.window import Window, add, measure, select
from skreject._online.engine.pipeline import Steps
from skreject._online.engine.regressors.protocol import (
    CompiledRegressor,
    compiled_regressor,
    state_prediction,
)
from skreject._online.engine.rows import EXTREME, VALID, PendingRows
from skreject._online.engine.sizes import Sizes
from skreject._online.knn import WindowedKNeighborsRegressor


class Weighting(Record):
    """How the neighbours count."""

    by_distance: int


@kernel
def _predict(model: "NeighborMean", x: Vector, out: Vector) -> int:
    """Write the prediction to `out`, and return the number of neighbours."""
    window, places, squares = model.window, model.work_places, model.work_squares
    distances = window.work_distances[: window.state.n_points]
    measure(window.points, x, window.weight, distances)
    n = select(distances, window.state.head, places, squares)
    # To a row with no features, every point is equally near.
    all_missing, total = count_missing(x) == len(x), 0.0
    fill(out, 0.0)
    for i in range(len(distances) if all_missing else n):
        share, label = 1.0, model.labels[i if all_missing else places[i]]
        if model.work.by_distance and not all_missing and squares[i] != squares[0]:
            # Relative to the nearest, so that exact matches share all the weight between them.
            share = np.sqrt(squares[0] / squares[i])
        total += share
        # A running mean returns equal labels exactly.
        for j in range(len(out)):
            out[j] += (label[j] - out[j]) * (share / total)
    return n


@kernel
def _learn(model: "NeighborMean", x: Vector, y: Vector) -> int:
    """Add a row. Return its place, or -1 if it has no features."""
    if count_missing(x) == len(x):
        return -1
    at, _ = add(model.window, x)
    copy_values(y, model.labels[at])
    fill(model.losses[at], np.nan)
    return at


def _predict_row(model: "NeighborMean", rows: PendingRows, slot: int) -> None:
    window, places, x = model.window, model.work_places, rows.x[slot]
    if not window.state.n_points:
        return
    n = _predict(model, x, model.work_prediction)
    state_prediction(rows, slot, model.work_prediction)

    # The neighbours' mean squared distance, and that of their centre.
    distance = offset = 0.0
    for i in range(n):
        distance += model.work_squares[i] / n
    for j in range(len(x)):
        if not np.isnan(x[j]):
            centre = 0.0
            for i in range(n):
                centre += window.points[j, places[i]] - x[j]
            offset += window.weight[j] * (centre / n) ** 2
    rows.info[slot].nearest, rows.info[slot].distance = model.work_squares[0], distance
    for j in range(rows.y.shape[1]):
        hints, spread, lost, count = rows.hints[slot, j], 0.0, 0.0, 0.0
        for i in range(n):
            spread += (model.labels[places[i], j] - rows.prediction[slot, j]) ** 2 / n
            loss = model.losses[places[i], j]
            if not np.isnan(loss):
                lost, count = lost + loss, count + 1
        hints.spread, hints.past_loss = spread, lost / count
        # The mean label belongs to the neighbours' centre. This is the slope among them, times how
        # far the row lies from that centre.
        hints.disagreement = spread * offset / (distance - 0.99 * offset)


def _learn_row(model: "NeighborMean", rows: PendingRows, slot: int) -> None:
    row = rows.info[slot]
    if row.label_outlier != EXTREME and row.feature_outlier != EXTREME:
        at = _learn(model, rows.x[slot], rows.y[slot])
        if at >= 0 and row.fault == VALID:
            for j in range(rows.y.shape[1]):
                model.losses[at, j] = (rows.clipped_y[slot, j] - rows.prediction[slot, j]) ** 2


@compiled_regressor("neighbor_mean", WindowedKNeighborsRegressor)
class NeighborMean(CompiledRegressor):
    """A regressor stage that also works alone, on plain arrays. Its window ignores a restart."""

    window: Window
    labels: Matrix
    losses: Matrix  # of the prediction that was made for each point; NaN if there was none
    work: Weighting
    work_places: Integers
    work_squares: Vector
    work_prediction: Vector

    on_row: ClassVar[Steps] = (_predict_row,)
    on_label: ClassVar[Steps] = (_learn_row,)

    def __init__(
        self, n_features: int, n_outputs: int, k: int, size: int, by_distance: bool, scaled: bool
    ) -> None:
        if not 1 <= k <= size:
            raise ValueError(f"A window of {size} rows cannot give {k} neighbours.")
        self.window = Window(size, n_features, scaled, max(size // 8, 1), 2 * n_outputs)
        self.labels, self.losses = np.zeros((2, size, n_outputs))
        self.work, self.work_prediction = Weighting.zero(), np.zeros(n_outputs)
        self.work.by_distance = by_distance
        self.work_places, self.work_squares = np.zeros(k, np.int64), np.zeros(k)

    @classmethod
    def of(cls, estimator: Any, n_features: int, n_outputs: int, sizes: Sizes) -> Self:
        """An empty window with the estimator's parameters."""
        return cls(n_features, n_outputs, *estimator._checked_parameters())

    def learn(self, X: Matrix, y: Matrix) -> None:
        """Add rows to the window."""
        # Both are compiled here, so that no prediction waits for it later.
        compiled(_predict_all)
        compiled(_learn_all)(self.handle, X, y)

    def predict(self, X: Matrix) -> Matrix:
        """Predict each row from the window as it stands."""
        out = np.empty((len(X), self.labels.shape[1]))
        compiled(_predict_all)(self.handle, X, out)
        return out


def _learn_all(model: NeighborMean, X: Matrix, y: Matrix) -> None:
    for i in range(len(X)):
        _learn(model, X[i], y[i])


def _predict_all(model: NeighborMean, X: Matrix, out: Matrix) -> None:
    for i in range(len(X)):
        _predict(model, X[i], out[i])
