"""The held-out rows of format 1, which kept each row's risk and loss but not its errors."""

from typing import Self

import numpy as np

from skreject._assessment import INVALID, NO_COLUMN, NOISE, OUTSIDE
from skreject._batch.calibration import CalibrationRows, Request
from skreject._batch.estimate import Estimate
from skreject._batch.grouping import ColumnValues
from skreject._contract import Promise
from skreject._data import Floats
from skreject._storage import stage

ADVICE = (
    "This model was fitted by skreject 0.1.0, whose held-out rows cannot support {}. Call "
    "skreject.calibrate(model, X, y) with fresh rows, or fit again."
)


@stage("format1.rows")
class UnsignedRows(CalibrationRows):
    """Rows with the true risks and losses. Their errors are symmetric, and equal across outputs.

    The labels stand in for the true ones, and have the same range.
    """

    scaled: bool  # whether the risk gave the deviation, as a gate's does not

    @classmethod
    def of(
        cls, risk: Floats, loss: Floats, weight: Floats, labels: Floats, mean_loss: float | None
    ) -> Self:
        """Undo format 1's scale of risks: ordinary up to 50, then strange, and invalid at 100."""
        reason = np.select([risk <= 50, risk < 100], [NOISE, OUTSIDE], INVALID)
        strangeness = np.expm1(np.clip(49 / np.maximum(100 - risk, 1e-9) - 1, 0, 690))
        log_loss = np.minimum(risk, risk[risk <= 50].max(initial=0))
        std = np.exp(log_loss / 2) * np.sqrt(mean_loss or 1.0)
        size = np.sqrt(np.nan_to_num(loss))
        sign = 1 - 2 * (np.argsort(np.argsort(size / std, kind="stable")) % 2)
        prediction, column = labels - (sign * size)[:, None], np.full(len(risk), NO_COLUMN)
        std = std[:, None] * np.ones(labels.shape)
        estimate = Estimate(prediction, std, log_loss, reason, strangeness, column)
        unit, scaled = np.arange(len(risk)), mean_loss is not None
        return cls(estimate, estimate, labels, weight, unit, ColumnValues({}, {}), scaled)

    @property
    def gives_intervals(self) -> bool:
        """Whether each output's error over its deviation is known, but for its sign."""
        return self.scaled and self.labels.shape[1] == 1

    @staticmethod
    def no_intervals() -> ValueError:
        """The error for rows that give none."""
        return ValueError(ADVICE.format("intervals for a gate or for several outputs"))

    @staticmethod
    def pooled(promise: Promise) -> Promise:
        """The promise with one RMSE for all outputs, which is all that the losses tell."""
        return promise._replace(rmse=promise.rmse[:1])

    def require(self, request: Request) -> None:
        """Say what to do if the targets need more than these rows hold."""
        targets, several = request.targets, self.labels.shape[1] > 1
        lacking = {
            "relative_tolerance": targets.relative_tolerance is not None,
            "a list as tolerance": several and isinstance(targets.tolerance, tuple),
            "a list as max_rmse": several and isinstance(targets.max_rmse, tuple),
            "per_group": request.per_group is not None,
            "a tolerance for a gate": request.gate and targets.has_tolerance,
        }
        for name in filter(lacking.get, lacking):
            raise ValueError(ADVICE.format(name))
