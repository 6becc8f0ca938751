"""Which rows lie outside the training data or far from it, and the column to blame.

A column counts as much as the model relies on it. Rows like the training rows seldom count as
strange, however wide or sparse the table, because the held-out rows set the limits.
"""

from dataclasses import replace
from typing import Annotated, NamedTuple, Self

import numpy as np

from skreject._batch.encoding import UNKNOWN, Encoder
from skreject._batch.learners.learner import TrainingSet
from skreject._batch.rows import Indices, Mask
from skreject._batch.scaling import FEW_ROWS
from skreject._batch.surrogate import SIGNIFICANCE
from skreject._columns import NUMBER, TIME
from skreject._data import Floats
from skreject._storage import stage

# So many values at each end of a column are its tail; the rest are its inner range.
TAIL_ROWS = 4
# A value may lie this share of the inner range beyond the extreme.
MARGIN = 0.1
# A tail of over so many inner ranges is a wild value, and does not widen the range further.
LONGEST_TAIL = 5.0
# At most this share of held-out rows may count as outside, and likewise as unfamiliar.
STRANGE_SHARE = 0.01
# Extrapolating along a column makes a row outside once it may cost so many standard deviations.
LARGEST_DRIFT = 2.0
# The signals that measure a distance from the training rows, in about standard deviations.
DISTANCES = ("relevant distance", "leverage")
# However dense the training rows, a row this close to one of them is not in a hole.
NEAR = 0.2


class Excess(NamedTuple):
    """How far each row lies beyond a limit, over 0 if it does, and in which feature."""

    size: Floats
    feature: Indices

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
        found = Excess(np.zeros(len(features)), np.zeros(len(features), np.intp))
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
    largest_drift: float

    @classmethod
    def fit(
        cls,
        data: TrainingSet,
        encoder: Encoder,
        effect: Floats,
        relied: Mask,
        distances: dict[str, Floats],
    ) -> tuple[Self, Excess]:
        """Also give the judged rows' excess, each against the rows outside its own fold.

        `effect` is the variance that each feature explains in the prediction, over the errors'.
        """
        source, scaler, fold = data.distinct.source, data.scaler, data.folds.fold
        numeric = np.isin(np.arange(len(effect)), encoder.features_of(NUMBER))
        clock = numeric & scaler.rising
        clock[encoder.features_of(TIME)] = True
        # An effect too small to show in so many rows costs LARGEST_DRIFT after this many ranges.
        idle_margin = LARGEST_DRIFT * np.sqrt(len(source) / SIGNIFICANCE / 12)
        margin = np.where(relied, MARGIN, max(idle_margin, MARGIN))
        tails = [_tails(data.features, source[fold == k]) for k in np.unique(fold)]

        def ranges_of(parts: list[Tails]) -> Ranges:
            ranges = _ranges(parts, margin, len(source) >= FEW_ROWS)
            judged = numeric & ~clock
            low, high = np.where(judged, ranges.low, -np.inf), np.where(judged, ranges.high, np.inf)
            low[scaler.categories] = np.where(relied[scaler.categories], UNKNOWN + MARGIN, -np.inf)
            ranges.width[scaler.categories] = 1
            return Ranges(low, high, ranges.width, ranges.gap * relied)

        excess = Excess(np.zeros(len(data.judged)), np.zeros(len(data.judged), np.intp))
        for i, k in enumerate(np.unique(fold)):
            mine = fold[data.judged] == k
            features = data.features[source[data.judged[mine]]]
            for j in scaler.categories:
                features[~np.isin(features[:, j], data.features[source[fold != k], j]), j] = UNKNOWN
            found = ranges_of(tails[:i] + tails[i + 1 :] or tails).excess(features)
            excess.size[mine], excess.feature[mine] = found
        # Of few rows, several always set a record, and that says nothing about the others.
        allowance = np.quantile(excess.size, 1 - STRANGE_SHARE, method="lower")

        held = clock | numeric & ~relied
        least = np.fmin.reduce([part.lowest[0] for part in tails])
        most = np.fmax.reduce([part.highest[0] for part in tails])
        spread = np.full(len(effect), np.inf)
        spread[scaler.numbers] = scaler.scale.spread
        reach = {}
        for name, values in distances.items():
            middle, far = np.quantile(values, [0.5, 1 - STRANGE_SHARE])
            reach[name] = float(2 * far - middle + NEAR)
        domain = cls(
            ranges_of(tails),
            float(allowance),
            np.where(held, least, -np.inf),
            np.where(held, most, np.inf),
            clock * np.sqrt(effect) / spread,
            clock,
            reach,
            LARGEST_DRIFT,
        )
        return domain, excess._replace(size=excess.size - allowance)

    def without_limits(self) -> Self:
        """A domain that refuses nothing and changes no feature."""
        endless = np.full(len(self.floor), np.inf)
        return replace(self, allowance=np.inf, reach={}, floor=-endless, ceiling=endless)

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


class Tails(NamedTuple):
    """Each feature's most extreme values, the furthest first, with NaN where it has too few."""

    lowest: Floats
    highest: Floats
    has_gaps: Mask


def _tails(features: Floats, rows: Indices) -> Tails:
    ends = np.full((2, TAIL_ROWS + 1, features.shape[1]), np.nan)
    has_gaps = np.zeros(features.shape[1], bool)
    for j, column in enumerate(features.T):
        values = np.sort(column[rows])
        values = values[: np.searchsorted(values, np.nan)]
        ends[:, : len(values), j] = values[: TAIL_ROWS + 1], values[::-1][: TAIL_ROWS + 1]
        has_gaps[j] = len(values) < len(rows)
    return Tails(ends[0], ends[1], has_gaps)


def _ranges(parts: list[Tails], margin: Floats, enough_rows: bool) -> Ranges:
    lowest = np.sort(np.vstack([part.lowest for part in parts]), axis=0)[: TAIL_ROWS + 1]
    highest = -np.sort(-np.vstack([part.highest for part in parts]), axis=0)[: TAIL_ROWS + 1]
    low, high = lowest[0], highest[0]
    inner_low, inner_high = np.fmax.reduce(lowest), np.fmin.reduce(highest)
    is_dense = inner_high > inner_low
    # A constant column still needs room for rounding.
    width = np.where(is_dense, inner_high - inner_low, high - low)
    width = np.where(width > 0, width, np.where(enough_rows, np.inf, 1e-5 * np.abs(high) + 1e-100))
    longest = np.where(is_dense & enough_rows, (LONGEST_TAIL + margin) * width, np.inf)
    # A sparse tail reaches further: the next extreme overshoots by about the present spacing.
    below, above = (
        np.minimum(tail + np.maximum(margin * width, 1.5 * tail), longest)
        for tail in (inner_low - low, high - inner_high)
    )
    never_missing = ~np.any([part.has_gaps for part in parts], axis=0)
    return Ranges(
        np.nan_to_num(inner_low - below, nan=-np.inf, neginf=-np.inf),
        np.nan_to_num(inner_high + above, nan=np.inf, posinf=np.inf),
        np.where(np.isfinite(width), width, 1.0),
        MARGIN * never_missing,
    )
