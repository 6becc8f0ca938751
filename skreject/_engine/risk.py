"""The rejector stage that models the next row's loss: an online Gamma regression on log signals."""

from typing import Any, NamedTuple

import numpy as np

from skreject._data import Floats
from skreject._engine.jit import Arrays, Compiled, Events, entry, kernel, record
from skreject._engine.kalman import follow
from skreject._engine.ledger import (
    N_DISTANCES,
    N_SQUARES,
    SOUND,
    Rows,
    copy_values,
    mean_square,
)
from skreject._engine.linear import dot

# The recent loss is averaged at these rates. Everything is measured against the first, so that no
# unit enters; the last is the model's mean loss.
RATES = (0.03, 1.0, 0.3, 0.1, 0.005, 0.0002)
# Means of the log, which one large error does not swamp.
LOG_RATES = (0.1, 0.01)
# Each distance is compared with its own level at these rates.
LEVEL_RATES = (0.03, 0.002)

# The inputs of the regression, in order: a constant, the curves, the step from the last label, the
# share of features missing, and then the groups above and the model's squares.
CURVES, STEP, MISSING, RECENT = 1, 2, 3, 4
LOGS = RECENT + len(RATES) - 1
SQUARES = LOGS + len(LOG_RATES)
DISTANCES = SQUARES + N_SQUARES
N_INPUTS = DISTANCES + N_DISTANCES * len(LEVEL_RATES)
# A row's notes hold the inputs, and then the log of the loss that they are measured against.
BASE = N_INPUTS

PRIOR = 0.02
DRIFT = 1e-4
NOISE = 3.0
# One surprise moves the regression no more than a loss this many times the expected one.
SURPRISE = 10.0

# Each feature adds a piecewise linear curve over its range, for noise that depends on the row.
KNOTS = 12
CURVE_RATE = 0.05

# The share of normal errors beyond two deviations, which the deviations are steered toward.
TAIL = 0.0455
TAIL_RATE = 0.02

STATE = record("n settled", "floor stretch")


class Beliefs(NamedTuple):
    """All that the stage has learned."""

    state: Any
    weights: Floats
    covariance: Floats
    means: Floats  # of the loss, then of its log
    levels: Floats
    curves: Floats
    outputs: Floats  # the last label, and each output's share of the loss


class Risk(Compiled):
    """Gives each row the log of its expected loss, and each output a deviation."""

    n_notes = N_INPUTS + 1
    gives_std = True

    def __init__(self, n_features: int, n_outputs: int, ratio: float) -> None:
        self.log_ratio = float(np.log(ratio))
        weights = np.zeros(N_INPUTS)
        weights[CURVES] = 1.0
        weights[RECENT + 1] = weights[SQUARES] = 0.2
        weights[DISTANCES :: len(LEVEL_RATES)] = 0.2
        self.beliefs = (
            np.zeros(1, STATE),
            weights,
            PRIOR * np.eye(N_INPUTS),
            np.zeros(len(RATES) + len(LOG_RATES)),
            np.zeros((N_DISTANCES, len(LEVEL_RATES) + 1)),
            np.zeros((n_features, KNOTS + 1)),
            np.ones((2, n_outputs)),
        )

    def run(self, rows: Arrays, events: Events, live: bool) -> None:
        """Judge and learn, in the order of the events."""
        _run(rows, self.beliefs, self.log_ratio, events, np.empty(N_INPUTS))


@kernel
def _bounded(value: float) -> float:
    return min(max(value, -12.0), 12.0)


@kernel
def _log_ratio(square: float, base: float) -> float:
    # The floor keeps a square that is near zero by chance from looking like strong evidence.
    return 0.0 if np.isnan(square) else np.log(min(square / base, 1e5) + 0.01)


@kernel
def _log_distance(square: float, level: Floats) -> float:
    # An exact match counts as very near, not as infinitely near.
    return np.log(min(square, 1e300) + (1e-3 * np.exp(level[0]) if level[-1] else 0.0) + 1e-12)


@kernel
def _knot(place: float) -> tuple[int, float]:
    at = min(int(place * KNOTS), KNOTS - 1)
    return at, place * KNOTS - at


@kernel
def _judge(rows: Rows, slot: int, beliefs: Beliefs, log_ratio: float) -> None:
    state, means = beliefs.state[0], beliefs.means
    inputs, signals = rows.notes[slot], rows.signals[slot]
    base = means[0] + state.floor + 1e-300
    log_base = inputs[BASE] = np.log(base)
    curves = missing = 0.0
    for j in range(rows.x.shape[1]):
        at, part = _knot(rows.place[slot, j])
        curves += (1 - part) * beliefs.curves[j, at] + part * beliefs.curves[j, at + 1]
        missing += np.isnan(rows.x[slot, j])
    inputs[0] = 1.0
    inputs[CURVES] = _bounded(curves)
    inputs[STEP] = _log_ratio(mean_square(rows.prediction[slot], beliefs.outputs[0]), base)
    inputs[MISSING] = 3 * np.sqrt(missing / rows.x.shape[1])
    for i in range(1, len(RATES)):
        inputs[RECENT + i - 1] = _log_ratio(means[i], base)
    for i in range(len(LOG_RATES)):
        inputs[LOGS + i] = _bounded(means[len(RATES) + i] - log_base)
    for i in range(N_SQUARES):
        inputs[SQUARES + i] = _log_ratio(signals[i], base)
    for i in range(N_DISTANCES):
        level, square = beliefs.levels[i], signals[N_SQUARES + i]
        known = level[-1] > 0 and not np.isnan(square)
        distance = _log_distance(square, level) if known else 0.0
        for r in range(len(LEVEL_RATES)):
            inputs[DISTANCES + i * len(LEVEL_RATES) + r] = known * _bounded(distance - level[r])
    if not state.settled:
        for i in range(N_INPUTS):
            inputs[i] = 0.0

    row = rows.info[slot]
    row.risk = log_base + _bounded(dot(beliefs.weights, inputs))
    mean_loss = means[len(RATES) - 1] + state.floor + 1e-300
    row.limit = log_ratio + np.log(mean_loss)
    if state.n:
        deviation = np.exp(0.5 * row.risk + state.stretch)
        for j in range(rows.y.shape[1]):
            rows.std[slot, j] = deviation * np.sqrt(beliefs.outputs[1, j])
    if means[len(RATES) - 1] <= state.floor:
        # Every prediction so far was exact, so there is nothing to rank by.
        row.risk = -1000.0


@kernel
def _regress(rows: Rows, slot: int, beliefs: Beliefs, loss: float, work: Floats) -> None:
    inputs = rows.notes[slot, :N_INPUTS]
    # The weights of now, not of the decision: late labels would repeat one correction many times.
    expected = np.exp(rows.notes[slot, BASE] + _bounded(dot(beliefs.weights, inputs)))
    residual = min(loss / expected, SURPRISE) - 1
    follow(beliefs.weights, beliefs.covariance, inputs, residual, NOISE, PRIOR, DRIFT, work)
    step = CURVE_RATE / (rows.x.shape[1] + 1) * min(residual, 4.0)
    for j in range(rows.x.shape[1]):
        at, part = _knot(rows.place[slot, j])
        curve = beliefs.curves[j]
        curve[at] += (1 - part) * (step - 1e-3 * curve[at])
        curve[at + 1] += part * (step - 1e-3 * curve[at + 1])


@kernel
def _learn(rows: Rows, slot: int, beliefs: Beliefs, work: Floats) -> None:
    state, means, shares = beliefs.state[0], beliefs.means, beliefs.outputs[1]
    y, prediction = rows.tame_y[slot], rows.prediction[slot]
    loss = mean_square(y, prediction)
    # An error within rounding of the label is no error.
    state.floor = 1e-26 * dot(y, y) / len(y)
    if rows.info[slot].settled != state.settled:
        if state.settled:
            return
        # The first labels went unscreened, so a wild one may be in every mean. Start them over.
        state.n, state.settled = 0, 1
        for i in range(len(means)):
            means[i] = 0.0
    if state.n > 1 and state.settled and rows.notes[slot, 0] and loss > state.floor:
        _regress(rows, slot, beliefs, loss, work)
        beyond = 0.0
        for j in range(len(y)):
            square = (y[j] - prediction[j]) ** 2
            beyond += square > 4 * rows.std[slot, j] ** 2
            share = min(square / (0.5 * (loss + means[0])), len(y)) if len(y) > 1 else 1.0
            shares[j] += 0.02 * (share + 1e-30 - shares[j])
        total = shares.sum() / len(y)
        for j in range(len(y)):
            shares[j] /= total
        state.stretch = min(max(state.stretch + TAIL_RATE * (beyond / len(y) - TAIL), -1.0), 1.0)

    state.n += 1
    for i in range(len(RATES)):
        means[i] += max(RATES[i], 1 / state.n) * (loss - means[i])
    log_loss = np.log(loss + 1e-3 * means[0] + state.floor + 1e-300)
    for i in range(len(LOG_RATES)):
        means[len(RATES) + i] += max(LOG_RATES[i], 1 / state.n) * (log_loss - means[len(RATES) + i])
    for i in range(N_DISTANCES):
        level, square = beliefs.levels[i], rows.signals[slot, N_SQUARES + i]
        if not np.isnan(square):
            distance = _log_distance(square, level)
            level[-1] += 1
            for r in range(len(LEVEL_RATES)):
                level[r] += max(LEVEL_RATES[r], 1 / level[-1]) * _bounded(distance - level[r])
    copy_values(y, beliefs.outputs[0])


@entry
def _run(table: Arrays, learned: Arrays, log_ratio: float, events: Events, work: Floats) -> None:
    rows, beliefs = Rows(*table), Beliefs(*learned)
    for event in events:
        if rows.info[max(event, ~event)].fault == SOUND:
            if event >= 0:
                _judge(rows, event, beliefs, log_ratio)
            else:
                _learn(rows, ~event, beliefs, work)
