"""The default regressor: nearest neighbours, corrected by a linear model and the latest labels.

A kernel-weighted mean of the neighbours, under a learned weight for each feature, makes the first
guess. Several experts each propose a correction, and least squares says how much of each to take.
Experts that lean on the latest labels are weighed apart for each age of those labels, so they fall
silent on shuffled rows and when labels stop.
"""

from typing import Any, NamedTuple

import numpy as np

from skreject._data import Floats
from skreject._engine.jit import (
    Arrays,
    Compiled,
    Events,
    check_memory,
    entry,
    kernel,
    record,
)
from skreject._engine.ledger import (
    BLIND,
    SOUND,
    Rows,
    copy_values,
    mean_square,
    state_prediction,
)
from skreject._engine.linear import dot, factorise, solve
from skreject._engine.neighbors import past_loss, search
from skreject._engine.screen import SETTLED, sane_range
from skreject._engine.window import Window, add, all_missing, make_window

WINDOW = 1000
K = 16
# The kernel's width, as a share of the neighbours' mean squared distance.
BANDWIDTH = 0.3
RELEVANCE_RATE = 0.02
RELEVANCE_DECAY = 0.01

LAGS = 2
LINEAR_HORIZON = 2000
RIDGE = 1e-4
BLEND_HORIZON = 500
BLEND_PRIOR = 2.0

# The experts that need no recent label: the linear model on the features, its slope from the
# neighbours to the row, and the nearest neighbour alone.
LINE, SLOPE, NEAREST = 0, 1, 2
N_TIMELESS = 3
# Those that do: the same two with the latest labels as further inputs, the latest label, its step
# from the neighbours' own latest labels, and the last and the mean recent error.
LAGGED_LINE, LAGGED_SLOPE, LAST, STEP, ERROR, BIAS = range(3, 9)
N_EXPERTS = GUESS = 9
# Ages are grouped up to 2, 4, 8 and so on. Group 0 blends the timeless experts alone, and stands
# in for any group that has had fewer than TRUSTED labels.
N_AGES = 16
TRUSTED = 16

STATE = record("n_linear latest_id", "mass recent slow guess_loss")

# A row's memo starts with these numbers. Its vectors follow, as `_parts` lays them out.
AGE, ADDED, WIDTH, FOUND, N_NUMBERS = range(5)


class Learned(NamedTuple):
    """The model's state. A sample is a row's features, the latest labels then, and its label."""

    state: Any
    samples: Floats  # one for each point of the window
    losses: Floats
    relevance: Floats  # each feature's log weight, and that times the window's own weight
    centre: Floats
    moments: Floats
    plain: Floats  # slopes on the features
    lagged: Floats  # slopes on the features and the latest labels
    latest: Floats  # the latest labels, newest first, then the last and the mean error
    blend_moments: Floats
    blend_counts: Any
    blend: Floats
    factor: Floats  # room to solve in


class Blend(Compiled):
    """The default model stage."""

    cheap_to_copy = True

    def __init__(self, n_features: int, n_outputs: int) -> None:
        d, m = n_features, n_outputs
        p = d + LAGS * m
        check_memory(2 * (p + m) * p, f"estimator=None with {d:,} features and {m:,} outputs")
        self.window = make_window(WINDOW, d, True, WINDOW // 8, p + m + 1)
        self.learned = (
            np.zeros(1, STATE),
            np.zeros((WINDOW, p + m)),
            np.zeros(WINDOW),
            np.zeros((2, d)),
            np.zeros(p + m),
            np.zeros((p + m, p)),
            np.zeros((m, d)),
            np.zeros((m, p)),
            np.zeros((LAGS + 2, m)),
            np.zeros((N_AGES, N_EXPERTS + 1, N_EXPERTS)),
            np.zeros(N_AGES, np.int64),
            np.zeros((N_AGES, 1, N_EXPERTS)),
            np.zeros((max(p + m, N_EXPERTS + 1), max(p, N_EXPERTS))),
        )
        self.n_memo = N_NUMBERS + 2 * K + p + (N_EXPERTS + 2) * m
        self.n_work = 2 * K + WINDOW + 4 * (p + m)

    def run(self, rows: Arrays, events: Events, live: bool) -> None:
        """Predict and learn, in the order of the events."""
        _run(rows, self.window, self.learned, events, np.empty(self.n_work))


@kernel
def _parts(rows: Rows, slot: int) -> tuple[Floats, Floats, Floats, Floats]:
    """A row's memo: its neighbours' places and shares, its sample, and a table of label vectors.

    The table holds each expert's correction, and then the first guess.
    """
    memo, m = rows.memo[slot], rows.y.shape[1]
    start = N_NUMBERS + 2 * K
    end = start + rows.x.shape[1] + (LAGS + 1) * m
    places, shares = memo[N_NUMBERS : N_NUMBERS + K], memo[N_NUMBERS + K : start]
    return places, shares, memo[start:end], memo[end:]


@kernel
def _age_group(age: int) -> int:
    return min(1 + int(np.log2(max(age, 2) - 0.5)), N_AGES - 1)


@kernel
def _predict(rows: Rows, slot: int, window: Window, model: Learned, work: Floats) -> None:
    memo, signals = rows.memo[slot], rows.signals[slot]
    kept_places, shares, sample, table = _parts(rows, slot)
    d, m, size = rows.x.shape[1], rows.y.shape[1], len(sample)
    p = size - m
    for j in range(d):
        sample[j] = np.nan if np.isnan(rows.x[slot, j]) else rows.tame_x[slot, j]
    places, squares = search(window, sample[:d], model.relevance[1], K, work)
    n = len(places)
    reach = squares.sum() / n
    memo[ADDED], memo[FOUND] = window.cursor[0].added, n
    # The floor keeps rounding among equal points from passing for a distance.
    width = memo[WIDTH] = BANDWIDTH * reach + 1e-12
    for i in range(n):
        kept_places[i], shares[i] = places[i], np.exp((squares[0] - squares[i]) / width)
    total = shares[:n].sum()

    # The neighbours' mean sample, summed around the nearest so that equal values stay equal.
    rest = work[len(work) - 3 * size :]
    local, from_local, from_centre = rest[:size], rest[size : 2 * size], rest[2 * size :]
    nearest = model.samples[places[0]]
    copy_values(nearest, local)
    for i in range(n):
        share, other = shares[i] / total, model.samples[places[i]]
        shares[i] = share
        for j in range(size):
            local[j] += share * (other[j] - nearest[j])
    guess = local[p:]
    for j in range(d):
        if np.isnan(sample[j]):
            sample[j] = local[j]
    for lag in range(LAGS):
        copy_values(model.latest[lag], sample[d + lag * m :])
    for j in range(p):
        from_local[j], from_centre[j] = sample[j] - local[j], sample[j] - model.centre[j]
    for j in range(d):
        if np.isnan(window.mean[j]):
            from_local[j] = from_centre[j] = 0.0
            sample[j] = np.nan

    memo[AGE] = _age_group(rows.info[slot].id - model.state[0].latest_id)
    group = int(memo[AGE]) if model.blend_counts[int(memo[AGE])] >= TRUSTED else 0
    prediction, trained = work[2 * K : 2 * K + m], model.state[0].n_linear > 0
    disagreement = correction = 0.0
    for j in range(m):
        offset = model.centre[p + j] - guess[j] if trained else 0.0
        table[LINE * m + j] = offset + dot(model.plain[j], from_centre)
        table[SLOPE * m + j] = dot(model.plain[j], from_local)
        table[NEAREST * m + j] = nearest[p + j] - guess[j]
        table[LAGGED_LINE * m + j] = offset + dot(model.lagged[j], from_centre)
        table[LAGGED_SLOPE * m + j] = dot(model.lagged[j], from_local)
        table[LAST * m + j] = sample[d + j] - guess[j]
        table[STEP * m + j] = from_local[d + j]
        table[ERROR * m + j], table[BIAS * m + j] = model.latest[LAGS, j], model.latest[LAGS + 1, j]
        table[GUESS * m + j] = guess[j]
        # The screen has left the width of the labels' range here. A line extrapolates without end.
        bound, change = 2 * rows.std[slot, j], 0.0
        for e in range(N_EXPERTS):
            table[e * m + j] = min(max(table[e * m + j], -bound), bound)
            change += model.blend[group, 0, e] * table[e * m + j]
        change = min(max(change, -bound), bound)
        prediction[j] = guess[j] + change
        disagreement += (table[(LAGGED_LINE if group else LINE) * m + j] - change) ** 2 / m
        correction += change**2 / m
    state_prediction(rows, slot, prediction)

    spread = 0.0
    for i in range(n):
        spread += shares[i] * mean_square(guess, model.samples[places[i], p:])
    signals[0], signals[1] = spread, past_loss(model.losses, places)
    signals[2], signals[3] = disagreement, correction
    signals[4], signals[5] = squares[0], reach


@kernel
def _learn_relevance(rows: Rows, slot: int, window: Window, model: Learned, work: Floats) -> None:
    """A gradient step on the first guess's loss, in each feature's log weight."""
    memo, state, d, m = rows.memo[slot], model.state[0], rows.x.shape[1], rows.y.shape[1]
    places, shares, sample, table = _parts(rows, slot)
    y, guess = rows.tame_y[slot], table[GUESS * m :]
    loss = mean_square(y, guess)
    state.guess_loss += max(0.05, 1 / state.n_linear) * (loss - state.guess_loss)
    if loss <= 1e-26 * dot(y, y):
        return
    unit = 1 / (0.5 * (state.guess_loss + loss) * m * memo[WIDTH])
    gradient, then = work[:d], int(memo[ADDED])
    for j in range(d):
        gradient[j] = 0.0
    for i in range(int(memo[FOUND])):
        # A late label may find that a newer point has taken the neighbour's place.
        if (int(places[i]) - then) % WINDOW >= window.cursor[0].added - then:
            other, pull = model.samples[int(places[i])], 0.0
            label = other[len(other) - m :]
            for j in range(m):
                pull += (y[j] - guess[j]) * (label[j] - guess[j])
            pull *= shares[i] * unit
            for j in range(d):
                gradient[j] += pull * (other[j] - sample[j]) ** 2
    logs, rate = model.relevance[0], RELEVANCE_RATE * np.sqrt(d)
    for j in range(d):
        if not np.isnan(rows.x[slot, j] + gradient[j]):
            step = min(max(rate * model.relevance[1, j] * gradient[j], -0.5), 0.5)
            logs[j] -= step + RELEVANCE_RATE * RELEVANCE_DECAY * logs[j]
    mean = logs.sum() / d
    for j in range(d):
        logs[j] = min(max(logs[j] - mean, -6.0), 6.0)


@kernel
def _learn_blend(
    model: Learned, group: int, table: Floats, y: Floats, weight: float, work: Floats
) -> None:
    m, moments = len(y), model.blend_moments[group]
    miss = work[:m]
    for j in range(m):
        miss[j] = y[j] - table[GUESS * m + j]
    keep = 1 - 1 / BLEND_HORIZON
    for a in range(N_EXPERTS if group else N_TIMELESS):
        expert = table[a * m : (a + 1) * m]
        for b in range(a + 1):
            moments[a, b] = keep * moments[a, b] + weight * dot(expert, table[b * m :])
        moments[N_EXPERTS, a] = keep * moments[N_EXPERTS, a] + weight * dot(expert, miss)
    model.blend_counts[group] += 1
    if model.blend_counts[group] % 8 == 0:
        factorise(moments, 1e-9, BLEND_PRIOR, model.factor)
        solve(model.factor, N_EXPERTS, model.blend[group])


@kernel
def _learn_linear(model: Learned, sample: Floats, weight: float, work: Floats) -> None:
    state, size = model.state[0], len(sample)
    p = model.moments.shape[1]
    state.mass = state.mass * (1 - 1 / LINEAR_HORIZON) + weight
    rate, deviation = weight / state.mass, work[:size]
    if state.n_linear == 1:
        copy_values(sample, model.centre)
    for j in range(size):
        deviation[j] = sample[j] - model.centre[j]
        model.centre[j] += rate * deviation[j]
    for i in range(size):
        line, own = model.moments[i], rate * deviation[i]
        # Whole blocks of eight run faster than the exact triangle.
        for j in range(min((i | 7) + 1, p)):
            line[j] = (1 - rate) * (line[j] + own * deviation[j])
    # Solving costs about as much as `p` updates.
    if state.n_linear % (max(32, p) if state.n_linear > 8 * max(32, p) else max(4, p // 8)) == 0:
        factorise(model.moments, RIDGE + p / state.n_linear**1.5, 0.0, model.factor)
        solve(model.factor, p, model.plain)
        solve(model.factor, p, model.lagged)


@kernel
def _study(rows: Rows, slot: int, window: Window, model: Learned, work: Floats) -> None:
    """Train all but the window on a row that was properly predicted."""
    state, y, d = model.state[0], rows.tame_y[slot], rows.x.shape[1]
    _, _, sample, table = _parts(rows, slot)
    loss = mean_square(y, rows.prediction[slot])
    state.n_linear += 1
    state.recent += max(0.1, 1 / state.n_linear) * (loss - state.recent)
    state.slow += max(0.002, 1 / state.n_linear) * (loss - state.slow)
    floor = 1e-26 * dot(y, y) + 1e-300
    # Rows count by their precision, so that the hard ones, which get refused, do not set the fit.
    precision = 1 / (0.5 * (state.recent + loss) + 0.01 * state.slow + floor)
    _learn_relevance(rows, slot, window, model, work)
    _learn_blend(model, 0, table, y, precision, work)
    _learn_blend(model, int(rows.memo[slot, AGE]), table, y, precision, work)
    present = 0.0
    for j in range(d):
        present += not np.isnan(rows.x[slot, j])
    _learn_linear(model, sample, (state.slow + floor) * precision * (present / d) ** 2, work)


@kernel
def _settle(model: Learned, d: int) -> None:
    """Clip a wild value among the first samples, which came before the screen could."""
    m = model.latest.shape[1]
    for j in range(model.samples.shape[1]):
        values = model.samples[:SETTLED, j]
        low, high = sane_range(values)
        for i in range(SETTLED):
            values[i] = min(max(values[i], low), high)
        if d <= j < d + LAGS * m:
            lag, output = divmod(j - d, m)
            model.latest[lag, output] = min(max(model.latest[lag, output], low), high)


@kernel
def _learn(rows: Rows, slot: int, window: Window, model: Learned, work: Floats) -> None:
    row, state, y = rows.info[slot], model.state[0], rows.tame_y[slot]
    d, m, cursor = rows.x.shape[1], len(y), window.cursor[0]
    sample = _parts(rows, slot)[2]
    predicted = rows.memo[slot, FOUND] > 0 and row.settled
    for j in range(d):
        if not np.isnan(rows.x[slot, j]):
            sample[j] = rows.late_x[slot, j]
            if np.isnan(window.mean[j]):
                # As in the window, a feature's first value stands in for those that were missing.
                model.centre[j] = sample[j]
                for i in range(cursor.size):
                    model.samples[i, j] = sample[j]
        elif not predicted or np.isnan(sample[j]):
            sample[j] = 0.0 if np.isnan(window.mean[j]) else window.mean[j]
    for lag in range(0 if not predicted else LAGS, LAGS + 1):
        copy_values(y, sample[d + lag * m :])

    sound = predicted and row.fault == SOUND
    if sound:
        _study(rows, slot, window, model, work)
    if row.id >= state.latest_id:
        for lag in range(LAGS - 1, 0, -1):
            copy_values(model.latest[lag - 1] if cursor.added else y, model.latest[lag])
        copy_values(y, model.latest[0])
        state.latest_id = row.id
        for j in range(m):
            error = model.latest[LAGS, j] = y[j] - rows.prediction[slot, j] if sound else 0.0
            model.latest[LAGS + 1, j] += 0.1 * (error - model.latest[LAGS + 1, j])
    if all_missing(rows.x[slot]):
        return

    point = work[:d]
    for j in range(d):
        unknown = np.isnan(rows.x[slot, j]) and np.isnan(window.mean[j])
        point[j] = np.nan if unknown else sample[j]
    at, rescaled = add(window, point)
    copy_values(sample, model.samples[at])
    model.losses[at] = mean_square(y, rows.prediction[slot]) if sound else np.nan
    if cursor.added == SETTLED:
        _settle(model, d)
    if rescaled or cursor.added % 8 == 0:
        for j in range(d):
            model.relevance[1, j] = window.weight[j] * np.exp(model.relevance[0, j])


@entry
def _run(table: Arrays, points: Arrays, learned: Arrays, events: Events, work: Floats) -> None:
    rows, window, model = Rows(*table), Window(*points), Learned(*learned)
    for event in events:
        if event < 0:
            _learn(rows, ~event, window, model, work)
        else:
            rows.memo[event, FOUND] = 0
            if window.cursor[0].size and rows.info[event].fault != BLIND:
                _predict(rows, event, window, model, work)
