"""What really happened lately, kept apart from the controller that tries to steer it."""

import numpy as np

from skreject._contract import REASONS, Promise
from skreject._curve import MIN_SUPPORT
from skreject._online.engine.compiler import Integers, Matrix, Vector, kernel
from skreject._online.engine.structs import Struct
from skreject._online.engine.vectors import copy_values
from skreject._targets import Targets

# The recent past is this many decisions, and the labels that arrived during them.
SPAN = 2000
# A target counts as met within five points of a share of refusals, and 5% of an error.
LEEWAY = 0.05


class Outcomes(Struct):
    """The latest decisions, and the unclipped errors of the latest answers."""

    n_decisions: int
    n_labels: int
    reasons: Integers
    arrived: Integers  # the number of decisions when each label came
    labels: Matrix
    predictions: Matrix

    def __init__(self, n_outputs: int) -> None:
        self.reasons, self.arrived = np.zeros(SPAN, np.int64), np.zeros(SPAN, np.int64)
        self.labels, self.predictions = np.zeros((SPAN, n_outputs)), np.zeros((SPAN, n_outputs))

    def index_ranges(self) -> dict[str, tuple[float, float]]:
        return {"reasons": (0, len(REASONS) - 1)}

    def summarise(self, targets: Targets) -> Promise:
        """The figures of the recent past, and whether they meet the targets."""
        reasons = self.reasons[: self.n_decisions]
        shares = np.bincount(reasons, minlength=len(REASONS)) / max(len(reasons), 1)
        recent = np.flatnonzero(self.arrived[: self.n_labels] > self.n_decisions - SPAN)
        y, prediction = self.labels[recent], self.predictions[recent]
        with np.errstate(invalid="ignore"):
            mse = np.square(y - prediction).sum(axis=0) / len(y)
            missed = targets.misses(y, prediction).sum() / len(y) if targets.has_tolerance else None
        refused, supported = float(shares[1:].sum()), len(y) >= MIN_SUPPORT
        met = True
        if targets.max_abstention:
            met = len(reasons) > 0 and refused <= targets.max_abstention + LEEWAY
        if targets.max_rmse is not None:
            rmse = np.sqrt(mse if isinstance(targets.max_rmse, tuple) else mse.mean())
            met &= supported and bool(np.all(rmse / (1 + LEEWAY) <= targets.max_rmse))
        if targets.max_miss_rate is not None and missed is not None:
            # As much leeway as 5% on an RMSE gives the squared error.
            met &= supported and bool(missed <= targets.max_miss_rate * (1 + LEEWAY) ** 2)
        return Promise(
            targets=targets,
            targets_met=met,
            abstention=refused,
            reasons={REASONS[i]: float(shares[i]) for i in np.flatnonzero(shares) if i},
            rmse=np.sqrt(mse),
            miss_rate=None if missed is None else float(missed),
            n_rows=float(len(reasons)),
        )


@kernel
def note_decision(outcomes: Outcomes, reason: int) -> None:
    """Write down a decision by its reason, which is 0 for an answer."""
    outcomes.reasons[outcomes.n_decisions % SPAN] = reason
    outcomes.n_decisions += 1


@kernel
def note_label(outcomes: Outcomes, answered: bool, y: Vector, prediction: Vector) -> None:
    """Write down a label, if its row was answered."""
    if answered:
        at = outcomes.n_labels % SPAN
        outcomes.arrived[at] = outcomes.n_decisions
        copy_values(y, outcomes.labels[at])
        copy_values(prediction, outcomes.predictions[at])
        outcomes.n_labels += 1
