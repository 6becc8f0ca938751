"""From users' units to the network's."""

from typing import NamedTuple, Self

import numpy as np

from skreject._batch.points import snap
from skreject._batch.rows import Indices
from skreject._data import Floats

MAX_CONTRASTS = 16
# Inputs and labels are rounded to this grid, which float32 holds exactly.
BITS = 20


class Scale(NamedTuple):
    """Each column's centre and spread, and fences beyond which a value is wild."""

    centre: Floats
    spread: Floats
    low: Floats
    high: Floats

    @classmethod
    def fit(cls, values: Floats, rows: Indices, weight: Floats) -> Self:
        """Learn from some `rows`; NaN is passed over."""
        return cls(*np.array([_moments(column[rows], weight) for column in values.T]).T.copy())

    @classmethod
    def identity(cls, n_columns: int) -> Self:
        """Leave values as they are."""
        return cls(*np.outer([0, 1, -np.inf, np.inf], np.ones(n_columns)))

    def standardize(self, values: Floats) -> Floats:
        """Centre and divide."""
        return (values - self.centre) / self.spread


def _moments(column: Floats, weight: Floats) -> tuple[float, float, float, float]:
    seen = ~np.isnan(column)
    if not seen.any():
        return 0.0, np.inf, -np.inf, np.inf
    column, weight = column[seen], weight[seen]
    distinct = np.unique(column)
    low, high = _bulk(distinct)
    low, high = low - 3 * (high - low), high + 3 * (high - low)
    # A constant column has a spread of rounding errors, which must not be blown up.
    if high - low <= 1e-14 * abs(high):
        return distinct[len(distinct) // 2], np.inf, low, high
    tame = np.clip(column, low, high)
    centre = np.average(tame, weights=weight)
    deviation = (tame - centre) / (high - low)
    return centre, np.sqrt(np.average(deviation**2, weights=weight)) * (high - low), low, high


def _bulk(distinct: Floats) -> tuple[float, float]:
    """The range of the sorted, distinct values without their extremes."""
    if len(distinct) >= 10:
        depth = 1 + len(distinct) // 100
        return distinct[depth], distinct[-1 - depth]
    # Among a few levels, only one that is far from all the others can be called wild.
    low, high = distinct[0], distinct[-1]
    for rest in (distinct[1:], distinct[:-1]):
        if len(rest) > 1 and high - low > 1000 * (rest[-1] - rest[0]):
            return rest[0], rest[-1]
    return low, high


class Inputs(NamedTuple):
    """Features as the network takes them: the columns, their contrasts, and flags for gaps.

    A contrast is a principal direction of the columns at unit variance. Where columns nearly
    repeat each other, the signal can lie in differences too small for training to find.
    """

    scale: Scale
    squash: bool
    contrasts: Floats  # (n_features, n_contrasts)
    gaps: Indices  # the columns that had missing values

    @classmethod
    def fit(cls, X: Floats, rows: Indices, weight: Floats, scaling: str | None) -> Self:
        """Learn from some `rows`."""
        n_features = X.shape[1]
        scale = Scale.identity(n_features) if scaling is None else Scale.fit(X, rows, weight)
        gaps = np.flatnonzero([np.isnan(column[rows]).any() for column in X.T])
        inputs = cls(scale, scaling == "auto", np.zeros((n_features, 0)), gaps)
        if scaling != "auto":
            return inputs
        few = X[rows[:: 1 + len(rows) // 5000]]
        standard = np.nan_to_num(scale.standardize(np.clip(few, scale.low, scale.high)))
        _, sizes, directions = np.linalg.svd(standard / np.sqrt(len(few)), full_matrices=False)
        # Smaller than this is an exact dependence, such as that of one-hot columns.
        real = np.flatnonzero(sizes > 3e-6)[-MAX_CONTRASTS:]
        found = directions[real].T / sizes[real]
        found *= np.sign(np.cos(np.arange(n_features)) @ found)
        # Padded, so that the compiled shape does not depend on the rank.
        contrasts = np.zeros((n_features, min(n_features, MAX_CONTRASTS)))
        contrasts[:, : len(real)] = found
        return inputs._replace(contrasts=contrasts)

    @property
    def width(self) -> int:
        """The number of inputs."""
        return sum(self.contrasts.shape) + len(self.gaps)

    @property
    def contrast_slice(self) -> slice:
        """Where the contrasts stand among the inputs."""
        return slice(len(self.contrasts), sum(self.contrasts.shape))

    def transform(self, X: Floats) -> Floats:
        """The inputs for some rows; a missing value stands at its column's centre."""
        missing = np.isnan(X)
        values = self.scale.standardize(X)
        values[missing] = 0
        if self.squash:
            values = np.hstack([values, values @ self.contrasts])
            # Linear in the bulk, so that a simple relation stays simple; logarithmic beyond.
            bulk = values.clip(-3, 3)
            values = bulk + np.arcsinh(values - bulk)
        return np.hstack([snap(values, BITS), missing[:, self.gaps]])
