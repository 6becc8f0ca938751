"""The expected loss of a row, learned from the errors on held-out rows.

A Gamma regression reads a few signs of risk: how far the nearest training rows are, how much their
labels differ from each other and from the prediction, and the model's own spread. Random trees on
the inputs, the prediction and those signs then find what it missed.
"""

from typing import NamedTuple, Self

import numpy as np

from skreject._batch.gamma import fit_log_variance
from skreject._batch.points import Neighbors, snap
from skreject._batch.rows import Indices
from skreject._batch.selective.grove import Grove, grow_pairs
from skreject._batch.selective.nearby import Scale
from skreject._batch.selective.wrapped import Opinion
from skreject._data import Floats

RIDGE = 10.0
# The trees start from this share of the regression's log loss.
TRUST = 0.5
# Errors are in units of a typical one. The floors keep the logs finite where a value is exactly 0.
ERROR_FLOOR = 0.02
LOSS_FLOOR = 1e-6
# The signs that depend on the neighbours alone, and the gaps from their labels to the prediction.
DENSITY, GAPS = slice(0, 3), slice(3, 6)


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
        labels = self.labels[near.rows]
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
        return snap(np.log(np.column_stack([distance[:, 0], distance.mean(axis=1), *errors])), 12)


class RiskModel(NamedTuple):
    """From a row's scaled inputs, neighbours and opinion to its expected loss."""

    signs: Signs
    low: Floats  # signs are followed a little beyond what was seen, and no further
    high: Floats
    linear: Floats
    grove: Grove | None = None
    slope: Floats | float = 1.0
    level: Floats | float = 0.0
    log_mean_loss: float = 0.0  # in squared typical errors, like every loss here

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
        squares /= error**2
        squares *= _taming(squares.mean(axis=1))[:, None]
        loss = np.exp(snap(np.log(squares.mean(axis=1) + LOSS_FLOOR), 16))

        distance = float(in_fold.distance.mean()) or 1.0
        signs = Signs(y, error, distance, Scale.fit(opinion.prediction))
        seen = signs.read(in_fold, opinion)
        width = seen.std(axis=0) + 1e-3
        linear = fit_log_variance(seen / width, loss[:, None], weight, RIDGE)[:, 0]
        linear[:-1] /= width
        low, high = seen.min(axis=0) - width, seen.max(axis=0) + width
        model = cls(signs, low, high, linear)

        inputs, start = model._inputs(features, opinion, seen)
        ratio = loss * np.exp(-start)
        targets = np.column_stack([np.sqrt(ratio), ratio * _taming(ratio)])
        # Splits follow the error and not its square, which a few rows would rule.
        guide = targets[:, :1]
        if y.shape[1] > 1:
            each = np.sqrt(squares * np.exp(-start)[:, None] + 1e-100)
            targets = np.hstack([targets, each])
            # Every output gets a say, or one with small errors would inherit the others' pattern.
            guide = np.hstack([guide, each / each.mean(axis=0) * guide.mean()])
        units = np.unique(unit[rows], return_inverse=True)[1]
        trees, judges = grow_pairs(inputs, snap(guide, 16), targets, weight, units, rng)
        model = model._replace(grove=Grove.join(trees))

        raw = model._run(features, opinion, seen, judges)
        losses = loss[:, None] if y.shape[1] == 1 else np.column_stack([loss, squares + 1e-100])
        slope, level = np.transpose(
            [_fit_line(*pair, weight) for pair in zip(raw.T, losses.T, strict=True)]
        )
        mean = float(np.log(np.average(loss, weights=weight)))
        model = model._replace(slope=slope, level=level, log_mean_loss=mean)
        fuller = _with_all_rows(seen, signs.read(in_all, opinion))
        log_loss = model._run(features, opinion, fuller, judges)[:, 0] - mean
        # A held-out row met one tree of each pair. With both, new rows would scatter less, and
        # fewer than asked would pass the threshold.
        return model._replace(grove=Grove.join(trees[::2])), log_loss

    def estimate(
        self, features: Floats, opinion: Opinion, near: Neighbors
    ) -> tuple[Floats, Floats]:
        """The log of the expected loss over the mean loss, and each output's deviation."""
        logs = self._run(features, opinion, self.signs.read(near, opinion), None)
        std = np.exp(logs[:, -opinion.prediction.shape[1] :] / 2) * self.signs.error
        return logs[:, 0] - self.log_mean_loss, std

    def _inputs(self, features: Floats, opinion: Opinion, signs: Floats) -> tuple[Floats, Floats]:
        signs = np.clip(signs, self.low, self.high)
        log_loss = snap(np.einsum("rs,s->r", signs, self.linear[:-1]) + self.linear[-1], 12)
        prediction = snap(self.signs.prediction_scale.apply(opinion.prediction), 12)
        return np.column_stack([features, prediction, signs, log_loss]), TRUST * log_loss

    def _run(
        self, features: Floats, opinion: Opinion, signs: Floats, judges: Indices | None
    ) -> Floats:
        """The log of the expected loss; with several outputs, then that of each."""
        assert self.grove is not None
        inputs, start = self._inputs(features, opinion, signs)
        means = self.grove.predict(inputs, judges)
        # The mean error is steadier, and the mean loss sees rare large errors: take both.
        total = np.log(means[:, 0]) + np.log(means[:, 1]) / 2
        raw = start[:, None] + np.column_stack([total, 2 * means[:, 2:]])
        return self.slope * raw + self.level


def _fit_line(raw: Floats, loss: Floats, weight: Floats) -> tuple[float, float]:
    """Scale a log loss to what held on unseen rows. A positive slope keeps the ranking."""
    slope = max(fit_log_variance(raw[:, None], loss[:, None] / loss.mean(), weight, 1.0)[0, 0], 0.2)
    left = loss * np.exp(-slope * raw)
    return slope, np.log(np.average(left * _taming(left), weights=weight))


def _with_all_rows(in_fold: Floats, in_all: Floats) -> Floats:
    """The signs that held-out rows would show as new rows.

    The final model has seen more rows than a fold's, so new rows look safer than held-out ones, and
    a threshold on those would refuse too few. What that model would say of them is unknown, so its
    signs are taken to move with the density as they do from row to row.
    """
    design = in_fold[:, DENSITY] - in_fold[:, DENSITY].mean(axis=0)
    follows = np.linalg.solve(design.T @ design + np.eye(3), design.T @ in_fold)
    moved = in_fold + (in_all - in_fold)[:, DENSITY] @ follows
    moved[:, DENSITY] = in_all[:, DENSITY]
    # The gaps can also be read against the fold's prediction, which never saw these neighbours.
    # The two estimates err for different reasons, and their mean holds the rate best.
    moved[:, GAPS] = (moved[:, GAPS] + in_all[:, GAPS]) / 2
    return snap(moved, 12)


def _typical_error(loss: Floats, y: Floats) -> float:
    error = np.sqrt(np.quantile(loss, 0.9))
    # A model may be exact on most rows or on all, and rounding errors say nothing about risk.
    rounding = 1e-13 * float(np.median(np.abs(y))) or 1e-100
    return float(error if error > rounding else max(np.sqrt(loss.mean()), 1e3 * rounding))


def _taming(loss: Floats) -> Floats:
    """Factors that cap the few wildest losses, such as a mistyped label's, and leave the rest."""
    runner_up = np.sort(loss)[max(len(loss) - 3 - len(loss) // 500, 0)]
    cap = max(4 * runner_up, 10 * np.quantile(loss, 0.9)) or 1.0
    return cap / np.maximum(loss, cap)
