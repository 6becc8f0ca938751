"""Which rows lie clearly outside the training data."""

from collections.abc import Iterable
from typing import NamedTuple, Self

import numpy as np

from skreject._data import Floats

TAIL_ROWS = 4


class Domain(NamedTuple):
    """Each feature's range, widened by what one more ordinary row could add to it."""

    low: Floats
    high: Floats
    width: Floats
    # The strangeness of a missing value: 0 if the feature was ever missing in training.
    missing: Floats

    @classmethod
    def fit(cls, X: Floats, rows: np.ndarray | slice = slice(None)) -> Self:
        """Learn from some `rows` of a numeric matrix, which may hold NaN."""
        return cls.of(column[rows] for column in X.T)

    @classmethod
    def of(cls, columns: Iterable[Floats]) -> Self:
        """Learn from each feature's values."""
        return cls(*np.array(list(map(_bounds, columns)), float).reshape(-1, 4).T.copy())

    def strangeness(self, X: Floats) -> Floats:
        """How far outside each row's worst feature lies, in widths of its range; 0 inside."""
        outside = np.maximum(self.low - X, X - self.high) / self.width
        return np.where(np.isnan(X), self.missing, outside).max(axis=1, initial=0.0)


def survey(X: Floats, rows: np.ndarray, fold: np.ndarray) -> tuple[Domain, list[Domain]]:
    """The domain of some `rows`, and for each of their folds, the domain of the other folds."""
    # A domain depends on the ends of each column alone, so each fold is sorted once.
    ends = [_ends(X, rows[fold == k]) for k in range(fold.max() + 1)]
    others = [ends[:k] + ends[k + 1 :] or ends for k in range(len(ends))]
    return _join(ends), [_join(parts) for parts in others]


def _ends(X: Floats, rows: np.ndarray) -> list[Floats]:
    ends = []
    for column in X.T:
        values = np.sort(column[rows])
        seen = np.count_nonzero(~np.isnan(values))
        ends.append(
            np.delete(values[: seen + 1], slice(TAIL_ROWS + 1, max(seen - TAIL_ROWS - 1, 0)))
        )
    return ends


def _join(parts: list[list[Floats]]) -> Domain:
    return Domain.of(np.concatenate(pieces) for pieces in zip(*parts, strict=True))


def _bounds(column: Floats) -> tuple[float, float, float, float]:
    values = np.sort(column[~np.isnan(column)])
    missing = 0.1 if len(values) == len(column) else 0.0
    if not values.size:
        return -np.inf, np.inf, 1.0, missing
    depth = min(TAIL_ROWS, len(values) - 1)
    low, inner_low, inner_high, high = values[[0, depth, -1 - depth, -1]]
    # The inner range ignores a few wild values. A constant column still needs room for rounding.
    width = max(inner_high - inner_low, 0) or high - low or 1e-5 * abs(high) or 1e-300
    # A sparse tail reaches further: the next extreme overshoots by about the present spacing.
    below, above = (max(0.1 * width, 1.5 * gap) for gap in (inner_low - low, high - inner_high))
    return low - below, high + above, width, missing
