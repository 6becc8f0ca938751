"""The error model: an online Gamma regression of the next row's loss on log signals.

Each output has a model of its own. Where outputs are many they share one, and each gets its usual
part of the loss.
"""

from typing import Annotated, Any

import numpy as np

from skreject._contract import NOISE, OUTSIDE, UNFAMILIAR
from skreject._online.engine.compiler import Cube, Matrix, Vector, entry, kernel, record, records
from skreject._online.engine.kalman import kalman_step
from skreject._online.engine.pending import (
    PREDICTION,
    SOUND,
    STD,
    UNAIDED_LOSS,
    VARIANCE,
    PendingRows,
)
from skreject._online.engine.structs import Struct
from skreject._online.engine.vectors import clip, copy_values, count_missing, dot, fill, mean_square

MOST_SEPARATE_OUTPUTS = 8

# The loss is averaged at these rates. Everything is measured against the first, so that no unit
# enters; the last is the model's mean loss.
RATES = (0.03, 1.0, 0.3, 0.1, 0.005, 0.0002)
# Means of the log, which one large error does not swamp.
LOG_RATES = (0.1, 0.01)
# The neighbours' distances are compared with their own levels at these rates.
LEVEL_RATES = (0.03, 0.002)
N_RATES, N_LOGS, N_LEVELS = len(RATES), len(LOG_RATES), len(LEVEL_RATES)

# The inputs of the regression, in order: a constant, the curves, the step from the last label, the
# share of features missing, the means above, the regressor's signals and distances, the age of the
# latest label, and the prediction's level among the labels, signed and absolute. A row's notes hold
# them, and then the log of the loss that they refer to.
CURVES, STEP, MISSING, MEANS = 1, 2, 3, 4
LOGS = MEANS + N_RATES - 1
SIGNALS = LOGS + N_LOGS
DISTANCES = SIGNALS + UNAIDED_LOSS
AGE = DISTANCES + 2 * N_LEVELS
LEVEL = AGE + 1
BASE = N_INPUTS = LEVEL + 2

# The Kalman filter's prior variance of a weight, its drift per row, and the noise of a loss ratio.
PRIOR = 0.02
DRIFT = 1e-4
RATIO_NOISE = 3.0
# A loss this many times the expected one is a surprise. No label moves the regression by more, and
# rows outside a feature's bulk are refused while such rows have been as bad on average.
SURPRISE = 10.0

# Each feature adds a piecewise linear curve over its bulk, for noise that depends on the row.
KNOTS = 12
CURVE_RATE = 0.05

# The share of normal errors beyond two deviations, which the deviations are steered toward.
BEYOND_TWO = 0.0455
STEERING = 0.02

# A loss that stays over 3 times, or under a fiftieth of, the mean loss for this many labels
# replaces it.
LASTING = 400
# Without labels, the variance grows by its own size in this many rows.
STALE_ROWS = 2000

GROUP = record("n_since_shift", "floor stretch shifted centre deviation")


class ErrorModel(Struct):
    """Gives each output a variance, and each row the log of its expected loss as its risk."""

    n_labels: int
    usable: int
    next_clock: int
    first_clock: int  # of the rows that were predicted after the latest restart
    n_distances: int
    log_ratio: float  # the limit without a target, over the mean loss
    usual_age: float
    longest_age: float  # of the latest label, among the rows lately learned from
    groups: Annotated[Any, records(GROUP)]
    weights: Matrix
    covariance: Cube
    means: Matrix  # of the loss, then of its log
    curves: Cube
    typical: Matrix  # each curve's mean over the rows
    levels: Matrix
    last_label: Vector
    shares: Vector  # each output's part of its group's loss
    far_losses: Matrix  # per feature and then for all: the sum of loss ratios, and their number
    work: Vector

    def __init__(self, n_features: int, n_outputs: int) -> None:
        n = n_outputs if n_outputs <= MOST_SEPARATE_OUTPUTS else 1
        self.groups, self.weights = np.zeros(n, GROUP), np.zeros((n, N_INPUTS))
        self.weights[:, CURVES] = 1.0
        self.weights[:, [MEANS + 1, SIGNALS, DISTANCES, DISTANCES + N_LEVELS]] = 0.2
        self.covariance = np.tile(PRIOR * np.eye(N_INPUTS), (n, 1, 1))
        self.means, self.levels = np.zeros((n, N_RATES + N_LOGS)), np.zeros((2, N_LEVELS))
        self.curves, self.typical = np.zeros((n, n_features, KNOTS + 1)), np.zeros((n, n_features))
        self.last_label, self.shares = np.zeros(n_outputs), np.ones(n_outputs)
        self.far_losses, self.work = np.zeros((n_features + 1, 2)), np.zeros(N_INPUTS)
        self.n_notes = n * (N_INPUTS + 1)

    def contributions(self, rows: PendingRows, slots: Any) -> Matrix:
        """How much each feature adds to the log of each judged row's expected loss."""
        position = rows.place[slots] * KNOTS
        at = np.minimum(position.astype(int), KNOTS - 1)
        left, right = (self.curves[:, np.arange(at.shape[1]), at + side] for side in (0, 1))
        curves = left + (position - at) * (right - left) - self.typical[:, None]
        variance = rows.answer[slots, VARIANCE] + 1e-300
        share = variance / variance.sum(axis=1, keepdims=True)
        share = share.reshape(len(slots), len(self.groups), -1).sum(axis=2)
        added = np.einsum("rg,g,grf->rf", share, self.weights[:, CURVES], curves)
        missing, notes = np.isnan(rows.x[slots]), rows.notes[slots]
        gap = share @ self.weights[:, MISSING] * notes[:, MISSING] / np.maximum(missing.sum(1), 1)
        added += missing * gap[:, None]
        info = rows.info[slots]
        outside = np.flatnonzero(info["reason"] == OUTSIDE)
        # Such a row is refused whatever the others add.
        added[outside, info["column"][outside]] = np.abs(added[outside]).sum(axis=1) + np.log(
            SURPRISE + info["strangeness"][outside]
        )
        return added


@kernel
def _bounded(value: float) -> float:
    return clip(value, -12.0, 12.0)


@kernel
def _log_ratio(square: float, base: float) -> float:
    # The floor keeps a square that is near zero by chance from looking like strong evidence.
    return np.log(min(square / base, 1e5) + 0.01) if square >= 0 else 0.0


@kernel
def _log_distance(model: ErrorModel, which: int, square: float) -> float:
    # An exact match counts as very near, not as infinitely near.
    floor = 1e-3 * np.exp(model.levels[which, 0]) if model.n_distances else 0.0
    return np.log(min(square, 1e300) + floor + 1e-12)


@kernel
def _far_ratio(model: ErrorModel, feature: int) -> float:
    """How many times their expected loss the rows outside this feature's bulk have had."""
    # Such rows are presumed bad. A feature's own record counts beside one row of all features'.
    own, pooled = model.far_losses[feature], model.far_losses[-1]
    return (own[0] + (pooled[0] + 3 * SURPRISE) / (pooled[1] + 1)) / (own[1] + 1)


@kernel
def _expected(model: ErrorModel, g: int, notes: Vector) -> float:
    return np.exp(notes[BASE] + _bounded(dot(model.weights[g], notes)))


@kernel
def _judge(model: ErrorModel, rows: PendingRows, slot: int) -> None:
    row, signals, answer = rows.info[slot], rows.signals[slot], rows.answer[slot]
    place, shared, m = rows.place[slot], model.work, rows.y.shape[1]
    fill(shared, 0.0)
    shared[0], shared[MISSING] = 1.0, 3 * np.sqrt(count_missing(rows.x[slot]) / len(place))
    shared[AGE] = np.log((1 + min(float(row.age), model.longest_age)) / (1 + model.usual_age))
    for which in range(2 if model.n_distances and row.reach >= 0 else 0):
        distance = _log_distance(model, which, row.reach if which else row.nearest)
        for r in range(N_LEVELS):
            shared[DISTANCES + which * N_LEVELS + r] = _bounded(distance - model.levels[which, r])
    far = _far_ratio(model, row.far) if row.far >= 0 else 0.0
    if far > SURPRISE and row.strangeness == 0:
        row.strangeness, row.reason, row.column = 1.0, OUTSIDE, row.far
    elif row.reason == NOISE and shared[DISTANCES + 2 * N_LEVELS - 1] > np.log(SURPRISE):
        row.reason = UNFAMILIAR
    stale = max(row.age - 2 * model.longest_age, 0.0)

    size, loss, mean_loss, exact = m // len(model.groups), 0.0, 0.0, True
    for g in range(len(model.groups)):
        group, means, curves = model.groups[g], model.means[g], model.curves[g]
        notes, first, end = rows.notes[slot, g * (BASE + 1) :], g * size, (g + 1) * size
        base = means[0] + group.floor + 1e-300
        copy_values(shared, notes)
        notes[BASE], total = np.log(base), 0.0
        for j in range(len(place)):
            at = min(int(place[j] * KNOTS), KNOTS - 1)
            total += curves[j, at] + (place[j] * KNOTS - at) * (curves[j, at + 1] - curves[j, at])
        level = (answer[PREDICTION, first] - group.centre) / (group.deviation + 1e-300)
        notes[LEVEL] = clip(level, -4.0, 4.0)
        notes[LEVEL + 1] = abs(notes[LEVEL]) - 1
        notes[CURVES] = _bounded(total)
        step = mean_square(answer[PREDICTION, first:end], model.last_label[first:end])
        notes[STEP] = _log_ratio(step, base)
        for i in range(1, N_RATES):
            notes[MEANS + i - 1] = _log_ratio(means[i], base)
        for i in range(N_LOGS):
            notes[LOGS + i] = _bounded(means[N_RATES + i] - notes[BASE])
        for i in range(UNAIDED_LOSS):
            total = 0.0
            for j in range(first, end):
                total += signals[i, j] / size
            notes[SIGNALS + i] = _log_ratio(total, base)
        if not model.usable:
            fill(notes[:BASE], 0.0)
        expected = _expected(model, g, notes) * (far if far > SURPRISE else 1.0)
        for j in range(first, end):
            variance = expected * model.shares[j]
            if stale > 0:
                # The latest label stops helping, and the process may drift unseen.
                lost = signals[UNAIDED_LOSS, j] - means[N_RATES - 2] * model.shares[j]
                variance += lost * stale / row.age if lost > 0 else 0.0
                variance *= 1 + stale / STALE_ROWS
            answer[VARIANCE, j] = variance = clip(variance, 1e-300, 1e300)
            if model.n_labels:
                answer[STD, j] = np.sqrt(variance) * np.exp(group.stretch)
            loss += variance / m
        mean_loss += (means[N_RATES - 1] + group.floor + 1e-300) * size / m
        exact &= means[N_RATES - 1] <= group.floor
    # While every prediction is exact, there is nothing to rank by.
    row.risk, row.limit = -1000.0 if exact else np.log(loss), model.log_ratio + np.log(mean_loss)


@kernel
def _regress(model: ErrorModel, g: int, notes: Vector, place: Vector, loss: float) -> None:
    # The weights of now, not of the decision: late labels would repeat one correction many times.
    residual = min(loss / _expected(model, g, notes), SURPRISE) - 1
    weights, covariance, curves = model.weights[g], model.covariance[g], model.curves[g]
    kalman_step(weights, covariance, notes[:BASE], residual, RATIO_NOISE, PRIOR, DRIFT, model.work)
    step, typical = CURVE_RATE / (len(place) + 1) * min(residual, 4.0), model.typical[g]
    for j in range(len(place)):
        at = min(int(place[j] * KNOTS), KNOTS - 1)
        part, curve = place[j] * KNOTS - at, curves[j]
        curve[at] += (1 - part) * (step - 1e-3 * curve[at])
        curve[at + 1] += part * (step - 1e-3 * curve[at + 1])
        typical[j] += 0.01 * (curve[at] + part * (curve[at + 1] - curve[at]) - typical[j])


@kernel
def _average(model: ErrorModel, g: int, loss: float) -> None:
    group, means, start = model.groups[g], model.means[g], 1 / model.n_labels
    if model.n_labels == 1:
        fill(means, 0.0)
        group.n_since_shift, group.shifted = 0, 0.0
    group.n_since_shift += 1
    for i in range(N_RATES):
        means[i] += max(RATES[i], 1 / max(group.n_since_shift, 1)) * (loss - means[i])
    log_loss = np.log(loss + 1e-3 * means[0] + group.floor + 1e-300)
    for i in range(N_LOGS):
        means[N_RATES + i] += max(LOG_RATES[i], start) * (log_loss - means[N_RATES + i])
    usual = 0.02 * means[N_RATES - 1] <= means[0] <= 3 * means[N_RATES - 1]
    group.shifted = max(group.shifted + (-4.0 if usual else 1.0), 0.0)
    if group.shifted >= LASTING:
        means[N_RATES - 1] = means[N_RATES - 2] = means[0]
        group.n_since_shift, group.shifted = int(1 / RATES[0]), 0.0


@kernel
def _learn(model: ErrorModel, rows: PendingRows, slot: int) -> None:
    row, y, prediction = rows.info[slot], rows.tame_y[slot], rows.prediction[slot]
    m, size = len(y), len(y) // len(model.groups)
    if row.far >= 0 and row.usable and model.usable:
        surprising, expected = _far_ratio(model, row.far) > SURPRISE, 0.0
        for g in range(len(model.groups)):
            expected += _expected(model, g, rows.notes[slot, g * (BASE + 1) :]) * size / m
        ratio = min(mean_square(rows.y[slot], prediction) / expected, SURPRISE**3)
        for which in range(2):
            total = model.far_losses[row.far if which else -1]
            total[0], total[1] = 0.95 * total[0] + ratio, 0.95 * total[1] + 1
        if surprising and ratio > SURPRISE:
            return
    if row.wild_label or (model.usable and not row.usable):
        return
    if row.usable and not model.usable:
        # The labels so far had no range, or another one. Start the means over.
        model.n_labels, model.usable = 0, 1
    model.n_labels += 1
    start = 1 / model.n_labels
    for g in range(len(model.groups)):
        group, notes, first = model.groups[g], rows.notes[slot, g * (BASE + 1) :], g * size
        own = y[first : first + size]
        loss = mean_square(own, prediction[first:])
        # An error within rounding of the label is no error.
        group.floor = 1e-26 * dot(own, own) / size
        if model.n_labels > 2 and model.usable and notes[0] and loss > group.floor:
            _regress(model, g, notes, rows.place[slot], loss)
            beyond, total = 0.0, 0.0
            for j in range(first, first + size):
                square, share = (y[j] - prediction[j]) ** 2, model.shares[j]
                beyond += square > 4 * rows.answer[slot, STD, j] ** 2
                target = min(square / (0.5 * (loss + model.means[g, 0])), float(size))
                model.shares[j] += max(0.02, 3 * start) * (target + 1e-30 - share)
                total += model.shares[j] / size
            for j in range(first, first + size):
                model.shares[j] /= total
            group.stretch = clip(group.stretch + STEERING * (beyond / size - BEYOND_TWO), -1.0, 1.0)
        rate = max(LEVEL_RATES[-1], start)
        group.centre += rate * (y[first] - group.centre)
        group.deviation += rate * (abs(y[first] - group.centre) - group.deviation)
        _average(model, g, loss)
    model.usual_age += max(0.01, start) * (row.age - model.usual_age)
    model.longest_age = max(0.999 * model.longest_age, float(row.age))
    if row.reach >= 0:
        for which in range(2):
            distance = _log_distance(model, which, row.reach if which else row.nearest)
            for r in range(N_LEVELS):
                rate = max(LEVEL_RATES[r], 1 / (model.n_distances + 1))
                model.levels[which, r] += rate * _bounded(distance - model.levels[which, r])
        model.n_distances += 1
    copy_values(y, model.last_label)


@entry
def run_error_model(model: ErrorModel, rows: PendingRows) -> None:
    """Judge and learn, in the order of the table's events."""
    for i in range(rows.work_count):
        event = rows.work_events[i]
        if event < 0:
            row = rows.info[~event]
            if row.restart:
                model.usable, model.first_clock = 0, model.next_clock
            if row.fault == SOUND and row.clock >= model.first_clock:
                _learn(model, rows, ~event)
            continue
        if rows.work_live:
            model.next_clock = rows.info[event].clock + 1
        answer = rows.answer[event]
        for j in range(answer.shape[1]):
            # Where the model has no say, the width of the labels' range stands in.
            answer[PREDICTION, j], width = rows.prediction[event, j], rows.width[event, j]
            answer[STD, j] = width if width > 0 else 1.0
            answer[VARIANCE, j] = answer[STD, j] ** 2
        if rows.info[event].fault == SOUND:
            _judge(model, rows, event)
