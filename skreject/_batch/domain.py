"""Which rows lie clearly outside the training data."""

from typing import NamedTuple, Self

import numpy as np

from skreject._data import Floats


class Domain(NamedTuple):
    """Each feature's range, widened by what one more ordinary row could add to it."""

    low: Floats
    high: Floats
    width: Floats

    @classmethod
    def fit(cls, X: Floats) -> Self:
        """Learn from a numeric matrix, which may hold NaN."""
        bounds = np.array([_bounds(column) for column in X.T]).reshape(-1, 3)
        return cls(*bounds.T.copy())

    def strangeness(self, X: Floats) -> Floats:
        """How far outside each row's worst feature lies, in widths of its range; 0 inside."""
        outside = np.maximum(self.low - X, X - self.high) / self.width
        return np.fmax.reduce(outside, axis=1, initial=0.0)


def _bounds(column: Floats) -> tuple[float, float, float]:
    values = np.unique(column[~np.isnan(column)])
    if not values.size:
        return -np.inf, np.inf, 1.0
    # A constant column still needs room for rounding.
    width = max(values[-1] - values[0], 1e-5 * np.abs(values).max()) or 1.0
    return values[0] - 0.1 * width, values[-1] + 0.1 * width, width
