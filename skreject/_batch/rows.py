"""Training rows in one canonical form, and their folds."""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from skreject._data import Floats

Indices = NDArray[np.intp]


class Rows(NamedTuple):
    """The distinct rows that have weight, sorted, so that order and repeats change nothing."""

    source: Indices  # into the data as given
    weight: Floats  # with mean 1
    copies: Indices  # how many given rows were merged into each
    site: Indices  # equal for rows with equal features
    unit: Indices  # 0, 1, ...; rows of one unit are held out together


def merge_rows(X: Floats, y: Floats, weight: Floats, groups: Indices | None) -> Rows:
    """Drop rows without weight, and merge equal rows into one that has their summed weight."""
    kept = np.flatnonzero(weight)
    site = _refine(np.zeros(len(kept), np.intp), X.T, kept)
    rank = _refine(site, [*y.T] if groups is None else [*y.T, groups], kept)
    _, first, copies = np.unique(rank, return_index=True, return_counts=True)
    merged = np.bincount(rank, weight[kept])
    index = kept[first]
    unit = np.arange(len(index))
    if groups is not None:
        # Numbered by first row, so that the names of the groups do not matter.
        _, start, inverse = np.unique(groups[index], return_index=True, return_inverse=True)
        unit = np.argsort(np.argsort(start))[inverse]
    return Rows(index, merged / merged.mean(), copies, site[first], unit)


def _refine(rank: Indices, columns: Iterable[NDArray], kept: Indices) -> Indices:
    """Split tied ranks by one column after another, until none are tied."""
    for column in columns:
        if rank.max() == len(rank) - 1:
            break
        within = np.unique(column[kept], return_inverse=True)[1]
        rank = np.unique(rank * len(rank) + within, return_inverse=True)[1]
    return rank


def deal(rng: np.random.Generator, unit: Indices, n_parts: int) -> Indices:
    """Each row's part, when the units are dealt at random into at most `n_parts`."""
    return (rng.permutation(unit.max() + 1) % n_parts)[unit]


def sample(rng: np.random.Generator, rows: Indices, most: int) -> Indices:
    """At most `most` of `rows`, in their order."""
    return rows if len(rows) <= most else np.sort(rng.choice(rows, most, replace=False))


def chunks(n_rows: int, size: int) -> list[slice]:
    """Consecutive slices that cover `n_rows`."""
    return [slice(start, start + size) for start in range(0, n_rows, size)]
