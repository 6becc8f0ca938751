"""Rows that recur. Where training rows repeat exactly, a new row may well be one more copy."""

from typing import Any, NamedTuple, Self

import numpy as np

from skreject._batch.rows import Indices, Rows
from skreject._data import Floats

# The share of rows that have a copy estimates the share of new rows that will be one. Below the
# first figure it does not matter. Above the second, the data was most likely resampled, which says
# nothing about new rows.
SHARES = (0.05, 0.5)


class Copies(NamedTuple):
    """The labels of the training rows, by a hash of their inputs."""

    keys: Any  # sorted uint64
    labels: Floats
    # A copy's expected loss, over that of a row like it that is no copy.
    discount: float

    @classmethod
    def fit(cls, x: Floats, y: Floats, rows: Rows) -> Self | None:
        """The table, if copies are common and equal features nearly always have equal labels."""
        n_repeated = np.count_nonzero(rows.copies > 1)
        n_conflicts = np.count_nonzero(np.bincount(rows.site) > 1)
        share = np.average(rows.copies > 1, weights=rows.weight)
        # Laplace's rule for the chance of another label, which then errs with twice the variance.
        discount = 2 * (n_conflicts + 1) / (n_repeated + n_conflicts + 2)
        if not SHARES[0] <= share <= SHARES[1] or discount > 0.1:
            return None
        keys, first = np.unique(_hash(x), return_index=True)
        return cls(keys, y[first], discount)

    def find(self, x: Floats) -> tuple[Indices, Floats]:
        """The rows that are copies, and their labels."""
        keys = _hash(x)
        place = np.minimum(np.searchsorted(self.keys, keys), len(self.keys) - 1)
        found = np.flatnonzero(self.keys[place] == keys)
        return found, self.labels[place[found]]


def _hash(x: Floats) -> Any:
    bits = (x.astype(np.float32) + np.float32(0)).view(np.uint32)  # the sum makes −0 into 0
    # Powers of a large odd number, wrapping round.
    return bits @ np.cumprod(np.full(x.shape[1], 0x9E3779B97F4A7C15, np.uint64))
