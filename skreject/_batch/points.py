"""Rows as points: rounded to a grid, and searched for neighbours."""

from typing import NamedTuple

import numpy as np
from scipy.spatial import KDTree

from skreject._batch.rows import Indices
from skreject._data import Floats

# A k-d tree slows down sharply beyond this.
MAX_DIMENSIONS = 12


def snap(values: Floats, bits: int) -> Floats:
    """Round to a binary grid.

    A change of units flips last bits, which would tip ties between rows and grow in training.
    """
    return np.rint(values * 2.0**bits) / 2.0**bits


class Neighbors(NamedTuple):
    """Each row's neighbours, nearest first."""

    distance: Floats
    rows: Indices


class Search:
    """A k-d tree over some `rows` of `points`, for queries of at `most` so many neighbours.

    A neighbour may be `slack` times further than the true one of its rank, for a shorter search.
    """

    def __init__(self, points: Floats, rows: Indices, most: int, slack: float) -> None:
        # A tree cannot split equal points, and would scan all copies for every query.
        key = (points[rows] * np.cos(np.arange(points.shape[1]))).sum(axis=1)
        order = np.argsort(key, kind="stable")
        self.rows = np.delete(rows, order[most:][key[order[most:]] == key[order[:-most]]])
        self.tree = KDTree(points[self.rows], balanced_tree=False)
        self.slack = slack

    def query(self, points: Floats, count: int) -> Neighbors:
        """With too few stored rows, the furthest one repeats."""
        ranks = np.minimum(np.arange(1, count + 1), len(self.rows))
        distance, index = self.tree.query(points, ranks, eps=self.slack)
        return Neighbors(distance, self.rows[index])
