"""The fitted model as plain arrays, and prediction in NumPy."""

from typing import NamedTuple, Self

import numpy as np

from skreject._batch.base import DEFAULT_THRESHOLD, Estimate
from skreject._batch.domain import Domain
from skreject._batch.network.copies import Copies
from skreject._batch.network.ensemble import Ensemble, Opinions
from skreject._batch.network.neighbors import NeighborStage
from skreject._batch.network.risk import VarianceModel, gather_signals
from skreject._batch.network.scaling import Inputs, Scale
from skreject._batch.rows import Indices, chunks
from skreject._data import Floats

# Small enough for the members' activations to stay in the cache.
CHUNK_ROWS = 256


class View(NamedTuple):
    """What is known of some rows before their variance, in the network's units."""

    mean: Opinions  # over members
    prediction: Floats
    local: Floats | None  # the neighbours' signals

    @classmethod
    def of(cls, mean: Opinions) -> Self:
        """The view without neighbours."""
        return cls(mean, mean.prediction, None)

    def take(self, rows: Indices) -> "View":
        """Some of the rows."""
        local = None if self.local is None else self.local[rows]
        return View(Opinions(*(field[rows] for field in self.mean)), self.prediction[rows], local)


class Predictor(NamedTuple):
    """Every stage of the model. One that is switched off, or did not help, is None."""

    inputs: Inputs
    labels: Scale
    ensemble: Ensemble
    neighbors: NeighborStage | None
    variance: VarianceModel | None  # None where the gate decides
    copies: Copies | None
    domain: Domain | None  # of the features
    contrast_domain: Domain | None
    mean_loss: float

    def estimate(self, X: Floats) -> Estimate:
        """Judge rows in chunks, so that memory does not grow with their number."""
        shape = (len(X), len(self.labels.centre))
        whole = Estimate(np.empty(shape), np.empty(shape), np.empty(len(X)), np.empty(len(X)))
        for rows in chunks(len(X), CHUNK_ROWS):
            for field, part in zip(whole, self._estimate(X[rows]), strict=True):
                field[rows] = part
        return whole

    def _estimate(self, X: Floats) -> Estimate:
        x = self.inputs.transform(X)
        mean = Opinions(*(part.sum(axis=0) / len(part) for part in self.ensemble.opinions(x)))
        view = View.of(mean)
        if self.neighbors:
            view = View(mean, *self.neighbors.apply(x, mean.prediction))
        prediction, log_variance = view.prediction, self.log_variance(view)
        if self.copies:
            found, labels = self.copies.find(x)
            prediction[found] = labels
            log_variance[found] += np.log(self.copies.discount)
        return Estimate(
            prediction * self.labels.spread + self.labels.centre,
            np.exp(0.5 * log_variance) * self.labels.spread,
            self.log_loss(view, log_variance),
            self.strangeness(X, x),
        )

    def log_variance(self, view: View) -> Floats:
        """The log of each output's expected squared error, in the network's units."""
        if self.variance is None:
            return view.mean.log_variance.clip(-200, 200)
        return self.variance.log_variance(gather_signals(*view))

    def log_loss(self, view: View, log_variance: Floats) -> Floats:
        """What rows are ranked by."""
        if self.variance is None:
            # Loss (5) makes the gate refuse where the expected loss is over twice α.
            return view.mean.logit + DEFAULT_THRESHOLD
        spread = self.labels.spread
        return np.log(np.exp(log_variance) @ (spread**2 / self.mean_loss) / len(spread))

    def strangeness(self, X: Floats, x: Floats) -> Floats:
        """Over 0 where a feature, or a difference between features, is out of its range."""
        found = self.domain.strangeness(X) if self.domain else np.zeros(len(X))
        if self.contrast_domain:
            return np.maximum(
                found, self.contrast_domain.strangeness(x[:, self.inputs.contrast_slice])
            )
        return found
