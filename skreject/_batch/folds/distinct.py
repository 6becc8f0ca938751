"""The training rows in one canonical form: sorted, with repeats merged into weights."""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from skreject._batch.tools.arrays import Indices, snap
from skreject._data import Floats

# Equal rows are copies unless independent columns would give this many such rows by chance.
CHANCE_COPIES = 0.2


class DistinctRows(NamedTuple):
    """The distinct rows, sorted, so that their order and their repeats change nothing."""

    source: Indices  # where each first stands among the given rows
    inverse: Indices  # for each given row, the distinct row that it equals
    weight: Floats  # summed over the copies, with mean 1
    point: Indices  # the design point: equal where the features are equal, and not by chance


def merge_rows(
    features: Floats, y: Floats, weight: Floats, groups: Indices | None = None
) -> DistinctRows:
    """Merge equal rows into one that has their summed weight. All weights are over 0."""
    point = refine(np.zeros(len(y), np.intp), features.T)
    rank = refine(point, [*y.T] if groups is None else [*y.T, groups])
    point = _part_coincidences(point, [*features.T])
    rank = _part_coincidences(rank, [*features.T, *y.T])
    first = np.unique(rank, return_index=True)[1]
    merged = np.bincount(rank, weight / weight.max())
    return DistinctRows(first, rank, snap(merged / merged.mean(), 30) + 2.0**-30, point[first])


def _part_coincidences(rank: Indices, columns: list[Floats]) -> Indices:
    """Part equal rows again if their values are so common that independent draws would repeat."""
    _, first, counts = np.unique(rank, return_index=True, return_counts=True)
    expected = np.where(counts > 1, float(len(first)), 0.0)
    for column in columns:
        if expected.max() < CHANCE_COPIES:
            return rank
        _, value, frequency = np.unique(column[first], return_inverse=True, return_counts=True)
        expected *= frequency[value] / len(first)
    return refine(rank, [np.arange(len(rank)) * (expected >= CHANCE_COPIES)[rank]])


def refine(rank: Indices, columns: Iterable[NDArray]) -> Indices:
    """Split tied ranks by one column after another, until none are tied."""
    for column in columns:
        tied = np.flatnonzero(np.bincount(rank)[rank] > 1)
        if not tied.size:
            break
        key = rank * len(rank)
        key[tied] += np.unique(column[tied], return_inverse=True)[1]
        rank = np.unique(key, return_inverse=True)[1]
    return rank
