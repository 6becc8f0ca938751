"""The error model: an online Gamma regression of the next row's loss on the signals.

    expected loss = baseline · exp(weights · signals)

The baseline is the recent mean loss, so that no unit enters the regression. Each output has a model
of its own. Where outputs are many they form one group, and each gets its mean share of the loss.
"""

from typing import Annotated, Any, ClassVar

import numpy as np

from skreject._contract import NOISE, OUTSIDE, UNFAMILIAR
from skreject._online.engine.compiled.compiler import Cube, Matrix, Vector, kernel
from skreject._online.engine.compiled.structs import Record, array_of
from skreject._online.engine.compiled.vectors import clip, dot, fill, mean_square
from skreject._online.engine.pipeline import Stage, Steps
from skreject._online.engine.risk import signals
from skreject._online.engine.risk.group import Group, baseline, bounded
from skreject._online.engine.risk.kalman import kalman_step
from skreject._online.engine.rows import NO_ERROR_RISK, VALID, PendingRows
from skreject._online.engine.sizes import Sizes
from skreject._storage import raise_damaged

# The rates of the baseline, and of the mean loss that sets the limit without a target.
RECENT_RATE = 0.03
MEAN_RATE = 0.0002
SHARE_RATE = 0.02

# The Kalman filter's prior variance of a weight, its drift per row, and the noise of a loss ratio.
PRIOR = 0.02
DRIFT = 1e-4
RATIO_NOISE = 3.0
# A loss this many times the expected one is a surprise. No label moves the regression by more, and
# rows with a rare feature are refused while such rows have been as bad on average.
SURPRISE = 10.0
# That average keeps this much of itself with each such row.
RARE_KEEP = 0.95

# The share of normal errors beyond two deviations, which the deviations are steered toward.
BEYOND_TWO = 0.0455
STEERING = 0.02

# Without labels, the variance grows by its own size in this many rows.
STALE_ROWS = 2000


class RiskState(Record):
    """What the groups have in common."""

    n_labels: int
    ready: int  # whether the means are of labels that had a range, since the latest restart
    longest_age: float  # of the latest label, among the rows lately learned from


@kernel
def _expected_loss(model: "ErrorModel", rows: PendingRows, slot: int, g: int) -> float:
    log_factor = dot(model.weights[g], rows.work_signal_vectors[slot, g])
    return np.exp(rows.log_baseline[slot, g] + bounded(log_factor))


@kernel
def _rare_ratio(ratios: Matrix, feature: int) -> float:
    """How many times their expected loss the rows have had in which this feature was rare.

    Few such rows come, so the feature's mean is shrunk toward that of all features, by one row's
    worth. That one is in turn shrunk toward 3·SURPRISE: such rows are presumed bad.
    """
    pooled = (ratios[-1, 0] + 3 * SURPRISE) / (ratios[-1, 1] + 1)
    return (ratios[feature, 0] + pooled) / (ratios[feature, 1] + 1)


def _judge(model: "ErrorModel", rows: PendingRows, slot: int) -> None:
    """Give each output its variance, and the row the log of its expected loss as its risk."""
    row, state, m = rows.info[slot], model.state, rows.y.shape[1]
    for j in range(m):
        # Where the model has no say, the width of the labels' range stands in.
        answer, output = rows.answer[slot, j], rows.outputs[slot, j]
        answer.prediction = rows.prediction[slot, j]
        answer.deviation = output.deviation = output.label_width if output.label_width > 0 else 1.0
        answer.variance = answer.deviation**2
    if row.fault != VALID:
        return

    rare = _rare_ratio(model.rare_ratios, row.rare_feature) if row.rare_feature >= 0 else 0.0
    if rare > SURPRISE and row.novelty == 0:
        row.novelty, row.reason, row.column = 1.0, OUTSIDE, row.rare_feature
    elif row.reason == NOISE and rows.signals[slot, 0].distance > np.log(SURPRISE):
        row.reason = UNFAMILIAR
    # The rows by which the latest label is older than any that the model has learned from.
    stale = max(row.age - 2 * state.longest_age, 0.0)

    size, loss, mean_loss, exact = m // len(model.groups), 0.0, 0.0, True
    for g in range(len(model.groups)):
        group = model.groups[g]
        rows.signals[slot, g].constant, rows.log_baseline[slot, g] = 1.0, np.log(baseline(group))
        if not state.ready:
            fill(rows.work_signal_vectors[slot, g], 0.0)
        expected = _expected_loss(model, rows, slot, g) * (rare if rare > SURPRISE else 1.0)
        for j in range(g * size, (g + 1) * size):
            answer, variance = rows.answer[slot, j], expected * model.shares[j]
            if stale > 0:
                # The latest label stops helping, and the process may drift unseen.
                lost = rows.hints[slot, j].stale_loss
                variance += lost * stale / row.age if lost > 0 else 0.0
                variance *= 1 + stale / STALE_ROWS
            answer.variance = variance = clip(variance, 1e-300, 1e300)
            if state.n_labels:
                answer.deviation = np.sqrt(variance) * np.exp(group.log_stretch)
                rows.outputs[slot, j].deviation = answer.deviation
            loss += variance / m
        mean_loss += (group.mean_loss + group.floor + 1e-300) * size / m
        exact &= group.mean_loss <= group.floor
    row.risk, row.limit = NO_ERROR_RISK if exact else np.log(loss), np.log(mean_loss)


def _screen(model: "ErrorModel", rows: PendingRows, slot: int) -> None:
    """Say whether a label is to train the model, and keep the record of rare features."""
    row, state, ratios = rows.info[slot], model.state, model.rare_ratios
    row.trains_risk = 0
    if row.restart:
        state.ready = 0
    if row.fault != VALID or row.outdated or (state.ready and not row.has_range):
        return
    if row.rare_feature >= 0 and state.ready:
        was_refused, expected = _rare_ratio(ratios, row.rare_feature) > SURPRISE, 0.0
        for g in range(len(model.groups)):
            expected += _expected_loss(model, rows, slot, g) / len(model.groups)
        ratio = min(mean_square(rows.y[slot], rows.prediction[slot]) / expected, SURPRISE**3)
        for at in (row.rare_feature, len(ratios) - 1):
            ratios[at, 0] = RARE_KEEP * ratios[at, 0] + ratio
            ratios[at, 1] = RARE_KEEP * ratios[at, 1] + 1
        if was_refused and ratio > SURPRISE:
            return
    if row.label_outlier or row.feature_outlier:
        return
    if row.has_range and not state.ready:
        # The labels so far had no range, or another one. Start the means over.
        state.n_labels, state.ready = 0, 1
    row.trains_risk = 1
    state.n_labels += 1
    state.longest_age = max(0.999 * state.longest_age, float(row.age))


def _learn(model: "ErrorModel", rows: PendingRows, slot: int) -> None:
    """Update the regression, the outputs' shares, the stretch and the mean losses."""
    if not rows.info[slot].trains_risk:
        return
    y, prediction, shares = rows.clipped_y[slot], rows.prediction[slot], model.shares
    size, start = len(y) // len(model.groups), 1 / model.state.n_labels
    for g in range(len(model.groups)):
        group, loss, square_label = model.groups[g], 0.0, 0.0
        outputs = range(g * size, (g + 1) * size)
        for j in outputs:
            loss += (y[j] - prediction[j]) ** 2 / size
            square_label += y[j] ** 2 / size
            model.last_label[j] = y[j]
        # An error within rounding of the label is no error.
        group.loss, group.floor, group.residual = loss, 1e-26 * square_label, 0.0
        had_signals = model.state.ready and rows.signals[slot, g].constant != 0
        if had_signals and model.state.n_labels > 2 and loss > group.floor:
            # With the weights of now, not of the decision: late labels would otherwise repeat one
            # correction many times.
            group.residual = min(loss / _expected_loss(model, rows, slot, g), SURPRISE) - 1
            inputs = rows.work_signal_vectors[slot, g]
            weights, covariance = model.weights[g], model.covariance[g]
            kalman_step(
                weights, covariance, inputs, group.residual, RATIO_NOISE, PRIOR, DRIFT, model.work
            )
            beyond = total = 0.0
            for j in outputs:
                square = (y[j] - prediction[j]) ** 2
                beyond += (square > 4 * rows.outputs[slot, j].deviation ** 2) / size
                share = min(square / (0.5 * (loss + group.recent_loss)), float(size))
                shares[j] += max(SHARE_RATE, 3 * start) * (share + 1e-30 - shares[j])
                total += shares[j] / size
            for j in outputs:
                shares[j] /= total
            group.log_stretch = clip(
                group.log_stretch + STEERING * (beyond - BEYOND_TWO), -1.0, 1.0
            )
        # In this form the first label replaces a mean exactly, however large that was.
        rate = max(RECENT_RATE, start)
        group.recent_loss = (1 - rate) * group.recent_loss + rate * loss
        rate = max(MEAN_RATE, start)
        group.mean_loss = (1 - rate) * group.mean_loss + rate * loss


class ErrorModel(Stage):
    """The regression of each group of outputs, and what its signals have learned."""

    state: RiskState
    groups: Annotated[Any, array_of(Group)]
    weights: Matrix
    covariance: Cube
    memory: Annotated[Any, array_of(signals.Memory)]
    curves: Cube  # for each group and feature, the values at the knots
    last_label: Vector
    shares: Vector  # each output's part of its group's loss
    rare_ratios: Matrix  # per feature and then for all: the sum of loss ratios, and their number
    work: Vector

    on_row: ClassVar[Steps] = (*signals.MEASURE, _judge)
    on_label: ClassVar[Steps] = (_screen, _learn, *signals.LEARN)

    def __init__(self, n_features: int, n_outputs: int, sizes: Sizes) -> None:
        n = n_outputs if n_outputs <= sizes["most_separate_outputs"] else 1
        self.state, self.groups = RiskState.zero(), Group.zeros(n)
        self.weights = np.tile(list(signals.WEIGHTS.values()), (n, 1))
        self.covariance = np.tile(PRIOR * np.eye(len(signals.WEIGHTS)), (n, 1, 1))
        self.memory = signals.Memory.zeros(n)
        self.curves = np.zeros((n, n_features, sizes["curve_pieces"] + 1))
        self.last_label, self.shares = np.zeros(n_outputs), np.ones(n_outputs)
        self.rare_ratios, self.work = np.zeros((n_features + 1, 2)), np.zeros(len(signals.WEIGHTS))

    def to_state(self) -> dict[str, Any]:
        """The fields, and the name of the signal that each weight belongs to."""
        return super().to_state() | {"signals": list(signals.WEIGHTS)}

    def load(self, state: dict[str, Any], path: str) -> None:
        """Load by name: a signal that is new keeps its prior, and one that is gone is dropped."""
        names, weights, covariance = state["signals"], state["weights"], state["covariance"]
        shape = len(self.groups), len(names)
        for array, expected in ((weights, shape), (covariance, (*shape, len(names)))):
            if (array.dtype, array.shape) != (np.float64, expected):
                raise_damaged(f"{path}.weights", "do not fit the signals")
        today = list(signals.WEIGHTS)
        new = np.array([i for i, name in enumerate(today) if name in names], np.intp)
        old = np.array([names.index(today[i]) for i in new], np.intp)
        if gone := [i for i, name in enumerate(names) if name not in today]:
            # The others take over their work: the filter's Gaussian is conditioned on their weights
            # being 0, by w ← w − G·w_gone and Σ ← Σ − G·Σ_gone, with G = Σ_·,gone · Σ_gone,gone⁻¹.
            gain = covariance[:, :, gone] @ np.linalg.pinv(covariance[:, gone][:, :, gone])
            weights = weights - (gain @ weights[:, gone, None])[:, :, 0]
            covariance = covariance - gain @ covariance[:, gone]
        self.weights[:, new] = weights[:, old]
        self.covariance[:, new] = self.covariance[:, :, new] = 0.0
        self.covariance[:, new[:, None], new] = covariance[:, old[:, None], old]
        super().load(state | {"weights": None, "covariance": None}, path)
