"""The expected squared error of a row, learned from the errors on held-out rows.

A Gamma regression weighs the signals. A few boosted trees, which also see the features, find what
it missed. Both follow the size of the error, since a few rows would rule its square. A last
 calibration makes the result the mean of the errors as they are, tails included.
"""

from typing import Annotated, Self

import numpy as np

from skreject._batch.boosting import Booster
from skreject._batch.components import MAX_COMPONENTS
from skreject._batch.forest import FlatForest
from skreject._batch.gamma import fit_log_variance
from skreject._batch.rows import Indices, deal, snap
from skreject._batch.scaling import Rows, Singles, isolated, squash
from skreject._data import Floats
from skreject._storage import stage

N_PARTS = 4
RIDGE = 50.0
TREES = {
    "objective": "gamma",
    "learning_rate": 0.15,
    "num_leaves": 6,
    "min_data_in_leaf": 30,
    "feature_fraction": 0.5,
    "max_bin": 63,
    # Without the bound on a step, a leaf of tiny errors drives the variance to zero.
    "max_delta_step": 2.0,
}
MOST_ROUNDS = 100
# Errors under this share of the labels' spread are rounding, which says nothing about risk.
SMALLEST_ERROR = 1e-8
# Where the signals are worthless the ranking is kept, at this slope, so that a share can be set.
SMALLEST_SLOPE = 0.05


@stage("batch.risk")
class RiskModel:
    """From a row's features, signals and prediction to the log of each output's variance.

    Predictions and errors are in standardised units.
    """

    linear: Annotated[Floats, "outputs _"]
    low: Annotated[Floats, "outputs"]  # the predictions that were seen
    high: Annotated[Floats, "outputs"]
    forest: FlatForest  # one sum per output, or one for all
    slope: Annotated[Floats, "outputs"]
    level: Annotated[Floats, "outputs"]
    floor: Annotated[Floats, "outputs"]  # the log of a variance that every row gets on top

    @classmethod
    def fit(
        cls,
        rows: Rows,
        signals: Floats,
        prediction: Floats,
        errors: Floats,
        weight: Floats,
        unit: Indices,
        rng: np.random.Generator,
    ) -> tuple[Self, Floats]:
        """Also give each row's log variance from models that did not see the row's own error."""
        part = deal(rng, unit, N_PARTS)
        splits = [(part != k, part == k) for k in range(part.max() + 1)]
        splits = [(np.flatnonzero(a if a.any() else b), np.flatnonzero(b)) for a, b in splits]
        low, high = prediction.min(axis=0), prediction.max(axis=0)
        design = _design(signals, prediction)
        squares = np.exp(snap(np.log(errors**2 + SMALLEST_ERROR**2), 16))
        start = np.empty(squares.shape)
        for train, test in splits:
            layers = fit_linear(design[train], squares[train], weight[train])
            start[test] = apply_linear(layers, design[test])

        ratio = squares * np.exp(-start)
        ratio = ratio if ratio.shape[1] <= MAX_COMPONENTS else ratio.mean(axis=1, keepdims=True)
        usual = weight * ~isolated(np.sqrt(ratio))
        inputs = _tree_inputs(rows.compact, design, start)
        booster = Booster(inputs, rows.scaler.categorical, usual, int(rng.integers(2**31)), **TREES)
        forests, extra = [], []
        for size in np.sqrt(ratio).T:
            size = snap(np.minimum(size / np.average(size, weights=usual), 1e3), 16) + 1e-3
            forest = booster.fit(size, splits, MOST_ROUNDS).forest.scaled(2)
            extra.append(forest.predict(inputs)[np.arange(len(part)), part])
            forests.append(forest.averaged())
        raw = start + np.transpose(extra)
        lines = np.array([_calibrate(*pair, usual) for pair in zip(raw.T, squares.T, strict=True)])
        linear = fit_linear(design, squares, weight)
        model = cls(linear, low, high, FlatForest.join(forests), *lines.T.copy())
        return model, model._calibrated(raw)

    def log_variance(self, rows: Rows, signals: Floats, prediction: Floats) -> Floats:
        """The log of each output's expected squared error."""
        design = _design(signals, prediction.clip(self.low, self.high))
        start = apply_linear(self.linear, design)
        return self._calibrated(
            start + self.forest.predict(_tree_inputs(rows.compact, design, start))
        )

    def _calibrated(self, raw: Floats) -> Floats:
        return np.logaddexp(self.slope * raw + self.level, self.floor)


def inverse_variance(signals: Floats, prediction: Floats, errors: Floats, weight: Floats) -> Floats:
    """Rough weights for least squares, from the Gamma regression alone. None is very large."""
    design = _design(signals, prediction)
    squares = np.exp(snap(np.log(errors**2 + SMALLEST_ERROR**2), 16))
    variance = np.exp(apply_linear(fit_linear(design, squares, weight), design))
    return 1 / (1 + variance / np.median(variance, axis=0))


def _design(signals: Floats, prediction: Floats) -> Floats:
    """(rows, outputs, inputs): what the Gamma regression sees."""
    prediction = snap(squash(prediction), 12)[..., None]
    return np.concatenate([signals, prediction, np.hypot(prediction, 1)], axis=2)


def _tree_inputs(x: Singles, design: Floats, start: Floats) -> Singles:
    summary = [design[..., :-1].mean(axis=1), start.mean(axis=1, keepdims=True)]
    return np.concatenate([x, snap(np.hstack(summary), 12)], axis=1, dtype=np.float32)


def fit_linear(design: Floats, squares: Floats, weight: Floats) -> Floats:
    """(outputs, inputs + 1): a Gamma regression per output, with the mean log as its level."""
    layers = []
    for j in range(squares.shape[1]):
        size = np.sqrt(squares[:, [j]])
        layers.append(2 * fit_log_variance(design[:, j], size, weight + 1e-30, RIDGE)[:, 0])
        # The level is calibrated last. Until then it only has to agree between the parts.
        layers[-1][-1] = np.mean(np.log(squares[:, j]) - design[:, j] @ layers[-1][:-1])
    return np.array(layers)


def apply_linear(layers: Floats, design: Floats) -> Floats:
    """(rows, outputs): the log variance by `fit_linear`, up to a constant."""
    return np.einsum("roi,oi->ro", design, layers[:, :-1]) + layers[:, -1]


def _calibrate(raw: Floats, squares: Floats, weight: Floats) -> tuple[float, float, float]:
    """The slope, level and floor under which the untamed errors are likeliest."""
    unit = np.median(squares)
    slope = fit_log_variance(raw[:, None], squares[:, None] / unit, weight, 1.0)[0, 0]
    slope = max(slope, SMALLEST_SLOPE)
    # Rare large errors among the surest rows must raise those rows' variance, not everyone's.
    floors = np.quantile(slope * raw, 0.9) - np.arange(0, 16, 0.5)
    shapes = np.logaddexp(slope * raw, floors[:, None])
    share = weight / weight.sum()
    levels = np.log((squares * np.exp(-shapes)) @ share)
    best = np.argmin(snap(levels + shapes @ share, 16))
    return slope, levels[best], floors[best] + levels[best]
