"""Real streams used as tables: fit on 4,000 rows in time order, and judge the next 1,000."""

import numpy as np
from lightgbm import LGBMRegressor

from benchmarks.batch.table_data import load_table
from benchmarks.batch.table_peers import for_peers
from benchmarks.common import make_parser, print_table
from skreject import AbstainingRegressor, SelectiveRegressor, assess

STREAMS = [
    "air_quality",
    "bike_sharing",
    "steel_plant_energy",
    "sulfur_recovery",
    "victoria_electricity",
]
STARTS = (0, 1250, 2500)


def judge(model, X, y, start):
    X, y = X[start : start + 5000], y[start : start + 5000]
    said = assess(model.fit(X[:4000], y[:4000]), X[4000:])
    errors, std = (y[4000:] - said.prediction)[~said.abstain], said.std[~said.abstain]
    ratio = np.sqrt(np.mean(errors**2) / np.mean(std**2))
    return ratio, 100 * said.abstain.mean(), 100 * np.mean(np.abs(errors) <= 2 * std)


def main():
    folder = make_parser(__doc__).parse_args().data
    common = {"max_abstention": 0.2, "random_state": 0}
    models = {
        "AbstainingRegressor": (AbstainingRegressor(**common), lambda X: X),
        "SelectiveRegressor around LightGBM": (
            SelectiveRegressor(LGBMRegressor(verbose=-1, n_jobs=1), **common),
            for_peers,
        ),
    }
    for title, (model, prepare) in models.items():
        rows, found = [], []
        for name in STREAMS:
            X, y = load_table(folder, name, "streams")
            for start in STARTS:
                found.append(judge(model, prepare(X), y, start))
                rows.append([name, start, model.cv_strategy_, *found[-1]])
        rows.append(["median from row 0", "", "", *np.nanmedian(found[:: len(STARTS)], axis=0)])
        rows.append(["median of all", "", "", *np.nanmedian(found, axis=0)])
        header = [
            "stream",
            "first row",
            "folds",
            "answered RMSE over the std",
            "refused, %",
            "within 2 std, %",
        ]
        print_table(f"{title}, 20% asked", header, rows)
