"""What rows with the very same value share, beyond what the learners found.

A date, a product number or a pair of categories can stand for a cause that no column holds. The
learners smooth over such values, and leave rows of one value with similar errors. Each value then
gets a random effect, as in a mixed model: the mean held-out error of its rows, shrunk toward 0.
"""

from itertools import combinations
from typing import Annotated, NamedTuple, Self

import numpy as np
from scipy.sparse import csr_array
from scipy.stats import rankdata

from skreject._batch.blending import SMALLEST_GAIN
from skreject._batch.components import output_axes
from skreject._batch.rows import Indices, snap
from skreject._batch.scaling import RARE
from skreject._data import LARGEST_VALUE, Floats
from skreject._storage import stage

# Pairs are formed among so many features, those that the prediction depends on most.
PAIRED_FEATURES = 8
MOST_FACTORS = 6
# The errors within a level must agree by this many standard errors.
SIGNIFICANCE = 3.5
# The shrinkage is one of these: how many rows with no error are added to every level.
PRIOR_ROWS = np.geomspace(0.05, 300, 20)
# A value this close to a known one, in usual gaps between those, differs only by rounding.
ROUNDING = 0.01
MISSING = -2 * LARGEST_VALUE
ANY_OTHER = np.iinfo(np.intp).max


@stage("batch.known_values")
class KnownValues:
    """The distinct values of one feature."""

    feature: int
    # Each value's lower and upper limit, in turn.
    edges: Annotated[Floats, "_"]

    @classmethod
    def fit(cls, feature: int, column: Floats) -> Self:
        """Learn from the feature's training values."""
        values = np.unique(np.fmax(column, MISSING))
        gaps = np.diff(values)
        real = gaps[values[:-1] > MISSING]
        margin = ROUNDING * np.median(real) if real.size else 0.0
        apart = gaps > 2 * margin
        lower, upper = values[np.append(True, apart)], values[np.append(apart, True)]
        upper = np.nextafter(upper + margin, np.inf)
        return cls(feature, np.column_stack([lower - margin, upper]).ravel())

    def place(self, column: Floats) -> Indices:
        """An odd number for each known value, and an even one for any other."""
        return self.edges.searchsorted(np.fmax(column, MISSING), side="right")


@stage("batch.factor")
class Factor:
    """One feature or a pair, and an effect for each of its levels. The last level is any other."""

    values: list[KnownValues]
    keys: Annotated[Indices, "levels"]  # sorted
    effect: Annotated[Floats, "levels outputs"]  # in standardised units
    # The posterior variance of the effect, over the variance of an error.
    variance: Annotated[Floats, "levels outputs"]

    @classmethod
    def of_new_values(cls, known: KnownValues, variance: Floats) -> Self:
        """No effects, and a `variance` for any value that is not `known`."""
        keys = np.append(np.arange(1, len(known.edges), 2), ANY_OTHER)
        zeros = np.zeros((len(keys), len(variance)))
        return cls([known], keys, zeros, np.vstack([zeros[1:], variance]))

    def check(self) -> None:
        """Require every search among the levels to find one."""
        if (np.diff(self.keys) <= 0).any() or self.keys[-1:].tolist() != [ANY_OTHER]:
            raise ValueError("The levels are not sorted")

    def levels(self, features: Floats) -> Indices:
        """Each row's level."""
        key = _key(self.values, features)
        level = self.keys.searchsorted(key)
        return np.where(self.keys[level] == key, level, -1)


class Correction(NamedTuple):
    """For some rows, as (rows, outputs)."""

    shift: Floats  # of the standardised prediction
    inflation: Floats  # of the variance; a level that few rows had is known less well


def correct(factors: list[Factor], features: Floats, n_outputs: int) -> Correction:
    """The random effects of new rows."""
    shift, inflation = np.zeros((len(features), n_outputs)), np.ones((len(features), n_outputs))
    for factor in factors:
        level = factor.levels(features)
        shift += factor.effect[level]
        inflation += factor.variance[level]
    return Correction(shift, inflation)


def shifted(prediction: Floats, shift: Floats, label_range: Floats) -> Floats:
    """Add a shift that levels off toward the least and the greatest label, so a price stays one."""
    if not shift.any():
        return prediction
    room = np.where(shift < 0, prediction - label_range[0], label_range[1] - prediction)
    room = np.maximum(room, 1e-9 * np.abs(shift) + 1e-300)
    return prediction + room * np.tanh(shift / room)


def fit_factors(
    features: Floats, errors: Floats, weight: Floats, unit: Indices, relevance: Floats
) -> tuple[list[Factor], Correction]:
    """Add the clearest factor until none is left. `weight` has a column per output.

    Also give each row's correction from the rows outside its own unit.
    """
    known = [KnownValues.fit(j, column) for j, column in enumerate(features.T)]
    paired = [j for j in np.argsort(-snap(relevance), kind="stable") if relevance[j] > 0]
    # The learners tell a few values apart by themselves.
    choices = [[one] for one in known if len(one.edges) > 2 * RARE]
    choices += [[known[i], known[j]] for i, j in combinations(paired[:PAIRED_FEATURES], 2)]
    candidates = [_Levels(values, features, unit) for values in choices]

    factors: list[Factor] = []
    weight = weight / weight.mean(axis=0)
    total = correct([], features, errors.shape[1])
    while candidates and len(factors) < MOST_FACTORS:
        left = snap(errors - total.shift)
        ranks = rankdata(left @ output_axes(left), axis=0) - (len(left) + 1) / 2
        agreement = snap(np.array([levels.agreement(ranks) for levels in candidates]))
        if agreement.max() < SIGNIFICANCE:
            break
        factor, own = candidates.pop(agreement.argmax()).fit(left, weight)
        if factor.effect.any():
            factors.append(factor)
            total = Correction(total.shift + own.shift, total.inflation + own.inflation - 1)
    return factors, total


def _key(values: list[KnownValues], features: Floats) -> Indices:
    places = [one.place(features[:, one.feature]) for one in values]
    return places[0] if len(places) == 1 else places[0] * (len(values[1].edges) + 1) + places[1]


class _Levels:
    """The training rows by level. The rows of one level and one unit form a cell."""

    def __init__(self, values: list[KnownValues], features: Floats, unit: Indices) -> None:
        key = _key(values, features)
        self.values, n_units = values, unit.max() + 1
        cells, self.cell = np.unique(key * n_units + unit, return_inverse=True)
        self.keys, self.level_of_cell = np.unique(cells // n_units, return_inverse=True)

    def agreement(self, ranks: Floats) -> float:
        """The covariance of cells within levels in standard errors, for the column with most."""
        level, sizes = self.level_of_cell, np.bincount(self.level_of_cell)
        scores = []
        for column in ranks.T:
            cells = np.bincount(self.cell, column) / np.sqrt(np.bincount(self.cell))
            square = cells * cells
            sums, squares, fourths = (np.bincount(level, v) for v in (cells, square, square**2))
            variance = 2 * (squares**2 - fourths) @ sizes**-2.0
            scores.append((sums**2 - squares) @ (1 / sizes) / np.sqrt(max(variance, 0) + 1))
        return max(scores)

    def fit(self, errors: Floats, weight: Floats) -> tuple[Factor, Correction]:
        """For each output, the shrinkage under which the other cells predict a row best."""
        level = self.level_of_cell[self.cell]
        counts, sums = (_sum_by(level, values) for values in (weight, weight * errors))
        count = (counts[level] - _sum_by(self.cell, weight)[self.cell]).clip(0)
        total = sums[level] - _sum_by(self.cell, weight * errors)[self.cell]
        losses = np.array(
            [np.sum(weight * (errors - total / (count + p)) ** 2, axis=0) for p in PRIOR_ROWS]
        )
        gains = snap(1 - losses / (np.sum(weight * errors**2, axis=0) + 1e-300)) * len(errors)
        best = PRIOR_ROWS[gains.argmax(axis=0)]
        prior = np.where(gains.max(axis=0) > SMALLEST_GAIN, best, np.inf)
        shift, reliability = total / (count + prior), count / (count + prior)
        # The effects' own variance, over that of the errors that remain.
        between = np.sum(weight * errors * shift, axis=0).clip(0) / (
            np.sum(weight * reliability, axis=0) + 1e-300
        )
        between /= losses.min(axis=0) / len(errors) + 1e-300
        counts, sums = (np.pad(values, [(0, 1), (0, 0)]) for values in (counts, sums))
        factor = Factor(
            self.values,
            np.append(self.keys, ANY_OTHER),
            sums / (counts + prior),
            between * (1 - counts / (counts + prior)),
        )
        return factor, Correction(shift, 1 + between * (1 - reliability))


def _sum_by(group: Indices, values: Floats) -> Floats:
    return csr_array((np.ones(len(group)), (group, np.arange(len(group))))) @ values
