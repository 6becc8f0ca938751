"""The first guess: a kernel-weighted mean of the nearest rows, under a learned metric."""

from typing import TYPE_CHECKING

import numpy as np

from skreject._online.engine.compiled.compiler import Vector, kernel
from skreject._online.engine.compiled.vectors import clip, fill
from skreject._online.engine.compiled.window import measure, select
from skreject._online.engine.rows import ALL_MISSING, PendingRows

if TYPE_CHECKING:
    from skreject._online.engine.regressors.stack.regressor import StackedRegressor

# The kernel's width is this share of the neighbours' mean squared distance.
BANDWIDTH = 0.3
# A second guess comes from this many of the latest rows, which are the first to be right after a
# change. It is an expert, and evidence for a restart.
RECENT = 200
# The step of a feature's log weight, and its pull toward zero.
RELEVANCE_RATE = 0.02
RELEVANCE_DECAY = 0.01


@kernel
def _to_kernel_weights(squares: Vector, n: int) -> float:
    """Turn `n` sorted squared distances into weights that sum to one. Return their mean."""
    # The floor keeps rounding among equal points from passing for a distance.
    nearest, mean, total = squares[0], 1e-12 / BANDWIDTH, 0.0
    for i in range(n):
        mean += squares[i] / n
    for i in range(n):
        squares[i] = np.exp((nearest - squares[i]) / (BANDWIDTH * mean))
        total += squares[i]
    for i in range(n):
        squares[i] /= total
    return mean


def find(model: "StackedRegressor", rows: PendingRows, slot: int) -> None:
    """Find the row's neighbours in the window, and make the guess from the recent ones."""
    row, window, x, sample = rows.info[slot], model.window, rows.x[slot], rows.sample[slot]
    d, n_points, head = len(x), window.state.n_points, window.state.head
    if row.fault == ALL_MISSING or not n_points:
        return
    for j in range(d):
        sample[j] = np.nan if np.isnan(x[j]) else rows.clipped_x[slot, j]
    distances, weights = window.work_distances[:n_points], rows.neighbor_weights[slot]
    measure(window.points, sample[:d], model.metric, distances)
    row.n_neighbors = select(distances, head, rows.neighbors[slot], weights)
    row.nearest = weights[0]
    row.distance = _to_kernel_weights(weights, row.n_neighbors)

    recent, places, weights = (
        model.work_recent[: min(n_points, RECENT)],
        model.work_places,
        model.work_squares,
    )
    # A negative place wraps around, as the ring does.
    first = head - len(recent)
    for i in range(len(recent)):
        recent[i] = distances[first + i]
    n = select(recent, len(recent), places, weights)
    _to_kernel_weights(weights, n)
    m, samples, stored_at = rows.y.shape[1], model.samples, model.stored_at
    for j in range(m):
        # Summing around the nearest keeps equal values equal.
        nearest, total = samples[stored_at[first + places[0]], j - m], 0.0
        for i in range(n):
            total += weights[i] * (samples[stored_at[first + places[i]], j - m] - nearest)
        rows.hints[slot, j].recent_guess = nearest + total


def guess(model: "StackedRegressor", rows: PendingRows, slot: int) -> None:
    """Average the neighbours' samples. That gives the guess, and any feature that the row lacks."""
    n, places, weights = (
        rows.info[slot].n_neighbors,
        rows.neighbors[slot],
        rows.neighbor_weights[slot],
    )
    if not n:
        return
    m, local, sample, losses = rows.y.shape[1], model.work_local, rows.sample[slot], model.losses
    for j in range(m):
        lost = count = 0.0
        for i in range(n):
            loss = losses[places[i], j]
            if loss >= 0:
                lost, count = lost + loss, count + 1
        rows.hints[slot, j].past_loss = lost / count

    # From here on a neighbour is known by its place among the samples, which lasts longer.
    for i in range(n):
        places[i] = model.stored_at[places[i]]
    nearest = model.samples[places[0]]
    for j in range(len(local)):
        local[j] = nearest[j]
    for i in range(n):
        weight, other = weights[i], model.samples[places[i]]
        for j in range(len(local)):
            local[j] += weight * (other[j] - nearest[j])
    for j in range(m):
        hints = rows.hints[slot, j]
        hints.guess, hints.spread = local[j - m], 0.0
        for i in range(n):
            hints.spread += weights[i] * (model.samples[places[i], j - m] - hints.guess) ** 2
    means = model.window.mean
    for j in range(len(means)):
        if np.isnan(sample[j]) or np.isnan(means[j]):
            sample[j] = local[j]


def learn_relevance(model: "StackedRegressor", rows: PendingRows, slot: int) -> None:
    """Take a gradient step on the guess's loss, in each feature's log weight.

    With kernel weights w_i, the guess is g = Σ w_i·y_i. The slope of ½(y − g)² in the log weight of
    feature j is then (y − g)·Σ w_i·(y_i − g)·metric_j·(x_ij − x_j)², over the kernel's width.
    """
    row, state, x, y = rows.info[slot], model.state, rows.x[slot], rows.clipped_y[slot]
    if not row.trains_regressor:
        return
    d, m, hints, scaled_error, loss = len(x), len(y), rows.hints[slot], model.work_outputs, 0.0
    for j in range(m):
        error = y[j] - hints[j].guess
        scaled_error[j] = error / model.outputs[j].loss_scale
        loss += scaled_error[j] * error
    state.guess_loss += max(0.05, 1 / state.n_scored) * (loss - state.guess_loss)
    if loss < 1e-12:
        return
    # Dividing by the loss makes the step that of a robust loss, and free of units.
    scale = 0.5 * (state.guess_loss + loss) * BANDWIDTH * row.distance
    gradient, sample = model.work_inputs[0], rows.sample[slot]
    fill(gradient, 0.0)
    for i in range(row.n_neighbors):
        other, pull = model.samples[min(rows.neighbors[slot, i], len(model.samples) - 1)], 0.0
        for j in range(m):
            pull += scaled_error[j] * (other[j - m] - hints[j].guess)
        pull *= rows.neighbor_weights[slot, i] / scale
        for j in range(d):
            gradient[j] += pull * (other[j] - sample[j]) ** 2
    logs, metric, rate, mean = model.log_relevance, model.metric, RELEVANCE_RATE * np.sqrt(d), 0.0
    for j in range(d):
        if not np.isnan(x[j] + gradient[j]):
            step = clip(rate * metric[j] * gradient[j], -0.5, 0.5)
            logs[j] -= step + RELEVANCE_RATE * RELEVANCE_DECAY * logs[j]
        mean += logs[j] / d
    # Only the ratios of the weights count.
    for j in range(d):
        logs[j] = clip(logs[j] - mean, -6.0, 6.0)
