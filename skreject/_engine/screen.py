"""The first stage: which rows are strange, and a tame copy of every value.

Each column has a range that follows the learned rows. One row can stretch it by only so much, so a
wild reading does little harm, while a real change of any size is absorbed within a few dozen rows.
"""

from typing import Any

import numpy as np

from skreject._data import Floats
from skreject._engine.jit import Arrays, Compiled, Events, entry, kernel, record
from skreject._engine.ledger import BLIND, COLD, SOUND, Rows

# A value is strange, and is clipped, this many widths beyond its column's range.
MARGIN = 1.0
# A column's first values are taken as they come. Its range is then set without a wild one, which is
# one this many widths beyond the rest.
SETTLED = 10
WILD = 20.0
# Without labels the range still creeps toward the rows, by this share of its width per row.
# Otherwise a clock or a calendar among the features would end in refusing every row.
CREEP = 0.01
# The share by which both ends close in on each learned value, so that old extremes fade.
FADE = 1e-4
MEAN_HORIZON = 1000

# `jump` is how far a constant column has once departed from its value.
COLUMN = record("count", "low high mean jump")


class Screen(Compiled):
    """The range and the mean of each feature and each output."""

    def __init__(self, n_features: int, n_outputs: int) -> None:
        self.columns = np.zeros(n_features + n_outputs, COLUMN)
        self.first = np.zeros((n_features + n_outputs, SETTLED))

    def run(self, rows: Arrays, events: Events, live: bool) -> None:
        """Go through the events. Unless `live`, they are all decisions and nothing changes."""
        _run(rows, self.columns, self.first, events, live)


@kernel
def sane_range(values: Floats) -> tuple[float, float]:
    """The lowest and highest of three or more values, leaving out a wild one at either end."""
    low = next_low = np.inf
    high = next_high = -np.inf
    for value in values:
        low, next_low = min(low, value), min(next_low, max(low, value))
        high, next_high = max(high, value), max(next_high, min(high, value))
    reach = WILD * (next_high - next_low)
    return (
        next_low if next_low - low > reach else low,
        next_high if high - next_high > reach else high,
    )


@kernel
def _clip(column: Any, value: float) -> float:
    reach = MARGIN * (column.high - column.low)
    if column.count < SETTLED:
        return value
    return min(max(value, column.low - reach), column.high + reach)


@kernel
def _stretch(column: Any, value: float, step: float) -> None:
    """Move the range toward a value outside it."""
    if column.high == column.low:
        # With no width to go by, it takes two departures, and the smaller one counts.
        step, column.jump = column.jump, abs(value - column.low)
    column.low = min(column.low, max(value, column.low - step))
    column.high = max(column.high, min(value, column.high + step))


@kernel
def _absorb(column: Any, first: Floats, value: float) -> float:
    value = _clip(column, value)
    column.count += 1
    column.mean += (value - column.mean) / min(column.count, MEAN_HORIZON)
    if column.count > SETTLED:
        column.low = min(value, column.low + FADE * (value - column.low))
        column.high = max(value, column.high + FADE * (value - column.high))
        return value
    first[column.count - 1] = value
    if column.count == SETTLED:
        column.low, column.high = sane_range(first)
        column.mean = column.low
        for early in first:
            column.mean += (min(max(early, column.low), column.high) - column.low) / SETTLED
    return value


@kernel
def _inspect(rows: Rows, slot: int, columns: Any, live: bool) -> None:
    row, d = rows.info[slot], rows.x.shape[1]
    present, strangeness = False, 0.0
    for j in range(d):
        column, value = columns[j], rows.x[slot, j]
        if np.isnan(value):
            value = column.mean
        else:
            present = True
        width = column.high - column.low
        tame = rows.tame_x[slot, j] = _clip(column, value)
        rows.place[slot, j] = min(max((tame - column.low) / width, 0.0), 1.0) if width > 0 else 0.5
        outside = max(column.low - value, value - column.high)
        if outside > 0 and column.count >= SETTLED:
            # A constant column needs room for rounding, and then any change in it is strange.
            room = max(width, 1e-13 * abs(column.high), 1e-300)
            strangeness = max(strangeness, min(outside / room, 1e300) - MARGIN)
            if live and not np.isnan(rows.x[slot, j]):
                _stretch(column, value, CREEP * width)
    row.strangeness = strangeness
    row.fault = COLD if columns[d].count == 0 else SOUND if present else BLIND
    for j in range(rows.y.shape[1]):
        rows.prediction[slot, j] = columns[d + j].mean
        rows.std[slot, j] = columns[d + j].high - columns[d + j].low
    row.settled = rows.std[slot].sum() > 0
    for j in range(rows.signals.shape[1]):
        rows.signals[slot, j] = np.nan


@kernel
def _learn(rows: Rows, slot: int, columns: Any, first: Floats) -> None:
    d = rows.x.shape[1]
    for j in range(d):
        column, value = columns[j], rows.x[slot, j]
        rows.late_x[slot, j] = column.mean if np.isnan(value) else _absorb(column, first[j], value)
    for j in range(rows.y.shape[1]):
        column, value = columns[d + j], rows.y[slot, j]
        if column.count >= SETTLED and column.low == column.high != value:
            _stretch(column, value, 0.0)
        rows.tame_y[slot, j] = _absorb(column, first[d + j], value)


@entry
def _run(table: Arrays, columns: Any, first: Floats, events: Events, live: bool) -> None:
    rows = Rows(*table)
    for event in events:
        if event >= 0:
            _inspect(rows, event, columns, live)
        else:
            _learn(rows, ~event, columns, first)
