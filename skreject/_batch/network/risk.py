"""From signs of risk to a variance, learned on rows that the members did not train on."""

from typing import NamedTuple, Self

import numpy as np

from skreject._batch.gamma import LARGEST_PULL, LEVEL_PULL, fit_log_variance
from skreject._batch.network.ensemble import Opinions
from skreject._batch.rows import Indices
from skreject._data import Floats

N_BENDS = 32
RIDGES = (2.0, 20.0, 200.0)
N_PARTS = 4


def gather_signals(mean: Opinions, prediction: Floats, local: Floats | None) -> Floats:
    """All signals, as (rows, outputs, signals), from the members' mean and the neighbours."""
    own = (
        mean.log_variance,
        mean.logit[:, None],
        mean.leverage[:, None],
        prediction,
        prediction**2,
    )
    signals = np.stack(np.broadcast_arrays(*own), axis=2)
    return signals if local is None else np.concatenate([signals, local], axis=2)


class VarianceModel(NamedTuple):
    """Per output, a Gamma regression on the signals and on random bends of them."""

    low: Floats  # (outputs, signals), like the next three
    high: Floats
    centre: Floats
    spread: Floats
    bends: Floats  # (signals + 1, N_BENDS)
    layers: Floats  # (outputs, signals + N_BENDS + 1)
    floors: Floats  # (outputs,): the log of a variance that every row gets on top

    def times(self, factor: Floats) -> Self:
        """The same model, with each output's variance multiplied."""
        layers = self.layers.copy()
        layers[:, -1] += np.log(factor)
        return self._replace(layers=layers, floors=self.floors + np.log(factor))

    def log_variance(self, signals: Floats) -> Floats:
        """The log of each output's expected squared error."""
        columns = [
            self.features(signals, j) @ layer[:-1] + layer[-1]
            for j, layer in enumerate(self.layers)
        ]
        return np.logaddexp(np.stack(columns, axis=1), self.floors)

    def features(self, signals: Floats, j: int) -> Floats:
        """What the regression for output `j` sees."""
        standard = (signals[:, j].clip(self.low[j], self.high[j]) - self.centre[j]) / self.spread[j]
        return np.hstack([standard, 0.5 * np.tanh(standard @ self.bends[:-1] + self.bends[-1])])


def fit_variance(
    signals: Floats, errors: Floats, weight: Floats, part: Indices, rng: np.random.Generator
) -> tuple[VarianceModel, Floats]:
    """The model, and each row's log variance from a model fitted without the row's `part`.

    Those choose the ridge, and rank the rows without the luck of their own errors.
    """
    n_signals = signals.shape[2]
    bends = rng.normal(size=(n_signals + 1, N_BENDS))
    bends[:-1] /= np.sqrt(n_signals)
    centre, spread = signals.mean(axis=0), signals.std(axis=0) + 1e-6
    # Signals are followed a little beyond what was seen, and no further.
    low, high = signals.min(axis=0) - spread, signals.max(axis=0) + spread
    model = VarianceModel(low, high, centre, spread, bends, np.empty(0), np.empty(0))
    fits = [
        _cross_fit(
            model.features(signals, j), errors[:, [j]], weight / weight.mean(), part % N_PARTS
        )
        for j in range(errors.shape[1])
    ]
    layers, unbiased = map(np.array, zip(*fits, strict=True))
    floors = np.array([_floor(*pair, weight) for pair in zip(unbiased, errors.T, strict=True)])
    return model._replace(layers=layers, floors=floors), np.logaddexp(unbiased.T, floors)


def _floor(logs: Floats, errors: Floats, weight: Floats) -> float:
    """The likeliest floor. The regression discounts rare large errors among the surest rows."""
    floors = np.median(logs) - np.arange(0, 16, 0.5)
    raised = np.logaddexp(logs, floors[:, None])
    # Capped, so that it takes several such errors to move the floor.
    ratio = np.minimum(errors * np.exp(-raised), max(LEVEL_PULL, len(errors) / 10))
    return float(floors[np.argmin((raised + ratio) @ weight)])


def _cross_fit(
    features: Floats, errors: Floats, weight: Floats, part: Indices
) -> tuple[Floats, Floats]:
    logs = np.empty((len(RIDGES), len(errors)))
    for k in np.unique(part):
        test = part == k
        train = test if test.all() else ~test
        data = features[train], errors[train], weight[train]
        for ridge, out in zip(RIDGES, logs, strict=True):
            layer = fit_log_variance(*data, ridge)[:, 0]
            out[test] = features[test] @ layer[:-1] + layer[-1]
    # The Gamma loss, growing only as a log for errors that are far too large.
    ratio = errors.T * np.exp(-logs) / LARGEST_PULL
    best = np.argmin((logs + LARGEST_PULL * np.log1p(ratio)) @ weight)
    return fit_log_variance(features, errors, weight, RIDGES[best])[:, 0], logs[best]
