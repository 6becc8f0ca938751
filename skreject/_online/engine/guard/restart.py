"""The one test for a lasting change, after which every stage forgets the past.

It is a CUSUM test with several charts. Each label adds its evidence e to each chart,

    S ← max(S + e, 0),

and the first chart to reach THRESHOLD restarts the stream. Evidence is counted in outliers.

- Each column has a chart. An outlier counts 1, and an inlier −ALLOWANCE. So a short run of outliers
  is a fault and leaves no trace, and a long one becomes the column's new range.
- A change within the ranges shows in the last chart. Its evidence is the gain of the regressor's
  guess from its latest rows over its guess from all rows, less the same ALLOWANCE.

The later stages detect nothing themselves: they read `restart`, `n_kept` and `outdated` on the row.
"""

from typing import TYPE_CHECKING

import numpy as np

from skreject._online.engine.compiled.compiler import kernel
from skreject._online.engine.compiled.structs import Record
from skreject._online.engine.guard.column import Column, set_range
from skreject._online.engine.rows import INLIER, VALID, PendingRows, Row
from skreject._online.limits import WARM_UP_LABELS

if TYPE_CHECKING:
    from skreject._online.engine.guard.stage import Guard, GuardState

THRESHOLD = 32.0
ALLOWANCE = 0.25
# An outlier that repeats the one before counts less, since it is most likely a stuck sensor.
REPEATED = 0.25
# The gain lies between −1 and 1, and a whole one counts as this many outliers.
GAIN_WEIGHT = 2.0
# The correlation of the guess's errors is that of about this many labels. Its mean loss and the
# mean gain move at these rates.
HORIZON = 2000
LOSS_RATE = 0.002
MEAN_GAIN_RATE = 0.001
# The evidence may have begun by chance a little before the change, so a restart spares only this
# share of the rows since then.
KEPT_SHARE = 0.75


class GainChart(Record):
    """The chart for changes within the ranges."""

    chart: float
    n_rising: int  # the labels since the chart was last at zero
    n_labels: int
    n_since_restart: int
    mean_gain: float
    last_sign: float  # of the guess's error
    correlation: float  # of that sign from one label to the next


def add_gain(guard: "Guard", rows: PendingRows, slot: int) -> None:
    """Take a label as evidence that the regressor's older rows have become misleading."""
    row, hints, y, chart = rows.info[slot], rows.hints[slot], rows.y[slot], guard.gain
    comparable = row.fault == VALID and row.has_range and row.epoch == guard.state.epoch
    if not comparable or row.feature_outlier or row.label_outlier or np.isnan(hints[0].guess):
        return
    chart.n_labels += 1
    chart.n_since_restart += 1
    rate, gain = 1 / min(chart.n_labels, HORIZON), 0.0
    for j in range(len(y)):
        old, new = (y[j] - hints[j].guess) ** 2, (y[j] - hints[j].recent_guess) ** 2
        guard.guess_loss[j] += max(LOSS_RATE, 1 / chart.n_since_restart) * (
            old - guard.guess_loss[j]
        )
        # The third term keeps two small losses from giving a large gain.
        gain += (old - new) / (old + new + guard.guess_loss[j] / 10 + 1e-300) / len(y)
    # Errors with a correlation of rho count as (1 − rho) / (1 + rho) as many independent ones.
    sign, rho = 1.0 if y[0] > hints[0].guess else -1.0, max(chart.correlation, 0.0)
    chart.correlation += rate * (sign * chart.last_sign - chart.correlation)
    # Where the labels always wander, the latest rows always gain, and that is no change.
    excess = gain - max(chart.mean_gain, 0.0) - ALLOWANCE
    chart.mean_gain += MEAN_GAIN_RATE * (gain - chart.mean_gain)
    evidence = GAIN_WEIGHT * excess * (1 - rho) / (1 + rho)
    chart.chart, chart.last_sign = max(chart.chart + evidence, 0.0), sign
    chart.n_rising = chart.n_rising + 1 if chart.chart > 0 else 0


def detect_change(guard: "Guard", rows: PendingRows, slot: int) -> None:
    """Add the columns' evidence to their charts, and restart if any chart is at the threshold."""
    row, columns, gain, highest = rows.info[slot], guard.columns, guard.gain, 0.0
    row.restart = 0
    for j in range(len(columns)):
        column = columns[j]
        column.chart = max(column.chart + column.evidence, 0.0)
        highest = max(highest, column.chart)
    restart, n_kept = gain.chart >= THRESHOLD, int(KEPT_SHARE * gain.n_rising)
    if highest >= THRESHOLD:
        row.feature_outlier = row.label_outlier = INLIER
        for j in range(len(columns)):
            if columns[j].chart > 0 and _adopt_outliers(columns[j], guard.first.shape[1]):
                # No stage has learned the outliers, so all of their rows are from before.
                restart, n_kept = True, 0
    if restart:
        gain.chart, gain.n_rising, gain.n_since_restart = 0.0, 0, 0
        declare_restart(guard.state, row, n_kept)


@kernel
def declare_restart(state: "GuardState", row: Row, n_kept: int) -> None:
    """Tell the later stages to forget all but the latest `n_kept` rows, and warm up again."""
    row.restart, row.n_kept = 1, n_kept
    state.epoch += 1
    state.warm_until = state.n_labels + max(WARM_UP_LABELS - n_kept, 0)


@kernel
def _adopt_outliers(column: Column, n_first: int) -> bool:
    """Take the run's values for normal. Say whether the old ones are gone."""
    low, high, width = column.run_low, column.run_high, column.high - column.low
    column.chart, column.in_run = 0.0, 0
    if column.restarts > 1.2:
        # After two recent restarts it keeps changing between levels, and has them all in its range.
        set_range(column, min(low, column.low), max(high, column.high))
        return False
    if column.restarts > 0.5:
        width = min(width, column.former_high - column.former_low)
    column.former_low, column.former_high = column.low, column.high
    column.average, column.count = (low + high) / 2, n_first
    set_range(column, min(low, column.average - width / 2), max(high, column.average + width / 2))
    column.restarts += 1
    return True
