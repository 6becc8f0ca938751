"""The table of rows in flight, and the order in which rows and labels meet.

An event is a slot of the table: `slot` for the decision on that row, `~slot` for its label.
"""

from typing import Annotated, Any, Self

import numpy as np

from skreject._data import LARGEST_VALUE
from skreject._online.engine.compiler import (
    Cube,
    Integers,
    Matrix,
    Vector,
    entry,
    kernel,
    record,
    records,
)
from skreject._online.engine.structs import Fixed, Struct
from skreject._online.engine.vectors import copy_values
from skreject._online.limits import MAX_WAITING, UnknownRowError, check_memory

# Rows go through the stages this many at a time, few enough to stay in the processor's cache.
BLOCK = 128

# Where a row's label is.
WAITING, QUEUED, LEARNED = 1, 2, 3

# Why the rejector has no say on a row: no label had arrived; every feature is missing; the model's
# prediction is not finite, or absurd.
SOUND, COLD, BLIND, BROKEN = 0, 1, 2, 3

# A value is wild if it lies over one width outside its column's range, and absurd at this many.
ABSURD_WIDTHS = 20.0
TAME, WILD, ABSURD = 0, 1, 2

# What a regressor tells the error model about each output, in squared units of the label. NaN
# says nothing. They are the spread of the neighbours' labels, the neighbours' own past loss, the
# disagreement among its parts, its correction of the neighbours' mean, and the loss that it has
# without recent labels.
SPREAD, PAST_LOSS, DISAGREEMENT, CORRECTION, UNAIDED_LOSS = range(5)
N_SIGNALS = 5

# What a row's own series, or else the whole stream, says about each output.
PREDICTION, VARIANCE, STD, LOWEST, HIGHEST = range(5)

INFO = record(
    "id status series "
    # From the range guard. `clock` counts the rows that it has seen, `age` those since the latest
    # label, and `epoch` its restarts. `far` is a feature outside the bulk of its values, or -1.
    "clock age epoch fault far "
    # `usable`: the labels had a range when the row came, and no restart has followed.
    "usable wild_features wild_label restart "
    # What a refusal would be put down to.
    "reason column "
    # Whether the target for the error would have had the row answered.
    "within_target",
    # The squared distances of the nearest neighbour and of the average one.
    "nearest reach "
    # A positive `strangeness` forces a refusal. Without a target, so does a `risk` over `limit`.
    "strangeness risk limit smoothed_risk miss_scale margin",
)


class PendingRows(Struct):
    """A ring of rows that holds every row still waiting for its label."""

    delay: Fixed
    oldest: int
    n_rows: int
    info: Annotated[Any, records(INFO)]
    raw: Matrix  # one number for each of the user's columns
    x: Matrix  # the features made from them
    y: Matrix
    tame_x: Matrix  # missing values filled and wild ones clipped
    late_x: Matrix  # the same again, when the label comes; later stages still need the first
    tame_y: Matrix
    place: Matrix  # where each feature lies in the bulk of its values, from 0 to 1
    prediction: Matrix
    width: Matrix  # of the labels' range
    signals: Cube
    answer: Cube
    memo: Matrix  # what the regressor needs again when the label comes
    notes: Matrix  # the same for the error model
    work_events: Integers
    work_count: int  # of the events
    work_live: int  # 0 in a table of what-if rows, which must change no stage

    def __init__(self, size: int, widths: tuple[int, ...], delay: int, live: bool = True) -> None:
        n_columns, d, m, n_memo, n_notes = self.widths = widths
        shapes = {"raw": (n_columns,), "memo": (n_memo,), "notes": (n_notes,)}
        shapes |= dict.fromkeys(["x", "tame_x", "late_x", "place"], (d,))
        shapes |= dict.fromkeys(["y", "tame_y", "prediction", "width"], (m,))
        self.shapes = shapes | {"signals": (N_SIGNALS, m), "answer": (HIGHEST + 1, m)}
        self.row_size = n_columns + 4 * d + 14 * m + n_memo + n_notes
        what = f"{size:,} waiting rows of {d:,} features and {m:,} outputs"
        check_memory(size * self.row_size, what)
        self.info = np.zeros(size, INFO)
        self.info["series"] = -1
        for name, shape in self.shapes.items():
            setattr(self, name, np.zeros((size, *shape)))
        self.delay, self.work_live = delay, live
        self.work_events = np.zeros(2 * BLOCK, np.int64)

    @property
    def events(self) -> Integers:
        """What the stages are to go through."""
        return self.work_events[: self.work_count]

    def resized(self, size: int, ids: Integers) -> Self:
        """A table of another size with the rows that have these ids."""
        table = type(self)(size, self.widths, self.delay)
        table.oldest, table.n_rows = self.oldest, self.n_rows
        for name in ("info", *self.shapes):
            getattr(table, name)[ids % size] = getattr(self, name)[ids % len(self.info)]
        return table

    def check_ids(self, row_id: Integers) -> None:
        """Require ids of distinct rows that wait for a label."""
        at = _first_bad_id(self.address, row_id)
        if at < 0:
            return
        bad = int(row_id[at])
        if not 0 <= bad < self.n_rows:
            reason = f"is unknown: decide has given out {self.n_rows} ids, counting from 0"
        elif bad < self.n_rows - MAX_WAITING:
            reason = f"has expired: only the latest {MAX_WAITING:,} rows wait for a label"
        else:
            reason = "is repeated: that row already has a label"
        raise UnknownRowError(f"row_id {bad} {reason}.")

    def index_ranges(self) -> dict[str, tuple[float, float]]:
        return {
            "oldest": (self.n_rows - len(self.info), self.n_rows),
            "info.clock": (0, 2**53),
            "info.age": (0, 2**53),
            "info.far": (-1, self.x.shape[1] - 1),
            "place": (0, 1),
        }


@kernel
def state_prediction(rows: PendingRows, slot: int, prediction: Vector) -> None:
    """Replace the range guard's fallback, the labels' mean, by the regressor's prediction."""
    row, stated, width = rows.info[slot], rows.prediction[slot], rows.width[slot]
    for j in range(len(stated)):
        finite = abs(prediction[j]) <= 2 * LARGEST_VALUE
        absurd = width[j] > 0 and abs(prediction[j] - stated[j]) > ABSURD_WIDTHS * width[j]
        if row.fault == SOUND and (absurd or not finite):
            row.fault = BROKEN
        if finite:
            stated[j] = prediction[j]


@kernel
def _retire(rows: PendingRows) -> None:
    while rows.oldest < rows.n_rows and (
        rows.oldest < rows.n_rows - MAX_WAITING
        or rows.info[rows.oldest % len(rows.info)].status == LEARNED
    ):
        rows.oldest += 1


@entry
def admit(rows: PendingRows, X: Matrix, y: Matrix) -> int:
    """Write down at most a block of rows and list their events. Return 0 if there is no room."""
    info, events, first = rows.info, rows.work_events, rows.n_rows
    size, n = len(info), 0
    if first + len(X) - rows.oldest > size:
        return 0
    for i in range(len(X)):
        slot = (first + i) % size
        row = info[slot]
        row.id, row.status, row.series = first + i, QUEUED if len(y) else WAITING, -1
        copy_values(X[i], rows.raw[slot])
        if len(y):
            copy_values(y[i], rows.y[slot])
        events[n] = slot
        n += 1
        due = first + i - rows.delay
        if due >= rows.oldest and info[due % size].status == QUEUED:
            info[due % size].status = LEARNED
            events[n] = ~(due % size)
            n += 1
    rows.work_count = n
    if rows.work_live:
        rows.n_rows += len(X)
        _retire(rows)
    return n


@entry
def receive(rows: PendingRows, row_id: Integers, y: Matrix) -> None:
    """Write down at most a block of labels for checked ids, and list their events."""
    for i in range(len(row_id)):
        slot = row_id[i] % len(rows.info)
        rows.info[slot].status = LEARNED
        copy_values(y[i], rows.y[slot])
        rows.work_events[i] = ~slot
    rows.work_count = len(row_id)
    _retire(rows)


@entry
def _first_bad_id(rows: PendingRows, row_id: Integers) -> int:
    info, n = rows.info, 0
    # Marking each row finds an id that is repeated within the call.
    while n < len(row_id) and rows.oldest <= row_id[n] < rows.n_rows:
        row = info[row_id[n] % len(info)]
        if row.status != WAITING:
            break
        row.status = QUEUED
        n += 1
    for i in range(n):
        info[row_id[i] % len(info)].status = WAITING
    return -1 if n == len(row_id) else n
