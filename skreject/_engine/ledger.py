"""The table of rows in flight, and the order in which rows and labels meet.

An event is a slot of the table: `slot` for the decision on that row, `~slot` for its label.
"""

from typing import Any, NamedTuple

import numpy as np

from skreject._data import LARGEST_VALUE, Floats
from skreject._engine.jit import (
    Arrays,
    Compiled,
    Events,
    check_memory,
    entry,
    gateway,
    kernel,
    record,
)
from skreject._engine.limits import MAX_WAITING

# Rows go through the stages this many at a time, few enough to stay in the processor's cache.
BLOCK = 128

# Where a row's label is.
WAITING, QUEUED, LEARNED = 1, 2, 3

# Why the rejector has no say on a row: no label had arrived; every feature is missing; the model's
# prediction is not finite, or absurd.
SOUND, COLD, BLIND, BROKEN = 0, 1, 2, 3
# A prediction is absurd this many widths of the labels' range away from their mean.
ABSURD = 20.0

# What a model tells the risk rejector: first squares in the units of the loss, then squared
# distances in any units. A model leaves NaN where it has nothing to say.
N_SQUARES, N_DISTANCES = 4, 2

# A row is `settled` if the labels had a range to be screened by when it came. Its `risk` is refused
# by the rejector's own rule over `limit`; `steady` is that risk after smoothing.
INFO = record("id status fault settled", "strangeness risk limit steady margin")
SPAN = record("oldest next")


class Rows(NamedTuple):
    """What is known and what was said about each row."""

    info: Any
    x: Floats
    y: Floats
    tame_x: Floats  # missing values filled and wild ones clipped
    late_x: Floats  # the same again, when the label comes; later stages still need the first
    tame_y: Floats
    place: Floats  # where each tame feature lies in its range, from 0 to 1
    prediction: Floats
    std: Floats
    signals: Floats
    memo: Floats  # what the model needs again when the label comes
    notes: Floats  # the same for the rejector


def make_rows(size: int, n_features: int, n_outputs: int, n_memo: int, n_notes: int) -> Arrays:
    """An empty table."""
    d, m = n_features, n_outputs
    widths = (d, m, d, d, m, d, m, m, N_SQUARES + N_DISTANCES, n_memo, n_notes)
    check_memory(size * sum(widths), f"{size:,} waiting rows of {d:,} features and {m:,} outputs")
    return (np.zeros(size, INFO), *(np.zeros((size, width)) for width in widths))


class Ledger(Compiled):
    """A ring of rows that grows to hold every row still waiting for its label."""

    def __init__(self, widths: tuple[int, int, int, int], delay: int) -> None:
        self.widths = widths
        self.delay = delay
        self.span = np.zeros(1, SPAN)
        self.n_rows = 0
        self.rows = make_rows(delay + BLOCK, *widths)

    def admit(self, X: Floats, y: Floats | None) -> Events:
        """Write down at most a block of new rows, and list what happens as they are decided."""
        events = np.empty(2 * len(X), np.int64)
        labels = _NO_LABELS if y is None else y
        while (n := _admit(self.rows, self.span, X, labels, self.delay, events)) < 0:
            size = min(2 * len(self.rows[0]), MAX_WAITING + BLOCK)
            self.rows = self._moved(make_rows(size, *self.widths))
        return events[:n]

    def receive(self, row_id: Events, y: Floats) -> Events:
        """Write down labels for waiting rows, or raise with nothing changed."""
        events = np.empty(len(row_id), np.int64)
        at = _receive(self.rows, self.span, row_id, y, events)
        if at < 0:
            return events
        bad = int(row_id[at])
        if not 0 <= bad < self.n_rows:
            reason = f"is unknown: decide has given out {self.n_rows} ids, counting from 0"
        elif bad < self.n_rows - MAX_WAITING:
            reason = f"has expired: only the latest {MAX_WAITING:,} rows wait for a label"
        else:
            reason = "is repeated: that row already has a label"
        raise ValueError(f"row_id {bad} {reason}.")

    def commit(self, events: Events, prediction: Floats, score: Floats) -> None:
        """Count the events as done, and copy out what was said about the new rows."""
        self.n_rows = _commit(self.rows, self.span, events, prediction, score)

    def scratch(self, X: Floats) -> tuple[Arrays, Events]:
        """A table of its own for rows that are each judged as if they came next."""
        rows = make_rows(len(X), *self.widths)
        Rows(*rows).x[:] = X
        Rows(*rows).info["id"] = self.n_rows
        return rows, np.arange(len(X))

    def take_over(self, other: "Ledger") -> None:
        """Continue a ledger in which no label has been seen, whatever its number of outputs."""
        self.span, self.n_rows = other.span.copy(), other.n_rows
        self.rows = make_rows(len(other.rows[0]), *self.widths)
        for name in ("info", "x"):
            getattr(Rows(*self.rows), name)[:] = getattr(Rows(*other.rows), name)

    def _moved(self, rows: Arrays) -> Arrays:
        ids = np.arange(self.span["oldest"][0], self.n_rows)
        for new, old in zip(rows, self.rows, strict=True):
            new[ids % len(new)] = old[ids % len(old)]
        return rows


_NO_LABELS = np.empty((0, 1))


@kernel
def copy_values(source: Floats, target: Floats) -> None:
    """`target[:] = source`, which numba can do only with an allocator."""
    for j in range(len(source)):
        target[j] = source[j]


@kernel
def mean_square(a: Floats, b: Floats) -> float:
    """The mean squared difference: the loss, if one is a label and the other its prediction."""
    total = 0.0
    for j in range(len(a)):
        total += (a[j] - b[j]) ** 2
    return total / len(a)


@kernel
def state_prediction(rows: Rows, slot: int, prediction: Floats) -> None:
    """Replace the screen's fallback, the labels' mean and width, by the model's prediction."""
    row = rows.info[slot]
    for j in range(len(prediction)):
        usable = abs(prediction[j]) <= 2 * LARGEST_VALUE
        width = rows.std[slot, j]
        absurd = width > 0 and abs(prediction[j] - rows.prediction[slot, j]) > ABSURD * width
        if row.fault == SOUND and (absurd or not usable):
            row.fault = BROKEN
        if usable:
            rows.prediction[slot, j] = prediction[j]


@gateway
def _admit(table: Arrays, span: Any, X: Floats, y: Floats, delay: int, events: Events) -> int:
    rows, first = Rows(*table), span[0].next
    size = len(rows.info)
    if first + len(X) - span[0].oldest > size:
        return -1
    n = 0
    for i in range(len(X)):
        slot = (first + i) % size
        rows.info[slot].id = first + i
        rows.info[slot].status = QUEUED if len(y) else WAITING
        copy_values(X[i], rows.x[slot])
        if len(y):
            copy_values(y[i], rows.y[slot])
        events[n] = slot
        n += 1
        due = first + i - delay
        if due >= span[0].oldest and rows.info[due % size].status == QUEUED:
            events[n] = ~(due % size)
            n += 1
    return n


@gateway
def _receive(table: Arrays, span: Any, row_id: Events, y: Floats, events: Events) -> int:
    rows = Rows(*table)
    # Marking each row finds an id that is repeated within the call.
    n = 0
    while n < len(row_id) and span[0].oldest <= row_id[n] < span[0].next:
        slot = row_id[n] % len(rows.info)
        if rows.info[slot].status != WAITING:
            break
        rows.info[slot].status = QUEUED
        events[n] = ~slot
        n += 1
    for i in range(n):
        rows.info[~events[i]].status = WAITING
        if n == len(row_id):
            copy_values(y[i], rows.y[~events[i]])
    return -1 if n == len(row_id) else n


@entry
def _commit(table: Arrays, span: Any, events: Events, prediction: Floats, score: Floats) -> int:
    rows, now = Rows(*table), span[0]
    n = 0
    for event in events:
        if event < 0:
            rows.info[~event].status = LEARNED
        else:
            copy_values(rows.prediction[event], prediction[n])
            score[n] = rows.info[event].margin
            n += 1
    now.next += n
    now.oldest = max(now.oldest, now.next - MAX_WAITING)
    while now.oldest < now.next and rows.info[now.oldest % len(rows.info)].status == LEARNED:
        now.oldest += 1
    return now.next
