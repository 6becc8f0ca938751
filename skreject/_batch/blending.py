"""One prediction from several learners, by non-negative least squares on held-out rows."""

from typing import Annotated, Self

import numpy as np
from scipy.optimize import nnls

from skreject._batch.rows import Indices, snap
from skreject._batch.scaling import Scale
from skreject._data import Floats
from skreject._storage import stage

# Equal weights count as much as this many rows, which matters only where rows are few.
PRIOR_ROWS = 10.0
# A learner that earns less than this is not worth running.
SMALLEST_WEIGHT = 0.02


@stage("batch.blend")
class Blend:
    """A weight for each learner and output. The intercept keeps the prediction a mean."""

    weights: Annotated[Floats, "learners outputs"]
    intercept: Annotated[Floats, "outputs"]

    @classmethod
    def fixed(cls, shares: list[float], n_outputs: int) -> Self:
        """The given shares for every output."""
        return cls(np.outer(shares, np.ones(n_outputs)), np.zeros(n_outputs))

    @classmethod
    def fit(
        cls, predictions: list[Floats], fold: Indices, y: Floats, weight: Floats, scale: Scale
    ) -> Self:
        """Learn from each learner's predictions as (folds, rows, outputs), in the units of `y`.

        `weight` has a column per output.
        """
        each = [snap(scale.standardize(part), 30) for part in predictions]
        held = np.stack([held_out(part, fold) for part in each], axis=2)
        noise = np.stack([averaged_away(part, fold) for part in each], axis=2)
        y, prior = snap(scale.standardize(y), 30), np.full(len(each), 1 / len(each))
        weights, intercept = np.zeros((len(each), y.shape[1])), np.zeros(y.shape[1])
        for j, share in enumerate((weight / weight.sum(axis=0)).T):
            centred, target = held[:, j] - share @ held[:, j], y[:, j] - share @ y[:, j]
            gram = (centred.T * share) @ centred
            ridge = PRIOR_ROWS * (share @ share) * min(share @ (target[:, None] - centred) ** 2)
            # New rows get the mean of the folds' models, which is less noisy than any one of them.
            lowest = np.linalg.eigvalsh(gram)[0]
            gram += np.diag(ridge + 1e-14 - np.minimum(share @ noise[:, j], max(lowest, 0) / 2))
            moment = (centred.T * share) @ target + ridge * prior
            found = _solve(gram, moment, np.arange(len(each)))
            weights[:, j] = _solve(gram, moment, np.flatnonzero(found >= SMALLEST_WEIGHT))
            intercept[j] = share @ (y[:, j] - held[:, j] @ weights[:, j])
        return cls(weights, scale.restore(intercept) - weights.sum(axis=0) * scale.centre)

    def combine(self, predictions: list[Floats | None]) -> Floats:
        """The blend. A learner without weight may be given as None."""
        pairs = zip(self.weights, predictions, strict=True)
        return sum((weight * part for weight, part in pairs if weight.any()), self.intercept)


def _solve(gram: Floats, moment: Floats, used: Indices) -> Floats:
    weights = np.zeros(len(moment))
    if used.size:
        root = np.linalg.cholesky(gram[np.ix_(used, used)])
        weights[used] = nnls(root.T, np.linalg.solve(root, moment[used]))[0]
    return weights


def held_out(values: Floats, fold: Indices) -> Floats:
    """From (folds, rows, ...), each row's value from the model that did not see it."""
    return values[fold if len(values) > 1 else 0, np.arange(len(fold))]


def averaged_away(predictions: Floats, fold: Indices) -> Floats:
    """How much of each held-out squared error goes when the folds' models are averaged.

    They disagree less on their training rows than on new ones, so this errs on the safe side.
    """
    n_folds = len(predictions)
    if n_folds < 3:
        return np.zeros(predictions.shape[1:])
    seen = (np.arange(n_folds)[:, None] != fold)[..., None]
    return np.var(predictions, axis=0, ddof=1, where=seen) * (1 - 1 / n_folds)
