"""Prediction by an `AbstainingRegressor` of format 1. Its numbers belong to that format."""

from dataclasses import replace
from functools import cached_property
from typing import Annotated, Any

import numpy as np
from numpy.typing import NDArray

from skreject._assessment import NO_COLUMN, UNFAMILIAR
from skreject._batch.columns.encoding import Encoder
from skreject._batch.columns.scaling import Scale
from skreject._batch.estimate import Estimate
from skreject._batch.learners.network.ensemble import Members
from skreject._batch.retired.shared import AllowedRanges, PointSearch, to_estimate
from skreject._batch.tools.arrays import Indices, chunks, snap
from skreject._data import Floats
from skreject._storage import stage


@stage("format1.kriging")
class KrigingStage:
    """The nearest training rows, which correct the network and warn of its errors."""

    directions: Annotated[Floats, "_ dimensions"]
    points: Annotated[Floats, "rows dimensions"]
    n_neighbors: int
    labels: Annotated[Floats, "rows outputs"]
    floor: Annotated[Floats, "outputs"]
    length: float  # the covariance is exp(−distance / length), plus noise
    noise: float
    blend: float

    @cached_property
    def _search(self) -> PointSearch:
        return PointSearch(self.points, self.n_neighbors + 1)

    def apply(self, x: Floats, prediction: Floats) -> tuple[Floats, list[Floats]]:
        """The corrected prediction, and three signals."""
        found = self._search.query(snap(x @ self.directions, 20), self.n_neighbors + 1, 0.5)
        # A stored row is judged without itself.
        distance, rows = (np.where(found[0][:, :1] == 0, f[:, 1:], f[:, :-1]) for f in found)
        offsets = self.points[rows] - self.points[rows[:, :1]]
        products = offsets @ offsets.transpose(0, 2, 1)
        squares = np.einsum("rkk->rk", products)
        apart = np.sqrt(np.maximum(-2 * products + squares[:, :, None] + squares[:, None], 0))
        between, toward = np.exp(apart / -self.length), np.exp(distance / -self.length)
        np.einsum("rkk->rk", between)[:] = 1 + self.noise
        weights = np.linalg.solve(between, toward[..., None])[..., 0]
        unexplained = 1 - np.sum(weights * toward, axis=1, keepdims=True)
        weights += (1 - weights.sum(axis=1, keepdims=True)) / self.n_neighbors

        labels, pull = self.labels[rows], np.abs(weights) / np.abs(weights).sum(axis=1)[:, None]
        smooth = np.einsum("rk,rko->ro", weights, labels)
        scatter = np.einsum("rk,rko->ro", pull, (labels - smooth[:, None]) ** 2)
        signals = scatter + self.floor, unexplained + 1e-4, distance[:, :1] + 0.01
        return prediction + self.blend * (smooth - prediction), [np.log(s) for s in signals]


@stage("format1.variance")
class VarianceRegression:
    """Per output, a Gamma regression on the signals and on random features of them."""

    low: Annotated[Floats, "outputs signals"]
    high: Annotated[Floats, "outputs signals"]
    centre: Annotated[Floats, "outputs signals"]
    spread: Annotated[Floats, "outputs signals"]
    random: Annotated[Floats, "_ _"]
    layers: Annotated[Floats, "outputs _"]
    floors: Annotated[Floats, "outputs"]

    def log_variance(self, signals: list[Floats]) -> Floats:
        """The log of each output's expected squared error."""
        stacked = np.stack(np.broadcast_arrays(*signals), axis=2)
        standard = (stacked.clip(self.low, self.high) - self.centre) / self.spread
        random = 0.5 * np.tanh(standard @ self.random[:-1] + self.random[-1])
        logs = np.einsum("rof,of->ro", np.dstack([standard, random]), self.layers[:, :-1])
        return np.logaddexp(logs + self.layers[:, -1], self.floors)


@stage("format1.copies")
class CopyTable:
    """The labels of the training rows, by a hash of their inputs."""

    keys: Annotated[NDArray[np.uint64], "rows"]  # sorted
    labels: Annotated[Floats, "rows _"]
    discount: float  # a copy's expected loss, over that of a row like it that is no copy

    def find(self, x: Floats) -> tuple[Indices, Floats]:
        """The rows that are copies, and their labels."""
        bits = (x.astype(np.float32) + np.float32(0)).view(np.uint32)  # the sum makes −0 into 0
        keys = bits @ np.cumprod(np.full(x.shape[1], 0x9E3779B97F4A7C15, np.uint64))
        place = np.minimum(np.searchsorted(self.keys, keys), len(self.keys) - 1)
        found = np.flatnonzero(self.keys[place] == keys)
        return found, self.labels[place[found]]


@stage("format1.network")
class RetiredNetwork:
    """Stands where a `BatchModel` does. A stage that was switched off, or did not help, is None."""

    encoder: Encoder
    fallback: Scale  # what is said of a row whose result is not finite
    input_scale: Scale
    squash: bool
    whitening: Annotated[Floats, "_ _"]
    gaps: Annotated[Indices, "_"]  # the columns that had missing values
    label_scale: Scale
    members: Members
    neighbors: KrigingStage | None
    variance: VarianceRegression | None  # None where the gate decides
    copies: CopyTable | None
    ranges: AllowedRanges | None
    whitened_ranges: AllowedRanges | None
    mean_loss: float

    def predict(self, X: Any) -> Floats:
        """The prediction alone, as (rows, outputs)."""
        return self.estimate(X).prediction

    def estimate(self, X: Any) -> Estimate:
        """Judge the rows of a checked table."""
        features = self.encoder.encode(X)
        parts = [self._estimate(features[part]) for part in chunks(len(features), 256)]
        return Estimate.join(parts).made_finite(self.fallback.centre, self.fallback.spread)

    def _estimate(self, features: Floats) -> Estimate:
        x, spread = self._inputs(features), self.label_scale.spread
        prediction, logs, logit, leverage = (part.mean(axis=0) for part in self.members.run(x))
        local: list[Floats] = []
        if self.neighbors:
            prediction, local = self.neighbors.apply(x, prediction)
        signals = [logs, logit, leverage, prediction, prediction**2, *local]
        logs = self.variance.log_variance(signals) if self.variance else logs.clip(-200, 200)
        if self.copies:
            found, labels = self.copies.find(x)
            prediction[found] = labels
            logs[found] += np.log(self.copies.discount)
        log_loss = logit[:, 0] + np.log(2)
        if self.variance:
            log_loss = np.log(np.exp(logs) @ (spread**2 / self.mean_loss) / len(spread))
        excess = self.ranges.excess(features) if self.ranges else np.zeros((len(x), 1))
        prediction, std = self.label_scale.restore(prediction), np.exp(0.5 * logs) * spread
        estimate = to_estimate(prediction, std, log_loss, excess)
        if not self.whitened_ranges:
            return estimate
        # Every column can be in range where a difference between columns is not.
        whitened = x[:, len(self.whitening) : sum(self.whitening.shape)]
        far = self.whitened_ranges.excess(whitened).max(axis=1, initial=0.0)
        return replace(
            estimate,
            reason=np.where(
                (far > 0) & (estimate.column == NO_COLUMN), UNFAMILIAR, estimate.reason
            ),
            strangeness=np.maximum(estimate.strangeness, far),
        )

    def _inputs(self, features: Floats) -> Floats:
        missing = np.isnan(features)
        values = np.where(missing, 0, self.input_scale.standardize(features))
        if self.squash:
            values = np.hstack([values, values @ self.whitening])
            values = values.clip(-3, 3) + np.arcsinh(values - values.clip(-3, 3))
        return np.hstack([snap(values, 20), missing[:, self.gaps]])
