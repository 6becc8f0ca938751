"""What a compiled regressor is."""

from collections.abc import Callable
from typing import Any, Self, TypeVar

from skreject._data import LARGEST_VALUE
from skreject._online.engine.compiled.compiler import Vector, kernel
from skreject._online.engine.compiled.structs import StoredStruct
from skreject._online.engine.pipeline import Stage
from skreject._online.engine.rows import DIVERGED, EXTREME_WIDTHS, VALID, Kept, PendingRows
from skreject._online.engine.sizes import Sizes
from skreject._storage import stored


class CompiledRegressor(Stage, StoredStruct):
    """A stage that predicts. A subclass gives:

    - its state, as annotated fields, and a constructor that starts with the numbers of features and
      outputs. Its arguments are plain values, since they are stored with the fields;
    - `on_row`, steps that end in `state_prediction`, and may fill in the row's `hints`. Unless
      `rows.work.live`, the row is a what-if, and they must change nothing that is stored;
    - `on_label`, steps that learn. They should heed the row's `restart` and its outliers;
    - if it needs them, `of`, `kept` and `index_ranges`.
    """

    kept = Kept()

    @classmethod
    def of(cls, estimator: Any, n_features: int, n_outputs: int, sizes: Sizes) -> Self:
        """A new stage with the parameters of `estimator`, which it checks."""
        return cls(n_features, n_outputs)

    @property
    def shape(self) -> tuple[int, ...]:
        """The numbers of features and outputs."""
        return self.arguments[:2]


# The stage for each class that the parameter `estimator` may have.
COMPILED: dict[type, type[CompiledRegressor]] = {}

Regressor = TypeVar("Regressor", bound=type[CompiledRegressor])


def compiled_regressor(tag: str, estimator_class: type) -> Callable[[Regressor], Regressor]:
    """Register a stage, to be stored under `tag` and to run in place of such an estimator."""

    def register(cls: Regressor) -> Regressor:
        COMPILED[estimator_class] = stored(f"stream.{tag}")(cls)
        return cls

    return register


@kernel
def state_prediction(rows: PendingRows, slot: int, prediction: Vector) -> None:
    """Replace the guard's fallback, the labels' mean, by the regressor's prediction."""
    row, stated = rows.info[slot], rows.prediction[slot]
    for j in range(len(stated)):
        value, width = prediction[j], rows.outputs[slot, j].label_width
        finite = abs(value) <= 2 * LARGEST_VALUE
        extreme = width > 0 and abs(value - stated[j]) > EXTREME_WIDTHS * width
        if row.fault == VALID and (extreme or not finite):
            row.fault = DIVERGED
        if finite:
            stated[j] = value
