"""What really happened lately, kept apart from the controller that tries to steer it."""

from typing import Any

import numpy as np

from skreject._bounds import LEEWAY, LOSS_LEEWAY
from skreject._contract import REASONS, Promise
from skreject._curve import MIN_SUPPORT
from skreject._online.engine.compiled.compiler import Integers, Matrix, Vector, kernel
from skreject._online.engine.compiled.structs import Record, Struct
from skreject._targets import Targets


class Counts(Record):
    """How many decisions, and labels of answers, have been written down."""

    n_decisions: int
    n_labels: int


class Outcomes(Struct):
    """The latest decisions, and the unclipped errors of the latest answers."""

    state: Counts
    reasons: Integers
    arrived: Integers  # the number of decisions when each label came
    labels: Matrix
    predictions: Matrix

    def __init__(self, n_outputs: int, size: int) -> None:
        self.state = Counts.zero()
        self.reasons, self.arrived = np.zeros(size, np.int64), np.zeros(size, np.int64)
        self.labels, self.predictions = np.zeros((size, n_outputs)), np.zeros((size, n_outputs))

    def index_ranges(self) -> dict[str, tuple[Any, float, float]]:
        return {"reasons": (self.reasons, 0, len(REASONS) - 1)}

    def summarise(self, targets: Targets) -> Promise:
        """The figures of the recent past, and whether they meet the targets."""
        n_decisions, n_labels = self.state.n_decisions, self.state.n_labels
        reasons = self.reasons[:n_decisions]
        shares = np.bincount(reasons, minlength=len(REASONS)) / max(len(reasons), 1)
        recent = np.flatnonzero(self.arrived[:n_labels] > n_decisions - len(self.reasons))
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
            met &= supported and bool(missed <= targets.max_miss_rate * LOSS_LEEWAY)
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
    outcomes.reasons[outcomes.state.n_decisions % len(outcomes.reasons)] = reason
    outcomes.state.n_decisions += 1


@kernel
def note_label(outcomes: Outcomes, y: Vector, answer: Any) -> None:
    """Write down the label of an answered row."""
    at = outcomes.state.n_labels % len(outcomes.arrived)
    outcomes.state.n_labels += 1
    outcomes.arrived[at] = outcomes.state.n_decisions
    for j in range(len(y)):
        outcomes.labels[at, j], outcomes.predictions[at, j] = y[j], answer[j].prediction
