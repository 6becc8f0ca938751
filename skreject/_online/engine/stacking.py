"""The default regressor: nearest neighbours, a linear model and a network, stacked online.

A kernel-weighted mean of the neighbours, under a learned weight for each feature, makes the first
guess. Several experts each propose a correction, and least squares says how much of each to take.
Experts that lean on the latest labels are weighed apart for each age of those labels, so they fall
silent on shuffled rows and when labels stop.

A sample is a row's features, then its lagged and seasonal inputs, and then its label.
"""

from typing import Any, Self

import numpy as np

from skreject._online.engine.compiler import Cube, Integers, Matrix, Vector, entry, kernel
from skreject._online.engine.cycles import (
    HISTORY,
    N_SEASONAL,
    Seasons,
    learn_seasons,
    open_row,
    seasonal_inputs,
)
from skreject._online.engine.pending import (
    BLIND,
    CORRECTION,
    DISAGREEMENT,
    PAST_LOSS,
    SOUND,
    SPREAD,
    UNAIDED_LOSS,
    PendingRows,
    state_prediction,
)
from skreject._online.engine.perceptron import (
    Perceptron,
    add_gradient,
    observe,
    predict,
    take_step,
)
from skreject._online.engine.ridge import factorise, solve
from skreject._online.engine.structs import Fixed, Struct
from skreject._online.engine.vectors import add_scaled, clip, copy_values, count_missing, dot, fill
from skreject._online.engine.window import Window, add, search, select
from skreject._online.limits import check_memory
from skreject._storage import stored

# Neighbours come from the latest WINDOW rows, and a second set from the latest RECENT, which are
# the first to be right after a change. The kernel's width is a share of their mean
# squared distance.
WINDOW = 1000
RECENT = 200
K = 16
BANDWIDTH = 0.3
RELEVANCE_RATE = 0.02
RELEVANCE_DECAY = 0.01

# Old rows are forgotten once the recent neighbours have clearly beaten them: a CUSUM test on the
# relative gain, with this allowance per label and this threshold.
CHANGE_ALLOWANCE = 0.25
CHANGE_THRESHOLD = 15.0

# The linear model and the stacking weights forget over these numbers of rows.
LINEAR_HORIZON = 2000
RIDGE = 1e-4
STACK_HORIZON = 500
STACK_PRIOR = 2.0

# The network replays up to MEMORY rows in batches of BATCH, and spends about EFFORT inputs on each
# new row. So its time per row is the same at any number of features.
MEMORY = 8000
BATCH = 16
EFFORT = 180
# It takes over where the nearest neighbour's squared distance is this many times the usual one.
FAR_REACHES = 10.0
# The linear model's time grows with the square of its inputs, so more outputs get no seasons.
MOST_SEASONAL_OUTPUTS = 8

# The experts that need no recent label: the linear model on the features, its slope from the
# neighbours to the row, and the nearest neighbour alone.
LINE, SLOPE, NEAREST = 0, 1, 2
N_TIMELESS = 3
# Those that do: the same two on all inputs, the latest label, its step from the neighbours' own
# latest labels, the last and the mean recent error, the recent neighbours, and the network.
LAGGED_LINE, LAGGED_SLOPE, LAST, STEP, ERROR, BIAS, NEWER, NETWORK = range(3, 11)
N_EXPERTS = GUESS = 11
# Ages are grouped up to 2, 4, 8 and so on. Group 0 stacks the timeless experts alone, and stands
# in for any group that has had fewer than TRUSTED labels.
N_AGES = 16
TRUSTED = 16

# A row's memo holds the kernel's width, the number of neighbours, their places and shares, its
# sample, and a table of each expert's correction and the first guess.
WIDTH, FOUND, PLACES, SHARES, SAMPLE = 0, 1, 2, 2 + K, 2 + 2 * K
# What is known of each output: the latest label and its step, the last and the mean error, the
# recent and the usual loss, and the loss of the timeless experts.
LABEL, CHANGE, LAST_ERROR, MEAN_ERROR, RECENT_LOSS, USUAL_LOSS, TIMELESS_LOSS = range(7)


@stored("stream.stacked_regressor")
class StackedRegressor(Struct):
    """The default regressor stage."""

    memory: Fixed
    seasonal: Fixed
    n_stored: int
    n_forgotten: int
    n_studied: int
    n_scored: int
    clock: int
    latest_clock: int
    seed: int
    mass: float
    guess_loss: float
    usual_reach: float
    usual_gain: float  # of the recent neighbours over all, between -1 and 1
    last_sign: float  # of the first guess's error
    persistence: float  # the correlation of that sign from one label to the next
    evidence: float  # of a change
    n_changed: int  # the labels since that evidence began
    window: Window
    seasons: Seasons
    network: Perceptron
    samples: Matrix
    stored_at: Integers  # each point of the window's place in `samples`
    losses: Matrix  # of the prediction that was made for each point; NaN if there was none
    relevance: Matrix  # each feature's log weight, and that times the window's own weight
    outputs: Matrix
    centre: Vector
    moments: Matrix
    plain: Matrix  # slopes on the features
    lagged: Matrix  # slopes on all inputs
    stack_moments: Cube
    stack_counts: Integers
    stack: Cube
    work_factor: Matrix
    work_places: Integers
    work: Matrix

    def __init__(self, n_features: int, n_outputs: int, memory: int = MEMORY) -> None:
        d, m = n_features, n_outputs
        self.memory, self.shape = memory, (d, m)
        self.seasonal = m <= MOST_SEASONAL_OUTPUTS
        p = d + (2 + N_SEASONAL * self.seasonal) * m
        check_memory(2 * (p + m) * p, f"estimator=None with {d:,} features and {m:,} outputs")
        self.window = Window(WINDOW, d, True, WINDOW // 8, p + 2 * m)
        self.seasons, self.network = Seasons(m * self.seasonal), Perceptron(p, m)
        # Wide rows are replayed less often, so fewer of them are kept.
        self.samples = np.zeros((max(WINDOW, memory * 32 // max(p + m, 32)), p + m))
        self.stored_at, self.losses = np.zeros(WINDOW, np.int64), np.zeros((WINDOW, m))
        self.relevance, self.outputs = np.zeros((2, d)), np.zeros((TIMELESS_LOSS + 1, m))
        self.centre, self.moments = np.zeros(p + m), np.zeros((p + m, p))
        self.plain, self.lagged = np.zeros((m, d)), np.zeros((m, p))
        self.stack_moments = np.zeros((N_AGES, N_EXPERTS + 1, N_EXPERTS))
        self.stack_counts, self.stack = np.zeros(N_AGES, np.int64), np.zeros((N_AGES, 1, N_EXPERTS))
        self.work_factor = np.zeros((max(p + m, N_EXPERTS + 1), max(p, N_EXPERTS)))
        self.work_places, self.work = np.zeros(K, np.int64), np.zeros((4, max(p + m, RECENT)))
        self.n_memo = SAMPLE + p + m + (N_EXPERTS + 1) * m

    @classmethod
    def from_state(cls, state: dict[str, Any]) -> Self:
        """Undo `to_state`."""
        m, d = np.shape(state["plain"])
        self = cls(d, m, min(state["memory"], MEMORY))
        self.load(state, "stacked_regressor")
        return self

    def run(self, rows: PendingRows) -> None:
        """Predict and learn, in the order of the table's events."""
        _run(self.address, rows.address)

    def index_ranges(self) -> dict[str, tuple[float, float]]:
        return {"stored_at": (0, len(self.samples) - 1), "n_forgotten": (0, self.n_stored)}


@kernel
def _age_group(age: int) -> int:
    group = 1
    while group < N_AGES - 1 and 1 << group < age:
        group += 1
    return group


@kernel
def _kernel_weights(squares: Vector) -> float:
    """Turn sorted squared distances into shares that sum to one. Return the kernel's width."""
    nearest, width, total = squares[0], 1e-12, 0.0
    # The floor above keeps rounding among equal points from passing for a distance.
    for i in range(len(squares)):
        width += BANDWIDTH * squares[i] / len(squares)
    for i in range(len(squares)):
        squares[i] = np.exp((nearest - squares[i]) / width)
        total += squares[i]
    for i in range(len(squares)):
        squares[i] /= total
    return width


@kernel
def _recent_correction(model: StackedRegressor, guess: Vector, out: Vector) -> None:
    """How far the recent neighbours' mean label is from the guess. A search must come first."""
    window, places, p = model.window, model.work_places[: K // 2], model.moments.shape[1]
    n = min(window.size, RECENT)
    distances, shares, all_distances = model.work[0, :n], model.work[1], window.work_distances
    first = window.head - n
    for i in range(n):
        # A negative place wraps around, as the ring does.
        distances[i] = all_distances[first + i]
    found = select(distances, n, places, shares[: K // 2])
    _kernel_weights(shares[:found])
    fill(out, 0.0)
    for i in range(found):
        sample = model.samples[model.stored_at[first + places[i]]]
        for j in range(len(out)):
            out[j] += shares[i] * (sample[p + j] - guess[j])


@kernel
def _add_latest_labels(model: StackedRegressor, clock: int, age: int, inputs: Vector) -> None:
    latest, m = model.outputs[LABEL], len(model.lagged)
    copy_values(latest, inputs)
    copy_values(model.outputs[CHANGE], inputs[m:])
    if model.seasonal:
        seasonal_inputs(model.seasons, clock, age, latest, inputs[2 * m : (2 + N_SEASONAL) * m])


@kernel
def _predict(model: StackedRegressor, rows: PendingRows, slot: int) -> None:
    row, memo, signals, window = rows.info[slot], rows.memo[slot], rows.signals[slot], model.window
    d, m, size = rows.x.shape[1], rows.y.shape[1], len(model.centre)
    sample, table, p = memo[SAMPLE : SAMPLE + size], memo[SAMPLE + size :], size - m
    shares, places = memo[SHARES:SAMPLE], model.work_places
    for j in range(d):
        sample[j] = np.nan if np.isnan(rows.x[slot, j]) else rows.tame_x[slot, j]
    n = search(window, sample[:d], model.relevance[1], places, shares)
    if n == 0:
        return
    row.nearest = shares[0]
    memo[FOUND], memo[WIDTH] = n, _kernel_weights(shares[:n])
    row.reach = memo[WIDTH] / BANDWIDTH

    # The neighbours' mean sample, summed around the nearest so that equal values stay equal.
    local, from_local, from_centre = model.work[2, :size], model.work[0], model.work[1]
    nearest = model.samples[model.stored_at[places[0]]]
    copy_values(nearest, local)
    for i in range(n):
        memo[PLACES + i] = at = model.stored_at[places[i]]
        share, other = shares[i], model.samples[at]
        for j in range(size):
            local[j] += share * (other[j] - nearest[j])
    guess = local[p:]
    for j in range(m):
        spread = lost = count = 0.0
        for i in range(n):
            spread += shares[i] * (model.samples[model.stored_at[places[i]], p + j] - guess[j]) ** 2
            loss = model.losses[places[i], j]
            lost, count = lost + (loss if loss >= 0 else 0.0), count + (loss >= 0)
        signals[SPREAD, j], signals[PAST_LOSS, j] = spread, lost / count
    _recent_correction(model, guess, table[NEWER * m : (NEWER + 1) * m])

    for j in range(d):
        if np.isnan(sample[j]) or np.isnan(window.mean[j]):
            sample[j] = local[j]
    _add_latest_labels(model, row.clock, row.age, sample[d:])
    for j in range(p):
        from_local[j], from_centre[j] = sample[j] - local[j], sample[j] - model.centre[j]
    predict(model.network, sample, table[NETWORK * m : (NETWORK + 1) * m])

    group = _age_group(row.age)
    group *= model.stack_counts[group] >= TRUSTED
    prediction, weights, outputs = model.work[3, :m], model.stack[group, 0], model.outputs
    # The stack's weights say nothing of rows far from the window. The network remembers more.
    far = (group > 0) / (1 + (FAR_REACHES * model.usual_reach / (row.nearest + 1e-300)) ** 2)
    for j in range(m):
        own = table[j:]
        offset = model.centre[p + j] - guess[j] if model.n_studied else 0.0
        own[LINE * m] = offset + dot(model.plain[j], from_centre)
        own[SLOPE * m] = dot(model.plain[j], from_local)
        own[NEAREST * m] = nearest[p + j] - guess[j]
        own[LAGGED_LINE * m] = offset + dot(model.lagged[j], from_centre)
        own[LAGGED_SLOPE * m] = dot(model.lagged[j], from_local)
        own[LAST * m], own[STEP * m] = sample[d + j] - guess[j], from_local[d + j]
        own[ERROR * m], own[BIAS * m] = outputs[LAST_ERROR, j], outputs[MEAN_ERROR, j]
        own[NETWORK * m] += own[LAGGED_LINE * m]
        own[GUESS * m] = guess[j]
        # A line extrapolates without end.
        bound, change = 2 * rows.width[slot, j], 0.0
        for e in range(N_EXPERTS):
            own[e * m] = clip(own[e * m], -bound, bound)
            change += weights[e] * own[e * m]
        change = clip(change + far * (own[NETWORK * m] - change), -bound, bound)
        prediction[j] = guess[j] + change
        signals[DISAGREEMENT, j] = (own[(LAGGED_LINE if group else LINE) * m] - change) ** 2
        signals[CORRECTION, j], signals[UNAIDED_LOSS, j] = change**2, outputs[TIMELESS_LOSS, j]
    state_prediction(rows, slot, prediction)


@kernel
def _learn_relevance(
    model: StackedRegressor, memo: Vector, x: Vector, guess: Vector, miss: Vector, unit: Vector
) -> None:
    """A gradient step on the first guess's loss, in each feature's log weight."""
    d, m, p = len(x), len(miss), model.moments.shape[1]
    loss = 0.0
    for j in range(m):
        loss += unit[j] * miss[j] * miss[j]
    model.guess_loss += max(0.05, 1 / model.n_scored) * (loss - model.guess_loss)
    if loss < 1e-12:
        return
    gradient, sample = model.work[0, :d], memo[SAMPLE:]
    fill(gradient, 0.0)
    for i in range(int(clip(memo[FOUND], 0.0, float(K)))):
        other, pull = model.samples[int(clip(memo[PLACES + i], 0.0, len(model.samples) - 1.0))], 0.0
        for j in range(m):
            pull += unit[j] * miss[j] * (other[p + j] - guess[j])
        pull *= memo[SHARES + i] / (0.5 * (model.guess_loss + loss) * memo[WIDTH])
        for j in range(d):
            gradient[j] += pull * (other[j] - sample[j]) ** 2
    logs, rate, mean = model.relevance[0], RELEVANCE_RATE * np.sqrt(d), 0.0
    for j in range(d):
        if not np.isnan(x[j] + gradient[j]):
            step = clip(rate * model.relevance[1, j] * gradient[j], -0.5, 0.5)
            logs[j] -= step + RELEVANCE_RATE * RELEVANCE_DECAY * logs[j]
        mean += logs[j] / d
    for j in range(d):
        logs[j] = clip(logs[j] - mean, -6.0, 6.0)


@kernel
def _learn_stack(
    model: StackedRegressor, group: int, table: Vector, miss: Vector, precision: Vector
) -> None:
    m, moments, weighted = len(miss), model.stack_moments[group], model.work[0, : len(miss)]
    # The errors of rows with late labels overlap, so it takes more of them to say as much.
    keep = 1 - 1 / (STACK_HORIZON * np.sqrt(1 << max(group - 1, 0)))
    for a in range(N_EXPERTS if group else N_TIMELESS):
        for j in range(m):
            weighted[j] = precision[j] * table[a * m + j]
        for b in range(a + 1):
            moments[a, b] = keep * moments[a, b] + dot(weighted, table[b * m :])
        moments[N_EXPERTS, a] = keep * moments[N_EXPERTS, a] + dot(weighted, miss)
    model.stack_counts[group] += 1
    if model.stack_counts[group] % 8 == 0:
        factorise(moments, 1e-9, STACK_PRIOR, model.work_factor)
        solve(model.work_factor, N_EXPERTS, model.stack[group])


@kernel
def _learn_linear(model: StackedRegressor, sample: Vector, weight: float) -> None:
    size, p, n, centre = len(sample), model.moments.shape[1], model.n_studied, model.centre
    model.mass = model.mass * (1 - 1 / LINEAR_HORIZON) * (n > 1) + weight
    rate, deviation = weight / model.mass, model.work[0]
    if n == 1:
        copy_values(sample, centre)
    for j in range(size):
        deviation[j] = sample[j] - centre[j]
        centre[j] += rate * deviation[j]
    for i in range(size):
        line, own = model.moments[i], rate * deviation[i]
        # Whole blocks of eight run faster than the exact triangle.
        for j in range(min((i | 7) + 1, p)):
            line[j] = (1 - rate) * (line[j] + own * deviation[j])
    # Solving costs about as much as `p` updates.
    if n % (max(32, p) if n > 8 * max(32, p) else max(4, p // 8)) == 0:
        factorise(model.moments, RIDGE + p / (n * np.sqrt(n)), 0.0, model.work_factor)
        solve(model.work_factor, p, model.plain)
        solve(model.work_factor, p, model.lagged)


@kernel
def _linear_residual(model: StackedRegressor, sample: Vector, residual: Vector) -> None:
    """What the linear model leaves of a sample's label, which is the network's target."""
    p, deviation = model.moments.shape[1], model.work[0]
    copy_values(sample, deviation)
    add_scaled(deviation[: len(sample)], -1.0, model.centre)
    for j in range(len(residual)):
        residual[j] = deviation[p + j] - dot(model.lagged[j], deviation)


@kernel
def _train_network(model: StackedRegressor, sample: Vector) -> None:
    residual = model.work[1, : len(model.plain)]
    _linear_residual(model, sample, residual)
    observe(model.network, sample[: model.moments.shape[1]], residual)
    if model.n_studied % (1 + BATCH * len(sample) // EFFORT):
        return
    capacity = len(model.samples)
    for _ in range(BATCH):
        # Park and Miller's generator. The square draws recent rows more often than old ones.
        model.seed = max(model.seed % 2147483647, 1) * 48271 % 2147483647
        back = int(
            (model.seed / 2147483647) ** 2 * min(model.n_stored - model.n_forgotten, capacity)
        )
        replayed = model.samples[(model.n_stored - 1 - back) % capacity]
        _linear_residual(model, replayed, residual)
        add_gradient(model.network, replayed, residual)
    take_step(model.network)


@kernel
def _study(model: StackedRegressor, rows: PendingRows, slot: int, sample: Vector) -> None:
    """Train the weights on a row that was properly predicted."""
    memo, x, y, outputs = rows.memo[slot], rows.x[slot], rows.tame_y[slot], model.outputs
    m, table = len(y), memo[SAMPLE + len(sample) :]
    miss, precision, unit = model.work[1, :m], model.work[2, :m], model.work[3, :m]
    model.n_studied += 1
    model.n_scored += 1
    start, weight = 1 / model.n_scored, 0.0
    model.usual_reach += max(0.002, start) * (rows.info[slot].reach - model.usual_reach)
    for j in range(m):
        miss[j] = timeless = y[j] - table[GUESS * m + j]
        for e in range(N_TIMELESS):
            timeless -= model.stack[0, 0, e] * table[e * m + j]
        own, loss = outputs[:, j], (y[j] - rows.prediction[slot, j]) ** 2
        own[RECENT_LOSS] += max(0.1, start) * (loss - own[RECENT_LOSS])
        own[USUAL_LOSS] += max(0.002, start) * (loss - own[USUAL_LOSS])
        own[TIMELESS_LOSS] += max(0.002, start) * (timeless**2 - own[TIMELESS_LOSS])
        # An error within rounding of the label is no error.
        usual = own[USUAL_LOSS] + 1e-26 * y[j] ** 2 + 1e-300
        # Rows count by their precision, so that the hard ones, which get refused, do not set the
        # fit. That also frees the outputs of their units.
        precision[j], unit[j] = 1 / (0.5 * (own[RECENT_LOSS] + loss) + 0.01 * usual) / m, 1 / usual
        weight += 1 / (precision[j] * usual * m * m)
    _learn_relevance(model, memo, x, table[GUESS * m :], miss, unit)
    _learn_stack(model, 0, table, miss, precision)
    _learn_stack(model, _age_group(rows.info[slot].age), table, miss, precision)
    _learn_linear(model, sample, (1 - count_missing(x) / len(x)) ** 2 / weight)
    _train_network(model, sample)


@kernel
def _restart(model: StackedRegressor) -> None:
    """Forget the rows. What has no unit is kept: the network, the cycle and the weights."""
    model.window.size = model.window.head = model.window.added = model.window.due = 0
    model.n_forgotten, model.evidence = model.n_stored, 0.0
    model.n_changed = model.n_studied = model.n_scored = model.network.n_rows = 0
    for j in range(len(model.plain)):
        fill(model.plain[j], 0.0)
        fill(model.lagged[j], 0.0)
        model.outputs[MEAN_ERROR, j] = model.network.variance[-1 - j] = 0.0
        if model.seasonal:
            fill(model.seasons.history[j], np.nan)


@kernel
def _store(model: StackedRegressor, x: Vector, sample: Vector) -> int:
    """Keep a sample. Return its place in the window."""
    window, point = model.window, model.work[0, : len(x)]
    for j in range(len(x)):
        point[j] = sample[j]
        if np.isnan(window.mean[j]):
            point[j] = np.nan if np.isnan(x[j]) else sample[j]
            if not np.isnan(x[j]):
                # As in the window, a feature's first value stands in for those that were missing.
                model.centre[j] = model.network.mean[j] = sample[j]
                for i in range(len(model.samples)):
                    model.samples[i, j] = sample[j]
    at, rescaled = add(window, point)
    model.stored_at[at] = model.n_stored % len(model.samples)
    copy_values(sample, model.samples[model.stored_at[at]])
    model.n_stored += 1
    if rescaled or model.n_stored % 8 == 0:
        for j in range(len(x)):
            model.relevance[1, j] = window.weight[j] * np.exp(model.relevance[0, j])
    return at


@kernel
def _has_changed(model: StackedRegressor, table: Vector, y: Vector) -> bool:
    """Take a label as evidence that the old rows have become misleading."""
    m, gain = len(y), 0.0
    for j in range(m):
        miss = y[j] - table[GUESS * m + j]
        old, new = miss * miss, (miss - table[NEWER * m + j]) ** 2
        gain += (old - new) / (old + new + model.outputs[USUAL_LOSS, j] / 10 + 1e-300) / m
    # Where errors come in long runs anyway, each label says less.
    sign, rho = 1.0 if y[0] > table[GUESS * m] else -1.0, max(model.persistence, 0.0)
    rate = 1 / min(model.n_stored, 2 * WINDOW)
    model.persistence += rate * (sign * model.last_sign - model.persistence)
    step = (gain - max(model.usual_gain, 0.0) - CHANGE_ALLOWANCE) * (1 - rho) / (1 + rho)
    model.evidence, model.last_sign = max(model.evidence + step, 0.0), sign
    model.usual_gain += (gain - model.usual_gain) / WINDOW
    model.n_changed = model.n_changed + 1 if model.evidence > 0 else 0
    return model.evidence > CHANGE_THRESHOLD


@kernel
def _keep_changed_rows(model: StackedRegressor, x: Vector) -> None:
    """Restart, and learn again from the rows since the change."""
    # The evidence may have begun by chance a little before the change.
    n, p = min(model.n_changed * 3 // 4, model.window.size), model.moments.shape[1]
    model.n_stored -= n
    _restart(model)
    for group in range(N_AGES):
        fill(model.stack[group, 0], 0.0)
        for e in range(N_EXPERTS + 1):
            fill(model.stack_moments[group, e], 0.0)
    for _ in range(n):
        sample = model.samples[model.n_stored % len(model.samples)]
        fill(sample[len(x) + 2 * len(model.plain) : p], 0.0)
        fill(model.losses[_store(model, x, sample)], np.nan)
        model.n_studied += 1
        _learn_linear(model, sample, 1.0)


@kernel
def _learn(model: StackedRegressor, rows: PendingRows, slot: int) -> None:
    row, x, y, outputs = rows.info[slot], rows.x[slot], rows.tame_y[slot], model.outputs
    d, m, sample = len(x), len(y), rows.memo[slot, SAMPLE : SAMPLE + len(model.centre)]
    if row.wild_label:
        return
    if row.restart:
        _restart(model)
    predicted = rows.memo[slot, FOUND] > 0 and row.usable
    sound, empty = predicted and row.fault == SOUND and not row.wild_features, not model.window.size
    if count_missing(x) < d and not row.wild_features:
        for j in range(d):
            if not (predicted and np.isnan(x[j])):
                sample[j] = rows.late_x[slot, j]
        if not predicted:
            fill(sample[d:], 0.0)
            copy_values(y if empty else outputs[LABEL], sample[d:])
        copy_values(y, sample[len(sample) - m :])
        losses = model.losses[_store(model, x, sample)]
        for j in range(m):
            losses[j] = (y[j] - rows.prediction[slot, j]) ** 2 if sound else np.nan
        if sound:
            _study(model, rows, slot, sample)
            if _has_changed(model, rows.memo[slot, SAMPLE + len(sample) :], y):
                _keep_changed_rows(model, x)
                row.restart, sound = 1, False
    if model.seasonal and model.clock - row.clock < HISTORY // 2:
        learn_seasons(model.seasons, row.clock, y)
    if row.clock >= model.latest_clock or empty:
        model.latest_clock = row.clock
        for j in range(m):
            own = outputs[:, j]
            own[CHANGE], own[LABEL] = 0.0 if empty else y[j] - own[LABEL], y[j]
            own[LAST_ERROR] = y[j] - rows.prediction[slot, j] if sound else 0.0
            own[MEAN_ERROR] += 0.1 * (own[LAST_ERROR] - own[MEAN_ERROR])


@entry
def _run(model: StackedRegressor, rows: PendingRows) -> None:
    for i in range(rows.work_count):
        event = rows.work_events[i]
        if event < 0:
            _learn(model, rows, ~event)
            continue
        rows.memo[event, FOUND] = 0
        if model.window.size and rows.info[event].fault != BLIND:
            _predict(model, rows, event)
        if rows.work_live:
            model.clock = rows.info[event].clock
            open_row(model.seasons, model.clock)
