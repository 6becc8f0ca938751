"""Rows as the network takes them."""

from typing import Annotated, Self

import numpy as np

from skreject._batch.columns.scaling import Rows, squash
from skreject._batch.tools.arrays import snap
from skreject._data import Floats
from skreject._storage import stage

MAX_WHITENED = 16
# A direction with a smaller deviation is an exact dependence, such as that of one-hot columns.
SMALLEST_DEVIATION = 3e-6
# Beyond so many deviations a value would turn the principal directions toward itself.
FENCE = 20.0


@stage("batch.network.inputs")
class Inputs:
    """The numbers, their flags, whitened features, and the target statistics, in that order.

    A whitened feature is a principal direction of the numbers at unit variance. Where columns
    nearly repeat each other, the signal can lie in differences too small for training to find.
    """

    scaling: str | None
    whitening: Annotated[Floats, "numbers _"]

    @classmethod
    def fit(cls, rows: Rows, scaling: str | None) -> Self:
        """Learn from a sample of the training rows."""
        standard = np.nan_to_num(rows.standard).clip(-FENCE, FENCE)
        n_numbers = standard.shape[1]
        # Padded, so that the compiled shape does not depend on the rank.
        whitening = np.zeros((n_numbers, min(n_numbers, MAX_WHITENED) * (scaling == "auto")))
        if whitening.size:
            _, sizes, directions = np.linalg.svd(standard / np.sqrt(len(rows)), full_matrices=False)
            real = np.flatnonzero(sizes > SMALLEST_DEVIATION)[-MAX_WHITENED:]
            found = directions[real].T / sizes[real]
            whitening[:, : len(real)] = found * np.sign(np.cos(np.arange(n_numbers)) @ found)
        return cls(scaling, whitening)

    def transform(self, rows: Rows, statistics: Floats) -> Floats:
        """The inputs for some rows; a missing number stands at its column's centre."""
        parts = [rows.dense, statistics]
        if self.whitening.size:
            parts.insert(1, squash(np.nan_to_num(rows.standard) @ self.whitening))
        x = np.concatenate(parts, axis=1)
        if self.scaling != "auto":
            numbers = rows.standard if self.scaling else rows.features[:, rows.scaler.numbers]
            x[:, : numbers.shape[1]] = snap(np.nan_to_num(numbers))
        return x
