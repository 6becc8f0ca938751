"""A batch model's error and how far it is from each promise, by public calls alone."""

import warnings

import numpy as np
import pandas as pd
from sklearn.neighbors import KNeighborsRegressor

from benchmarks.batch.promises import ESTIMATORS, check_promises
from benchmarks.batch.shapes import CASES
from benchmarks.batch.table_data import load_table, table_splits
from benchmarks.common import BATCH_SETS, load_batch
from skreject import AbstainingRegressor, UnmetTargetWarning, assess
from skreject.metrics import rmse_at_coverage

COVERAGES = np.linspace(0.5, 0.9, 9)


def splits_of(folder, name):
    """The seed, training rows and test rows of each split of a table or a UCI set."""
    X, y = load_batch(folder, name) if name in BATCH_SETS else load_table(folder, name)
    X = pd.DataFrame(X)
    for seed, train, test in table_splits(len(y)):
        yield seed, (X.iloc[train], y[train]), (X.iloc[test], y[test])


def make_network(seed):
    return AbstainingRegressor(max_abstention=0.3, random_state=seed)


def on_test_rows(model, X, y):
    """The mean RMSE at several coverages, which is steadier than any one, and promises' gaps."""
    said = assess(model, X)
    error = np.mean(
        [rmse_at_coverage(y, said.prediction, said.score, coverage=c) for c in COVERAGES]
    )
    inside = (said.lower <= y) & (y <= said.upper)
    return error, {
        "tables: 30% refused": abs(said.abstain.mean() - 0.3),
        "tables: 90% interval, answered": abs(inside[~said.abstain].mean() - 0.9),
        "tables: 90% interval, refused": abs(inside[said.abstain].mean() - 0.9),
    }


def on_shape(estimator, number, seed=0):
    """Each promise's gap on one case of `batch-promises`, and its numbers of broken and all cells.

    A target for the error has a gap only where it is claimed and then exceeded.
    """
    rng = np.random.default_rng([seed, number])
    cells = list(check_promises(ESTIMATORS[estimator](seed), CASES[number], rng))
    gaps = {"max_rmse": 0.0, "miss rate": 0.0}
    for name, found, *_ in cells:
        if "max_rmse" in name:
            gaps["max_rmse"] = max(gaps["max_rmse"], found - 1)
        elif "miss rate" in name:
            gaps["miss rate"] = max(gaps["miss rate"], found - int(name.split("%")[0]) / 100)
        elif "%" in name:
            gaps[name] = abs(found - int(name.split("%")[0]) / 100)
        elif name == "answered RMSE over std":
            gaps[name] = abs(found - 1)
        elif name.startswith("far rows"):
            gaps["far rows answered"] = found
    gaps = {f"{estimator}: {name}": gap for name, gap in gaps.items()}
    return gaps, sum(cell.broken for cell in cells), len(cells)


def on_special_data(estimator, seed):
    """The gaps on four kinds of data that the shapes lack, each of which some part exists for."""
    rng = np.random.default_rng(seed)

    def said_of(draw, new, **targets):
        with warnings.catch_warnings(action="ignore", category=UnmetTargetWarning):
            model = ESTIMATORS[estimator](seed).set_params(**targets).fit(*draw(1500))
        X, y = new(6000)
        said = assess(model, X)
        return said, y - said.prediction, np.mean((said.lower <= y) & (y <= said.upper))

    def levels(n_rows):
        level = rng.integers(3, size=n_rows)
        return level[:, None], rng.normal(level, 2.0**level)

    numbers, effects = rng.permutation(400), rng.normal(0, 3, 400)

    def products(first, last):
        def draw(n_rows):
            product, size = rng.integers(first, last, n_rows), rng.random(n_rows)
            y = 4 * size + effects[product] + rng.normal(0, 0.5, n_rows)
            return np.column_stack([size, numbers[product]]), y

        return draw

    def mistyped(n_rows):
        X = rng.random((n_rows, 2))
        noise = np.where((X[:, 1] > 0.5) | (rng.random(n_rows) < 0.01), 1, 0.01)
        return X, X[:, 0] + rng.normal(0, noise)

    def smooth(n_rows):
        X = rng.random((n_rows, 2))
        return X, np.sin(9 * X[:, 0]) + np.sin(9 * X[:, 1])

    memorised = {"estimator": KNeighborsRegressor(1)} if estimator == "wrapper" else {}
    refused = said_of(smooth, smooth, max_abstention=0.3, **memorised)[0].abstain.mean()
    tied = said_of(levels, levels, max_abstention=0.55)[0].abstain.mean()
    inside = said_of(products(0, 40), products(40, 400))[2]
    said, errors, _ = said_of(mistyped, mistyped)
    ratio = np.sqrt(np.mean(errors**2) / np.mean(said.std**2))
    return {
        f"{estimator}: 30% refused, no noise": abs(refused - 0.3),
        f"{estimator}: refused beyond 55%, three distinct rows": max(tied - 0.55, 0),
        f"{estimator}: 90% interval, new ids": abs(inside - 0.9),
        f"{estimator}: RMSE over std, rare gross errors": abs(ratio - 1),
    }


def mean_gaps(found):
    """Each promise's mean gap in points, from a list of dicts."""
    return 100 * pd.DataFrame(found).mean()
