"""Marks and clips the values that lie outside their column's range.

A value over one width outside the range is an outlier. Its row is refused and not learned, until
`restart.py` finds that the outliers last.
"""

from typing import TYPE_CHECKING

import numpy as np

from skreject._contract import NO_COLUMN, NOISE, OUTSIDE, UNFAMILIAR, WARM_UP
from skreject._online.engine.compiled.vectors import clip, count_missing
from skreject._online.engine.guard.column import (
    HORIZON,
    absorb,
    bulk_width,
    clipped,
    set_first_range,
    stretch,
)
from skreject._online.engine.guard.restart import ALLOWANCE, REPEATED, declare_restart
from skreject._online.engine.rows import (
    ALL_MISSING,
    EXTREME,
    EXTREME_WIDTHS,
    INLIER,
    NO_LABELS_YET,
    OUTLIER,
    VALID,
    PendingRows,
)

if TYPE_CHECKING:
    from skreject._online.engine.guard.stage import Guard

# It takes this many values to know a column's bulk and its natural bounds.
ESTABLISHED = 100
# Without labels the range and the bulk still creep toward the rows, by this share per row.
# Otherwise a clock or a calendar among the features would end in refusing every row.
CREEP = 0.01


def inspect_features(guard: "Guard", rows: PendingRows, slot: int) -> None:
    """Fill in and clip a new row's features, and find the one that lies farthest out."""
    row, x, live = rows.info[slot], rows.x[slot], rows.work.live
    clipped_x, position, farthest = rows.clipped_x[slot], rows.position[slot], 1.0
    columns, is_number, n_first = guard.columns, guard.work_is_number, guard.first.shape[1]
    row.novelty, row.reason, row.column = 0.0, NOISE, NO_COLUMN
    for j in range(len(x)):
        column, missing = columns[j], np.isnan(x[j])
        value = clipped_x[j] = column.average if missing else x[j]
        width, bulk = column.high - column.low, bulk_width(column)
        position[j] = clip((value - column.bulk_low) / bulk, 0.0, 1.0) if width > 0 else 0.5
        if missing or not is_number[j] or column.count < n_first:
            continue
        clipped_x[j] = clipped(column, value)
        beyond_bulk = max(column.bulk_low - value, value - column.bulk_high)
        if beyond_bulk > farthest * bulk > 0 and column.count >= ESTABLISHED:
            row.rare_feature, farthest = j, beyond_bulk / bulk
        if live and beyond_bulk > bulk / 2:
            column.bulk_low -= CREEP * bulk * (value < column.bulk_low)
            column.bulk_high += CREEP * bulk * (value > column.bulk_high)
        outside = max(column.low - value, value - column.high)
        if outside > 0:
            # A constant column needs room for rounding, and then any change in it is novel.
            widths = min(outside / max(width, 1e-13 * abs(column.high) + 1e-300), 1e300)
            if widths - 1 > row.novelty:
                row.novelty, row.reason, row.column = widths - 1, OUTSIDE, j
            if live and (widths <= EXTREME_WIDTHS or width == 0):
                stretch(column, value, CREEP * width)


def open_row(guard: "Guard", rows: PendingRows, slot: int) -> None:
    """Give a new row its time, and the answer that stands unless a later stage has a better one."""
    state, row, d = guard.state, rows.info[slot], rows.x.shape[1]
    if row.novelty == 0 and state.n_outlying_labels > 1:
        row.novelty, row.reason = 1.0, UNFAMILIAR
    elif row.novelty == 0 and state.n_labels < state.warm_until:
        row.novelty, row.reason = 1.0, WARM_UP
    row.fault = VALID if count_missing(rows.x[slot]) < d else ALL_MISSING
    if guard.columns[d].count == 0:
        row.fault = NO_LABELS_YET
    row.clock, row.age, row.epoch = state.clock, state.clock - state.latest, state.epoch
    state.clock += rows.work.live
    row.has_range, row.n_neighbors, row.distance = 0, 0, np.nan

    for j in range(rows.y.shape[1]):
        column, hints, answer = guard.columns[d + j], rows.hints[slot, j], rows.answer[slot, j]
        rows.prediction[slot, j] = column.average
        width = (column.high - column.low) * (column.count >= guard.first.shape[1])
        rows.outputs[slot, j].label_width = width
        row.has_range |= width > 0
        hints.past_loss = hints.disagreement = hints.correction = hints.stale_loss = np.nan
        hints.spread = hints.guess = hints.recent_guess = np.nan
        # A natural bound is an extreme that keeps coming, or zero if no label has crossed it.
        low = column.least if column.n_least > 2 else 0.0 if column.least >= 0 else -np.inf
        high = column.most if column.n_most > 2 else 0.0 if column.most <= 0 else np.inf
        known = column.count >= ESTABLISHED
        answer.lowest, answer.highest = low if known else -np.inf, high if known else np.inf


def mark_outliers(guard: "Guard", rows: PendingRows, slot: int) -> None:
    """Find the outliers in a labelled row, and weigh each value as evidence of a change."""
    row, x, y = rows.info[slot], rows.x[slot], rows.y[slot]
    d, columns, is_number = len(x), guard.columns, guard.work_is_number
    row.feature_outlier = row.label_outlier = INLIER
    guard.state.n_labels += 1
    for j in range(len(columns)):
        column, value = columns[j], x[j] if j < d else y[j - d]
        column.evidence = 0.0
        if np.isnan(value) or not is_number[j] or column.count < guard.first.shape[1]:
            continue
        if j >= d and column.low == column.high != value:
            stretch(column, value, 0.0)
        width, former = column.high - column.low, column.former_high - column.former_low
        outside = max(column.low - value, value - column.high)
        column.restarts *= 1 - 1 / HORIZON
        # After a run of huge readings the range is so wide that normal ones would lie within it.
        back_to_former = (
            column.restarts > 0.5
            and width > EXTREME_WIDTHS**2 * former > 0
            and column.former_low - former <= value <= column.former_high + former
        )
        if width == 0 or not (outside > width or back_to_former):
            column.evidence, column.in_run = -ALLOWANCE, 0
            continue

        extreme, repeated = outside > EXTREME_WIDTHS * width, value == column.last_outlier
        # Each run may double the range, so peaks that recur are learned. A code like -9999 is not.
        if not (column.in_run or (extreme and repeated)):
            stretch(column, value, width)
        if column.chart == 0:
            column.run_low = column.run_high = value
        column.run_low, column.run_high = min(column.run_low, value), max(column.run_high, value)
        column.evidence, column.last_outlier, column.in_run = (
            REPEATED if repeated else 1.0,
            value,
            1,
        )
        kind = EXTREME if extreme else OUTLIER
        if j < d:
            row.feature_outlier = max(row.feature_outlier, kind)
        else:
            row.label_outlier = max(row.label_outlier, kind)


def learn_ranges(guard: "Guard", rows: PendingRows, slot: int) -> None:
    """Take a labelled row's inliers into the ranges, and clip the row for the later stages."""
    state, row, x, y = guard.state, rows.info[slot], rows.x[slot], rows.y[slot]
    d, columns, is_number = len(x), guard.columns, guard.work_is_number
    n_first = guard.first.shape[1]
    for j in range(len(columns)):
        column, value = columns[j], x[j] if j < d else y[j - d]
        if np.isnan(value):
            value = column.average
        else:
            if column.count < n_first:
                guard.first[j, column.count] = value
            elif is_number[j]:
                value = clipped(column, value)
            if not column.in_run:
                absorb(column, value)
                if column.count == n_first and set_first_range(column, guard.first[j]):
                    value = clipped(column, value)
                    # The later stages have learned the extreme value, and little else so far.
                    if state.n_labels <= 2 * n_first:
                        declare_restart(state, row, 0)
        if j < d:
            rows.learned_x[slot, j] = value
            continue
        rows.clipped_y[slot, j - d] = value
        if not column.in_run:
            column.n_least = (column.n_least + (value == column.least)) * (value >= column.least)
            column.n_most = (column.n_most + (value == column.most)) * (value <= column.most)
            column.least, column.most = min(column.least, value), max(column.most, value)

    row.outdated = row.epoch != state.epoch
    if row.label_outlier:
        state.n_outlying_labels += 1
    else:
        state.n_outlying_labels = 0
        state.latest = max(state.latest, min(row.clock, state.clock))
