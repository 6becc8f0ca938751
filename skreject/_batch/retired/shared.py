"""What both batch models of format 1 use to predict: a range check and a neighbour search."""

from typing import Annotated

import numpy as np
from scipy.spatial import KDTree

from skreject._assessment import NO_COLUMN, NOISE, OUTSIDE
from skreject._batch.estimate import Estimate
from skreject._batch.tools.arrays import Indices
from skreject._data import Floats
from skreject._storage import stage


@stage("format1.ranges")
class AllowedRanges:
    """Each feature's widened range."""

    low: Annotated[Floats, "features"]
    high: Annotated[Floats, "features"]
    width: Annotated[Floats, "features"]
    missing: Annotated[Floats, "features"]  # the excess of a missing value

    def excess(self, x: Floats) -> Floats:
        """How far outside each value lies, in widths of its range; at most 0 inside."""
        outside = np.maximum(self.low - x, x - self.high) / self.width
        return np.where(np.isnan(x), self.missing, outside)


def to_estimate(prediction: Floats, std: Floats, log_loss: Floats, excess: Floats) -> Estimate:
    """An estimate that blames the column with the largest `excess`. It may not be finite."""
    worst = excess.max(axis=1, initial=0.0)
    column = np.where(worst > 0, excess.argmax(axis=1), NO_COLUMN)
    return Estimate(prediction, std, log_loss, np.where(worst > 0, OUTSIDE, NOISE), worst, column)


class PointSearch:
    """A k-d tree for queries of at `most` so many neighbours."""

    def __init__(self, points: Floats, most: int) -> None:
        # A tree cannot split equal points, and would scan all copies for every query.
        key = (points * np.cos(np.arange(points.shape[1]))).sum(axis=1)
        order = np.argsort(key, kind="stable")
        surplus = order[most:][key[order[most:]] == key[order[:-most]]]
        self.rows = np.delete(np.arange(len(points)), surplus)
        self.tree = KDTree(points[self.rows], balanced_tree=False)

    def query(self, points: Floats, count: int, slack: float) -> tuple[Floats, Indices]:
        """The neighbours' distances and rows. With too few stored rows, the furthest repeats."""
        ranks = np.minimum(np.arange(1, count + 1), len(self.rows))
        distance, index = self.tree.query(points, ranks, eps=slack)
        return distance, self.rows[index]
