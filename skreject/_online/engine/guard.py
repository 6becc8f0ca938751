"""The first stage: which values are out of range, and what to do when they stay there.

Each column has a range that follows the labelled rows. A value over one width outside it is wild.
A short run of wild values is a fault: its rows are refused and not learned. A long run is a new
regime: the column takes the run's range, and the later stages restart from there.
"""

from typing import Annotated, Any

import numpy as np

from skreject._contract import NO_COLUMN, NOISE, OUTSIDE, UNFAMILIAR, WARM_UP
from skreject._online.engine.compiler import Matrix, Vector, entry, kernel, record, records
from skreject._online.engine.features import FeatureMap, encode, learn_categories
from skreject._online.engine.pending import (
    ABSURD,
    ABSURD_WIDTHS,
    BLIND,
    COLD,
    HIGHEST,
    LOWEST,
    N_SIGNALS,
    SOUND,
    TAME,
    WILD,
    PendingRows,
)
from skreject._online.engine.structs import Struct
from skreject._online.engine.vectors import clip, count_missing, fill
from skreject._online.table import IS_NUMBER

# A column's first values are taken as they come, and then give it a range.
FIRST = 10
# It takes this many to know its bulk and its natural bounds.
ESTABLISHED = 100
# Everything is refused until this many predictions have met their labels.
WARM_UP_LABELS = 15
# A run of this many wild values is a new regime. A tame value among them takes off a quarter of
# one, and a repeated value counts as a quarter, since it is most likely a stuck sensor.
PATIENCE = 32.0
# Old extremes fade at this rate per label, and the mean and the restarts over this many labels.
FADE = 1e-4
HORIZON = 2000
# Without labels the range and the bulk still creep toward the rows, by this share per row.
# Otherwise a clock or a calendar among the features would end in refusing every row.
CREEP = 0.01
# The bulk of a column leaves out this share at each end. Its ends move by as much of its width.
TAIL = 0.02

COLUMN = record(
    "count",
    "low high mean bulk_low bulk_high "
    # How far a constant column has once departed from its value.
    "jump "
    # The present run of wild values, and the latest of them.
    "run run_low run_high last_wild in_run "
    # The range before the latest restart, and a fading count of restarts.
    "former_low former_high restarts "
    # A label's extremes, and how often each has come.
    "least most n_least n_most",
)


class RangeGuard(Struct):
    """The range of each feature and each output."""

    features: FeatureMap
    columns: Annotated[Any, records(COLUMN)]
    first: Matrix
    clock: int
    latest: int  # the clock of the newest row that has had a tame label
    epoch: int
    n_labels: int
    n_wild: int  # the labels in a row that were wild
    warm_until: int

    def __init__(self, kinds: list[int], widths: list[int], n_outputs: int) -> None:
        self.features = FeatureMap(kinds, widths)
        self.columns = np.zeros(sum(widths) + n_outputs, COLUMN)
        self.first = np.zeros((len(self.columns), FIRST))

    def is_outside(self, raw: Matrix) -> bool:
        """Whether this one row has a wild number, changing nothing."""
        return _is_outside(self.address, raw)

    def index_ranges(self) -> dict[str, tuple[float, float]]:
        return {"columns.count": (0, 2**53), "latest": (0, self.clock)}


@kernel
def _settle(column: Any, first: Vector) -> bool:
    """Take the range of the first values, without an absurd one at either end. Say if one was."""
    low = next_low = np.inf
    high = next_high = -np.inf
    for i in range(FIRST):
        low, next_low = min(low, first[i]), clip(first[i], low, next_low)
        high, next_high = max(high, first[i]), clip(first[i], next_high, high)
    reach = ABSURD_WIDTHS * (next_high - next_low)
    _set_range(
        column,
        next_low if next_low - low > reach else low,
        next_high if high - next_high > reach else high,
    )
    column.mean = column.low
    for i in range(FIRST):
        column.mean += (clip(first[i], column.low, column.high) - column.low) / FIRST
    return column.low > low or column.high < high


@kernel
def _set_range(column: Any, low: float, high: float) -> None:
    column.low = column.bulk_low = column.least = low
    column.high = column.bulk_high = column.most = high
    column.n_least = column.n_most = 0.0


@kernel
def _stretch(column: Any, value: float, step: float) -> None:
    """Move the range toward a value outside it."""
    if column.high == column.low:
        # With no width to go by, it takes two departures, and the smaller one counts.
        step, column.jump = column.jump, abs(value - column.low)
    column.low = clip(value, column.low - step, column.low)
    column.high = clip(value, column.high, column.high + step)


@kernel
def _tamed(column: Any, value: float) -> float:
    width = column.high - column.low
    return value if column.count < FIRST else clip(value, column.low - width, column.high + width)


@kernel
def _absorb(column: Any, value: float) -> None:
    column.count += 1
    column.mean += (value - column.mean) / min(column.count, HORIZON)
    column.low = min(value, column.low + FADE * (value - column.low))
    column.high = max(value, column.high + FADE * (value - column.high))
    step = TAIL * _bulk_width(column)
    column.bulk_low -= step * ((value < column.bulk_low) - TAIL)
    column.bulk_high += step * ((value > column.bulk_high) - TAIL)


@kernel
def _bulk_width(column: Any) -> float:
    # The bulk of a sparse column is a single value.
    return max(column.bulk_high - column.bulk_low, TAIL * (column.high - column.low))


@kernel
def _watch(column: Any, value: float) -> int:
    """Say how wild a labelled row's value is, and keep track of the run that it belongs to."""
    width, former = column.high - column.low, column.former_high - column.former_low
    outside = max(column.low - value, value - column.high)
    column.restarts *= 1 - 1 / HORIZON
    # After a run of huge readings, the range is so wide that sound ones would pass for its part.
    back = (
        column.restarts > 0.5
        and width > ABSURD_WIDTHS**2 * former > 0
        and column.former_low - former <= value <= column.former_high + former
    )
    if column.count < FIRST or width == 0 or not (outside > width or back):
        column.run, column.in_run = max(column.run - 0.25, 0.0), 0.0
        return TAME
    if column.run == 0:
        column.run_low = column.run_high = value
    column.run_low, column.run_high = min(column.run_low, value), max(column.run_high, value)
    absurd, repeated = outside > ABSURD_WIDTHS * width, value == column.last_wild
    # Each run may double the range, so peaks that recur are learned. A code like -9999 is not.
    if not (column.in_run or (absurd and repeated)):
        _stretch(column, value, width)
    column.run += 0.25 if repeated else 1.0
    column.last_wild, column.in_run = value, 1.0
    return ABSURD if absurd else WILD


@kernel
def _adopt_run(column: Any) -> bool:
    """Take the run's values for normal. Say whether that is a restart."""
    low, high, width = column.run_low, column.run_high, column.high - column.low
    column.run = column.in_run = 0.0
    if column.restarts > 1.2:
        # A column that keeps changing between levels has them all in its range.
        _set_range(column, min(low, column.low), max(high, column.high))
        return False
    if column.restarts > 0.5:
        width = min(width, column.former_high - column.former_low)
    column.former_low, column.former_high = column.low, column.high
    column.mean, column.count = (low + high) / 2, FIRST
    _set_range(column, min(low, column.mean - width / 2), max(high, column.mean + width / 2))
    column.restarts += 1
    return True


@kernel
def _inspect(guard: RangeGuard, rows: PendingRows, slot: int) -> None:
    row, columns, features = rows.info[slot], guard.columns, guard.features
    x, tame, place = rows.x[slot], rows.tame_x[slot], rows.place[slot]
    d, farthest = len(x), 1.0
    row.far = encode(features, rows.raw[slot], columns[d].mean, x)
    row.strangeness, row.reason, row.column = 0.0, NOISE, NO_COLUMN
    for c in range(len(features.work_kinds)):
        for j in range(features.work_starts[c], features.work_starts[c + 1]):
            column = columns[j]
            value = tame[j] = column.mean if np.isnan(x[j]) else x[j]
            width, bulk = column.high - column.low, _bulk_width(column)
            place[j] = clip((value - column.bulk_low) / bulk, 0.0, 1.0) if width > 0 else 0.5
            if features.work_kinds[c] != IS_NUMBER or column.count < FIRST or np.isnan(x[j]):
                continue
            tame[j] = _tamed(column, value)
            beyond = max(column.bulk_low - value, value - column.bulk_high)
            if beyond > farthest * bulk > 0 and column.count >= ESTABLISHED:
                row.far, farthest = j, beyond / bulk
            if rows.work_live and beyond > bulk / 2:
                column.bulk_low -= CREEP * bulk * (value < column.bulk_low)
                column.bulk_high += CREEP * bulk * (value > column.bulk_high)
            outside = max(column.low - value, value - column.high)
            if outside > 0:
                # A constant column needs room for rounding, and then any change in it is strange.
                widths = min(outside / max(width, 1e-13 * abs(column.high) + 1e-300), 1e300)
                if widths - 1 > row.strangeness:
                    row.strangeness, row.reason, row.column = widths - 1, OUTSIDE, j
                if rows.work_live and (widths <= ABSURD_WIDTHS or width == 0):
                    _stretch(column, value, CREEP * width)
    if row.strangeness == 0 and (guard.n_wild > 1 or guard.n_labels < guard.warm_until):
        row.strangeness, row.reason = 1.0, UNFAMILIAR if guard.n_wild > 1 else WARM_UP

    row.fault = COLD if columns[d].count == 0 else SOUND if count_missing(x) < d else BLIND
    row.clock, row.age, row.epoch = guard.clock, guard.clock - guard.latest, guard.epoch
    guard.clock += rows.work_live
    row.usable, row.nearest, row.reach = 0, np.nan, np.nan
    answer = rows.answer[slot]
    for j in range(answer.shape[1]):
        column = columns[d + j]
        rows.prediction[slot, j] = column.mean
        rows.width[slot, j] = width = (column.high - column.low) * (column.count >= FIRST)
        row.usable |= width > 0
        # A natural bound is an extreme that keeps coming, or zero if no label has crossed it.
        known = column.count >= ESTABLISHED
        low = column.least if column.n_least > 2 else 0.0 if column.least >= 0 else -np.inf
        high = column.most if column.n_most > 2 else 0.0 if column.most <= 0 else np.inf
        answer[LOWEST, j], answer[HIGHEST, j] = low if known else -np.inf, high if known else np.inf
    for i in range(N_SIGNALS):
        fill(rows.signals[slot, i], np.nan)


@kernel
def _learn(guard: RangeGuard, rows: PendingRows, slot: int) -> None:
    row, columns, features = rows.info[slot], guard.columns, guard.features
    x, y, d = rows.x[slot], rows.y[slot], rows.x.shape[1]
    row.wild_features = row.wild_label = row.restart = 0
    guard.n_labels += 1
    lasting = False
    for c in range(len(features.work_kinds)):
        j = features.work_starts[c]
        if features.work_kinds[c] == IS_NUMBER and not np.isnan(x[j]):
            row.wild_features = max(row.wild_features, _watch(columns[j], x[j]))
            lasting |= columns[j].run >= PATIENCE
    for j in range(len(y)):
        column = columns[d + j]
        if column.count >= FIRST and column.low == column.high != y[j]:
            _stretch(column, y[j], 0.0)
        row.wild_label = max(row.wild_label, _watch(column, y[j]))
        lasting |= column.run >= PATIENCE
    if lasting:
        for j in range(len(columns)):
            if columns[j].run > 0:
                row.restart |= _adopt_run(columns[j])
        row.wild_features = row.wild_label = TAME
        if row.restart:
            guard.warm_until = guard.n_labels + WARM_UP_LABELS

    c = 0
    for j in range(len(columns)):
        column, value = columns[j], x[j] if j < d else y[j - d]
        c += j < d and j == features.work_starts[c + 1]
        if np.isnan(value):
            value = column.mean
        elif column.count < FIRST:
            guard.first[j, column.count] = value
            _absorb(column, value)
            if column.count == FIRST and _settle(column, guard.first[j]):
                # The later stages have learned the absurd value, and little else so far.
                row.restart |= guard.n_labels <= 2 * FIRST
                value = _tamed(column, value)
        else:
            if j >= d or features.work_kinds[c] == IS_NUMBER:
                value = _tamed(column, value)
            if not column.in_run:
                _absorb(column, value)
        if j < d:
            rows.late_x[slot, j] = value
        else:
            rows.tame_y[slot, j - d] = value
            if not column.in_run:
                column.n_least = (column.n_least + (value == column.least)) * (
                    value >= column.least
                )
                column.n_most = (column.n_most + (value == column.most)) * (value <= column.most)
                column.least, column.most = min(column.least, value), max(column.most, value)

    guard.epoch += row.restart
    row.usable &= row.epoch == guard.epoch
    guard.n_wild = guard.n_wild + 1 if row.wild_label else 0
    if not row.wild_label:
        guard.latest = max(guard.latest, min(row.clock, guard.clock))
        label, mean = rows.tame_y[slot, 0], columns[d].mean
        learn_categories(features, rows.raw[slot], label, mean, guard.n_labels, row.restart)


@entry
def _is_outside(guard: RangeGuard, raw: Matrix) -> bool:
    outside = False
    for c in range(raw.shape[1]):
        column = guard.columns[guard.features.work_starts[c]]
        if guard.features.work_kinds[c] == IS_NUMBER and column.high > column.low:
            outside |= not np.isnan(raw[0, c]) and _tamed(column, raw[0, c]) != raw[0, c]
    return outside


@entry
def run_guard(guard: RangeGuard, rows: PendingRows) -> None:
    """Go through the table's events."""
    for i in range(rows.work_count):
        event = rows.work_events[i]
        if event >= 0:
            _inspect(guard, rows, event)
        else:
            _learn(guard, rows, ~event)
