"""Finds the rows that repeat each other exactly or nearly, and so must be held out together."""

import numpy as np
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components
from scipy.spatial import KDTree

from skreject._batch.columns.scaling import Rows, Scale, Scaler
from skreject._batch.folds.distinct import DistinctRows
from skreject._batch.tools.arrays import Indices, chunks, renumber
from skreject._data import Floats

# A near copy lies within a small share of the distance to a row's N_AROUND-th neighbour: NEARNESS
# with the labels counted in, or JITTER by its features alone, as a repeated measurement does.
N_AROUND = 32
NEARNESS = 0.03
JITTER = 0.003
# Points of a lower dimension lie along a line, where nearness is no sign of a copy.
LINE_DIMENSION = 1.4
# A random projection to so few dimensions keeps such a contrast, and makes the search fast.
N_DIMENSIONS = 5


def link_copies(scaler: Scaler, features: Floats, y: Floats, distinct: DistinctRows) -> Indices:
    """Number the distinct rows so that copies and near copies share a number."""
    # A row number tells even a copy apart.
    used = ~np.isin(scaler.dense_source, np.flatnonzero(scaler.rising))
    if not np.ptp(features[:100, scaler.dense_source[used]], axis=0).any():
        used[:] = True
    _, first, point = np.unique(distinct.point, return_index=True, return_inverse=True)
    source, parts = distinct.source[first], []
    for part in chunks(len(source), 4096):
        rows = Rows(scaler, features[source[part]])
        # Unrounded, or copies that differ in their last bits would pass for equal by chance.
        rows.dense[:, : len(scaler.numbers)] = np.arcsinh(np.nan_to_num(rows.standard))
        parts.append(_project(rows.dense[:, used]))
    points = np.concatenate(parts)
    scale = Scale.of_features(y, np.arange(y.shape[1]), source, np.ones(len(source)))
    labels = _project(np.arcsinh(scale.standardize(y[source])))
    pairs = np.hstack(
        [_near_pairs(points, JITTER), _near_pairs(np.hstack([points, labels]), NEARNESS)]
    )
    graph = coo_array((np.ones(pairs.shape[1]), tuple(pairs)), shape=(len(points), len(points)))
    return renumber(connected_components(graph, directed=False)[1][point])


def _project(values: Floats) -> Floats:
    if 0 < values.shape[1] <= N_DIMENSIONS:
        return np.ascontiguousarray(values)
    directions = np.random.default_rng(0).normal(size=(values.shape[1], N_DIMENSIONS))
    return values @ directions / np.sqrt(N_DIMENSIONS)


def _near_pairs(points: Floats, nearness: float) -> Indices:
    # A tree cannot split equal points. These are equal by chance, since copies were merged.
    _, first, inverse = np.unique(
        points.view(f"V{points.strides[0]}").ravel(), return_index=True, return_inverse=True
    )
    count = min(N_AROUND, len(first) // 2)
    if count < 2:
        return np.zeros((2, 0), np.intp)
    distinct = points[first]
    tree = KDTree(distinct, balanced_tree=False)
    half, reach = tree.query(distinct[:: 1 + len(first) // 200], [count // 2 + 1, count + 1])[0].T
    nearest = tree.query(distinct, [2], distance_upper_bound=nearness * np.quantile(reach, 0.9))[0]
    close = np.flatnonzero(np.isfinite(nearest[:, 0]) & (np.bincount(inverse) == 1))
    distance, index = tree.query(distinct[close], count + 1)
    row, rank = np.nonzero(distance < nearness * distance[:, -1:])
    # Independent rows come that close too, and often if they lie along a line. How fast the
    # neighbours' distances grow gives the dimension, and so the number to expect.
    dimension = np.log(count / (count // 2)) / (np.mean(np.log(reach / half)) + 1e-9)
    by_chance = len(distinct) * count * nearness**dimension
    if len(row) - len(close) < 2 * by_chance or dimension < LINE_DIMENSION:
        return np.zeros((2, 0), np.intp)
    return first[np.array([close[row], index[row, rank]])]
