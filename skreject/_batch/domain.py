"""Which rows lie clearly outside the training data."""

from collections.abc import Iterable
from typing import NamedTuple, Self

import numpy as np

from skreject._data import Floats

# So many values at each end of a feature are its tail; the rest are its inner range.
TAIL_ROWS = 4
# With twice this many values or more, a tail over FURTHEST inner ranges long is taken for wild.
END_ROWS = 10
FURTHEST = 5.0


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
        index = np.arange(len(X))[rows]
        return cls.of(_ends(X, index), len(index))

    @classmethod
    def of(cls, columns: list[Floats], n_rows: int) -> Self:
        """Learn from the ends of each feature's values."""
        # The more features and the fewer rows, the likelier an ordinary row sets some record.
        margin = 0.1 + min(len(columns) / max(n_rows, 1), 1)
        bounds = [_bounds(column, margin) for column in columns]
        return cls(*np.array(bounds, float).reshape(-1, 4).T.copy())

    def strangeness(self, X: Floats) -> Floats:
        """How far outside each row's worst feature lies, in widths of its range; 0 inside."""
        outside = np.maximum(self.low - X, X - self.high) / self.width
        return np.where(np.isnan(X), self.missing, outside).max(axis=1, initial=0.0)


def survey(X: Floats, rows: np.ndarray, fold: np.ndarray) -> tuple[Domain, list[Domain]]:
    """The domain of some `rows`, and for each of their folds, the domain of the other folds."""
    # A domain depends on the ends of each column alone, so each fold is sorted once.
    sizes = np.bincount(fold)
    ends = [_ends(X, rows[fold == k]) for k in range(len(sizes))]
    others = [
        _join(ends[:k] + ends[k + 1 :] or ends, len(rows) - size) for k, size in enumerate(sizes)
    ]
    return _join(ends, len(rows)), others


def _ends(X: Floats, rows: np.ndarray) -> list[Floats]:
    """Each column's lowest and highest values, and one NaN if it has any."""
    ends = []
    for column in X.T:
        values = np.sort(column[rows])
        seen = np.count_nonzero(~np.isnan(values))
        ends.append(np.delete(values[: seen + 1], slice(END_ROWS, max(seen - END_ROWS, 0))))
    return ends


def _join(parts: Iterable[list[Floats]], n_rows: int) -> Domain:
    return Domain.of([np.concatenate(pieces) for pieces in zip(*parts, strict=True)], n_rows)


def _bounds(column: Floats, margin: float) -> tuple[float, float, float, float]:
    values = np.sort(column[~np.isnan(column)])
    missing = 0.1 if len(values) == len(column) else 0.0
    if not values.size:
        return -np.inf, np.inf, 1.0, missing
    depth = min(TAIL_ROWS, len(values) - 1)
    low, inner_low, inner_high, high = values[[0, depth, -1 - depth, -1]]
    # A constant column still needs room for rounding.
    width = max(inner_high - inner_low, 0) or high - low or 1e-5 * abs(high) or 1e-100
    furthest = FURTHEST * width if len(values) >= 2 * END_ROWS else np.inf
    # A sparse tail reaches further: the next extreme overshoots by about the present spacing.
    below, above = (
        min(tail + max(margin * width, 1.5 * tail), furthest)
        for tail in (inner_low - low, high - inner_high)
    )
    return inner_low - below, inner_high + above, width, missing
