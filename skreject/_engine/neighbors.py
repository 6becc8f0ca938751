"""The paper's regressor: the mean label of the nearest rows in a sliding window."""

from typing import NamedTuple

import numpy as np

from skreject._data import Floats
from skreject._engine.jit import Arrays, Compiled, Events, entry, gateway, kernel
from skreject._engine.ledger import SOUND, Rows, copy_values, mean_square, state_prediction
from skreject._engine.window import Window, add, all_missing, make_window, measure, select


class Memory(NamedTuple):
    """What goes with each point of the window."""

    labels: Floats
    losses: Floats  # of the prediction that was made for it; NaN if there was none


class Neighbors(Compiled):
    """A model stage that also works alone, on plain arrays."""

    n_memo = 0
    cheap_to_copy = True

    def __init__(
        self, n_features: int, n_outputs: int, k: int, size: int, by_distance: bool, scaled: bool
    ) -> None:
        self.k, self.by_distance = k, by_distance
        self.window = make_window(size, n_features, scaled, max(size // 8, 1), n_outputs + 1)
        self.memory = (np.zeros((size, n_outputs)), np.zeros(size))
        self.n_work = size + 3 * k + n_outputs

    def run(self, rows: Arrays, events: Events, live: bool) -> None:
        """Predict and learn, in the order of the events."""
        work = np.empty(self.n_work)
        _run(rows, self.window, self.memory, self.k, self.by_distance, events, work)

    def learn(self, X: Floats, y: Floats) -> None:
        """Add rows to the window."""
        _learn_all(self.window, self.memory, X, y)

    def predict(self, X: Floats) -> Floats:
        """Predict each row from the window as it stands."""
        out, work = np.empty((len(X), self.memory[0].shape[1])), np.empty(self.n_work)
        _predict_all(self.window, self.memory, self.k, self.by_distance, X, out, work)
        return out


@kernel
def search(
    window: Window, x: Floats, weight: Floats, k: int, work: Floats
) -> tuple[Events, Floats]:
    """The places and squared distances of up to `k` neighbours, held in `work[: 2 * k]`."""
    cursor = window.cursor[0]
    places, squares = work[:k].view(np.int64), work[k : 2 * k]
    distances = work[2 * k : 2 * k + cursor.size]
    measure(window.points, x, weight, distances)
    n = select(distances, cursor.head, places, squares)
    return places[:n], squares[:n]


@kernel
def past_loss(losses: Floats, places: Events) -> float:
    """The mean loss of the neighbours' own predictions, or NaN if they had none."""
    total = count = 0.0
    for place in places:
        if not np.isnan(losses[place]):
            total += losses[place]
            count += 1
    return total / count


@kernel
def _average(
    labels: Floats, places: Events, squares: Floats, by_distance: bool, out: Floats
) -> None:
    for j in range(len(out)):
        out[j] = 0.0
    total = 0.0
    for i in range(len(places)):
        share = 1.0
        if by_distance and squares[i] != squares[0]:
            # Relative to the nearest, so that exact matches share all the weight between them.
            share = np.sqrt(squares[0] / squares[i])
        total += share
        # A running mean returns equal labels exactly.
        for j in range(len(out)):
            out[j] += (labels[places[i], j] - out[j]) * (share / total)


@kernel
def _predict(
    window: Window, memory: Memory, k: int, by_distance: bool, x: Floats, out: Floats, work: Floats
) -> tuple[Events, Floats]:
    places, squares = search(window, x, window.weight, k, work)
    if all_missing(x):
        # Every point is equally near.
        size = window.cursor[0].size
        for j in range(len(out)):
            out[j] = memory.labels[:size, j].sum() / max(size, 1)
    else:
        _average(memory.labels, places, squares, by_distance, out)
    return places, squares


@kernel
def _learn(window: Window, memory: Memory, x: Floats, y: Floats, loss: float) -> None:
    if not all_missing(x):
        at, _ = add(window, x)
        copy_values(y, memory.labels[at])
        memory.losses[at] = loss


@kernel
def _describe(
    window: Window, memory: Memory, rows: Rows, slot: int, places: Events, squares: Floats
) -> None:
    n, x, signals = len(places), rows.x[slot], rows.signals[slot]
    spread = offset = 0.0
    for place in places:
        spread += mean_square(memory.labels[place], rows.prediction[slot]) / n
    for j in range(len(x)):
        if not np.isnan(x[j]):
            centre = 0.0
            for place in places:
                centre += window.points[j, place] - x[j]
            offset += window.weight[j] * (centre / n) ** 2
    reach = squares.sum() / n
    signals[0] = spread
    signals[1] = past_loss(memory.losses, places)
    # The mean label belongs to the neighbours' centre. This is the slope among them, times how far
    # the row lies from that centre.
    signals[2] = spread * offset / (reach - 0.99 * offset)
    signals[4] = squares[0]
    signals[5] = reach


@entry
def _run(
    table: Arrays,
    points: Arrays,
    stored: Arrays,
    k: int,
    by_distance: bool,
    events: Events,
    work: Floats,
) -> None:
    rows, window, memory = Rows(*table), Window(*points), Memory(*stored)
    out = work[len(work) - rows.y.shape[1] :]
    for event in events:
        if event < 0:
            slot = ~event
            loss = mean_square(rows.tame_y[slot], rows.prediction[slot])
            sound = rows.info[slot].fault == SOUND
            _learn(window, memory, rows.x[slot], rows.y[slot], loss if sound else np.nan)
        elif window.cursor[0].size:
            places, squares = _predict(window, memory, k, by_distance, rows.x[event], out, work)
            state_prediction(rows, event, out)
            _describe(window, memory, rows, event, places, squares)


@gateway
def _learn_all(points: Arrays, stored: Arrays, X: Floats, y: Floats) -> None:
    for i in range(len(X)):
        _learn(Window(*points), Memory(*stored), X[i], y[i], np.nan)


@gateway
def _predict_all(
    points: Arrays, stored: Arrays, k: int, by_distance: bool, X: Floats, out: Floats, work: Floats
) -> None:
    for i in range(len(X)):
        _predict(Window(*points), Memory(*stored), k, by_distance, X[i], out[i], work)
