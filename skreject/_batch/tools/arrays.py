"""Small tools for arrays and for sets of rows."""

import numpy as np
from numpy.typing import NDArray

from skreject._data import Floats

Indices = NDArray[np.intp]
Mask = NDArray[np.bool_]


def renumber(labels: Indices) -> Indices:
    """0, 1, ... in the order of first appearance, so that the labels' names do not matter."""
    _, first, inverse = np.unique(labels, return_index=True, return_inverse=True)
    return np.argsort(np.argsort(first))[inverse]


def deal(rng: np.random.Generator, cluster: Indices, n_parts: int) -> Indices:
    """Each row's part, when whole clusters are dealt at random into at most `n_parts`."""
    cluster = renumber(cluster)
    return (rng.permutation(cluster.max() + 1) % n_parts)[cluster]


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
