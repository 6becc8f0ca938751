"""From signs of risk to a variance, learned on rows that the members did not train on."""

from typing import NamedTuple, Self

import numpy as np

from skreject._batch.gamma import fit_log_variance
from skreject._batch.network.ensemble import Opinions
from skreject._data import Floats

N_BENDS = 32
RIDGE = 3.0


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

    @classmethod
    def fit(cls, signals: Floats, errors: Floats, weight: Floats, rng: np.random.Generator) -> Self:
        """Learn from `signals` of shape (rows, outputs, signals) and squared `errors`."""
        n_signals = signals.shape[2]
        bends = rng.normal(size=(n_signals + 1, N_BENDS))
        bends[:-1] /= np.sqrt(n_signals)
        centre, spread = signals.mean(axis=0), signals.std(axis=0) + 1e-6
        # Signals are followed a little beyond what was seen, and no further.
        low, high = signals.min(axis=0) - spread, signals.max(axis=0) + spread
        model = cls(low, high, centre, spread, bends, np.empty(0))
        layers = [
            fit_log_variance(model._features(signals, j), errors[:, j : j + 1], weight, RIDGE)[:, 0]
            for j in range(errors.shape[1])
        ]
        return model._replace(layers=np.array(layers))

    def times(self, factor: Floats) -> Self:
        """The same model, with each output's variance multiplied."""
        layers = self.layers.copy()
        layers[:, -1] += np.log(factor)
        return self._replace(layers=layers)

    def log_variance(self, signals: Floats) -> Floats:
        """The log of each output's expected squared error."""
        columns = [
            self._features(signals, j) @ layer[:-1] + layer[-1]
            for j, layer in enumerate(self.layers)
        ]
        return np.stack(columns, axis=1)

    def _features(self, signals: Floats, j: int) -> Floats:
        standard = (signals[:, j].clip(self.low[j], self.high[j]) - self.centre[j]) / self.spread[j]
        return np.hstack([standard, 0.5 * np.tanh(standard @ self.bends[:-1] + self.bends[-1])])
