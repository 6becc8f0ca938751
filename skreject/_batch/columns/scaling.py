"""Features and labels without their units, in the forms that the learners take."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Annotated, Any, Self

import numpy as np
from numpy.typing import NDArray

from skreject._batch.columns.encoding import UNKNOWN, Encoder
from skreject._batch.tools.arrays import Indices, Mask, snap
from skreject._columns import CATEGORY, EMPTY
from skreject._data import Floats
from skreject._storage import stage

Singles = NDArray[np.float32]

# A column's most common categories are told apart one by one, and the rest share a last rank.
# A tree's node holds a set of ranks in 32 bits.
RARE = 31
# Fewer rows than this show nothing about a column: not that it rises, nor that it is constant.
FEW_ROWS = 20
# A value is isolated if it is this many times larger than the third largest.
ISOLATION = 20.0


@stage("batch.scale")
class Scale:
    """Each column's centre and spread."""

    centre: Annotated[Floats, "columns"]
    spread: Annotated[Floats, "columns"]

    @classmethod
    def of_features(cls, features: Floats, columns: Indices, rows: Indices, weight: Floats) -> Self:
        """Extreme values count as if they lay at a fence. A constant column scales to 0."""
        moments = [_fenced_moments(features[rows, j], weight) for j in columns]
        return cls(*np.array(moments, float).reshape(-1, 2).T.copy())

    @classmethod
    def of_labels(cls, y: Floats, weight: Floats) -> Self:
        """The plain mean and standard deviation."""
        centre = np.average(y, axis=0, weights=weight)
        spread = np.sqrt(np.average((y - centre) ** 2, axis=0, weights=weight))
        # A constant output has only rounding errors, and must not outweigh the others.
        varies = np.ptp(y, axis=0) > 1e-14 * np.abs(centre)
        spare = spread[varies].min() if varies.any() else 1e-11 * np.abs(centre).max() or 1e-11
        return cls(np.where(varies, centre, y[0]), np.where(varies, spread, spare))

    def standardize(self, values: Floats) -> Floats:
        """Centre and divide."""
        return (values - self.centre) / self.spread

    def restore(self, values: Floats) -> Floats:
        """Undo `standardize`."""
        return values * self.spread + self.centre


def _fenced_moments(column: Floats, weight: Floats) -> tuple[float, float]:
    seen = ~np.isnan(column)
    if not seen.any():
        return 0.0, np.inf
    column, weight = column[seen], weight[seen]
    distinct = np.unique(column)
    low, high = _bulk(distinct)
    low, high = low - 3 * (high - low), high + 3 * (high - low)
    if high - low <= 1e-14 * abs(high):
        return distinct[len(distinct) // 2], np.inf
    fenced = np.clip(column, low, high)
    centre = weight @ fenced / weight.sum()
    deviation = (fenced - centre) / (high - low)
    return centre, np.sqrt(weight @ deviation**2 / weight.sum()) * (high - low)


def _bulk(distinct: Floats) -> tuple[float, float]:
    """The range of the sorted, distinct values without their extremes."""
    if len(distinct) >= 10:
        depth = 1 + len(distinct) // 100
        return distinct[depth], distinct[-1 - depth]
    # Among a few levels, only one that is far from all the others counts as an outlier.
    low, high = distinct[0], distinct[-1]
    for rest in (distinct[1:], distinct[:-1]):
        if len(rest) > 1 and high - low > 1000 * (rest[-1] - rest[0]):
            return rest[0], rest[-1]
    return low, high


def _rises(column: Floats, rows: Indices) -> bool:
    if len(rows) < FEW_ROWS or (np.diff(column[rows[:FEW_ROWS]]) < 0).any():
        return False
    values = column[rows]
    values = values[~np.isnan(values)]
    return bool(values.size and values[0] < values[-1] and (np.diff(values) >= 0).all())


def isolated(size: Floats) -> Mask:
    """The one or two rows that dwarf all others in some column.

    A tail or a regime that recurs has more rows than that, and is never isolated.
    """
    n_few = min(2, len(size) // 10)
    next_largest = np.partition(size, -1 - n_few, axis=0)[-1 - n_few]
    return ((size > ISOLATION * next_largest) & (next_largest > 0)).any(axis=1)


def squash(values: Floats) -> Floats:
    """Linear in the bulk, so that a simple relation stays simple, and logarithmic beyond."""
    values = np.ascontiguousarray(values)
    bulk = np.minimum(np.maximum(values, -3), 3)
    if (far := np.flatnonzero(np.abs(values) > 3)).size:
        edge = bulk.take(far)
        bulk.put(far, edge + np.arcsinh(values.take(far) - edge))
    return snap(bulk)


@stage("batch.scaler")
class Scaler:
    """What was learned of the features without looking at a label."""

    rising: Annotated[Mask, "features"]  # never falls from one row to the next, as a clock
    numbers: Annotated[Indices, "numbers"]  # the features that are numbers
    scale: Scale
    gaps: Annotated[Indices, "_"]  # the numbers that had missing values
    categories: Annotated[Indices, "categories"]  # the features that are codes
    # All categories' levels end to end. Each column starts with a slot for its unknown ones.
    offsets: Annotated[Indices, "categories"]
    rank: Annotated[Indices, "levels"]  # by frequency, up to RARE
    # Each indicator's column among the categories, and the rank that it marks.
    indicators: Annotated[Indices, "2 _"]

    @classmethod
    def fit(cls, encoder: Encoder, features: Floats, rows: Indices, weight: Floats) -> Self:
        """Learn from some `rows`."""
        categories = encoder.features_of(CATEGORY)
        numbers = np.setdiff1d(
            np.arange(features.shape[1]), [*categories, *encoder.features_of(EMPTY)]
        )
        ranks, indicators = [], []
        for c, j in enumerate(categories):
            counts = np.bincount(features[rows, j].astype(np.intp))
            rank = np.argsort(np.argsort(-counts, kind="stable"))
            # A category that a single row holds can teach nothing but that row's label.
            n_common = min(int(np.count_nonzero(counts > 1)), RARE)
            ranks.append([RARE, *np.where(rank < n_common, rank, RARE)])
            indicators += [(c, k) for k in range(len(counts) == 2, n_common)]
        rising, in_order = np.zeros(features.shape[1], bool), np.sort(rows)
        rising[numbers] = [_rises(features[:, j], in_order) for j in numbers]
        return cls(
            rising,
            numbers,
            Scale.of_features(features, numbers, rows, weight),
            np.flatnonzero([np.isnan(features[rows, j]).any() for j in numbers]),
            categories,
            np.cumsum([0, *map(len, ranks)])[:-1],
            np.array([rank for column in ranks for rank in column], np.intp),
            np.array(indicators, np.intp).reshape(-1, 2).T.copy(),
        )

    @cached_property
    def compact_source(self) -> Indices:
        """The feature behind each column of `Rows.compact`."""
        return np.concatenate([self.numbers, self.categories])

    @cached_property
    def dense_source(self) -> Indices:
        """The feature behind each column of `Rows.dense`."""
        flags = [self.numbers[self.gaps], self.categories[self.indicators[0]]]
        return np.concatenate([self.numbers, *flags])

    @property
    def categorical(self) -> list[int]:
        """The columns of `Rows.compact` that hold ranks."""
        return list(range(len(self.numbers), len(self.compact_source)))


@dataclass
class Rows:
    """Some rows, in each form that a stage may ask for. A form is made once, on demand."""

    scaler: Scaler
    features: Floats
    # Makes them as the user gave them, which only a user's model asks for.
    table: Callable[[], Any] = lambda: None

    def __len__(self) -> int:
        return len(self.features)

    @cached_property
    def standard(self) -> Floats:
        """The numbers, centred and divided, with NaN."""
        return self.scaler.scale.standardize(self.features.take(self.scaler.numbers, axis=1))

    @cached_property
    def levels(self) -> Indices:
        """Each category's place among the levels of all columns."""
        codes = np.fmax(self.features[:, self.scaler.categories], UNKNOWN)
        return codes.astype(np.intp) + self.scaler.offsets + 1

    @cached_property
    def compact(self) -> Singles:
        """For trees: the squashed numbers with NaN, then each category's rank."""
        parts = [squash(self.standard), self.scaler.rank.take(self.levels)]
        return np.concatenate(parts, axis=1, dtype=np.float32)

    @cached_property
    def dense(self) -> Floats:
        """For linear layers and distances: the numbers with 0 for NaN, then flags.

        The flags mark the gaps and the common categories.
        """
        n_numbers, (column, rank) = len(self.scaler.numbers), self.scaler.indicators
        numbers = self.compact[:, :n_numbers]
        missing = np.isnan(numbers)
        marked = self.compact.take(n_numbers + column, axis=1) == rank.astype(np.float32)
        parts = [numbers, missing.take(self.scaler.gaps, axis=1), marked]
        dense = np.concatenate(parts, axis=1, dtype=np.float64)
        if missing.any():
            dense[:, :n_numbers][missing] = 0
        return dense
