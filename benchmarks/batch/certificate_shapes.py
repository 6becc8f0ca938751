"""Tables whose rows are copied, grouped or ordered, while each row has one known distribution."""

import numpy as np
from scipy.signal import lfilter
from scipy.special import ndtr


def truth(X):
    """The mean, and the deviation of the normal noise."""
    return 3 * np.sin(4 * X[:, 0]) + X[:, 1], 0.1 + 1.5 * X[:, 2] ** 2


def from_normals(z):
    """Three uniform features and the label, from four standard normal columns."""
    X = ndtr(z[:, :3])
    mean, scale = truth(X)
    return X, mean + scale * z[:, 3]


def independent(rng, n_rows):
    return *from_normals(rng.normal(size=(n_rows, 4))), None


def resampled(choose, jitter=0.0):
    def draw(rng, n_rows):
        X, y, _ = independent(rng, n_rows)
        rows = rng.permutation(choose(rng, n_rows))
        noise = jitter * rng.normal(size=(len(rows), 4))
        return X[rows] + noise[:, :3], y[rows] + noise[:, 3], None

    return draw


def grouped(shared, *, given=True, sizes=(5,)):
    """Half as many groups as `n_rows`. Each has its own x1, and a `shared` part of the rest."""

    def draw(rng, n_rows):
        group = rng.permutation(np.repeat(np.arange(n_rows // 2), rng.choice(sizes, n_rows // 2)))
        share = np.array([shared, 1, shared, shared])
        own, common = rng.normal(size=(len(group), 4)), rng.normal(size=(n_rows // 2, 4))
        z = np.sqrt(share) * common[group] + np.sqrt(1 - share) * own
        return *from_normals(z), group if given else None

    return draw


def series(memory):
    """The features and the noise are stationary AR(1) series with the coefficient `memory`."""

    def draw(rng, n_rows):
        steps = rng.normal(size=(n_rows, 4))
        steps[1:] *= np.sqrt(1 - memory**2)
        return *from_normals(lfilter([1], [1, -memory], steps, axis=0)), None

    return draw


def ordered_by(key):
    def draw(rng, n_rows):
        X, y, _ = independent(rng, n_rows)
        order = np.argsort(key(X, y))
        return X[order], y[order], None

    return draw


SHAPES = {
    "independent": independent,
    "a fifth repeated": resampled(lambda rng, n: np.r_[:n, : n // 5]),
    "bootstrapped": resampled(lambda rng, n: rng.integers(n, size=n)),
    "all twice": resampled(lambda rng, n: np.r_[:n, :n]),
    "three near copies of each": resampled(lambda rng, n: np.tile(np.arange(n), 3), 1e-4),
    "groups of 5, 30% shared": grouped(0.3),
    "groups of 5, 95% shared": grouped(0.95),
    "groups of 1 to 12, 95% shared": grouped(0.95, sizes=(1, 1, 2, 4, 12)),
    "groups of 5, 95% shared, not passed": grouped(0.95, given=False),
    "series, 0.99": series(0.99),
    "series, 0.9": series(0.9),
    "series, 0.5": series(0.5),
    "series, 0.2": series(0.2),
    "sorted by the main feature": ordered_by(lambda X, y: X[:, 0]),
    "sorted by the noise's feature": ordered_by(lambda X, y: -X[:, 2]),
    "sorted by the label": ordered_by(lambda X, y: y),
}
