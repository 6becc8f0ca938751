"""A few trees that imitate the fitted model from the features alone.

They say which features the model relies on, whatever its learners are, and explain a row's risk.
"""

from typing import Annotated, NamedTuple

import numpy as np

from skreject._batch.columns.scaling import Singles
from skreject._batch.learners.learner import TrainingSet
from skreject._batch.tools.arrays import sample, snap
from skreject._batch.tools.components import output_axes
from skreject._batch.trees.boosting import Booster
from skreject._batch.trees.forest import FlatForest
from skreject._data import Floats
from skreject._storage import stage

MOST_ROWS = 4000
ROUNDS = 30
SETTINGS = {"learning_rate": 0.25, "num_leaves": 16, "min_data_in_leaf": 3, "max_bin": 63}
# The best split of pure noise gains about ten times its variance. A split must gain more.
SIGNIFICANCE = 15.0
# What such trees cannot fit of a smooth function acts as noise too, at about this share.
MISFIT = 0.01


@stage("batch.surrogate")
class Surrogate:
    """Trees with a sum for each component of what they imitate."""

    forest: FlatForest
    axes: Annotated[Floats, "outputs components"]

    def predict(self, x: Singles) -> Floats:
        """(rows, outputs), up to a constant."""
        return self.forest.predict(x) @ self.axes.T


class Imitation(NamedTuple):
    """A surrogate, and the variance that each feature explains in it."""

    surrogate: Surrogate
    effect: Floats


def imitate(
    data: TrainingSet, values: Floats, noise: Floats, rng: np.random.Generator
) -> Imitation:
    """Fit `values` of the judged rows. An effect counts only if it would show beside `noise`."""
    chosen = sample(rng, np.arange(len(data.judged)), MOST_ROWS)
    rows, values = data.judged[chosen], snap(values[chosen] - values.mean(axis=0), 12)
    axes, weight = output_axes(values), data.weight[rows] + 1e-6
    x = data.gather(lambda some, _: some.compact, rows)
    booster = Booster(x, data.scaler.categorical, weight, int(rng.integers(2**31)), **SETTINGS)
    forests, effect = [], np.zeros(data.features.shape[1])
    for target, variance in zip((values @ axes).T, noise @ axes**2, strict=True):
        gain = SIGNIFICANCE * (variance * len(rows) / len(data.y) + MISFIT * target.var())
        everything = [(np.arange(len(rows)), None)]
        fitted = booster.fit(target, everything, ROUNDS, min_gain_to_split=float(np.float32(gain)))
        forests.append(fitted.forest)
        if fitted.gain.any():
            explained = fitted.forest.predict(x).var()
            effect[data.scaler.compact_source] += explained * fitted.gain / fitted.gain.sum()
    surrogate = Surrogate(FlatForest.join(forests), axes)
    return Imitation(surrogate, effect / values.shape[1])
