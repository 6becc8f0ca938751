"""The trained members, and the paper's variance stage that follows training."""

from dataclasses import replace
from typing import Annotated, NamedTuple

import numpy as np

from skreject._batch.columns.scaling import Rows, Scale
from skreject._batch.columns.target_encoding import TargetEncoder
from skreject._batch.learners.learner import Outputs
from skreject._batch.learners.network.forward import Shape, Weights, dense, heads, hidden
from skreject._batch.learners.network.inputs import Inputs
from skreject._batch.learners.network.plan import Task
from skreject._batch.risk.gamma import fit_log_variance
from skreject._batch.tools.arrays import Mask, chunks, sample
from skreject._data import Floats
from skreject._storage import stage

VARIANCE_ROWS = 4000
VARIANCE_RIDGE = 3.0
# Small enough for the members' activations to stay in the cache.
CHUNK_ROWS = 256


class MemberOutputs(NamedTuple):
    """In the network's units, with the axes (members, rows, outputs or 1)."""

    prediction: Floats
    log_variance: Floats
    logit: Floats
    # The log of the squared distance of the last hidden layer from where it lay in training.
    leverage: Floats


@stage("batch.network.members")
class Members:
    """The members' weights, in float64."""

    shape: Shape
    periodic: Annotated[Floats, "members 2 _"]
    layers: list[Annotated[Floats, "members _ _"]]
    variance_layer: Annotated[Floats, "members width _"]
    leverage_layer: Annotated[Floats, "members width _"]

    def run(self, x: Floats, *, signals: bool = True) -> MemberOutputs:
        """Run every member on inputs of shape (rows, inputs). Without `signals`, those are 0."""
        weights, parts = Weights(self.periodic, self.layers), []
        for rows in chunks(len(x), CHUNK_ROWS):
            features = hidden(np, self.shape, weights, x[None, rows])
            prediction, logit = heads(self.shape, weights, features)
            log_variance = leverage = 0 * logit[..., None]
            if signals:
                whitened = dense(self.leverage_layer, features)
                leverage = np.log(np.einsum("mrw,mrw->mr", whitened, whitened) + 1e-9)[..., None]
                log_variance = dense(self.variance_layer, features)
            parts.append((prediction, log_variance, logit[..., None], leverage))
        return MemberOutputs(*(np.concatenate(field, axis=1) for field in zip(*parts, strict=True)))

    def keep_inputs(self, kept: Mask, *, periodic: bool) -> "Members":
        """The same members without the inputs that were masked in training."""
        rows = np.append(kept, np.full(self.periodic.shape[2], periodic))
        first = self.layers[0][:, np.append(rows, True)]
        return replace(
            self,
            shape=self.shape if periodic else replace(self.shape, n_frequencies=0),
            periodic=self.periodic if periodic else self.periodic[..., :0],
            layers=[np.ascontiguousarray(first), *self.layers[1:]],
        )


@stage("batch.network")
class NetworkEnsemble:
    """The network as a learner. Member m has held out fold m modulo the number of folds."""

    inputs: Inputs
    target_encoder: TargetEncoder
    members: Members
    label_scale: Scale
    shares: Annotated[Floats, "folds members"]

    def predict(self, rows: Rows, *, signals: bool) -> Outputs:
        """The signals are the variance stage's deviation, the gate's odds and the leverage."""
        return self.run(rows, self.target_encoder.encode(rows), signals=signals)

    def run(self, rows: Rows, statistics: Floats, *, signals: bool = True) -> Outputs:
        """The same, for rows whose target statistics are known."""
        each = self.members.run(self.inputs.transform(rows, statistics), signals=signals)
        prediction, *logs = (
            (self.shares @ part.reshape(len(part), -1)).reshape(-1, *part.shape[1:])
            for part in each
        )
        std, gate, leverage = (np.exp(0.5 * part.clip(-200, 200)) for part in logs)
        return Outputs(
            self.label_scale.restore(prediction),
            {"network std": std * self.label_scale.spread, "gate": gate, "leverage": leverage},
        )


def fit_variance_stage(
    shape: Shape, trained: Weights, task: Task, rng: np.random.Generator, *, paper: bool
) -> Members:
    """Minimise loss (6) over the last layer, on each member's own training rows.

    With `paper`, only answered rows count and the prediction moves too. The gate never does.
    """
    periodic, layers = trained.periodic.astype(float), [w.astype(float) for w in trained.layers]
    variance, leverage = [], []
    for m, rows in enumerate(task.train):
        member = Weights(periodic[m : m + 1], [w[m : m + 1] for w in layers])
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
    return Members(shape, periodic, layers, np.array(variance), np.array(leverage))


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
