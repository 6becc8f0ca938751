"""Prediction intervals on raw tables: coverage, and Winkler's score beside conformal peers."""

import warnings

import numpy as np
from crepes import ConformalPredictiveSystem, ConformalRegressor
from crepes.extras import DifficultyEstimator, binning
from lightgbm import LGBMRegressor
from mapie.regression import CrossConformalRegressor

from benchmarks.batch.table_data import load_table, table_parser, table_splits
from benchmarks.batch.table_peers import LightGBMPair, for_peers
from benchmarks.common import geometric_mean, print_table
from skreject import AbstainingRegressor, SelectiveRegressor

LEVELS = (0.5, 0.9, 0.99)


def winkler(y, lower, upper):
    """The interval score at 90%."""
    return np.mean(upper - lower + 20 * (np.maximum(lower - y, 0) + np.maximum(y - upper, 0)))


def lightgbm_for(X, y, seed):
    """The pair's LightGBM, with as many trees as its folds stop at."""
    pair = LightGBMPair(seed)
    pair.fit_folds(X, y)
    n_trees = int(np.median([model.best_iteration_ for model in pair.folds]))
    return pair.folds[0].get_params() | {"n_estimators": max(n_trees, 10)}


def quantile_regression(params, X, y, X_test):
    """Conformalised quantile regression, calibrated on a quarter of the rows."""
    cut, params = len(y) * 3 // 4, params | {"n_estimators": max(params["n_estimators"], 200)}
    low, high = (
        LGBMRegressor(**params | {"objective": "quantile", "alpha": q}).fit(X[:cut], y[:cut])
        for q in (0.05, 0.95)
    )
    scores = np.maximum(low.predict(X[cut:]) - y[cut:], y[cut:] - high.predict(X[cut:]))
    margin = np.quantile(scores, 0.9 * (1 + 1 / len(scores)), method="higher")
    return low.predict(X_test) - margin, high.predict(X_test) + margin


def conformal_peers(params, X, y, X_test):
    """MAPIE's CV+, and three ways of crepes on out-of-fold errors."""
    mapie = CrossConformalRegressor(LGBMRegressor(**params), confidence_level=0.9, random_state=0)
    mean, ends = mapie.fit_conformalize(X, y).predict_interval(X_test)
    found = {"MAPIE CV+": ends[:, :, 0].T}

    folds = np.arange(len(y)) % 5
    held = np.empty(len(y))
    for k in range(5):
        held[folds == k] = (
            LGBMRegressor(**params).fit(X[folds != k], y[folds != k]).predict(X[folds == k])
        )
    errors, half = y - held, len(y) // 2
    known, new = (
        np.nan_to_num(part.select_dtypes("number").to_numpy(float)) for part in (X, X_test)
    )
    # The difficulty is learned on one half of the errors, and calibrated on the other.
    difficulty = DifficultyEstimator().fit(X=known[:half], residuals=errors[:half], scaler=True)
    sigmas, new_sigmas = difficulty.apply(known[half:]), difficulty.apply(new)
    normalised = ConformalRegressor().fit(errors[half:], sigmas=sigmas)
    found["crepes normalised"] = normalised.predict_int(mean, sigmas=new_sigmas, confidence=0.9).T
    bins, edges = binning(held, bins=int(np.clip(len(y) // 200, 2, 10)))
    for name, kind in [
        ("Mondrian", ConformalRegressor),
        ("Mondrian system", ConformalPredictiveSystem),
    ]:
        model = kind().fit(errors, bins=bins)
        found[f"crepes {name}"] = model.predict_int(
            mean, bins=binning(mean, edges), confidence=0.9
        ).T
    return found


def run(X, y):
    scores, covered, counts, plain = {}, 0, 0, for_peers(X)
    for seed, train, test in table_splits(len(y)):
        ours = AbstainingRegressor(max_abstention=0.3, random_state=seed).fit(
            X.iloc[train], y[train]
        )
        refused = ours.predict_abstain(X.iloc[test])
        ends = [ours.predict_interval(X.iloc[test], level) for level in LEVELS]
        inside = np.array([(low <= y[test]) & (y[test] <= high) for low, high in ends])
        covered += inside @ np.column_stack([~refused, refused]).astype(float)
        counts += np.array([(~refused).sum(), refused.sum()])

        data = plain.iloc[train], y[train], plain.iloc[test]
        params = lightgbm_for(*data[:2], seed)
        wrapper = SelectiveRegressor(LGBMRegressor(**params), random_state=seed).fit(*data[:2])
        found = {"ours": ends[1], "wrapper": wrapper.predict_interval(data[2])}
        found |= {"quantiles": quantile_regression(params, *data)} | conformal_peers(params, *data)
        for name, interval in found.items():
            scores[name] = scores.get(name, 0) + winkler(y[test], *interval)
    own, wrapped, quantiles, *others = scores.values()
    ratios = [value / peer for value in (own, wrapped) for peer in (quantiles, min(others))]
    return 100 * (covered / counts).ravel(), ratios


def main():
    args = table_parser(__doc__).parse_args()
    warnings.simplefilter("ignore")
    coverage, ratios = zip(*(run(*load_table(args.data, name)) for name in args.sets), strict=True)
    header = [f"{level:.0%}, {rows}" for level in LEVELS for rows in ("answered", "refused")]
    rows = [[name, *values] for name, values in zip(args.sets, coverage, strict=True)]
    print_table(
        "Coverage, %", ["table", *header], [*rows, ["median", *np.median(coverage, axis=0)]]
    )
    header = [f"{m} over {p}" for m in ("ours", "wrapper") for p in ("CQR", "MAPIE or crepes")]
    rows = [[name, *values] for name, values in zip(args.sets, ratios, strict=True)]
    rows.append(["mean", *map(geometric_mean, np.transpose(ratios))])
    print_table("Winkler's score at 90%", ["table", *header], rows)
