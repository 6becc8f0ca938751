import numpy as np
import pytest


@pytest.fixture(scope="session")
def make_h():
    """Two uniform features; y = 2·x0 + noise, whose deviation is 0.05 or, where x1 ≥ 0.5, 0.5."""

    def make(n_rows=400, seed=0):
        rng = np.random.default_rng(seed)
        X = rng.random((n_rows, 2))
        return X, rng.normal(2 * X[:, 0], np.where(X[:, 1] < 0.5, 0.05, 0.5))

    return make
