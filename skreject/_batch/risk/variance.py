"""The expected squared error of a row, learned from the errors on held-out rows.

A Gamma regression weighs the signals. A few boosted trees, which also see the features, find what
it missed. A last calibration, on rows that neither saw, makes the result the mean of the errors as
they are, tails included.
"""

from typing import Annotated, Self

import numpy as np

from skreject._batch.columns.scaling import Rows, Singles, isolated, squash
from skreject._batch.risk.gamma import fit_log_variance
from skreject._batch.tools.arrays import Indices, deal, snap
from skreject._batch.tools.components import MAX_COMPONENTS
from skreject._batch.trees.boosting import Booster
from skreject._batch.trees.forest import FlatForest
from skreject._data import Floats
from skreject._storage import stage

N_PARTS = 4
RIDGE = 50.0
TREES = {
    "objective": "gamma",
    "learning_rate": 0.1,
    "num_leaves": 8,
    "min_data_in_leaf": 20,
    "feature_fraction": 0.5,
    "max_bin": 63,
    # About what the best split of even noise gains, so that such a region keeps one variance.
    "min_gain_to_split": 12.0,
    # Without the bound on a step, a leaf of tiny errors drives the variance to zero.
    "max_delta_step": 2.0,
}
# Stopping early on so noisy a loss often keeps no tree. Growing all and shrinking them does better.
ROUNDS = 50
# The trees start from this share of the regression, so that they can also undo it.
START_SHARE = 0.5
# The log variance is a weighted mean of the regression's and the trees', which get this weight.
TREES_SHARE = 0.8
# To the trees, a squared error counts as at most this many mean ones.
LARGEST_RATIO = 30.0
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
    slopes: Annotated[Floats, "outputs 2"]  # of the regression's and the trees' sums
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
        cluster: Indices,
        rng: np.random.Generator,
    ) -> tuple[Self, Floats]:
        """Also give each row's log variance from models that did not see the row's own error."""
        part = deal(rng, cluster, N_PARTS)
        splits = [(part != k, part == k) for k in range(part.max() + 1)]
        splits = [(np.flatnonzero(a if a.any() else b), np.flatnonzero(b)) for a, b in splits]
        low, high = prediction.min(axis=0), prediction.max(axis=0)
        design = _design(signals, prediction)
        squares = _squares(errors)
        start = np.empty(squares.shape)
        for train, test in splits:
            layers = fit_linear(design[train], squares[train], weight[train])
            start[test] = apply_linear(layers, design[test])

        inlier_weight = weight * ~isolated(np.sqrt(squares * np.exp(-start)))
        ratio = squares * np.exp(-START_SHARE * start)
        ratio /= np.average(ratio, axis=0, weights=inlier_weight)
        ratio = ratio if ratio.shape[1] <= MAX_COMPONENTS else ratio.mean(axis=1, keepdims=True)
        inputs, seed = _tree_inputs(rows.compact, design, start), int(rng.integers(2**31))
        booster = Booster(inputs, rows.scaler.categorical, inlier_weight, seed, **TREES)
        forests, extra = [], []
        for target in (snap(np.minimum(ratio, LARGEST_RATIO), 16) + 1e-3).T:
            forest = booster.fit(target, [(train, None) for train, _ in splits], ROUNDS).forest
            extra.append(forest.predict(inputs)[np.arange(len(part)), part])
            forests.append(forest.averaged())
        raw = _both(start, np.transpose(extra))
        lines = [
            _calibrate(raw[:, j], squares[:, j], inlier_weight) for j in range(squares.shape[1])
        ]
        linear = fit_linear(design, squares, weight)
        model = cls(
            linear, low, high, FlatForest.join(forests), *map(np.array, zip(*lines, strict=True))
        )
        return model, model._calibrated(raw)

    def log_variance(self, rows: Rows, signals: Floats, prediction: Floats) -> Floats:
        """The log of each output's expected squared error."""
        design = _design(signals, prediction.clip(self.low, self.high))
        start = apply_linear(self.linear, design)
        extra = self.forest.predict(_tree_inputs(rows.compact, design, start))
        return self._calibrated(_both(start, extra))

    def _calibrated(self, raw: Floats) -> Floats:
        return np.logaddexp(np.einsum("roi,oi->ro", raw, self.slopes) + self.level, self.floor)


def rough_variance(signals: Floats, prediction: Floats, errors: Floats, weight: Floats) -> Floats:
    """(rows, outputs): the variance by the Gamma regression alone, up to a factor."""
    design = _design(signals, prediction)
    return np.exp(apply_linear(fit_linear(design, _squares(errors), weight), design))


def _squares(errors: Floats) -> Floats:
    return np.exp(snap(np.log(errors**2 + SMALLEST_ERROR**2), 16))


def _both(start: Floats, extra: Floats) -> Floats:
    """(rows, outputs, 2): the regression's log variance, and what the trees add."""
    return np.stack(np.broadcast_arrays(start, extra), axis=2)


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
        # The size of the error and not its square, which a few rows would rule.
        size = np.sqrt(squares[:, [j]])
        layers.append(2 * fit_log_variance(design[:, j], size, weight + 1e-30, RIDGE)[:, 0])
        # The level is calibrated last. Until then it only has to agree between the parts.
        layers[-1][-1] = np.mean(np.log(squares[:, j]) - design[:, j] @ layers[-1][:-1])
    return np.array(layers)


def apply_linear(layers: Floats, design: Floats) -> Floats:
    """(rows, outputs): the log variance by `fit_linear`, up to a constant."""
    return np.einsum("roi,oi->ro", design, layers[:, :-1]) + layers[:, -1]


def _calibrate(raw: Floats, squares: Floats, weight: Floats) -> tuple[Floats, float, float]:
    """The slopes, level and floor under which the unclipped errors are likeliest."""
    size = np.sqrt(squares[:, None] / np.median(squares))
    shares = np.array([1 - TREES_SHARE * (1 - START_SHARE), TREES_SHARE])
    slope = 2 * fit_log_variance(raw @ shares[:, None], size, weight, 1.0)[0, 0]
    slopes = shares * max(slope, SMALLEST_SLOPE)
    # Rare large errors among the surest rows must raise those rows' variance, not everyone's.
    floors = np.quantile(raw @ slopes, 0.99) - np.arange(-2, 20, 0.5)
    shapes = np.logaddexp(raw @ slopes, floors[:, None])
    share = weight / weight.sum()
    levels = np.log((squares * np.exp(-shapes)) @ share)
    best = np.argmin(snap(levels + shapes @ share, 16))
    return slopes, levels[best], floors[best] + levels[best]
