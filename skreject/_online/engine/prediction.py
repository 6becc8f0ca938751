"""The three stages that give a row its prediction and its expected loss."""

from typing import Any

from skreject._online.engine.guard import RangeGuard, run_guard
from skreject._online.engine.pending import PendingRows
from skreject._online.engine.variance import ErrorModel, run_error_model
from skreject._online.table import TableReader


class OnlinePredictor:
    """A range guard, a regressor and an error model, for a whole stream or for one series in it."""

    def __init__(self, reader: TableReader, regressor: Any, n_outputs: int) -> None:
        shape = sum(reader.widths), n_outputs
        if getattr(regressor, "shape", shape) != shape:
            raise ValueError(
                f"The regressor has {regressor.shape} features and outputs, not {shape}."
            )
        self.guard, self.regressor = RangeGuard(reader.codes, reader.widths, n_outputs), regressor
        self.errors = ErrorModel(*shape)

    def run(self, rows: PendingRows) -> None:
        """Go through the table's events."""
        run_guard(self.guard.address, rows.address)
        self.regressor.run(rows)
        run_error_model(self.errors.address, rows.address)

    def to_state(self) -> dict[str, Any]:
        """The regressor stores itself, since it may be of any kind."""
        own = {"guard": self.guard.to_state(), "errors": self.errors.to_state()}
        return own | {"regressor": self.regressor}

    def load(self, state: dict[str, Any]) -> None:
        """Copy in all but the regressor."""
        self.guard.load(state["guard"], "guard")
        self.errors.load(state["errors"], "errors")
