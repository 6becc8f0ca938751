"""Data and shorthands that the stream tests share."""

import numpy as np

from skreject import OnlineRejectingRegressor

REJECTORS = ["risk", "drift", "baseline", "loop_data", "loop_error"]


def data_h(n=400, seed=0):
    """y = 2 x0, with little noise where x1 < 0.5 and much elsewhere."""
    rng = np.random.default_rng(seed)
    X = rng.uniform(size=(n, 2))
    return X, 2 * X[:, 0] + rng.normal(0, np.where(X[:, 1] < 0.5, 0.05, 0.5))


def data_u(n, seed=0):
    """A curved label, whose noise grows with x2."""
    rng = np.random.default_rng(seed)
    X = rng.uniform(size=(n, 3))
    return X, 3 * np.sin(4 * X[:, 0]) + X[:, 1] + rng.normal(0, 0.1 + 1.5 * X[:, 2] ** 2)


def replay(X, y, *arguments, **parameters):
    return OnlineRejectingRegressor(*arguments, **parameters).partial_fit_predict(X, y)


def joined(decisions):
    """Several decisions as one. The first may come from before the shape of y was known."""
    width = max(said.prediction[0].size for said in decisions)
    prediction = [np.resize(said.prediction, (len(said.score), width)) for said in decisions]
    rest = [np.concatenate(parts) for parts in list(zip(*decisions, strict=True))[1:]]
    return type(decisions[0])(np.concatenate(prediction), *rest)


def assert_same(a, b):
    for left, right in zip(a, b, strict=True):
        np.testing.assert_array_equal(np.ravel(left), np.ravel(right))


def answered_rmse(y, said, start=0, end=None):
    loss = np.square(y - said.prediction).reshape(len(y), -1).mean(axis=1)
    return np.sqrt(loss[start:end][~said.abstain[start:end]].mean())
