"""The guard's state, and the order of its steps."""

from typing import Annotated, Any, ClassVar

import numpy as np

from skreject._online.engine.compiled.compiler import Integers, Matrix, Vector
from skreject._online.engine.compiled.structs import Record, array_of
from skreject._online.engine.guard import ranges, restart
from skreject._online.engine.guard.column import Column, clipped
from skreject._online.engine.guard.encoder import Encoder, encode, learn_categories
from skreject._online.engine.pipeline import Stage, Steps
from skreject._online.engine.sizes import Sizes
from skreject._online.table import IS_NUMBER


class GuardState(Record):
    """The stream's time."""

    clock: int  # the rows decided
    latest: int  # the clock of the newest row whose label was an inlier
    epoch: int  # the restarts
    n_labels: int
    n_outlying_labels: int  # in a row, up to the latest
    warm_until: int  # the number of labels at which the warm-up after a restart ends


class Guard(Stage):
    """The range of each feature and then of each output."""

    state: GuardState
    encoder: Encoder
    columns: Annotated[Any, array_of(Column)]
    first: Matrix  # each column's first values, which are taken as they come
    gain: restart.GainChart
    guess_loss: Vector
    work_is_number: Integers  # a calendar or a category's code has no outliers

    on_row: ClassVar[Steps] = (encode, ranges.inspect_features, ranges.open_row)
    on_label: ClassVar[Steps] = (
        ranges.mark_outliers,
        restart.add_gain,
        restart.detect_change,
        ranges.learn_ranges,
        learn_categories,
    )

    def __init__(self, kinds: list[int], widths: list[int], n_outputs: int, sizes: Sizes) -> None:
        n = sum(widths) + n_outputs
        self.state, self.encoder = GuardState.zero(), Encoder(kinds, widths, sizes["categories"])
        self.columns, self.first = Column.zeros(n), np.zeros((n, sizes["first_values"]))
        self.gain, self.guess_loss = restart.GainChart.zero(), np.zeros(n_outputs)
        self.work_is_number = np.ones(n, np.int64)
        self.set_kinds(kinds)

    def set_kinds(self, kinds: list[int]) -> None:
        """Take note of each column's kind, which an empty one gets late."""
        encoder, starts = self.encoder, self.encoder.work_starts
        encoder.work_kinds[:] = kinds
        self.work_is_number[: starts[-1]] = 0
        self.work_is_number[starts[:-1]] = encoder.work_kinds == IS_NUMBER

    def index_ranges(self) -> dict[str, tuple[Any, float, float]]:
        return {
            "count": (self.columns["count"], 0, 2**53),
            "latest": (self.state.latest, 0, self.state.clock),
        }


def has_outlier(guard: Guard, raw: Matrix) -> bool:
    """Whether this one row has a number that is an outlier, changing nothing."""
    for c in range(raw.shape[1]):
        j, value = guard.encoder.work_starts[c], raw[0, c]
        column = guard.columns[j]
        has_range = column.count >= guard.first.shape[1] and column.high > column.low
        if guard.work_is_number[j] and has_range and abs(clipped(column, value) - value) > 0:
            return True
    return False
