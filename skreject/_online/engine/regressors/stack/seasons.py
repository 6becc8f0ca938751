"""Finds the cycle in the labels, and looks up what they were one or more cycles before.

The cycle is the first deep dip in the mean absolute difference between labels a lag apart, as in
"YIN, a fundamental frequency estimator for speech and music" (doi:10.1121/1.1458024). Seven such
cycles make a second one, which is the week if the first is the day.
"""

from typing import TYPE_CHECKING, Any

import numpy as np

from skreject._online.engine.compiled.compiler import Matrix, Vector, kernel
from skreject._online.engine.compiled.structs import Record, Struct
from skreject._online.engine.regressors.stack.experts import N_LAGS
from skreject._online.engine.rows import PendingRows

if TYPE_CHECKING:
    from skreject._online.engine.regressors.stack.regressor import StackedRegressor

# The cycle is chosen anew after this many labels, from about as many as are kept.
REVIEW = 64
# For each of the two cycles, the last one and the mean of up to seven each give two inputs.
N_SEASONAL = 8
WEEK = 7


class SeasonState(Record):
    """The cycle in the first output, which is 0 while there is none."""

    cycle: int
    n_labels: int
    clock: int  # of the newest row


class Seasons(Struct):
    """The labels by the rows' clock, and their differences by lag."""

    state: SeasonState
    labels: Matrix  # for each output a ring, newest first, with NaN where there is no label
    totals: Vector
    counts: Vector
    work_depth: Vector

    def __init__(self, n_outputs: int, n_labels: int, longest_cycle: int) -> None:
        self.state, self.labels = SeasonState.zero(), np.full((n_outputs, n_labels), np.nan)
        self.totals, self.counts, self.work_depth = np.zeros((3, longest_cycle + 1))

    def index_ranges(self) -> dict[str, tuple[Any, float, float]]:
        return {"cycle": (self.state.cycle, 0, len(self.totals) - 1)}


def add_inputs(model: "StackedRegressor", rows: PendingRows, slot: int) -> None:
    """Compare the row, and the row with the latest label, with the same pair in past cycles.

    The inputs are the step between that pair, and how far its first was from the latest label.
    """
    seasons, row, sample = model.seasons, rows.info[slot], rows.sample[slot]
    labels, state = seasons.labels, seasons.state
    m, size = labels.shape
    for which in range(2):
        cycle = state.cycle * (WEEK if which else 1)
        # The cycles back to which both labels of the pair have come, and are still kept.
        first = end = 0
        if cycle:
            first = (row.age + cycle - 1) // cycle
            end = min(first + WEEK, (size - row.age - 1) // cycle + 1)
        for j in range(m):
            step = level = count = last_step = last_level = 0.0
            for k in range(first, end):
                at = (k * cycle - row.clock) % size
                # A negative place wraps around, as the ring does.
                then, before = labels[j, at], labels[j, at + row.age - size]
                if not np.isnan(then + before):
                    step += then - before
                    level += before - model.outputs[j].label
                    count += 1
                    if count == 1:
                        last_step, last_level = step, level
            at, count = rows.x.shape[1] + (N_LAGS + 4 * which) * m + j, max(count, 1.0)
            sample[at], sample[at + m] = last_step, last_level
            sample[at + 2 * m], sample[at + 3 * m] = step / count, level / count
    if rows.work.live:
        state.clock = row.clock
        for j in range(m):
            labels[j, -row.clock % size] = np.nan


def learn(model: "StackedRegressor", rows: PendingRows, slot: int) -> None:
    """Write down a label, unless its row is too old for the ring."""
    seasons, row = model.seasons, rows.info[slot]
    labels, state = seasons.labels, seasons.state
    m, size = labels.shape
    if row.label_outlier or not m or state.clock - row.clock >= size // 2:
        return
    at, totals, counts = -row.clock % size, seasons.totals, seasons.counts
    state.n_labels += 1
    for j in range(m):
        labels[j, at] = rows.clipped_y[slot, j]
    # Once there are many labels, a third of them says as much.
    if state.n_labels < len(totals) - 1 or state.n_labels % 3 == 0:
        _compare(labels[0, at], labels[0, at:], totals, counts)
        _compare(labels[0, at], labels[0], totals[size - at :], counts[size - at :])
    if state.n_labels % REVIEW == 0:
        _choose_cycle(seasons)


@kernel
def _compare(label: float, earlier: Vector, totals: Vector, counts: Vector) -> None:
    for i in range(min(len(earlier), len(totals))):
        difference = abs(label - earlier[i])
        totals[i] += difference if difference >= 0 else 0.0
        counts[i] += 1.0 if difference >= 0 else 0.0


@kernel
def _choose_cycle(seasons: Seasons) -> None:
    totals, counts, depth = seasons.totals, seasons.counts, seasons.work_depth
    longest, keep = len(totals) - 1, 1 - REVIEW / max(seasons.labels.shape[1], REVIEW)
    n, summed, deepest = 0, 0.0, 0.0
    for lag in range(1, longest + 1):
        total, count, dip = totals[lag], counts[lag], 0.0
        if count > 0:
            n += 1
            summed += total / count
            # How far this lag is under the mean of the shorter ones, less what chance could give.
            dip = 1 - total / count * n / summed - 3 / np.sqrt(count)
            dip = dip if dip > 0 else 0.0
        depth[lag], deepest = dip, max(deepest, dip)
        totals[lag], counts[lag] = keep * total, keep * count
    if deepest < 0.02:
        return
    first = 1
    while depth[first] < deepest / 2:
        first += 1
    # The dip is wide, and its multiples tell 24 from 23. The present cycle wins a near tie.
    last = min(first + first // 2, longest)
    best, n_multiples, present = 0.0, min(WEEK, longest // last), seasons.state.cycle
    for lag in range(first, last + 1):
        total = 0.0
        for k in range(1, n_multiples + 1):
            total += depth[k * lag] * (1.02 if lag == present else 1.0)
        if total > best:
            best, seasons.state.cycle = total, lag
