"""The three stages that give a row its prediction and its expected loss."""

from typing import TYPE_CHECKING, Any, ClassVar

from skreject._online.engine.decider.decider import Decider
from skreject._online.engine.guard.stage import Guard
from skreject._online.engine.pipeline import FINDER, REGRESSOR, RISK, Pipeline, Stage, Steps
from skreject._online.engine.risk.model import ErrorModel
from skreject._online.engine.rows import PendingRows

if TYPE_CHECKING:
    from skreject._online.engine.stream import Stream


def _do_nothing(stage: "InPython", rows: PendingRows, slot: int) -> None:
    pass


class InPython(Stage):
    """Holds the place in the pipeline of a regressor that is written in Python."""

    on_row: ClassVar[Steps] = (_do_nothing,)


class Predictor:
    """A guard, a regressor and an error model, for a whole stream or for one series in it.

    Its pipeline ends in the stream's later stages, so that one compiled loop serves every use.
    """

    def __init__(self, stream: "Stream", regressor: Any) -> None:
        reader, shape = stream.reader, (sum(stream.reader.widths), stream.n_outputs)
        if getattr(regressor, "shape", shape) != shape:
            raise ValueError(
                f"The regressor has {regressor.shape} features and outputs, not {shape}."
            )
        self.guard = Guard(reader.codes, reader.widths, stream.n_outputs, stream.sizes)
        self.regressor, self.errors = regressor, ErrorModel(*shape, stream.sizes)
        self.is_compiled = isinstance(regressor, Stage)
        own = [self.guard, regressor if self.is_compiled else InPython(), self.errors]
        self.pipeline = Pipeline([*own, stream.finder, stream.history, stream.decider])
        # The stages that run before any Python code of this predictor's has to.
        self.first_stop = FINDER if self.is_compiled else REGRESSOR

    def predict(self, rows: PendingRows) -> None:
        """Take the table's events through this predictor's own stages."""
        self.pipeline.run(rows, 0, self.first_stop)
        self.run_rest(rows)

    def run_rest(self, rows: PendingRows) -> None:
        """The same, for events that have come as far as `first_stop`."""
        if not self.is_compiled:
            self.regressor.run(rows)
            self.pipeline.run(rows, RISK, FINDER)

    def with_decider(self, decider: Decider) -> Pipeline:
        """A pipeline of the same stages but the last."""
        return Pipeline([*self.pipeline.stages[:-1], decider])

    def to_state(self) -> dict[str, Any]:
        """The regressor stores itself, since it may be of any kind."""
        own = {"guard": self.guard.to_state(), "errors": self.errors.to_state()}
        return own | {"regressor": self.regressor}

    def load(self, state: dict[str, Any]) -> None:
        """Copy in the guard and the error model, unless they are None."""
        for name, stage in (("guard", self.guard), ("errors", self.errors)):
            if state[name] is not None:
                stage.load(state[name], name)
