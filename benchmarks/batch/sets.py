"""Sets of other kinds than the eight from UCI."""

import numpy as np
from sklearn.datasets import load_digits, make_friedman3


def one_hot():
    """Four categories of 12 levels; they set the level, two slopes and the noise."""
    rng = np.random.default_rng(1)
    levels, z = rng.integers(12, size=(4, 1900)), rng.normal(size=(2, 1900))
    a, b, c, d = np.take_along_axis(rng.normal(size=(4, 12)), levels, axis=1)
    y = a + b * z[0] + c * np.abs(z[1]) + 0.3 * np.exp(d) * rng.normal(size=1900)
    return np.column_stack([*np.eye(12)[levels], *z]), y


def heavy_tails():
    """Skewed features, a log-normal signal and Student noise with 2.5 degrees of freedom."""
    rng = np.random.default_rng(2)
    X = rng.lognormal(size=(1900, 7))
    return X, X[:, 0] * np.sqrt(X[:, 1]) + 0.3 * X[:, 2] * rng.standard_t(2.5, 1900)


def pure_noise():
    rng = np.random.default_rng(3)
    return rng.random((1500, 12)), rng.normal(size=1500)


def steps():
    """A function of thresholds among idle features, as trees like it."""
    rng = np.random.default_rng(4)
    X = rng.random((1900, 15))
    y = 3.0 * (X[:, 0] > 0.3) * (X[:, 1] < 0.6) + np.floor(4 * X[:, 2]) * (X[:, 3] > 0.5)
    return X, y + rng.normal(size=1900) * (0.1 + 0.6 * (X[:, 4] > 0.6))


def pixel():
    """A central pixel of scikit-learn's digits, from the other 63."""
    X = load_digits().data
    return np.delete(X, 36, axis=1), X[:, 36]


OTHER_SETS = {
    "one-hot": one_hot,
    "heavy-tails": heavy_tails,
    "pure-noise": pure_noise,
    "steps": steps,
    "friedman3": lambda: make_friedman3(1000, noise=0.05, random_state=0),
    "pixel": pixel,
}
