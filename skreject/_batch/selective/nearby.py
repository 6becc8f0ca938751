"""The inputs on one scale, and the training rows that lie nearest to a row."""

from typing import Any, NamedTuple, Self

import numpy as np
from sklearn.ensemble import ExtraTreesRegressor

from skreject._batch.points import MAX_DIMENSIONS, Neighbors, Search, snap
from skreject._batch.rows import Indices, deal, sample
from skreject._data import Floats

N_NEIGHBORS = 10
SEARCH_SLACK = 1.0
RELEVANCE_ROWS = 2000
N_PARTS = 16


class Scale(NamedTuple):
    """Takes out units and origin, and squashes wild values."""

    centre: Floats
    width: Floats
    gappy: Indices  # the columns that had missing values

    @classmethod
    def fit(cls, values: Floats) -> Self:
        """Learn from a matrix, which may hold NaN."""
        centre, width = np.zeros(values.shape[1]), np.ones(values.shape[1])
        for j, column in enumerate(values.T):
            column = column[~np.isnan(column)]
            if column.size:
                low, centre[j], high = np.quantile(column, [0.1, 0.5, 0.9])
                width[j] = high - low or np.ptp(column) or abs(centre[j]) or 1.0
        return cls(centre, width, np.flatnonzero(np.isnan(values).any(axis=0)))

    def apply(self, values: Floats) -> Floats:
        """Scaled columns without NaN, then a flag for each column that had gaps."""
        with np.errstate(over="ignore"):
            scaled = np.arcsinh(np.nan_to_num((values - self.centre) / self.width))
        return np.hstack([snap(scaled, 16), np.isnan(values[:, self.gappy])])


class Memory:
    """Training rows, in the columns that bear most on the labels."""

    def __init__(self, columns: Indices, stretch: Floats, points: Floats) -> None:
        self.columns, self.stretch, self.points = columns, stretch, points
        self._search = _search(points, np.arange(len(points)))

    def __reduce__(self) -> Any:
        # The tree is built again, so that a pickle does not depend on SciPy's insides.
        return Memory, (self.columns, self.stretch, self.points)

    @classmethod
    def fit(cls, features: Floats, y: Floats, rng: np.random.Generator) -> "Memory":
        """Store scaled `features`."""
        rows = sample(rng, np.arange(len(y)), RELEVANCE_ROWS)
        labels = Scale.fit(y[rows]).apply(y[rows])
        forest = ExtraTreesRegressor(
            8,
            min_samples_leaf=3,
            max_features=min(features.shape[1], 32),
            random_state=int(rng.integers(2**31)),
        )
        forest.fit(features[rows], labels if y.shape[1] > 1 else labels.ravel())
        relevance = forest.feature_importances_ + 1e-6
        columns = np.argsort(-relevance, kind="stable")[:MAX_DIMENSIONS]
        stretch = snap((relevance[columns] / relevance.max()) ** 0.25, 6)
        return cls(columns, stretch, features[:, columns] * stretch)

    def near(self, features: Floats) -> Neighbors:
        """The neighbours of new rows."""
        return self._search.query(features[:, self.columns] * self.stretch, N_NEIGHBORS)

    def among(self, known: Indices, rows: Indices) -> Neighbors:
        """The neighbours of stored `rows` among other stored rows."""
        return _search(self.points, known).query(self.points[rows], N_NEIGHBORS)

    def apart(self, rows: Indices, unit: Indices, rng: np.random.Generator) -> Neighbors:
        """The neighbours of stored `rows` outside their own unit."""
        if unit.max() == len(unit) - 1:
            distance, index = self._search.query(self.points[rows], N_NEIGHBORS + 1)
            # A row need not come first among its copies. Where it shows twice, the rows are few.
            own = index == rows[:, None]
            order = np.argsort(own, axis=1, kind="stable")
            last = N_NEIGHBORS - own.sum(axis=1, keepdims=True)
            order = np.take_along_axis(order, np.minimum(np.arange(N_NEIGHBORS), last), axis=1)
            return Neighbors(
                np.take_along_axis(distance, order, 1), np.take_along_axis(index, order, 1)
            )
        part = deal(rng, unit, N_PARTS)
        distance = np.empty((len(rows), N_NEIGHBORS))
        index = np.empty(distance.shape, np.intp)
        for k in np.unique(part[rows]):
            mine = part[rows] == k
            distance[mine], index[mine] = self.among(np.flatnonzero(part != k), rows[mine])
        return Neighbors(distance, index)


def _search(points: Floats, rows: Indices) -> Search:
    return Search(points, rows, N_NEIGHBORS + 1, SEARCH_SLACK)
