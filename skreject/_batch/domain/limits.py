"""Which rows lie outside the training data or far from it, and the column to blame."""

from typing import Annotated, NamedTuple, Self

import numpy as np

from skreject._batch.tools.arrays import Indices, Mask
from skreject._data import Floats
from skreject._storage import stage


class Excess(NamedTuple):
    """How far each row lies beyond a limit, over 0 if it does, and in which feature."""

    size: Floats
    feature: Indices

    @classmethod
    def none(cls, n_rows: int) -> Self:
        """For rows within all limits."""
        return cls(np.zeros(n_rows), np.zeros(n_rows, np.intp))

    @classmethod
    def worst(cls, sizes: Floats) -> Self:
        """From (rows, features)."""
        return cls(sizes.max(axis=1), sizes.argmax(axis=1))

    def join(self, other: "Excess") -> "Excess":
        """The worse of two for each row."""
        worse = other.size > self.size
        return Excess(*(np.where(worse, *pair) for pair in zip(other, self, strict=True)))


@stage("batch.ranges")
class Ranges:
    """The values that each feature may take. An unknown category lies below 0."""

    low: Annotated[Floats, "features"]
    high: Annotated[Floats, "features"]
    width: Annotated[Floats, "features"]
    # How far outside a missing value counts: 0 where it is no surprise, or does not matter.
    gap: Annotated[Floats, "features"]

    def excess(self, features: Floats) -> Excess:
        """How far outside each row's worst feature lies, in widths of its range."""
        found = Excess.none(len(features))
        out = (features < self.low) | (features > self.high) | np.isnan(features) & (self.gap > 0)
        if (rows := np.flatnonzero(out.any(axis=1))).size:
            values = features[rows]
            beyond = np.maximum(self.low - values, values - self.high) / self.width
            sizes = np.where(np.isnan(values), self.gap, beyond)
            found.size[rows], found.feature[rows] = Excess.worst(sizes)
        return found


@stage("batch.domain")
class TrainingDomain:
    """The limits that a fit has learned."""

    ranges: Ranges
    allowance: float  # the excess that held-out rows show too
    # The learners see a clock, or a feature that they do not rely on, held within these.
    floor: Annotated[Floats, "features"]
    ceiling: Annotated[Floats, "features"]
    # For a clock: the error to expect per unit past its range, in standard deviations of an error.
    drift: Annotated[Floats, "features"]
    clock: Annotated[Mask, "features"]
    reach: dict[str, float]  # the limit of each distance
    largest_drift: float  # the expected error, in deviations, from which extrapolation is refused
    # Beyond their range in these features, the learners are asked what difference that makes.
    probed: Annotated[Mask, "features"]
    smallest_std: float  # that difference is compared with a deviation of at least this
    takes_empty_rows: bool  # whether a row without any value may be answered

    def hold(self, features: Floats) -> Floats:
        """The features, with each clock and idle feature moved into its training range."""
        return features.clip(self.floor, self.ceiling)

    def outside(self, features: Floats) -> Excess:
        """Over 0 where a feature is out of range, unknown or unexpectedly missing."""
        excess = self.ranges.excess(features)
        return excess._replace(size=excess.size - self.allowance)

    def unfamiliar(self, distances: dict[str, Floats], n_rows: int) -> Floats:
        """Over 0 where a row is far from all training rows."""
        ratios = [distances[name] / limit - 1 for name, limit in self.reach.items()]
        return np.max([np.full(n_rows, -1.0), *ratios], axis=0)
