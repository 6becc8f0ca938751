"""A table of effects by a feature's value: a shift of the prediction, and an added variance."""

from typing import Annotated, NamedTuple, Self

import numpy as np

from skreject._batch.tools.arrays import Indices
from skreject._data import LARGEST_VALUE, Floats
from skreject._storage import stage

# A value this close to a known one, in median gaps between those, differs only by rounding.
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
    """An effect for each combination of the features' values. The last level is any other."""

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
        key = np.zeros(len(features), np.intp)
        for known in self.values:
            key = key * (len(known.edges) + 1) + known.place(features[:, known.feature])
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
