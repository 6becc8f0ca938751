"""SelectiveRegressor against what a user would build by hand around the same model."""

import math
import time

import numpy as np
from lightgbm import LGBMRegressor
from sklearn.datasets import load_diabetes, make_friedman1
from sklearn.ensemble import ExtraTreesRegressor
from sklearn.model_selection import train_test_split

from benchmarks.batch.peers import BoostedErrorModel
from benchmarks.common import (
    BATCH_SETS,
    geometric_mean,
    load_batch,
    make_parser,
    print_table,
    split,
)
from skreject import SelectiveRegressor
from skreject.datasets import make_hill
from skreject.metrics import abstention_rate, rmse_at_coverage

MOST_SPLITS = 30


class Clocked:
    """Notes the CPU time of each fit, so that the cost ratio comes from a single run."""

    seconds = []  # noqa: RUF012

    def fit(self, X, y):
        start = time.process_time()
        super().fit(X, y)
        self.seconds.append(time.process_time() - start)
        return self


class Trees(Clocked, ExtraTreesRegressor):
    @classmethod
    def make(cls, seed):
        return cls(200, random_state=seed)

    def by_hand(self, X_train, y_train, X_test):
        return np.std([tree.predict(X_test) for tree in self.estimators_], axis=0)


class Boosting(Clocked, LGBMRegressor):
    @classmethod
    def make(cls, seed):
        return cls(n_estimators=500, learning_rate=0.05, verbose=-1, random_state=seed, n_jobs=1)

    def by_hand(self, X_train, y_train, X_test):
        return BoostedErrorModel(self.random_state).fit(X_train, y_train).predict(X_test)[1]


MODELS = {"lightgbm": Boosting, "trees": Trees}


def make_friedman(n_rows, n_features, noise):
    X, y = make_friedman1(n_rows, n_features, random_state=0)
    return X, y + noise(np.random.default_rng(0), X)


# Data that played no part in choosing the defaults.
OTHER_SETS = {
    "diabetes": lambda: load_diabetes(return_X_y=True),
    "hill": lambda: make_hill(7000, random_state=0),
    "friedman, even noise": lambda: make_friedman(7000, 10, lambda rng, X: rng.normal(size=len(X))),
    "friedman, 40 features": lambda: make_friedman(
        7000, 40, lambda rng, X: rng.normal(0, 0.3 + 4 * X[:, 20] * X[:, 21])
    ),
    "friedman, heavy tails": lambda: make_friedman(
        7000, 10, lambda rng, X: rng.standard_t(3, len(X)) * (0.5 + 2 * X[:, 7])
    ),
}


def batch_splits(folder, name, seed, test_rows):
    X, y = load_batch(folder, name)
    n_splits = min(math.ceil(test_rows / (0.1 * len(y))), MOST_SPLITS)
    return {seed + k: split(X, y, seed + k) for k in range(n_splits)}


def other_splits(name, seed):
    """Generated rows are free, so most of them go to the test."""
    X, y = OTHER_SETS[name]()
    n_train, n_splits = (2000, 2) if len(y) > 2000 else (len(y) // 2, 8)
    seeds = range(seed, seed + n_splits)
    return {k: train_test_split(X, y, train_size=n_train, random_state=k) for k in seeds}


def run_split(kind, seed, X_train, X_test, y_train, y_test):
    Clocked.seconds.clear()
    start = time.process_time()
    model = SelectiveRegressor(kind.make(seed), max_abstention=0.3, random_state=seed)
    model.fit(X_train, y_train)
    seconds = time.process_time() - start
    (prediction, std), score = model.predict(X_test, return_std=True), model.score_samples(X_test)
    by_hand = -model.estimator_.by_hand(X_train, y_train, X_test)
    return (
        rmse_at_coverage(y_test, prediction, score, coverage=0.7),
        rmse_at_coverage(y_test, prediction, by_hand, coverage=0.7),
        100 * abstention_rate(y_test, prediction, score),
        100 * np.mean(np.abs(y_test - prediction) <= 2 * std),
        Clocked.seconds[0],
        seconds / sum(Clocked.seconds),
    )


def main():
    parser = make_parser(__doc__)
    parser.add_argument("--other", action="store_true", help="run the sets that were not tuned on")
    parser.add_argument("--seed", type=int, default=0, help="the first split's seed")
    parser.add_argument("--model", choices=MODELS, help="run only this model")
    parser.add_argument("--test-rows", type=int, default=4000, help="add splits up to this many")
    args = parser.parse_args()
    header = ["set", "splits", "ours", "by hand", "ratio", "refused %", "in ±2 std %"]
    header += ["one fit, s", "cost"]
    for title in [args.model] if args.model else MODELS:
        kind, rows = MODELS[title], []
        for name in OTHER_SETS if args.other else BATCH_SETS:
            splits = (
                other_splits(name, args.seed)
                if args.other
                else batch_splits(args.data, name, args.seed, args.test_rows)
            )
            results = np.array([run_split(kind, seed, *parts) for seed, parts in splits.items()])
            ours, by_hand, rate, *rest = results.mean(axis=0)
            rows.append([name, len(splits), ours, by_hand, ours / by_hand, rate, *rest])
        mean = geometric_mean(row[4] for row in rows)
        print_table(f"{title}: RMSE at 70% coverage, mean ratio {mean:.3f}", header, rows)


if __name__ == "__main__":
    main()
