"""Tiny models that stand for a user's own. Stored fixtures name them, so they must not move."""

import numpy as np
from river import base
from sklearn.base import BaseEstimator, RegressorMixin


class ShopPrices(RegressorMixin, BaseEstimator):
    """Least squares on the size of a listing and its shop, read from a data frame."""

    def fit(self, X, y):
        self.coef_ = np.linalg.lstsq(self._design(X), y)[0]
        return self

    def predict(self, X):
        return self._design(X) @ self.coef_

    def _design(self, X):
        shops = np.asarray(X["shop"], dtype=object)[:, None] == ["north", "south", "east"]
        return np.column_stack([np.nan_to_num(np.asarray(X["size"], dtype=float)), shops])


class LeastMeanSquares(RegressorMixin, BaseEstimator):
    """A linear model with scikit-learn's `partial_fit`."""

    def partial_fit(self, X, y):
        if not hasattr(self, "coef_"):
            self.coef_ = np.zeros(X.shape[1] + 1)
        for row, label in zip(np.column_stack([X, np.ones(len(X))]), y, strict=True):
            self.coef_ = self.coef_ + 0.2 * (label - row @ self.coef_) * row / (row @ row)
        return self

    def predict(self, X):
        return X @ self.coef_[:-1] + self.coef_[-1]


class RiverLeastMeanSquares(base.Regressor):
    """A linear model with river's interface."""

    def __init__(self):
        self.weights = {}

    def learn_one(self, x, y):
        step = 0.2 * (y - self.predict_one(x)) / (1 + sum(value**2 for value in x.values()))
        for key, value in (x | {"intercept": 1.0}).items():
            self.weights[key] = self.weights.get(key, 0.0) + step * value

    def predict_one(self, x):
        return sum(self.weights.get(key, 0.0) * v for key, v in (x | {"intercept": 1.0}).items())
