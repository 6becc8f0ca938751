"""What rows with the very same value share, beyond what the learners found.

A date or a product number can stand for a cause that no column holds. The
learners smooth over such values, and leave rows of one value with similar errors. Each value then
gets a random effect, as in a mixed model: the mean held-out error of its rows, shrunk toward 0.
"""

import numpy as np
from scipy.sparse import csr_array
from scipy.stats import rankdata

from skreject._batch.blend.fitting import SMALLEST_GAIN
from skreject._batch.columns.scaling import RARE
from skreject._batch.effects.effects import Blended, Effects
from skreject._batch.effects.factors import (
    ANY_OTHER,
    Correction,
    Factor,
    KnownValues,
    correct,
    shifted,
)
from skreject._batch.held_out import HeldOut
from skreject._batch.tools.arrays import Indices, snap
from skreject._batch.tools.components import output_axes
from skreject._data import Floats

MOST_FACTORS = 6
# The errors within a level must agree by this many standard errors.
SIGNIFICANCE = 3.5
# The shrinkage is one of these: how many rows with no error are added to every level.
PRIOR_ROWS = np.geomspace(0.05, 300, 20)


def add_random_effects(
    held: HeldOut, blended: Blended, effects: Effects, rng: np.random.Generator
) -> Effects:
    """Shift the prediction by the random effects in its errors."""
    data = held.data
    # The learners are then fitted again, and these errors do not show what those will miss.
    if data.folds.leave_rows_unused:
        return effects
    errors = held.errors(effects.prediction)
    factors, own = fit_factors(held.rows.features, errors, held.weight, held.cluster)
    return Effects(
        effects.factors + factors,
        shifted(effects.prediction, own.shift * held.scale.spread, data.label_range),
        effects.inflation + own.inflation - 1,
        effects.inflation_as_new + own.inflation - 1,
    )


def fit_factors(
    features: Floats, errors: Floats, weight: Floats, cluster: Indices
) -> tuple[list[Factor], Correction]:
    """Add the clearest factor until none is left.

    Also give each row's correction from the rows outside its own cluster.
    """
    known = [KnownValues.fit(j, column) for j, column in enumerate(features.T)]
    # The learners tell a few values apart by themselves.
    candidates = [_Levels(one, features, cluster) for one in known if len(one.edges) > 2 * RARE]

    factors: list[Factor] = []
    weight = weight[:, None] / weight.mean()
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


class _Levels:
    """The training rows by level. The rows of one level and one cluster form a cell."""

    def __init__(self, known: KnownValues, features: Floats, cluster: Indices) -> None:
        key = known.place(features[:, known.feature])
        self.known, n_clusters = known, cluster.max() + 1
        cells, self.cell = np.unique(key * n_clusters + cluster, return_inverse=True)
        self.keys, self.level_of_cell = np.unique(cells // n_clusters, return_inverse=True)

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
            [self.known],
            np.append(self.keys, ANY_OTHER),
            sums / (counts + prior),
            between * (1 - counts / (counts + prior)),
        )
        return factor, Correction(shift, 1 + between * (1 - reliability))


def _sum_by(group: Indices, values: Floats) -> Floats:
    return csr_array((np.ones(len(group)), (group, np.arange(len(group))))) @ values
