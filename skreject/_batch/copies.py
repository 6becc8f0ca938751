"""Finds the rows that repeat each other exactly or nearly, and so must be held out together."""

import numpy as np
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components
from scipy.spatial import KDTree

from skreject._batch.rows import Indices, chunks, renumber
from skreject._batch.scaling import Rows, Scaler
from skreject._data import Floats

# A near copy lies within this share of the distance to a row's N_AROUND-th neighbour.
N_AROUND = 32
NEARNESS = 0.03
# A random projection to so few dimensions keeps such a contrast, and makes the search fast.
N_DIMENSIONS = 5


def link_copies(scaler: Scaler, features: Floats, source: Indices, site: Indices) -> Indices:
    """Number the distinct rows `source` so that copies and near copies share a number."""
    # A row number tells even a copy apart.
    counters = np.isin(scaler.dense_source, np.flatnonzero(scaler.rising))
    directions = np.random.default_rng(0).normal(size=(len(counters), N_DIMENSIONS))
    if len(counters) <= N_DIMENSIONS:
        directions = np.eye(len(counters), N_DIMENSIONS)
    if np.ptp(features[:100, scaler.dense_source[~counters]], axis=0).any():
        directions[counters] = 0
    _, first, site = np.unique(site, return_index=True, return_inverse=True)
    points = np.concatenate(
        [
            Rows(scaler, features[source[first[part]]]).dense @ directions
            for part in chunks(len(first), 4096)
        ]
    )
    pairs = _near_pairs(points)
    graph = coo_array((np.ones(pairs.shape[1]), tuple(pairs)), shape=(len(points), len(points)))
    return renumber(connected_components(graph, directed=False)[1][site])


def _near_pairs(points: Floats) -> Indices:
    # A tree cannot split equal points. They are equal by chance, or they would share a site.
    _, first, inverse = np.unique(
        points.view(f"V{points.strides[0]}").ravel(), return_index=True, return_inverse=True
    )
    count = min(N_AROUND, len(first) // 2)
    if count < 2:
        return np.zeros((2, 0), np.intp)
    distinct = points[first]
    tree = KDTree(distinct, balanced_tree=False)
    half, reach = tree.query(distinct[:: 1 + len(first) // 200], [count // 2 + 1, count + 1])[0].T
    nearest = tree.query(distinct, [2], distance_upper_bound=NEARNESS * np.quantile(reach, 0.9))[0]
    close = np.flatnonzero(np.isfinite(nearest[:, 0]) & (np.bincount(inverse) == 1))
    distance, index = tree.query(distinct[close], count + 1)
    row, rank = np.nonzero(distance < NEARNESS * distance[:, -1:])
    # Independent rows come that close too, and often if they lie along a line. How fast the
    # neighbours' distances grow gives the dimension, and so the number to expect.
    dimension = np.log(count / (count // 2)) / (np.mean(np.log(reach / half)) + 1e-9)
    by_chance = len(distinct) * count * NEARNESS ** max(dimension, 1)
    if len(row) - len(close) < 2 * by_chance:
        return np.zeros((2, 0), np.intp)
    return first[np.array([close[row], index[row, rank]])]
