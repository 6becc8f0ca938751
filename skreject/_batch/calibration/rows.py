"""What a calibration is given: held-out rows, and what the estimator's parameters ask for."""

from typing import Annotated, ClassVar, NamedTuple

from skreject._batch.calibration.grouping import ColumnValues
from skreject._batch.estimate import Estimate
from skreject._batch.tools.arrays import Indices
from skreject._data import Floats
from skreject._storage import stage
from skreject._targets import Targets


class Request(NamedTuple):
    """All that an estimator's parameters ask of a calibration."""

    targets: Targets
    per_group: int | None = None  # a column's position
    max_normalized_mse: float | None = None
    by_loss: bool = False  # rank by the estimates' `log_loss`, whatever the targets
    fixed: bool = False  # keep the paper's threshold on its gate


@stage("batch.calibration_rows")
class CalibrationRows:
    """Rows that the model did not train on, with their labels as given.

    `out_of_fold` is what the models that did not see a row say of it, and goes with its error.
    `as_new` is what all folds' models say together, as they do of a new row. Their mean is less
    noisy than any one of them, so it is this view whose quantiles give the share refused. For a
    fresh row the two are the same.
    """

    out_of_fold: Estimate
    as_new: Estimate
    labels: Annotated[Floats, "rows outputs"]
    weight: Annotated[Floats, "rows"]
    cluster: Annotated[Indices, "rows"]  # rows of one cluster may err together
    columns: ColumnValues

    # Whether each output's error is known, and not only the row's loss.
    has_each_error: ClassVar[bool] = True

    def check(self) -> None:
        """Require the estimates to be of these rows."""
        if not self.out_of_fold.std.shape == self.as_new.std.shape == self.labels.shape:
            raise ValueError("The estimates and the labels differ in shape")

    @property
    def errors(self) -> Floats:
        """Each label minus its prediction."""
        return self.labels - self.out_of_fold.prediction

    @property
    def gives_intervals(self) -> bool:
        """Whether the errors are known well enough for intervals."""
        return True

    def require_intervals(self) -> None:
        """Raise if they are not."""

    def require(self, request: Request) -> None:
        """Raise if the targets need more than these rows hold."""
