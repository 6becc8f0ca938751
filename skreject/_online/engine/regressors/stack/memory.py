"""The labelled samples that the default regressor keeps, and what a restart forgets."""

from typing import TYPE_CHECKING

import numpy as np

from skreject._online.engine.compiled.vectors import count_missing, dot, fill
from skreject._online.engine.compiled.window import add
from skreject._online.engine.regressors.stack.experts import N_LAGS
from skreject._online.engine.rows import VALID, PendingRows

if TYPE_CHECKING:
    from skreject._online.engine.regressors.stack.regressor import StackedRegressor

# The mean losses and the mean distance are those of about 500 labels.
LOSS_RATE = 0.002
# The features' learned weights are put into the metric after this many rows.
METRIC_EVERY = 8


def restart(model: "StackedRegressor", rows: PendingRows, slot: int) -> None:
    """Forget the older samples. What has no unit stays: the network, the cycle and the metric.

    The window and the linear model are emptied, and then take in the spared samples again.
    """
    row, state, window, linear = rows.info[slot], model.state, model.window.state, model.linear
    if not row.restart:
        return
    state.n_forgotten = state.n_stored - min(row.n_kept, window.n_points)
    state.n_indexed = linear.state.n_fitted = state.n_forgotten
    window.n_points = window.head = window.n_added = window.due = 0
    state.n_scored = linear.state.n_rows = model.network.state.n_rows = 0
    d, m = rows.x.shape[1], rows.y.shape[1]
    for j in range(m):
        fill(linear.slopes[j], 0.0)
        fill(linear.lagged_slopes[j], 0.0)
        model.outputs[j].mean_error = 0.0
    # The experts' record against the old guess says nothing of their worth against the new one.
    fill(model.combiner.moments.ravel(), 0.0)
    fill(model.combiner.weights.ravel(), 0.0)
    # Earlier cycles are from before the change, also in the inputs of the spared samples.
    for j in range(len(model.seasons.labels)):
        fill(model.seasons.labels[j], np.nan)
    for number in range(state.n_forgotten, state.n_stored):
        at = number % len(model.samples)
        model.sample_weights[at] = 1.0
        for i in range(d + N_LAGS * m, model.samples.shape[1] - m):
            model.samples[at, i] = 0.0


def store(model: "StackedRegressor", rows: PendingRows, slot: int) -> None:
    """Keep a labelled row's sample, and say whether its prediction is to train the parts."""
    row, state, x, y = rows.info[slot], model.state, rows.x[slot], rows.clipped_y[slot]
    d, m, sample, samples = len(x), len(y), rows.sample[slot], model.samples
    row.trains_regressor = 0
    if row.label_outlier or row.feature_outlier or count_missing(x) == d:
        return
    predicted = row.n_neighbors > 0 and row.has_range > 0 and row.outdated == 0
    for j in range(d):
        if not (predicted and np.isnan(x[j])):
            sample[j] = rows.learned_x[slot, j]
        if np.isnan(model.window.mean[j]) and not np.isnan(x[j]):
            # As in the window, a feature's first value stands in for those that were missing.
            model.linear.centre[j] = model.network.mean[j] = sample[j]
            for i in range(len(samples)):
                samples[i, j] = sample[j]
    if not predicted:
        # The row has no lagged inputs of its own, and takes the latest label as it is now.
        fill(sample[d:], 0.0)
        for j in range(m):
            sample[d + j] = model.outputs[j].label if state.n_stored > state.n_forgotten else y[j]
    for j in range(m):
        sample[j - m] = y[j]
    at = state.n_stored % len(samples)
    for i in range(len(sample)):
        samples[at, i] = sample[i]
    state.n_stored += 1

    model.sample_weights[at] = 0.0
    if predicted and row.fault == VALID:
        row.trains_regressor = 1
        state.n_scored += 1
        rate, relative_loss = max(LOSS_RATE, 1 / state.n_scored), 0.0
        state.mean_distance += rate * (row.distance - state.mean_distance)
        for j in range(m):
            recent, loss = model.outputs[j], (y[j] - rows.prediction[slot, j]) ** 2
            without_lags = dot(model.combiner.weights[0, 0], rows.proposals[slot, j])
            error = y[j] - rows.hints[slot, j].guess - without_lags
            recent.loss_without_lags += rate * (error**2 - recent.loss_without_lags)
            recent.mean_loss += rate * (loss - recent.mean_loss)
            # An error within rounding of the label is no error.
            recent.loss_scale = recent.mean_loss + 1e-26 * y[j] ** 2 + 1e-300
            relative_loss += loss / recent.loss_scale / m
        # Cauchy's weight, as in the combiner.
        model.sample_weights[at] = 2 / (1 + relative_loss)


def index(model: "StackedRegressor", rows: PendingRows, slot: int) -> None:
    """Put the samples that the window lacks into it: the new one, and any that a restart spared."""
    state, window, x = model.state, model.window, rows.x[slot]
    point, means = model.work_inputs[0, : len(x)], window.mean
    while state.n_indexed < state.n_stored:
        stored_at = state.n_indexed % len(model.samples)
        state.n_indexed += 1
        for j in range(len(x)):
            never_seen = np.isnan(means[j]) and np.isnan(x[j])
            point[j] = np.nan if never_seen else model.samples[stored_at, j]
        at, rescaled = add(window, point)
        model.stored_at[at] = stored_at
        for j in range(rows.y.shape[1]):
            loss = (rows.clipped_y[slot, j] - rows.prediction[slot, j]) ** 2
            model.losses[at, j] = loss if rows.info[slot].trains_regressor else np.nan
        if rescaled or state.n_indexed % METRIC_EVERY == 0:
            for j in range(len(x)):
                model.metric[j] = window.weight[j] * np.exp(model.log_relevance[j])
