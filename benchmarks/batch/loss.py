"""What the abstention loss gains over the squared error, where one region is noisy."""

import argparse

import numpy as np

from benchmarks.common import print_table
from skreject import AbstainingRegressor
from skreject.datasets import make_hill
from skreject.metrics import rmse_at_coverage


def error(splits, settings, coverages):
    """The mean RMSE at several coverages, which is steadier than that at any one."""
    errors = []
    for seed, (X_train, X_test, y_train, y_test) in enumerate(splits):
        model = AbstainingRegressor(max_abstention=0.3, random_state=seed, **settings)
        said = y_test, model.fit(X_train, y_train).predict(X_test), model.score_samples(X_test)
        errors += [rmse_at_coverage(*said, coverage=c) for c in coverages]
    return np.mean(errors)


def noisy_region(ratio):
    """A smooth function of six features. In 30% of their space the noise is `ratio` times more."""

    def draw(n_rows, random_state):
        rng = np.random.default_rng(random_state)
        X = rng.random((n_rows, 6))
        y = np.sin(5 * X[:, 0] * X[:, 1]) + 2 * (X[:, 2] - 0.5) ** 2 + X[:, 3]
        return X, y + 0.05 * rng.normal(size=n_rows) * np.where(X[:, 4] > 0.7, ratio, 1)

    return draw


def main():
    argparse.ArgumentParser(description=__doc__).parse_args()
    sets = {f"noise {ratio} times the rest": noisy_region(ratio) for ratio in (1, 10, 100)}
    rows = []
    for name, draw in (sets | {"Hill": make_hill}).items():
        splits = []
        for seed in range(3):
            (X, y), (X_test, y_test) = (
                draw(2000, random_state=seed),
                draw(4000, random_state=100 + seed),
            )
            splits.append((X, X_test, y, y_test))
        plain, gated = (
            error(splits, {"loss": loss}, [0.5, 0.6]) for loss in ("squared_error", "abstention")
        )
        rows.append([name, f"{plain / gated:.2f}"])
    print_table(
        "RMSE at 50% to 60% coverage", ["data", "squared error over the abstention loss"], rows
    )
