"""Weighted ridge regression on the samples, from moments that fade."""

from typing import TYPE_CHECKING

import numpy as np

from skreject._online.engine.compiled.compiler import Matrix, Vector
from skreject._online.engine.compiled.structs import Record, Struct
from skreject._online.engine.regressors.stack.ridge import factorise, solve
from skreject._online.engine.rows import PendingRows

if TYPE_CHECKING:
    from skreject._online.engine.regressors.stack.regressor import StackedRegressor

HORIZON = 2000
# Each input's variance grows by this share, and by p / n^1.5 for p inputs after n rows.
RIDGE = 1e-4


class LinearState(Record):
    """What the moments hold."""

    n_fitted: int  # the number of the next sample to take in
    n_rows: int  # those with a weight, since the latest restart
    mass: float  # the fading sum of their weights


class LinearModel(Struct):
    """Two models from the same moments: one on the features, and one on all inputs."""

    state: LinearState
    centre: Vector  # the mean sample
    moments: Matrix  # the covariance of each input and output with each input
    slopes: Matrix
    lagged_slopes: Matrix
    work_factor: Matrix

    def __init__(self, n_features: int, n_inputs: int, n_outputs: int) -> None:
        self.state, self.centre = LinearState.zero(), np.zeros(n_inputs + n_outputs)
        self.moments, self.work_factor = np.zeros((2, n_inputs + n_outputs, n_inputs))
        self.slopes = np.zeros((n_outputs, n_features))
        self.lagged_slopes = np.zeros((n_outputs, n_inputs))


def learn(model: "StackedRegressor", rows: PendingRows, slot: int) -> None:
    """Take in the samples that the moments lack: the new one, and any that a restart spared."""
    linear, deviation = model.linear, model.work_inputs[0]
    state, centre, moments, p = linear.state, linear.centre, linear.moments, linear.moments.shape[1]
    while state.n_fitted < model.state.n_stored:
        at = state.n_fitted % len(model.samples)
        state.n_fitted += 1
        sample, weight = model.samples[at], model.sample_weights[at]
        if weight == 0:
            continue
        n = state.n_rows = state.n_rows + 1
        state.mass = state.mass * (1 - 1 / HORIZON) * (n > 1) + weight
        rate = weight / state.mass
        for j in range(len(sample)):
            deviation[j] = sample[j] - centre[j] if n > 1 else 0.0
            centre[j] = centre[j] + rate * deviation[j] if n > 1 else sample[j]
        for i in range(len(sample)):
            line, own = moments[i], rate * deviation[i]
            # Whole blocks of eight run faster than the exact triangle.
            for j in range(min((i | 7) + 1, p)):
                line[j] = (1 - rate) * (line[j] + own * deviation[j])
        # Solving costs about as much as `p` updates, and matters most in the first few periods.
        period = max(32, p)
        if n % (period if n > 8 * period else period // 8) == 0:
            factorise(moments, RIDGE + p / (n * np.sqrt(n)), 0.0, linear.work_factor)
            solve(linear.work_factor, p, linear.slopes)
            solve(linear.work_factor, p, linear.lagged_slopes)
