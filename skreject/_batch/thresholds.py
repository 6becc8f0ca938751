"""The threshold that meets the targets on calibration rows, and whether those rows show it."""

from typing import NamedTuple

import numpy as np

from skreject._batch.rows import Indices
from skreject._curve import MIN_SUPPORT, cumulate
from skreject._data import Floats

# An error target is met if the answered rows reach it, and if even their upper confidence bound
# is within 5% of an RMSE, or within 1.5 points of a miss rate (a tenth to half of that rate).
RMSE_SLACK = 0.05
MISS_SLACK = 0.015
# The bound lies so many standard errors up: more than the 1.28 of a single test at 90%, because
# the last of many thresholds to pass has been lucky. A loss is skewed, and needs more than a miss.
STANDARD_ERRORS = 2.0
MISS_STANDARD_ERRORS = 1.6
# Few rows seldom show a heavy tail, so the bound on a mean loss adds so many mean losses unseen.
UNSEEN_LOSSES = 30.0


class ErrorTarget(NamedTuple):
    """Limits on the answered rows' mean of each column."""

    ratio: Floats  # (rows, limits): each row's loss, or whether it misses, over the limit
    miss_rate: float | None = None  # the limit, if it is on misses
    expected: Floats | None = None  # each loss as the model expects it, up to a factor

    @property
    def slack(self) -> float:
        """The largest upper bound that passes, over the limit."""
        if self.miss_rate is None:
            return (1 + RMSE_SLACK) ** 2
        return 1 + np.clip(MISS_SLACK / self.miss_rate, 2 * RMSE_SLACK, 0.5)

    def take(self, rows: Indices) -> "ErrorTarget":
        """The same for some of the rows."""
        expected = None if self.expected is None else self.expected[rows]
        return self._replace(ratio=self.ratio[rows], expected=expected)


class Threshold(NamedTuple):
    """Rows whose risk is at most `value` are answered."""

    value: float
    met: bool


def choose_threshold(
    risk: Floats,
    weight: Floats,
    unit: Indices,
    max_abstention: float | None,
    target: ErrorTarget | None,
) -> Threshold:
    """Meet the targets, of which at least one is given. Rows of one unit may err together.

    A lower `risk` is more trusted. The value is infinite where every row can be answered.
    """
    weight = weight / weight.mean()
    scores, covered = cumulate(-risk, weight, weight)
    values = np.append(-scores, np.inf)
    # The new row counts as one more, so that few rows still answer the share asked for.
    needed = 0.0 if max_abstention is None else (covered[-1] + 1) * (1 - max_abstention)
    cap = int(np.searchsorted(covered, needed - 1e-9))
    if target is None:
        return Threshold(float(values[cap]), True)

    shortfall = shortfalls(risk, weight, unit, target)
    reached, last = np.flatnonzero(shortfall <= 1), len(scores) - 1
    if reached.size and reached[-1] >= min(cap, last):
        return Threshold(np.inf if reached[-1] == last else float(values[reached[-1]]), True)
    if max_abstention is None:
        cap = int(shortfall.argmin()) if np.isfinite(shortfall.min()) else last + 1
    return Threshold(float(values[cap]), False)


def shortfalls(risk: Floats, weight: Floats, unit: Indices, target: ErrorTarget) -> Floats:
    """For each distinct risk as the threshold, lowest first: at most 1 if the target is met."""
    order = np.argsort(risk, kind="stable")
    ends = np.flatnonzero(np.append(np.diff(risk[order]) > 0, True))
    weight, unit = weight[order] / weight.mean(), unit[order]
    total = np.cumsum(weight)[ends]
    rows = total**2 / np.cumsum(weight**2)[ends]
    by_unit = np.argsort(unit, kind="stable")
    starts = np.searchsorted(unit[by_unit], unit[by_unit])

    def products(a: Floats, b: Floats) -> Floats:
        """The running sum, over units, of the product of a unit's sums of `a` and of `b`."""
        before = np.empty((2, len(a)))
        for out, values in zip(before, (a[by_unit], b[by_unit]), strict=True):
            sums = np.cumsum(values) - values
            out[by_unit] = sums - sums[starts]
        return np.cumsum(a * b + a * before[1] + b * before[0])[ends]

    worst, weights = np.zeros(len(ends)), products(weight, weight)
    units = total**2 / weights
    for j, ratio in enumerate(target.ratio[order].T):
        # Beyond this a single row fails the target, and its square would swamp the sums.
        lost = np.minimum(weight * ratio, 1e3 * len(ratio))
        mean = np.cumsum(lost)[ends] / total
        squares = products(lost, lost) - 2 * mean * products(lost, weight) + mean**2 * weights
        correction = units / np.maximum(units - 1, 1e-9)
        error = np.sqrt(np.maximum(squares, 0) * correction) / total
        if target.miss_rate is None:
            centre, margin = mean, np.minimum(STANDARD_ERRORS * error / (mean + 1e-300), 100)
            if target.expected is not None:
                # Rows that did better than the model expects may have been lucky, up to the margin.
                expected = target.expected[order, j] + 1e-200
                level = np.sum(lost / expected) / total[-1]
                usual = level * np.cumsum(weight * expected)[ends] / total
                centre = usual.clip(mean, mean * np.exp(margin))
            bound = centre * (np.exp(margin) + UNSEEN_LOSSES / rows)
        else:
            # Wilson's bound, which is over 0 where no row has missed.
            half = MISS_STANDARD_ERRORS**2 / (2 * rows * target.miss_rate)
            bound = mean + half + np.hypot(MISS_STANDARD_ERRORS * error, half)
        worst = np.maximum(worst, np.maximum(mean, bound / target.slack))
    # One unit alone does not show how much units differ.
    worst[units < 1 + 1e-9] = np.inf
    # Among more rows, more small sets are tried, and one of them will look good.
    worst[rows < max(MIN_SUPPORT, np.sqrt(rows[-1])) - 1e-9] = np.inf
    return worst
