"""The held-out rows of format 1, which kept each row's risk and loss but not its errors."""

from skreject._batch.calibration.rows import CalibrationRows, Request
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

    has_each_error = False

    @property
    def gives_intervals(self) -> bool:
        """Whether each output's error over its deviation is known, but for its sign."""
        return self.scaled and self.labels.shape[1] == 1

    def require_intervals(self) -> None:
        """Say what to do if they give none."""
        if not self.gives_intervals:
            raise ValueError(ADVICE.format("intervals for a gate or for several outputs"))

    def require(self, request: Request) -> None:
        """Say what to do if the targets need more than these rows hold."""
        targets, several = request.targets, self.labels.shape[1] > 1
        lacking = {
            "relative_tolerance": targets.relative_tolerance is not None,
            "a list as tolerance": several and isinstance(targets.tolerance, tuple),
            "a list as max_rmse": several and isinstance(targets.max_rmse, tuple),
            "per_group": request.per_group is not None,
            "a tolerance for a gate": request.by_loss and targets.has_tolerance,
        }
        for name in filter(lacking.get, lacking):
            raise ValueError(ADVICE.format(name))
