"""The threshold that meets the targets on calibration rows, and whether those rows show it."""

from typing import NamedTuple

import numpy as np

from skreject._batch.tools.arrays import Indices
from skreject._bounds import LOSS_LEEWAY, UNSEEN_LOSS, upper_bound
from skreject._curve import MIN_SUPPORT, cumulate
from skreject._data import Floats

# An error target is met if the answered rows reach it, and if even their upper bound at this
# confidence is within the leeway. It is over the 90% that is promised, since many thresholds are
# tried, and the last to pass has been lucky.
CONFIDENCE = 0.95
# A low miss rate shows in few rows, so its bound may be this far over, though by half at most.
MISS_LEEWAY = 0.015


class ErrorTarget(NamedTuple):
    """Limits on the answered rows' mean of each column."""

    ratio: Floats  # (rows, limits): each row's loss, or whether it misses, over the limit
    miss_rate: float | None = None  # the limit, if it is on misses
    expected: Floats | None = None  # each loss as the model expects it, up to a factor

    @property
    def leeway(self) -> float:
        """The largest upper bound that passes, over the limit."""
        if self.miss_rate is None:
            return LOSS_LEEWAY
        return float(np.clip(1 + MISS_LEEWAY / self.miss_rate, LOSS_LEEWAY, 1.5))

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
    cluster: Indices,
    max_abstention: float | None,
    target: ErrorTarget | None,
) -> Threshold:
    """Meet the targets, of which at least one is given. Rows of one cluster may err together.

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

    shortfall = shortfalls(risk, weight, cluster, target)
    reached, last = np.flatnonzero(shortfall <= 1), len(scores) - 1
    if reached.size and reached[-1] >= min(cap, last):
        return Threshold(np.inf if reached[-1] == last else float(values[reached[-1]]), True)
    if max_abstention is None:
        cap = int(shortfall.argmin()) if np.isfinite(shortfall.min()) else last + 1
    return Threshold(float(values[cap]), False)


def shortfalls(risk: Floats, weight: Floats, cluster: Indices, target: ErrorTarget) -> Floats:
    """For each distinct risk as the threshold, lowest first: at most 1 if the target is met."""
    order = np.argsort(risk, kind="stable")
    ends = np.flatnonzero(np.append(np.diff(risk[order]) > 0, True))
    means = _RunningMeans(weight[order], cluster[order], ends)
    worst = np.zeros(len(ends))
    # Beyond this a single row fails the target, and its square would swamp the sums.
    for j, ratio in enumerate(np.minimum(target.ratio[order], 1e3 * len(risk)).T):
        observed, variance = means.observed(ratio)
        mean = observed
        if target.expected is not None:
            # Rows that did better than the model expects of them may have been lucky.
            expected = means.expected(ratio, target.expected[order, j])
            mean, variance = np.maximum((mean, variance), expected)
        unseen = UNSEEN_LOSS * mean if target.miss_rate is None else 1 / target.miss_rate
        bound = upper_bound(mean, variance, CONFIDENCE, unseen / means.n_rows)
        worst = np.maximum(worst, np.maximum(observed, bound / target.leeway))
    # One cluster alone does not show how much clusters differ.
    worst[means.n_clusters < 1 + 1e-9] = np.inf
    # Among more rows, more small sets are tried, and one of them will look good.
    worst[means.n_rows < max(MIN_SUPPORT, np.sqrt(means.n_rows[-1])) - 1e-9] = np.inf
    return worst


class _RunningMeans:
    """Weighted means of the rows up to each of `ends`, and the variances of those means."""

    def __init__(self, weight: Floats, cluster: Indices, ends: Indices) -> None:
        self.weight, self.ends = weight / weight.mean(), ends
        self.by_cluster = np.argsort(cluster, kind="stable")
        self.starts = np.searchsorted(cluster[self.by_cluster], cluster[self.by_cluster])
        self.total = self._sum(self.weight)
        # The effective numbers, by Kish's formula.
        self.n_rows = self.total**2 / self._sum(self.weight**2)
        self.n_clusters = self.total**2 / self._products(self.weight, self.weight)

    def observed(self, loss: Floats) -> tuple[Floats, Floats]:
        """By the cluster-robust sandwich estimator."""
        lost = self.weight * loss
        mean = self._sum(lost) / self.total
        squares = self._products(lost, lost) - 2 * mean * self._products(lost, self.weight)
        variance = np.maximum(squares / self.total**2 + mean**2 / self.n_clusters, 0)
        return mean, variance * self.n_clusters / np.maximum(self.n_clusters - 1, 1e-9)

    def expected(self, loss: Floats, expected: Floats) -> tuple[Floats, Floats]:
        """If each loss is the `expected` one times a factor whose distribution all rows share."""
        factor, weighted = loss / (expected + 1e-100), self.weight * expected
        level = np.average(factor, weights=self.weight)
        spread = np.average((factor - level) ** 2, weights=self.weight)
        mean = level * self._sum(weighted) / self.total
        return mean, spread * self._sum(weighted**2) / self.total**2

    def _sum(self, values: Floats) -> Floats:
        return np.cumsum(values)[self.ends]

    def _products(self, a: Floats, b: Floats) -> Floats:
        """The running sum, over clusters, of the product of a cluster's sums of `a` and of `b`."""
        before = np.empty((2, len(a)))
        for out, values in zip(before, (a[self.by_cluster], b[self.by_cluster]), strict=True):
            sums = np.cumsum(values) - values
            out[self.by_cluster] = sums - sums[self.starts]
        return self._sum(a * b + a * before[1] + b * before[0])
