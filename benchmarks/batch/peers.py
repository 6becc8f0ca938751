"""The four peers of the batch estimator. Each has `fit` and `predict` -> (mean, std)."""

import numpy as np
from catboost import CatBoostRegressor
from lightgbm import LGBMRegressor
from ngboost import NGBRegressor
from sklearn.ensemble import ExtraTreesRegressor
from sklearn.model_selection import KFold, cross_val_predict


class BoostedErrorModel:
    """LightGBM, and a second LightGBM with a Gamma loss on its out-of-fold squared errors."""

    def __init__(self, seed):
        self.seed = seed

    def fit(self, X, y):
        common = {"learning_rate": 0.05, "verbose": -1, "random_state": self.seed, "n_jobs": 1}
        self.mean = LGBMRegressor(n_estimators=500, **common)
        folds = KFold(5, shuffle=True, random_state=self.seed)
        loss = (y - cross_val_predict(self.mean, X, y, cv=folds)) ** 2
        self.unit = loss.mean()
        # Without the bound on a step, a leaf of tiny errors drives the variance to zero.
        self.error = LGBMRegressor(
            objective="gamma", n_estimators=100, num_leaves=15, max_delta_step=2.0, **common
        )
        self.error.fit(X, loss / self.unit + 1e-6)
        self.mean.fit(X, y)
        return self

    def predict(self, X):
        return self.mean.predict(X), np.sqrt(self.error.predict(X) * self.unit)


class TreeSpread:
    """The mean and the spread of 200 extra trees."""

    def __init__(self, seed):
        self.forest = ExtraTreesRegressor(200, random_state=seed)

    def fit(self, X, y):
        self.forest.fit(X, y)
        # Trees that all agree have no spread, which would make the likelihood infinite.
        self.floor = 1e-3 * y.std()
        return self

    def predict(self, X):
        votes = np.array([tree.predict(X) for tree in self.forest.estimators_])
        return votes.mean(axis=0), np.hypot(votes.std(axis=0), self.floor)


class CatBoostUncertainty:
    def __init__(self, seed):
        self.model = CatBoostRegressor(
            loss_function="RMSEWithUncertainty",
            random_seed=seed,
            verbose=0,
            allow_writing_files=False,
            thread_count=1,
        )

    def fit(self, X, y):
        self.model.fit(X, y)
        return self

    def predict(self, X):
        mean, variance = self.model.predict(X).T
        return mean, np.sqrt(variance)


class NGBoost:
    def __init__(self, seed):
        self.model = NGBRegressor(random_state=seed, verbose=False)

    def fit(self, X, y):
        self.model.fit(X, y)
        return self

    def predict(self, X):
        normal = self.model.pred_dist(X)
        return normal.loc, normal.scale


PEERS = {
    "LightGBM": BoostedErrorModel,
    "extra trees": TreeSpread,
    "CatBoost": CatBoostUncertainty,
    "NGBoost": NGBoost,
}
