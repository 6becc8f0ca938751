"""The expected loss of a row, learned from the errors on held-out rows.

A Gamma regression reads a few signs of risk: how far the nearest training rows are, how much their
labels differ from each other and from the prediction, and the model's own spread. Random trees on
the inputs, the prediction and those signs then find what it missed.
"""

from typing import Any, NamedTuple, Self

import numpy as np
from sklearn import config_context
from sklearn.tree import ExtraTreeRegressor

from skreject._batch.gamma import fit_log_variance
from skreject._batch.rows import Indices, deal
from skreject._batch.selective.nearby import Neighbors, Scale, snap
from skreject._batch.selective.wrapped import Opinion
from skreject._data import Floats

N_TREES = 64
RIDGE = 10.0
# The trees start from this share of the regression's log loss.
TRUST = 0.5
# Errors are in units of a typical one. The floors keep the logs finite where a value is exactly 0.
ERROR_FLOOR = 0.02
LOSS_FLOOR = 1e-6
# The signs that depend on the neighbours alone, and the one for the model's own spread.
DENSITY, SPREAD = [0, 1, 2], 6


class Signs(NamedTuple):
    """Turns a row's neighbours and the model's opinion into numbers without a unit."""

    labels: Floats
    error: float  # a typical held-out error
    distance: float  # a typical distance to a neighbour
    prediction_scale: Scale

    def read(self, near: Neighbors, opinion: Opinion) -> Floats:
        """The log of each sign."""
        distance = near.distance / self.distance + 0.01
        pull = distance**-2
        pull /= pull.sum(axis=1, keepdims=True)
        labels = self.labels[near.index]
        gaps = (labels - opinion.prediction[:, None]) / self.error
        squares = np.mean(gaps**2, axis=2)
        losses = [
            labels.var(axis=1).mean(axis=1) / self.error**2,
            squares[:, 0],
            np.sum(pull * squares, axis=1),
            np.mean(np.einsum("rk,rko->ro", pull, gaps) ** 2, axis=1),
            (opinion.spread / self.error) ** 2,
        ]
        errors = np.sqrt(np.nan_to_num(losses, nan=np.finfo(float).max)) + ERROR_FLOOR
        return snap(np.log(np.column_stack([distance[:, 0], distance.mean(axis=1), *errors])))


class Grove(NamedTuple):
    """Random trees. Each learns from half of the units, so the others can judge it."""

    trees: list[Any]
    leaves: list[Floats]  # per node, the mean of each target

    @classmethod
    def fit(
        cls, X: Floats, targets: Floats, weight: Floats, unit: Indices, rng: np.random.Generator
    ) -> tuple[Self, Floats]:
        """Split by the first target. Also give the trees that did not see each row, as 0 or 1."""
        X = X.astype(np.float32)
        trees, leaves, unseen = [], [], []
        for _ in range(N_TREES // 2):
            half = deal(rng, unit, 2)
            for side in (0, 1):
                # With a single unit, nothing can be left out.
                seen = half == min(side, half.max())
                tree = ExtraTreeRegressor(
                    min_samples_leaf=max(3, round(len(X) ** 0.5 / 16)),
                    max_features=min((X.shape[1] + 1) // 2, 24),
                    random_state=int(rng.integers(2**31)),
                )
                with config_context(skip_parameter_validation=True, assume_finite=True):
                    tree.fit(X[seen], targets[seen, 0], weight[seen], check_input=False)
                leaf, n_nodes = tree.tree_.apply(X[seen]), tree.tree_.node_count
                sums = [np.bincount(leaf, t * weight[seen], n_nodes) for t in targets[seen].T]
                total = np.bincount(leaf, weight[seen], n_nodes)
                trees.append(tree)
                leaves.append(np.transpose(sums) / np.where(total > 0, total, 1)[:, None])
                unseen.append(half != side)
        return cls(trees, leaves), np.array(unseen)

    def predict(self, X: Floats, judges: Floats | None) -> Floats:
        """The mean targets over all trees, or over each row's `judges`."""
        X = X.astype(np.float32)
        total = np.zeros((len(X), self.leaves[0].shape[1]))
        for k, (tree, leaves) in enumerate(zip(self.trees, self.leaves, strict=True)):
            rows: Any = slice(None) if judges is None else judges[k]
            total[rows] += leaves[tree.tree_.apply(X[rows])]
        return total / (N_TREES if judges is None else N_TREES // 2)


class RiskModel(NamedTuple):
    """From a row's scaled inputs, neighbours and opinion to its expected loss."""

    signs: Signs
    low: Floats  # signs are followed a little beyond what was seen, and no further
    high: Floats
    linear: Floats
    grove: Grove
    slope: float = 1.0
    level: float = 0.0
    mean_loss: float = 1.0  # in squared typical errors

    @classmethod
    def fit(
        cls,
        features: Floats,
        opinion: Opinion,
        rows: Indices,
        in_fold: Neighbors,
        in_all: Neighbors,
        y: Floats,
        weight: Floats,
        unit: Indices,
        rng: np.random.Generator,
    ) -> tuple[Self, Floats]:
        """Learn from the held-out `rows`, and give the `log_loss` that they would get as new rows.

        `in_fold` are their neighbours among the rows that their fold's model saw, and `in_all`
        among all that the final model sees. `y`, `weight` and `unit` cover all training rows.
        """
        weight = snap(weight[rows] / weight[rows].mean(), 24) + 2.0**-24
        squares = (y[rows] - opinion.prediction) ** 2
        error = _typical_error(squares.mean(axis=1), y)
        squares = _tame(squares / error**2)
        loss = np.exp(snap(np.log(squares.mean(axis=1) + LOSS_FLOOR), 16))

        distance = float(in_fold.distance.mean()) or 1.0
        signs = Signs(y, error, distance, Scale.fit(opinion.prediction))
        seen = signs.read(in_fold, opinion)
        width = seen.std(axis=0) + 1e-3
        linear = fit_log_variance(seen / width, loss[:, None], weight, RIDGE)[:, 0]
        linear[:-1] /= width
        low, high = seen.min(axis=0) - width, seen.max(axis=0) + width
        model = cls(signs, low, high, linear, Grove([], []))

        inputs, start = model._inputs(features, opinion, seen)
        ratio = loss * np.exp(-start)
        # Splits follow the error and not its square, which a few rows would rule.
        targets = [snap(np.sqrt(ratio), 16) + 2.0**-16, ratio]
        if y.shape[1] > 1:
            targets += list(squares.T * np.exp(-start))
        units = np.unique(unit[rows], return_inverse=True)[1]
        grove, judges = Grove.fit(inputs, np.column_stack(targets), weight, units, rng)
        model = model._replace(grove=grove)

        # Shrink the differences that did not hold on unseen rows, but keep the ranking.
        raw = model._run(features, opinion, seen, judges)[0]
        slope = max(float(fit_log_variance(raw[:, None], loss[:, None], weight, 1.0)[0, 0]), 0.2)
        mean_loss = float(np.average(loss, weights=weight))
        level = np.log(np.average(loss * np.exp(-slope * raw), weights=weight) / mean_loss)
        model = model._replace(slope=slope, level=float(level), mean_loss=mean_loss)

        # The final model has seen more rows than a fold's, so new rows look safer than these did,
        # and a threshold on them would refuse too few. Its spread shrinks along with the gaps.
        fuller = signs.read(in_all, opinion)
        design = seen[:, DENSITY] - seen[:, DENSITY].mean(axis=0)
        follows = np.linalg.solve(design.T @ design + np.eye(3), design.T @ seen[:, SPREAD])
        fuller[:, SPREAD] += snap((fuller - seen)[:, DENSITY] @ follows)
        return model, model._run(features, opinion, fuller, judges)[0]

    def estimate(
        self, features: Floats, opinion: Opinion, near: Neighbors
    ) -> tuple[Floats, Floats]:
        """The log of the expected loss over the mean loss, and each output's deviation."""
        log_loss, shares = self._run(features, opinion, self.signs.read(near, opinion), None)
        variance = np.exp(log_loss)[:, None] * self.mean_loss * shares
        return log_loss, np.sqrt(variance) * self.signs.error

    def _inputs(self, features: Floats, opinion: Opinion, signs: Floats) -> tuple[Floats, Floats]:
        signs = np.clip(signs, self.low, self.high)
        log_loss = snap(np.einsum("rs,s->r", signs, self.linear[:-1]) + self.linear[-1])
        prediction = snap(self.signs.prediction_scale.apply(opinion.prediction))
        return np.column_stack([features, prediction, signs, log_loss]), TRUST * log_loss

    def _run(
        self, features: Floats, opinion: Opinion, signs: Floats, judges: Floats | None
    ) -> tuple[Floats, Floats]:
        inputs, start = self._inputs(features, opinion, signs)
        means = self.grove.predict(inputs, judges)
        # The mean error is steadier, and the mean loss sees rare large errors: take both.
        raw = start + np.log(means[:, 0]) + np.log(means[:, 1]) / 2
        shares = means[:, 2:] + 1e-100 if means.shape[1] > 2 else np.ones((len(raw), 1))
        return self.slope * raw + self.level, shares / shares.mean(axis=1, keepdims=True)


def _typical_error(loss: Floats, y: Floats) -> float:
    error = np.sqrt(np.quantile(loss, 0.9))
    # A model may be exact on most rows or on all, and rounding errors say nothing about risk.
    rounding = 1e-11 * float(np.median(np.abs(y))) or 1e-100
    return float(error if error > rounding else max(np.sqrt(loss.mean()), 1e3 * rounding))


def _tame(squares: Floats) -> Floats:
    """Cap the few wildest errors, such as a mistyped label's, which would set every estimate."""
    loss = squares.mean(axis=1)
    cap = max(1e2, 4 * np.sort(loss)[max(len(loss) - 2 - len(loss) // 500, 0)])
    return squares * (cap / np.maximum(loss, cap))[:, None]
