"""The loss of one group of outputs, against which every signal is measured."""

import numpy as np

from skreject._online.engine.compiled.compiler import kernel
from skreject._online.engine.compiled.structs import Record
from skreject._online.engine.compiled.vectors import clip


class Group(Record):
    """The running losses of one output, or of all where they are many."""

    loss: float  # of the latest label
    residual: float  # that loss over the expected one, less 1; 0 if it did not train the regression
    recent_loss: float
    mean_loss: float
    floor: float  # a loss within rounding of the label
    log_stretch: float  # of the deviation over the root of the variance


@kernel
def baseline(group: Group) -> float:
    """The loss to expect if every signal is 0."""
    return group.recent_loss + group.floor + 1e-300


@kernel
def log_ratio(square: float, group: Group) -> float:
    """A square in the units of the loss, as a signal. NaN gives 0."""
    # The floor keeps a square that is near zero by chance from looking like strong evidence.
    return np.log(min(square / baseline(group), 1e5) + 0.01) if square >= 0 else 0.0


@kernel
def bounded(value: float) -> float:
    """A logarithm, kept where its exponential can do no harm."""
    return clip(value, -12.0, 12.0)
