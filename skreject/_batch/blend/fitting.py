"""The weights of the blend, by weighted non-negative least squares on held-out rows."""

from collections.abc import Callable

import numpy as np
from scipy.optimize import nnls

from skreject._batch.blend.weights import Blend
from skreject._batch.held_out import HeldOut, out_of_fold
from skreject._batch.learners.neighbors import NEIGHBORS
from skreject._batch.risk.signals import SignalScale, collect
from skreject._batch.risk.variance import rough_variance
from skreject._batch.tools.arrays import Indices, snap
from skreject._data import Floats

# Equal weights count as much as this many rows, which matters only where rows are few.
PRIOR_ROWS = 10.0
# A learner that earns less than this is not worth running.
SMALLEST_WEIGHT = 0.02
# A costly addition is made only if it gains this many rows' loss. Chance gives about two.
SMALLEST_GAIN = 10.0
# The neighbours must also gain this share of the loss. They can gain about 2% by cancelling the
# noise of one fold's models, which the mean of all folds does for a new row without them.
NEIGHBORS_GAIN = 0.03
# A row counts half where the variance among the learners is this many mean squared errors.
FAR_APART = 4.0

FitBlend = Callable[[HeldOut], Blend]


def first_learner(held: HeldOut) -> Blend:
    """The first learner's prediction, unchanged."""
    n_outputs = held.labels.shape[1]
    return Blend({next(iter(held.outputs)): np.ones(n_outputs)}, np.zeros(n_outputs))


def fit_blend(held: HeldOut) -> Blend:
    """Weigh the learners for each output. The neighbours are slow, and must show a clear gain."""
    names, scale = list(held.outputs), held.scale
    own = [out_of_fold(said.prediction, held.fold) for said in held.outputs.values()]
    each = snap(np.stack([scale.standardize(prediction) for prediction in own], axis=2), 30)
    cheap = np.flatnonzero([name != NEIGHBORS for name in names])
    weights, intercept = np.zeros(each.shape[1:]), np.zeros(each.shape[1])
    precision = _precision(held, np.mean([own[i] for i in cheap], axis=0))
    for j, y in enumerate(held.y.T):
        share = _row_shares(each[:, j, cheap] - y[:, None], held.weight, precision[:, j])
        options = [weigh(each[:, j], y, share, used) for used in (cheap, np.arange(len(names)))]
        without, with_all = (np.cov(y - each[:, j] @ w, aweights=share, ddof=0) for w in options)
        needed = max(SMALLEST_GAIN * (share @ share), NEIGHBORS_GAIN) * without + 1e-12
        weights[j] = options[int(without - with_all > needed)]
        intercept[j] = share @ (y - each[:, j] @ weights[j])
    return Blend(
        {name: w for name, w in zip(names, weights.T.copy(), strict=True) if w.any()},
        scale.restore(intercept) - weights.sum(axis=1) * scale.centre,
    )


def _precision(held: HeldOut, prediction: Floats) -> Floats:
    """(rows, outputs): the inverse of a rough variance, levelling off at 1 for the surest rows.

    Without it the noisy rows, which will be refused, would set the weights for all the others.
    """
    signals = collect(held.outputs, prediction[None])
    signal_scale = SignalScale.fit(signals, held.fold, prediction.shape[1])
    variance = rough_variance(
        signal_scale.of_held_out(signals, held.fold),
        held.scale.standardize(prediction),
        held.errors(prediction),
        held.weight,
    )
    return 1 / (1 + variance / np.median(variance, axis=0))


def _row_shares(errors: Floats, weight: Floats, precision: Floats) -> Floats:
    """One outlying feature can throw one learner far out, and that row must not set the weights."""
    weight = weight * precision
    least_loss = np.average(errors**2, axis=0, weights=weight).min()
    weight = weight / (1 + precision * errors.var(axis=1) / (FAR_APART * least_loss + 1e-20))
    return weight / weight.sum()


def weigh(predictions: Floats, y: Floats, share: Floats, used: Indices) -> Floats:
    """Non-negative weights for the columns `used`, shrunk toward equal ones. `share` sums to 1."""
    centred, target = predictions - share @ predictions, y - share @ y
    ridge = PRIOR_ROWS * (share @ share) * min(share @ (target[:, None] - centred[:, used]) ** 2)
    gram = (centred.T * share) @ centred + ridge * np.eye(centred.shape[1])
    moment = (centred.T * share) @ target + ridge / len(used)
    found = _solve(gram, moment, used)
    return _solve(gram, moment, np.flatnonzero(found >= SMALLEST_WEIGHT))


def _solve(gram: Floats, moment: Floats, used: Indices) -> Floats:
    weights = np.zeros(len(moment))
    if used.size:
        gram = gram[np.ix_(used, used)]
        root = np.linalg.cholesky(gram + (1e-13 * np.trace(gram) + 1e-20) * np.eye(len(used)))
        weights[used] = nnls(root.T, np.linalg.solve(root, moment[used]))[0]
    return weights
