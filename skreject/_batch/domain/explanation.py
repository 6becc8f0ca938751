"""How much each column raises a row's risk over a typical row's."""

from collections.abc import Callable
from dataclasses import replace
from typing import Annotated, Self

import numpy as np

from skreject._assessment import NOISE, OUTSIDE, UNFAMILIAR
from skreject._batch.columns.scaling import Rows, Singles
from skreject._batch.domain.surrogate import Surrogate
from skreject._batch.estimate import Estimate
from skreject._batch.learners.neighbors import NEIGHBORS, NeighborIndex
from skreject._batch.model import BatchModel
from skreject._batch.tools.arrays import Indices, chunks
from skreject._data import Floats
from skreject._explain import swap_effects
from skreject._storage import stage

# A column's typical values are so many of its quantiles.
N_TYPICAL = 8


@stage("batch.explainer")
class Explainer:
    """Sets one column at a time to typical values, and sees what the surrogates make of that.

    The surrogates follow only effects that stand out from the noise, so they are steadier than the
    model itself, and a user's model need not be run on made-up rows.
    """

    mean: Surrogate  # of the standardised prediction
    log_variance: Surrogate
    typical: Annotated[Singles, "_ inputs"]

    @classmethod
    def fit(cls, mean: Surrogate, log_variance: Surrogate, x: Singles) -> Self:
        """Take the typical values from the training rows `x`."""
        places = ((np.arange(N_TYPICAL) + 0.5) * len(x) / N_TYPICAL).astype(np.intp)
        return cls(mean, log_variance, np.sort(x, axis=0)[places])

    def explain(self, model: BatchModel, X: object, rank: Callable[[Estimate], Floats]) -> Floats:
        """(rows, columns), on the scale of the risks that `rank` gives."""
        estimate, features = model.estimate(X), model.encoder.encode(X)
        parts = []
        for part in chunks(len(estimate), 1024):
            rows, own = Rows(model.scaler, model.domain.hold(features[part])), estimate.take(part)
            plain = replace(own, reason=np.full(len(own), NOISE))
            raised = self._of_ordinary_risk(model, rows.compact, plain, rank)
            raised += _of_rare_values(model, features[part], plain, rank)
            # All that a strange row has beyond that goes to the columns that make it strange.
            beyond = rank(own) - rank(plain)
            outside = np.flatnonzero(own.reason == OUTSIDE)
            raised[outside, own.column[outside]] += beyond[outside]
            index = model.learners.get(NEIGHBORS)
            if (own.reason == UNFAMILIAR).any() and isinstance(index, NeighborIndex):
                columns = model.encoder.source[model.scaler.dense_source]
                share = index.blame(rows) * (beyond * (own.reason == UNFAMILIAR))[:, None]
                np.add.at(raised.T, columns, share.T)
            parts.append(raised)
        return np.concatenate(parts)

    def _of_ordinary_risk(
        self, model: BatchModel, x: Singles, estimate: Estimate, rank: Callable[[Estimate], Floats]
    ) -> Floats:
        mean, log_variance = self.mean.predict(x), self.log_variance.predict(x)

        def risk(rows: Singles, origin: Indices) -> Floats:
            moved = (self.mean.predict(rows) - mean[origin]) * model.label_scale.spread
            ratio = np.exp(self.log_variance.predict(rows) - log_variance[origin])
            other = _scaled(estimate.take(origin), ratio)
            return rank(replace(other, prediction=other.prediction + moved))

        source = model.encoder.source[model.scaler.compact_source]
        read = np.union1d(self.mean.forest.feature, self.log_variance.forest.feature)
        columns = np.unique(source[read[read < len(source)]])
        inputs = [np.flatnonzero(source == column) for column in columns]
        raised = np.zeros((len(x), len(model.encoder.columns)))
        raised[:, columns] = swap_effects(risk, x, self.typical, inputs, np.mean)
        return raised


def _of_rare_values(
    model: BatchModel, features: Floats, estimate: Estimate, rank: Callable[[Estimate], Floats]
) -> Floats:
    """The risk that a rare or new value adds to that of the best known, shared among columns."""
    added = np.zeros((len(features), len(model.encoder.columns)))
    inflation, least = np.ones(estimate.std.shape), np.ones(estimate.std.shape[1])
    for factor in model.factors:
        variance, lowest = factor.variance[factor.levels(features)], factor.variance.min(axis=0)
        inflation, least = inflation + variance, least + lowest
        for one in factor.values:
            column = model.encoder.source[one.feature]
            added[:, column] += (variance - lowest).mean(axis=1) / len(factor.values)
    raised = rank(estimate) - rank(_scaled(estimate, least / inflation))
    return added * (raised / (added.sum(axis=1) + 1e-300))[:, None]


def _scaled(estimate: Estimate, ratio: Floats) -> Estimate:
    """The same with each output's variance times `ratio`."""
    share = (estimate.std / estimate.std.max(axis=1, keepdims=True)) ** 2
    log_ratio = np.log(np.sum(share * ratio, axis=1) / share.sum(axis=1))
    return replace(
        estimate, std=estimate.std * np.sqrt(ratio), log_loss=estimate.log_loss + log_ratio
    )
