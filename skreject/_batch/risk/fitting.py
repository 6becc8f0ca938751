"""The two stages that can judge a row: the learned variance, and the paper's gate."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from skreject._batch.columns.scaling import Rows, Scale
from skreject._batch.effects.effects import Effects
from skreject._batch.held_out import HeldOut, out_of_fold
from skreject._batch.risk.signals import SignalScale
from skreject._batch.risk.variance import RiskModel
from skreject._contract import DEFAULT_LOSS_RATIO
from skreject._data import Floats
from skreject._storage import stage

Signals = dict[str, Floats]


class Risk(NamedTuple):
    """What is expected of some rows' errors."""

    log_variance: Floats  # (rows, outputs), in standardised units
    log_loss: Floats | None = None  # what to rank by, if not by that variance


@stage("batch.learned_risk")
class LearnedRisk:
    """The variance that held-out errors have shown."""

    signal_scale: SignalScale
    model: RiskModel

    def judge(self, rows: Rows, signals: Signals, prediction: Floats) -> Risk:
        """Judge rows by all folds' `signals`, and their standardised `prediction`."""
        inputs = self.signal_scale.of_new_rows(signals, len(rows))
        return Risk(self.model.log_variance(rows, inputs, prediction))


@stage("batch.gate")
class Gate:
    """The network's own variance stage, and its gate as a log loss."""

    label_scale: Scale
    # The log loss at which the gate is half open, and so meets the default threshold.
    offset: float

    def judge(self, rows: Rows, signals: Signals, prediction: Floats) -> Risk:
        """Judge rows by the network's signals alone."""
        log_variance = 2 * np.log(signals["network std"] / self.label_scale.spread).mean(axis=0)
        return Risk(log_variance, 2 * np.log(signals["gate"]).mean(axis=(0, 2)) + self.offset)


# Gives the stage, and its view of the held-out rows from models that did not see them.
FitRisk = Callable[
    [HeldOut, Signals, Effects, np.random.Generator], tuple[LearnedRisk | Gate, Risk]
]


def fit_risk(
    held: HeldOut, signals: Signals, effects: Effects, rng: np.random.Generator
) -> tuple[LearnedRisk, Risk]:
    """Learn the variance that the effects' inflation leaves to explain."""
    signal_scale = SignalScale.fit(signals, held.fold, held.labels.shape[1])
    model, log_variance = RiskModel.fit(
        held.rows,
        signal_scale.of_held_out(signals, held.fold),
        held.scale.standardize(effects.prediction),
        held.errors(effects.prediction) / np.sqrt(effects.inflation),
        held.weight,
        held.cluster,
        rng,
    )
    return LearnedRisk(signal_scale, model), Risk(log_variance)


def read_gate(
    held: HeldOut, signals: Signals, effects: Effects, rng: np.random.Generator
) -> tuple[Gate, Risk]:
    """Learn nothing more than the network has."""
    gate = Gate(held.scale, float(np.log(DEFAULT_LOSS_RATIO)))
    own = {name: out_of_fold(size, held.fold)[None] for name, size in signals.items()}
    return gate, gate.judge(held.rows, own, held.scale.standardize(effects.prediction))
