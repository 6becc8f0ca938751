"""An estimator that knows how its data is made, for testing what is built on the contract.

The label is 0 plus noise, whose size grows with the first feature. Only the threshold, the
intervals and the promise are learned, so they carry a real fit's sampling error.
"""

import numpy as np

from skreject._contract import NO_COLUMN, NOISE, OUTSIDE, Assessment, Promise, RejectingRegressor
from skreject._data import check_features
from skreject._targets import Targets

NOISES = {
    "normal": lambda rng, shape: rng.normal(size=shape),
    "t(4)": lambda rng, shape: rng.standard_t(4, shape),
    "t(3)": lambda rng, shape: rng.standard_t(3, shape),
    "lognormal": lambda rng, shape: rng.lognormal(size=shape) - np.exp(0.5),
}


def scale(X):
    return np.exp(X[:, :1])


def draw(rng, n_rows, noise="normal", n_outputs=1):
    X = rng.uniform(size=(n_rows, 2))
    return X, (scale(X) * NOISES[noise](rng, (n_rows, n_outputs))).squeeze()


def with_share_refused(rng, model, share, n_rows):
    """Rows of which the model refuses `share` on average."""
    refused = rng.random(n_rows) < share
    low, high = np.where(refused, model.threshold_, 0), np.where(refused, 1, model.threshold_)
    return np.column_stack([rng.uniform(low, high), rng.uniform(size=n_rows)])


class KnownTruth(RejectingRegressor):
    """It refuses the share `max_abstention`; other targets are only handed to the promise."""

    def __init__(
        self,
        max_abstention=0.2,
        max_rmse=None,
        tolerance=None,
        relative_tolerance=None,
        max_miss_rate=None,
    ):
        self.max_abstention = max_abstention
        self.max_rmse = max_rmse
        self.tolerance = tolerance
        self.relative_tolerance = relative_tolerance
        self.max_miss_rate = max_miss_rate

    def fit(self, X, y):
        X, y = check_features(self, X, reset=True), np.asarray(y)
        self.shape_, self.labels_ = y.shape[1:], y.reshape(len(y), -1)
        self.errors_ = self.labels_ / scale(X)
        self.threshold_ = np.quantile(X[:, 0], 1 - self.max_abstention)
        self.answered_ = X[:, 0] <= self.threshold_
        self.centre_ = X.mean(axis=0)
        return self

    def _assess(self, X, level=None):
        X = check_features(self, X)
        far = np.abs(X) > 10
        outside = far.any(axis=1)

        def shaped(values):
            return (scale(X.clip(-10, 10)) * values).reshape(-1, *self.shape_)

        said = Assessment(
            shaped(np.zeros(self.labels_.shape[1])),
            shaped(self.errors_.std(axis=0)),
            np.where(outside, -50.0, self.threshold_ - X[:, 0]),
            np.where(outside, OUTSIDE, NOISE),
            np.where(outside, far.argmax(axis=1), NO_COLUMN),
            getattr(self, "feature_names_in_", None),
        )
        if level is not None:
            ends = np.quantile(self.errors_, [(1 - level) / 2, (1 + level) / 2], axis=0)
            said.lower, said.upper = map(shaped, ends)
        return said

    def _explain(self, X):
        return (check_features(self, X) - self.centre_) * (np.arange(self.n_features_in_) == 0)

    def _promise(self):
        targets, errors = Targets.of(self), self.labels_[self.answered_]
        refused = 1 - self.answered_.mean()
        miss_rate = targets.misses(errors, 0 * errors).mean() if targets.has_tolerance else None
        rmse = np.sqrt(np.mean(errors**2, axis=0))
        return Promise(
            targets, True, refused, {"noise": refused}, rmse, miss_rate, len(self.labels_)
        )
