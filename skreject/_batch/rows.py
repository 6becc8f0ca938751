"""Training rows in one canonical form, and small tools for sets of rows."""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from skreject._data import Floats

Indices = NDArray[np.intp]
Mask = NDArray[np.bool_]

# Equal rows are copies unless independent columns would give this many such rows by chance.
CHANCE_COPIES = 0.2


class DistinctRows(NamedTuple):
    """The distinct rows, sorted, so that their order and their repeats change nothing."""

    source: Indices  # where each first stands among the given rows
    inverse: Indices  # for each given row, the distinct row that it equals
    weight: Floats  # summed over the copies, with mean 1
    site: Indices  # equal for rows whose features are equal, and not by chance


def merge_rows(
    features: Floats, y: Floats, weight: Floats, groups: Indices | None = None
) -> DistinctRows:
    """Merge equal rows into one that has their summed weight. All weights are over 0."""
    site = refine(np.zeros(len(y), np.intp), features.T)
    rank = refine(site, [*y.T] if groups is None else [*y.T, groups])
    site = _part_coincidences(site, [*features.T])
    rank = _part_coincidences(rank, [*features.T, *y.T])
    first = np.unique(rank, return_index=True)[1]
    merged = np.bincount(rank, weight / weight.max())
    return DistinctRows(first, rank, snap(merged / merged.mean(), 30) + 2.0**-30, site[first])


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


def renumber(labels: Indices) -> Indices:
    """0, 1, ... in the order of first appearance, so that the labels' names do not matter."""
    _, first, inverse = np.unique(labels, return_index=True, return_inverse=True)
    return np.argsort(np.argsort(first))[inverse]


def deal(rng: np.random.Generator, unit: Indices, n_parts: int) -> Indices:
    """Each row's part, when whole units are dealt at random into at most `n_parts`."""
    unit = renumber(unit)
    return (rng.permutation(unit.max() + 1) % n_parts)[unit]


def sample(rng: np.random.Generator, rows: Indices, most: int) -> Indices:
    """At most `most` of `rows`, in their order."""
    return rows if len(rows) <= most else np.sort(rng.choice(rows, most, replace=False))


def chunks(n_rows: int, size: int) -> list[slice]:
    """Consecutive slices that cover `n_rows`."""
    return [slice(start, start + size) for start in range(0, n_rows, size)]


def snap(values: Floats, bits: int = 20) -> Floats:
    """Round to a binary grid; float32 holds the default one exactly for values under 16.

    A change of units flips last bits, which would tip ties between rows and grow in training.
    """
    return np.rint(values * 2.0**bits) / 2.0**bits


def weighted_quantile(values: Floats, weight: Floats, levels: Floats) -> Floats:
    """Quantiles that count a new row as one more, as split conformal prediction does."""
    order = np.argsort(values, kind="stable")
    weight = weight[order] / weight.mean()
    return np.interp(
        levels, (np.cumsum(weight) + (1 - weight) / 2) / (len(order) + 1), values[order]
    )
