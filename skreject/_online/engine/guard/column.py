"""The range of one feature or output, which follows the labelled rows."""

import numpy as np

from skreject._online.engine.compiled.compiler import Vector, kernel
from skreject._online.engine.compiled.structs import Record
from skreject._online.engine.compiled.vectors import clip
from skreject._online.engine.rows import EXTREME_WIDTHS

# Old extremes fade at this rate per label, and the mean over this many labels.
FADE = 1e-4
HORIZON = 2000
# The bulk of a column leaves out this share at each end. Its ends move by as much of its width.
TAIL = 0.02


class Column(Record):
    """What the labelled rows have shown of one column."""

    count: int
    average: float
    low: float
    high: float
    bulk_low: float
    bulk_high: float
    jump: float  # how far a constant column has once departed from its value

    # A label's extremes, and how often each has come.
    least: float
    most: float
    n_least: float
    n_most: float

    # Outliers, for `restart.py`.
    in_run: int  # whether the latest value was one
    last_outlier: float
    evidence: float  # of a change, from the latest value
    chart: float  # the cumulative sum of that evidence
    run_low: float  # the range of the outliers behind that sum
    run_high: float
    former_low: float  # the range before the latest restart
    former_high: float
    restarts: float  # a fading count


@kernel
def set_range(column: Column, low: float, high: float) -> None:
    """Start over with this range."""
    column.low = column.bulk_low = column.least = low
    column.high = column.bulk_high = column.most = high
    column.n_least = column.n_most = 0.0


@kernel
def set_first_range(column: Column, first: Vector) -> bool:
    """Take the range of the first values, without an extreme one at either end. Say if one was."""
    low = next_low = np.inf
    high = next_high = -np.inf
    for i in range(len(first)):
        value = first[i]
        low, next_low = min(low, value), clip(value, low, next_low)
        high, next_high = max(high, value), clip(value, next_high, high)
    reach = EXTREME_WIDTHS * (next_high - next_low)
    kept_low = next_low if next_low - low > reach else low
    kept_high = next_high if high - next_high > reach else high
    set_range(column, kept_low, kept_high)
    column.average = kept_low
    for i in range(len(first)):
        column.average += (clip(first[i], kept_low, kept_high) - kept_low) / len(first)
    return kept_low > low or kept_high < high


@kernel
def stretch(column: Column, value: float, step: float) -> None:
    """Move the range by at most `step` toward a value outside it."""
    if column.high == column.low:
        # With no width to go by, it takes two departures, and the smaller one counts.
        step, column.jump = column.jump, abs(value - column.low)
    column.low = clip(value, column.low - step, column.low)
    column.high = clip(value, column.high, column.high + step)


@kernel
def clipped(column: Column, value: float) -> float:
    """`value`, brought within one width of the range."""
    width = column.high - column.low
    return clip(value, column.low - width, column.high + width)


@kernel
def bulk_width(column: Column) -> float:
    """The width of the bulk. That of a sparse column would be 0, so it has a floor."""
    return max(column.bulk_high - column.bulk_low, TAIL * (column.high - column.low))


@kernel
def absorb(column: Column, value: float) -> None:
    """Take a value into the mean, the range and the bulk."""
    column.count += 1
    column.average += (value - column.average) / min(column.count, HORIZON)
    column.low = min(value, column.low + FADE * (value - column.low))
    column.high = max(value, column.high + FADE * (value - column.high))
    # A stochastic gradient step on the pinball loss moves each end toward its quantile.
    step = TAIL * bulk_width(column)
    column.bulk_low -= step * ((value < column.bulk_low) - TAIL)
    column.bulk_high += step * ((value > column.bulk_high) - TAIL)
