"""One prediction from several learners, by least squares on held-out rows."""

from dataclasses import replace
from typing import Annotated, Self

import numpy as np
from scipy.optimize import nnls

from skreject._batch.learners.learner import Learner, Outputs
from skreject._batch.neighbors import NEIGHBORS
from skreject._batch.rows import Indices, snap
from skreject._batch.scaling import Rows, Scale
from skreject._data import Floats
from skreject._storage import stage

# Equal weights count as much as this many rows, which matters only where rows are few.
PRIOR_ROWS = 10.0
# A learner that earns less than this is not worth running.
SMALLEST_WEIGHT = 0.02
# A correction to the blend is made only if it gains this many rows' loss. Chance gives about two.
SMALLEST_GAIN = 10.0
# For a linear smoother the power is 2. That overstated the variance on new rows for some tables,
# and a lower one errs on the safe side. Of a model that fits its rows exactly nothing can be told.
UNSHRINKING_POWER = 1.5
MOST_SHRUNK = 0.15


@stage("batch.blend")
class Blend:
    """A weight for each learner and output, and an intercept that keeps the prediction a mean.

    The neighbours then move it by a share that depends on how close the nearest one is.
    """

    weights: dict[str, Annotated[Floats, "outputs"]]  # of the learners that have any
    intercept: Annotated[Floats, "outputs"]
    # The neighbours' share at no distance and at a great one, and the distance halfway between.
    local: Annotated[Floats, "2 outputs"] | None = None
    halfway: float = 1.0

    @classmethod
    def of_one(cls, name: str, n_outputs: int) -> Self:
        """One learner's prediction, unchanged."""
        return cls({name: np.ones(n_outputs)}, np.zeros(n_outputs))

    @classmethod
    def fit(
        cls, outputs: dict[str, Outputs], fold: Indices, y: Floats, weight: Floats, scale: Scale
    ) -> Self:
        """Learn from standardised labels `y`. `weight` has a column per output."""
        names = [name for name in outputs if name != NEIGHBORS]
        each = [snap(scale.standardize(outputs[name].prediction), 30) for name in names]
        held = np.stack([held_out(part, fold) for part in each], axis=2)
        noise = np.stack([averaged_away(part, fold, y) for part in each], axis=2)
        shares = (weight / weight.sum(axis=0)).T
        weights = np.array(
            [_weigh(held[:, j], noise[:, j], y[:, j], s) for j, s in enumerate(shares)]
        )
        intercept = np.einsum("or,ro->o", shares, y - np.einsum("rol,ol->ro", held, weights))
        blend = cls(
            {name: w for name, w in zip(names, weights.T.copy(), strict=True) if w.any()},
            scale.restore(intercept) - weights.sum(axis=1) * scale.centre,
        )
        if NEIGHBORS not in outputs:
            return blend
        near, rest = outputs[NEIGHBORS], scale.standardize(blend.combine(outputs, len(y)))
        halfway = float(np.median(near.signals["distance"])) or 1e-3
        mix = _closeness(near, halfway)[0]
        move = snap(scale.standardize(near.prediction[0]) - held_out(rest, fold), 30)
        left, noise = snap(y - held_out(rest, fold), 30), averaged_away(rest, fold, y)
        local = [_share(mix, move[:, j], left[:, j], noise[:, j], s) for j, s in enumerate(shares)]
        return (
            replace(blend, local=np.transpose(local), halfway=halfway) if np.any(local) else blend
        )

    @property
    def learners(self) -> list[str]:
        """The learners that the prediction needs."""
        return [*self.weights, *([] if self.local is None else [NEIGHBORS])]

    def predict(self, learners: dict[str, Learner], rows: Rows) -> Floats:
        """The prediction for new rows, without any signal."""
        outputs = {name: learners[name].predict(rows, signals=False) for name in self.learners}
        return self.combine(outputs, len(rows)).mean(axis=0)

    def combine(self, outputs: dict[str, Outputs], n_rows: int) -> Floats:
        """The blend of each fold's models, as (folds or 1, rows, outputs)."""
        blend = np.tile(self.intercept, (1, n_rows, 1))
        for name, weight in self.weights.items():
            blend = blend + weight * outputs[name].prediction
        if self.local is not None:
            near = outputs[NEIGHBORS]
            blend += _closeness(near, self.halfway) @ self.local * (near.prediction - blend)
        return blend


def _closeness(near: Outputs, halfway: float) -> Floats:
    """(1, rows, 2): how close each row is to its nearest neighbour, from 0 to 1, and the rest."""
    close = halfway / (halfway + near.signals["distance"])
    return np.concatenate([close, 1 - close], axis=2)


def _weigh(held: Floats, noise: Floats, y: Floats, share: Floats) -> Floats:
    """Non-negative weights for the columns of `held`."""
    centred, target = held - share @ held, y - share @ y
    gram = (centred.T * share) @ centred
    ridge = PRIOR_ROWS * (share @ share) * min(share @ (target[:, None] - centred) ** 2)
    # New rows get the mean of the folds' models, which is less noisy than any one of them.
    removable = np.minimum(share @ noise, max(np.linalg.eigvalsh(gram)[0], 0) / 2)
    gram += np.diag(ridge - removable)
    moment = (centred.T * share) @ target + ridge / len(gram)
    found = _solve(gram, moment, np.arange(len(gram)))
    return _solve(gram, moment, np.flatnonzero(found >= SMALLEST_WEIGHT))


def _share(mix: Floats, move: Floats, left: Floats, noise: Floats, share: Floats) -> Floats:
    """How much of `move` to make, near and far, to explain what is `left` of the labels."""
    # The neighbours also cancel one fold's noise, which averaging the folds does without them.
    noise = np.minimum(noise, move**2 / 2)
    gram, moment = (mix.T * share * (move**2 - noise)) @ mix, (share * (move * left - noise)) @ mix
    found = _solve(gram, moment, np.arange(2))
    gain = (2 * found @ moment - found @ gram @ found) / (share @ share)
    return np.minimum(found, 1) * (gain > SMALLEST_GAIN * (share @ left**2) + 1e-12)


def _solve(gram: Floats, moment: Floats, used: Indices) -> Floats:
    weights = np.zeros(len(moment))
    if used.size:
        gram = gram[np.ix_(used, used)]
        root = np.linalg.cholesky(gram + (1e-13 * np.trace(gram) + 1e-20) * np.eye(len(used)))
        weights[used] = nnls(root.T, np.linalg.solve(root, moment[used]))[0]
    return weights


def held_out(values: Floats, fold: Indices) -> Floats:
    """From (folds, rows, ...), each row's value from the model that did not see it."""
    return values[fold if len(values) > 1 else 0, np.arange(len(fold))]


def averaged_away(predictions: Floats, fold: Indices, y: Floats) -> Floats:
    """How much of each held-out squared error goes when the folds' models are averaged.

    That is their variance on new rows. On its training rows a model is pulled toward the label,
    which shrinks its error and its disagreement with the others by the same factor.
    """
    n_folds = len(predictions)
    if n_folds < 3:
        return np.zeros(predictions.shape[1:])
    seen = (np.arange(n_folds)[:, None] != fold)[..., None]
    roots = np.sqrt(np.abs(predictions - y)) + 1e-12
    shrunk = (roots.mean(axis=(0, 1), where=seen) / roots.mean(axis=(0, 1), where=~seen)) ** 2
    variance = np.var(predictions, axis=0, ddof=1, where=seen) * (1 - 1 / n_folds)
    return variance / shrunk.clip(MOST_SHRUNK, 1) ** UNSHRINKING_POWER
