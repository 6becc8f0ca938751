"""Awkward shapes of data, alone and in pairs."""

from itertools import combinations
from typing import NamedTuple

import numpy as np
from scipy.signal import lfilter
from scipy.special import ndtr

SHAPES = {
    "order": "the features and half of the noise's variance drift slowly; new rows come later",
    "copies": "half of the rows repeat others, exactly or to four digits",
    "groups": "sets of five rows lie close together and share half of the noise's variance",
    "skew": "the noise is lognormal",
    "zeros": "four labels in five are 0",
    "width": "100 more columns hold noise",
    "sparsity": "100 more columns hold lognormal amounts in 2% of the rows",
    "few": "there are 100 rows in place of 1,500",
    "holes": "the first two features are never both over 0.4",
}
CASES = [(), *combinations(SHAPES, 1), *combinations(SHAPES, 2)]
GROUP_SIZE = 5
MEMORY = 0.95


class Sample(NamedTuple):
    """Rows, with the number of independent ones that they are worth."""

    X: np.ndarray
    y: np.ndarray
    groups: np.ndarray | None
    n_independent: float


def draw(shapes, n_rows, rng):
    """y = 3·sin(4·x0) + 3·x1 + noise of deviation 0.1 + 1.5·x2², bent into the given shapes."""
    latent, shared = rng.normal(size=(n_rows, 3)), rng.normal(size=n_rows)
    groups, n_independent = None, float(n_rows)
    if "order" in shapes:
        step = [np.sqrt(1 - MEMORY**2)], [1, -MEMORY]
        latent, shared = lfilter(*step, latent, axis=0), lfilter(*step, shared)
        n_independent = n_rows * (1 - MEMORY**2) / (1 + MEMORY**2)
    if "groups" in shapes:
        groups = np.arange(n_rows) // GROUP_SIZE
        latent, shared = latent[groups] + 0.05 * rng.normal(size=latent.shape), shared[groups]
        n_independent /= GROUP_SIZE
    X = ndtr(latent)
    if "holes" in shapes:
        # The corner is folded onto one arm of an L.
        X[:, 1] *= np.where(X[:, 0] > 0.4, 0.4, 1)

    noise = (shared + rng.normal(size=n_rows)) / np.sqrt(2)
    if "skew" in shapes:
        noise = (np.exp(0.75 * noise - 0.75**2 / 2) - 1) / np.sqrt(np.expm1(0.75**2))
    y = 3 * np.sin(4 * X[:, 0]) + 3 * X[:, 1] + (0.1 + 1.5 * X[:, 2] ** 2) * noise
    if "zeros" in shapes:
        y = np.abs(y) * (rng.random(n_rows) < 0.2)
    if "width" in shapes:
        X = np.hstack([X, rng.normal(size=(n_rows, 100))])
    if "sparsity" in shapes:
        X = np.hstack([X, rng.lognormal(size=(n_rows, 100)) * (rng.random((n_rows, 100)) < 0.02)])
    return Sample(X, y, groups, n_independent)


def draw_training(shapes, rng):
    """The same, with the shapes that only training rows have."""
    n_rows = 100 if "few" in shapes else 1500
    if "copies" not in shapes:
        return draw(shapes, n_rows, rng)
    X, y, groups, n_independent = draw(shapes, n_rows // 2, rng)
    rows = np.append(np.arange(len(y)), rng.integers(len(y), size=len(y)))
    rows = np.sort(rows) if "order" in shapes else rng.permutation(rows)
    jitter = 1 + 1e-4 * rng.normal(size=X[rows].shape) * (rng.random((len(rows), 1)) < 0.5)
    groups = None if groups is None else groups[rows]
    # Each row's weight is 1 plus a Poisson count, which leaves four fifths of their worth.
    return Sample(X[rows] * jitter, y[rows], groups, 0.8 * n_independent)


def move_far(shapes, X, rng):
    """The rows moved to the far corner of the hole, or else a whole range past an edge."""
    X = X.copy()
    if "holes" in shapes:
        X[:, :2] = rng.uniform(0.85, 1, (len(X), 2))
    else:
        X[:, 0] = rng.uniform(2, 3, len(X))
    return X
