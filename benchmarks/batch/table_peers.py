"""The peers on raw tables. They get dates as numbers and text as categories."""

import lightgbm
import numpy as np
import pandas as pd
from catboost import CatBoostRegressor
from sklearn.ensemble import ExtraTreesRegressor
from sklearn.model_selection import KFold

from benchmarks.common import RESULTS, cpu_timed


def for_peers(X):
    X = X.copy()
    for name in X.select_dtypes(exclude="number"):
        if X[name].dropna().astype(str).str.match(r"\d{4}-\d\d-\d\d").all():
            X[name] = (pd.to_datetime(X[name], utc=True) - pd.Timestamp(0, tz="UTC")).dt.days
        else:
            X[name] = X[name].astype(object).fillna("missing").astype(str).astype("category")
    return X


class LightGBMPair:
    """Five early-stopped folds, and a Gamma model of their out-of-fold squared errors."""

    def __init__(self, seed):
        self.seed = seed
        self.common = {"learning_rate": 0.05, "verbose": -1, "random_state": seed, "n_jobs": 1}

    def fit_folds(self, X, y):
        self.folds, held_out = [], np.empty(len(y))
        for train, test in KFold(5, shuffle=True, random_state=self.seed).split(X):
            model = lightgbm.LGBMRegressor(
                n_estimators=1000,
                colsample_bytree=0.6,
                subsample=0.8,
                subsample_freq=1,
                **self.common,
            )
            stop = lightgbm.early_stopping(50, verbose=False)
            model.fit(
                X.iloc[train], y[train], eval_X=X.iloc[test], eval_y=y[test], callbacks=[stop]
            )
            held_out[test] = model.predict(X.iloc[test])
            self.folds.append(model)
        return held_out

    def fit(self, X, y):
        held_out = self.fit_folds(X, y)
        loss = (y - held_out) ** 2
        self.unit = loss.mean()
        # Without the bound on a step, a leaf of tiny errors drives the variance to zero.
        self.error = lightgbm.LGBMRegressor(
            objective="gamma", n_estimators=100, num_leaves=15, max_delta_step=2.0, **self.common
        )
        self.error.fit(X.assign(prediction=held_out), loss / self.unit + 1e-6)
        return self

    def mean(self, X):
        return np.mean([model.predict(X) for model in self.folds], axis=0)

    def std(self, X, mean):
        return np.sqrt(self.error.predict(X.assign(prediction=mean)) * self.unit)

    def predict(self, X):
        mean = self.mean(X)
        return mean, self.std(X, mean)


class ExtraTrees:
    """The mean and the spread of 100 extra trees, on one-hot categories."""

    def __init__(self, seed):
        self.forest = ExtraTreesRegressor(100, random_state=seed)

    def fit(self, X, y):
        self.medians = X.median(numeric_only=True)
        self.forest.fit(self.encode(X), y)
        return self

    def encode(self, X):
        return pd.get_dummies(X.fillna(self.medians)).to_numpy(np.float32)

    def predict(self, X):
        X = self.encode(X)
        votes = np.array([tree.predict(X) for tree in self.forest.estimators_])
        return votes.mean(axis=0), votes.std(axis=0)


class CatBoost:
    """Default CatBoost, ranked by the error model of a fitted pair."""

    def __init__(self, seed, pair):
        self.pair = pair
        self.model = CatBoostRegressor(
            random_seed=seed, verbose=0, allow_writing_files=False, thread_count=1
        )

    def fit(self, X, y):
        self.model.fit(X, y, cat_features=list(X.select_dtypes("category")))
        return self

    def mean(self, X):
        return self.model.predict(X, thread_count=1)

    def predict(self, X):
        mean = self.mean(X)
        return mean, self.pair.std(X, mean)


def realmlp(name, seed, X_train, y_train, X_test):
    """RealMLP's predictions and the CPU seconds of its fit. It is slow, so these are kept."""
    path = RESULTS / "realmlp" / f"{name}-{seed}.npz"
    if not path.exists():
        from pytabkit import RealMLP_TD_Regressor

        medians = X_train.median(numeric_only=True)
        model = RealMLP_TD_Regressor(random_state=seed, n_threads=1, device="cpu", verbosity=0)
        seconds = cpu_timed(model.fit, X_train.fillna(medians), y_train)[1]
        path.parent.mkdir(parents=True, exist_ok=True)
        np.savez(path, prediction=model.predict(X_test.fillna(medians)), seconds=seconds)
    with np.load(path) as kept:
        return kept["prediction"], float(kept["seconds"])
