"""The trained members, and the variance stage that follows training."""

from typing import NamedTuple, Self

import numpy as np

from skreject._batch.gamma import fit_log_variance
from skreject._batch.network.forward import Network, Shape, dense, heads, hidden
from skreject._batch.network.plan import Task
from skreject._batch.rows import sample
from skreject._data import Floats

VARIANCE_ROWS = 10_000
VARIANCE_RIDGE = 3.0


class Opinions(NamedTuple):
    """Each member's outputs, in the network's units. Axes: members, rows, and outputs if any."""

    prediction: Floats
    log_variance: Floats
    logit: Floats
    # The log of how far the last hidden layer lies from where it lay in training.
    leverage: Floats


class Ensemble(NamedTuple):
    """All that prediction needs of the network, in float64."""

    shape: Shape
    network: Network
    variance_layer: Floats  # (members, width + 1, outputs)
    leverage_layer: Floats  # (members, width + 1, width)

    @classmethod
    def fit(
        cls, shape: Shape, trained: Network, task: Task, rng: np.random.Generator, *, paper: bool
    ) -> Self:
        """Minimise loss (6) over the last layer, on each member's own training rows.

        With `paper`, only answered rows count and the prediction moves too. The gate never does.
        """
        network = Network(trained.waves.astype(float), [w.astype(float) for w in trained.layers])
        variance, leverage = [], []
        for m, rows in enumerate(task.train):
            member = Network(network.waves[m : m + 1], [w[m : m + 1] for w in network.layers])
            few = sample(rng, rows, VARIANCE_ROWS)
            features = hidden(np, shape, member, task.x[few][None].astype(float))
            prediction, logit = (out[0] for out in heads(shape, member, features))
            weight = task.weight[few]
            if paper and (logit <= 0).any():
                weight = weight * (logit <= 0)
            weight = weight * (np.count_nonzero(weight) / weight.sum())
            centre = weight @ features[0] / weight.sum()
            spread = np.sqrt(weight @ (features[0] - centre) ** 2 / weight.sum()).mean() + 1e-6
            standard = (features[0] - centre) / spread
            residual = task.y[few] - prediction
            layer = fit_log_variance(standard, residual**2, weight, VARIANCE_RIDGE)
            if paper:
                shift = _refit_mean(standard, residual, weight, layer)
                member.layers[-1][0, :, :-1] += _unstandardize(shift, centre, spread)
                residual -= standard @ shift[:-1] + shift[-1]
                layer = fit_log_variance(standard, residual**2, weight, VARIANCE_RIDGE)
            variance.append(_unstandardize(layer, centre, spread))
            gram = (standard.T * weight) @ standard + np.eye(len(centre))
            root = np.linalg.inv(np.linalg.cholesky(gram)).T
            leverage.append(_unstandardize(np.vstack([root, 0 * centre]), centre, spread))
        return cls(shape, network, np.array(variance), np.array(leverage))

    def opinions(self, x: Floats) -> Opinions:
        """Run every member on inputs of shape (rows, inputs)."""
        stacked = np.broadcast_to(x, (len(self.variance_layer), *x.shape))
        features = hidden(np, self.shape, self.network, stacked)
        prediction, logit = heads(self.shape, self.network, features)
        whitened = dense(self.leverage_layer, features)
        leverage = np.log(np.einsum("mrw,mrw->mr", whitened, whitened) + 1e-9)
        return Opinions(prediction, dense(self.variance_layer, features), logit, leverage)


def _refit_mean(features: Floats, residual: Floats, weight: Floats, variance: Floats) -> Floats:
    """The change to each output's weights, by least squares weighted with 1 / variance."""
    design = np.column_stack([features, np.ones(len(features))])
    shifts = []
    for column, log_variance in zip(residual.T, (design @ variance).T, strict=True):
        weighted = design.T * (weight * np.exp(np.median(log_variance) - log_variance))
        ridge = np.eye(design.shape[1])
        shifts.append(np.linalg.solve(weighted @ design + ridge, weighted @ column))
    return np.array(shifts).T


def _unstandardize(layer: Floats, centre: Floats, spread: float) -> Floats:
    """The same layer, for features that have not been centred and divided."""
    return np.vstack([layer[:-1] / spread, layer[-1] - centre @ layer[:-1] / spread])
