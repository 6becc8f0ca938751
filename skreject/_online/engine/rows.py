"""The table of rows in flight, and the order in which rows and labels meet.

An event is a slot of the table: `slot` for the decision on that row, `~slot` for its label.
"""

from typing import Annotated, Any, NamedTuple, NoReturn, Self

import numpy as np

from skreject._online.engine.compiled.compiler import (
    Cube,
    IntegerMatrix,
    Integers,
    Matrix,
    Vector,
    kernel,
)
from skreject._online.engine.compiled.structs import Record, Struct, array_of
from skreject._online.engine.compiled.vectors import copy_values
from skreject._online.engine.risk.signals import WEIGHTS, Signals
from skreject._online.limits import MAX_WAITING, UnknownRowError, check_memory

# Rows go through the stages this many at a time, few enough to stay in the processor's cache.
BLOCK = 128

# Where a row's label is.
WAITING, QUEUED, LEARNED = 1, 2, 3

# Why the rejector has no say on a row.
VALID, NO_LABELS_YET, ALL_MISSING, DIVERGED = 0, 1, 2, 3

# A value is an outlier if it lies over one width outside its column's range, and extreme at this
# many widths.
EXTREME_WIDTHS = 20.0
INLIER, OUTLIER, EXTREME = 0, 1, 2

# The lowest risk. While every prediction has been exact, there is nothing to rank by.
NO_ERROR_RISK = -1000.0


class Row(Record):
    """What the stages say about a row as a whole."""

    id: int
    status: int
    arrived: int  # the number of rows that had been decided when the label came
    series: int  # or -1

    # From the guard, when the row is decided.
    fault: int
    clock: int  # the number of rows that the guard had seen
    age: int  # the rows since the latest that had a label
    epoch: int  # the number of restarts
    has_range: int  # whether the labels had a range
    rare_feature: int  # one that lies well outside the bulk of its values, or -1
    novelty: float  # a positive one forces a refusal
    reason: int  # what a refusal would be put down to
    column: int

    # From the guard, when the label comes.
    feature_outlier: int
    label_outlier: int
    restart: int  # whether the stages are to forget the past
    n_kept: int  # the latest labelled rows that a restart spares
    outdated: int  # whether a restart has come since the decision

    # From the regressor.
    n_neighbors: int
    nearest: float  # the squared distance of the first
    distance: float  # their mean squared one; NaN without any
    trains_regressor: int

    # From the error model. Without a target, a row is refused if `risk` is over `limit`.
    risk: float
    limit: float
    trains_risk: int

    # From the decider.
    smoothed_risk: float
    miss_scale: float  # the predicted error over what the tolerance allows
    within_target: int  # whether the target for the error would have had the row answered
    margin: float


class Output(Record):
    """What the guard and the error model note about one output of a row."""

    label_width: float  # of the labels' range; 0 while there is none
    deviation: float  # the error model's own, which a series' may replace in the answer


class Hints(Record):
    """What a regressor may tell the other stages about one output of a row. NaN says nothing."""

    # For the error model, in squared units of the label.
    spread: float  # of the neighbours' labels
    past_loss: float  # of the predictions that were made for the neighbours
    disagreement: float  # among the regressor's parts
    correction: float  # of the neighbours' mean
    stale_loss: float  # what the loss would grow by without recent labels
    # For the restart: like guesses from all rows that it keeps, and from the latest alone.
    guess: float
    recent_guess: float


class Answer(Record):
    """What a row's own series, or else the whole stream, says about one output."""

    prediction: float
    variance: float
    deviation: float
    lowest: float  # the label's natural bounds
    highest: float


class Kept(NamedTuple):
    """How many numbers of each kind a regressor keeps with a row until its label comes."""

    sample: int = 0
    proposals: int = 0  # for each output
    neighbors: int = 0


class Span(Record):
    """The ids that the table holds."""

    oldest: int
    n_rows: int


class Call(Record):
    """The block that is going through the stages."""

    delay: int
    live: int  # 0 in a table of what-if rows, which must change no stage
    level: float  # of the intervals; 0 for none
    n_events: int
    n_said: int


class PendingRows(Struct):
    """A ring of rows that holds every row still waiting for its label."""

    span: Span
    info: Annotated[Any, array_of(Row)]
    raw: Matrix  # one number for each of the user's columns
    x: Matrix  # the features made from them
    y: Matrix
    clipped_x: Matrix  # with missing values filled and outliers clipped
    learned_x: Matrix  # the same by the ranges at the time of the label
    clipped_y: Matrix
    position: Matrix  # where each feature lies in the bulk of its values, from 0 to 1
    prediction: Matrix
    outputs: Annotated[Any, array_of(Output, 2)]
    hints: Annotated[Any, array_of(Hints, 2)]
    answer: Annotated[Any, array_of(Answer, 2)]
    # The regressor's own, as `Kept` says.
    sample: Matrix
    proposals: Cube
    neighbors: IntegerMatrix
    neighbor_weights: Matrix
    # The error model's own, for each group of outputs.
    signals: Annotated[Any, array_of(Signals, 2)]
    log_baseline: Matrix
    work_signal_vectors: Cube  # the same memory as `signals`
    work: Call
    work_events: Integers
    # What the decider says about the block's new rows.
    work_prediction: Matrix
    work_score: Vector
    work_details: Matrix

    def __init__(
        self, size: int, shape: tuple[int, int, int, int], kept: Kept, delay: int, live: bool
    ) -> None:
        """`shape` has the numbers of columns, features, outputs and groups of outputs."""
        n_columns, d, m, n_groups = self.shape = shape
        self.kept, n_signals = kept, len(WEIGHTS)
        n_kept = kept.sample + m * kept.proposals + 2 * kept.neighbors
        what = f"{size:,} waiting rows of {d:,} features and {m:,} outputs"
        check_memory(size * (n_columns + 4 * d + 16 * m + n_kept + n_groups * n_signals), what)

        self.span, self.info = Span.zero(), Row.zeros(size)
        self.info["series"] = -1
        self.raw = np.zeros((size, n_columns))
        self.x, self.clipped_x, self.learned_x, self.position = np.zeros((4, size, d))
        self.y, self.clipped_y, self.prediction = np.zeros((3, size, m))
        self.outputs, self.hints = Output.zeros(size, m), Hints.zeros(size, m)
        self.answer = Answer.zeros(size, m)
        self.sample = np.zeros((size, kept.sample))
        self.proposals = np.zeros((size, m, kept.proposals))
        self.neighbors = np.zeros((size, kept.neighbors), np.int64)
        self.neighbor_weights = np.zeros((size, kept.neighbors))
        self.signals, self.log_baseline = Signals.zeros(size, n_groups), np.zeros((size, n_groups))
        self.work_signal_vectors = self.signals.view(np.float64).reshape(size, n_groups, n_signals)
        self.work, self.work_events = Call.zero(), np.zeros(2 * BLOCK, np.int64)
        self.work.delay, self.work.live = delay, live
        self.is_live = live
        self.work_prediction, self.work_score = np.zeros((BLOCK, m)), np.zeros(BLOCK)
        self.work_details = np.zeros((BLOCK, 3 * m + 3))
        self.first_said = self.said(1)

    def said(self, n: int) -> tuple[Matrix, Vector, Matrix]:
        """Views of the predictions, the scores and the details of the block's `n` new rows."""
        return self.work_prediction[:n], self.work_score[:n], self.work_details[:n]

    @property
    def n_events(self) -> int:
        """How many events the stages are to go through."""
        # By name is several times as fast as by attribute, which a live loop would notice.
        return self.work["n_events"]  # type: ignore[index]

    @property
    def events(self) -> Integers:
        """Those events."""
        return self.work_events[: self.n_events]

    def for_what_if(self) -> Self:
        """An empty table for rows that are each judged as if they came next."""
        return type(self)(BLOCK, self.shape, self.kept, 0, False)

    def resized(self, size: int, ids: Integers) -> Self:
        """A table of another size with the rows that have these ids."""
        table = type(self)(size, self.shape, self.kept, self.work.delay, True)
        table.span.oldest, table.span.n_rows = self.span.oldest, self.span.n_rows
        table.work.level = self.work.level
        for name in self._fields:
            if name != "span" and not name.startswith("work"):
                getattr(table, name)[ids % size] = getattr(self, name)[ids % len(self.info)]
        return table

    def raise_unknown(self, bad: int) -> NoReturn:
        """Raise the error for a label whose row does not wait for one."""
        n_rows = self.span.n_rows
        if not 0 <= bad < n_rows:
            reason = f"is unknown: decide has given out {n_rows} ids, counting from 0"
        elif bad < n_rows - MAX_WAITING:
            reason = f"has expired: only the latest {MAX_WAITING:,} rows wait for a label"
        else:
            reason = "is repeated: that row already has a label"
        raise UnknownRowError(f"row_id {bad} {reason}.")

    def index_ranges(self) -> dict[str, tuple[Any, float, float]]:
        info, n_rows = self.info, self.span.n_rows
        return {
            "oldest": (self.span.oldest, n_rows - len(info), n_rows),
            "clock": (info["clock"], 0, 2**53),
            "age": (info["age"], 0, 2**53),
            "rare_feature": (info["rare_feature"], -1, self.x.shape[1] - 1),
            "n_neighbors": (info["n_neighbors"], 0, self.kept.neighbors),
            "neighbors": (self.neighbors, 0, 2**53),
            "position": (self.position, 0, 1),
        }


@kernel
def _retire(span: Span, info: Any) -> None:
    """Let go of the oldest rows, if they have their labels or have waited too long."""
    while span.oldest < span.n_rows and (
        span.oldest < span.n_rows - MAX_WAITING or info[span.oldest % len(info)].status == LEARNED
    ):
        span.oldest += 1


@kernel
def admit(rows: PendingRows, X: Matrix, y: Matrix) -> bool:
    """Write down at most a block of rows and list their events. Say whether there was room."""
    info, events, span, call = rows.info, rows.work_events, rows.span, rows.work
    size, first, n = len(info), span.n_rows, 0
    if first + len(X) - span.oldest > size:
        return False
    for i in range(len(X)):
        slot = (first + i) % size
        row = info[slot]
        row.id, row.status, row.series = first + i, WAITING, -1
        copy_values(X[i], rows.raw[slot])
        if len(y):
            row.status = QUEUED
            copy_values(y[i], rows.y[slot])
        events[n] = slot
        n += 1
        due = row.id - call.delay
        late = info[due % size]
        if due >= span.oldest and late.status == QUEUED:
            late.status, late.arrived = LEARNED, row.id + 1
            events[n] = ~(due % size)
            n += 1
    call.n_events = n
    if call.live:
        span.n_rows += len(X)
        _retire(span, info)
    return True


@kernel
def receive(rows: PendingRows, row_id: Integers, y: Matrix, start: int) -> int:
    """Write down the block of labels from `start` on, and list their events.

    The first block checks all ids. Return the place of the first bad one, or else -1.
    """
    info, span, n = rows.info, rows.span, 0
    if start == 0:
        # Marking each row finds an id that is repeated within the call.
        while n < len(row_id) and span.oldest <= row_id[n] < span.n_rows:
            row = info[row_id[n] % len(info)]
            if row.status != WAITING:
                break
            row.status = QUEUED
            n += 1
        for i in range(n):
            info[row_id[i] % len(info)].status = WAITING
        if n < len(row_id):
            return n
    rows.work.n_events = min(len(row_id) - start, BLOCK)
    for i in range(rows.work.n_events):
        slot = row_id[start + i] % len(info)
        row = info[slot]
        row.status, row.arrived = LEARNED, span.n_rows
        copy_values(y[start + i], rows.y[slot])
        rows.work_events[i] = ~slot
    _retire(span, info)
    return -1
