"""What a batch model thinks of some rows, before any target or threshold."""

from typing import Annotated, Any, Self

import numpy as np

from skreject._assessment import INVALID, NO_COLUMN, NOISE
from skreject._batch.tools.arrays import Indices
from skreject._data import Floats
from skreject._storage import stage

# Ordinary rows' risks stay within ±ORDINARY, strange rows lie above them, and invalid ones at
# HIGHEST, so margins are always finite.
ORDINARY = 50.0
HIGHEST = 100.0
# Equal rows can differ in the last bits from one call to the next; a tie must still be answered.
TIE = 1e-9


@stage("batch.estimate")
class Estimate:
    """All values are finite."""

    prediction: Annotated[Floats, "rows outputs"]
    std: Annotated[Floats, "rows outputs"]
    # The log of the expected loss over the model's mean loss.
    log_loss: Annotated[Floats, "rows"]
    # What the row would be refused for, and over 0 if that is not NOISE: how strange it is.
    reason: Annotated[Indices, "rows"]
    strangeness: Annotated[Floats, "rows"]
    column: Annotated[Indices, "rows"]

    @classmethod
    def join(cls, parts: list["Estimate"]) -> Self:
        """Consecutive chunks of rows, as one."""
        return cls(*map(np.concatenate, zip(*(vars(part).values() for part in parts), strict=True)))

    def __len__(self) -> int:
        return len(self.log_loss)

    def take(self, rows: Any) -> "Estimate":
        """Some of the rows."""
        return Estimate(*(values[rows] for values in vars(self).values()))

    def made_finite(self, mean: Floats, spread: Floats) -> "Estimate":
        """Rows with an unusable value become invalid, and get the labels' mean or spread."""
        usable = np.isfinite(self.prediction) & np.isfinite(self.std) & (self.std > 0)
        valid = usable.all(axis=1) & np.isfinite(self.log_loss) & ~np.isnan(self.strangeness)
        return Estimate(
            np.where(np.isfinite(self.prediction), self.prediction, mean),
            np.where(usable, self.std, spread),
            np.where(valid, self.log_loss, ORDINARY),
            np.where(valid, self.reason, INVALID),
            np.where(valid, self.strangeness.clip(0, 1e300), 1e300),
            np.where(valid, self.column, NO_COLUMN),
        )

    def to_risk(self, ordinary: Floats) -> Floats:
        """Put ordinary, strange and invalid rows on one bounded scale, in that order."""
        strange = HIGHEST - (HIGHEST - ORDINARY - 1) / (1 + np.log1p(self.strangeness))
        risk = np.where(self.reason == NOISE, ordinary.clip(-ORDINARY, ORDINARY), strange)
        return np.where(self.reason == INVALID, HIGHEST, risk)
