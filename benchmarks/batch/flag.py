"""Whether `targets_met_` is true, and whether it is timid, for `max_rmse`.

A claim is false if the answered RMSE of new rows is over 1.05 times the target. Each fit tries
several targets through `calibrate`, of which the lowest are out of reach.
"""

import warnings

import numpy as np
import pandas as pd
from lightgbm import LGBMRegressor
from sklearn.linear_model import LinearRegression

from benchmarks.common import make_parser, print_table
from skreject import SelectiveRegressor, UnmetTargetWarning, calibrate

# Both have variance 1.
TAILS = {
    "normal": lambda rng, n: rng.normal(size=n),
    "t(4)": lambda rng, n: rng.standard_t(4, n) / np.sqrt(2),
}
# The noise's deviation. Its root mean square is about 1 in both.
NOISES = {"even": lambda X: np.ones(len(X)), "uneven": lambda X: 0.2 + 1.9 * X[:, 2] ** 2}
TARGETS = (0.3, 0.5, 0.7, 0.85, 0.95, 1.05, 1.2, 1.5)
SIZES = (30, 100, 300, 3000)
# Targets on the real tables: the RMSE that the model reaches with these shares refused.
SHARES = (0.1, 0.3, 0.5)
TABLE_ROWS = (1000, 4000)


def answered(model, X, limits):
    """For each limit: whether the model claims it, and the rows that it then answers."""
    # A new threshold moves every margin by the same amount.
    risk = model.threshold_ - model.score_samples(X)
    for limit in limits:
        with warnings.catch_warnings(action="ignore", category=UnmetTargetWarning):
            calibrate(model.set_params(max_rmse=limit))
        yield model.targets_met_, risk <= model.threshold_


def simulate(n_rows, tail, noise, seed):
    """For each target, the answered RMSE over it; NaN if it is not claimed."""
    rng, slopes = np.random.default_rng([seed, n_rows]), np.array([3.0, 1.0, 0.0])
    X, new = rng.random((n_rows, 3)), rng.random((2000, 3))
    y = X @ slopes + NOISES[noise](X) * TAILS[tail](rng, n_rows)
    model = SelectiveRegressor(LinearRegression(), random_state=seed).fit(X, y)
    # The expected loss of each new row is known, so their noise need not be drawn.
    loss = (model.predict(new) - new @ slopes) ** 2 + NOISES[noise](new) ** 2
    return [
        np.sqrt(loss[rows].mean()) / limit if met else np.nan
        for limit, (met, rows) in zip(TARGETS, answered(model, new, TARGETS), strict=True)
    ]


def on_table(path, n_rows, seed):
    """The same for a real table, with up to 4,000 other rows as the new ones."""
    frame = pd.read_csv(path, keep_default_na=False, na_values=[""]).drop_duplicates()
    frame = frame.astype(dict.fromkeys(frame.select_dtypes(exclude="number"), "category"))
    frame = frame.sample(frac=1, random_state=seed)[: n_rows + 4000]
    if len(frame) < n_rows + 250:
        return []
    labels = [name for name in frame if name.startswith("y_")]
    X, y = frame.drop(columns=labels), frame[labels[0]].to_numpy(float)
    X.columns = [f"x{j}" for j in range(X.shape[1])]
    model = SelectiveRegressor(LGBMRegressor(n_jobs=1, verbose=-1), random_state=seed)
    new = X[n_rows:]
    loss = (model.fit(X[:n_rows], y[:n_rows]).predict(new) - y[n_rows:]) ** 2
    ranked = loss[np.argsort(-model.score_samples(new))]
    limits = [np.sqrt(ranked[: round((1 - share) * len(new))].mean()) for share in SHARES]
    return [
        np.sqrt(loss[rows].mean()) / limit if met else np.nan
        for limit, (met, rows) in zip(limits, answered(model, new, limits), strict=True)
    ]


def summarize(ratios):
    claimed = ratios[~np.isnan(ratios)]
    mean = float(claimed.mean()) if claimed.size else np.nan
    return [claimed.size / ratios.size, float(np.mean(ratios > 1.05)), mean]


def main():
    parser = make_parser(__doc__)
    parser.add_argument("--seeds", type=int, default=200)
    arguments = parser.parse_args()
    summary = ["claimed", "claimed falsely", "RMSE over target"]
    rows, seeds = [], range(arguments.seeds)
    for n_rows in SIZES if seeds else ():
        for tail in TAILS:
            for noise in NOISES:
                ratios = np.array([simulate(n_rows, tail, noise, s) for s in seeds])
                worst = float(np.mean(ratios > 1.05, axis=0).max())
                rows.append([n_rows, tail, noise, *summarize(ratios), worst])
    header = ["rows", "tails", "noise", *summary, "falsely, at the worst target"]
    print_table("Simulated: shares of all fits", header, rows)

    found = {
        path.name.partition(".")[0]: np.array(
            [r for n in TABLE_ROWS for seed in range(2) for r in on_table(path, n, seed)]
        )
        for folder in ("tables", "uci")
        for path in sorted((arguments.data / folder).glob("*.csv.gz"))
    }
    found["all"] = np.concatenate(list(found.values()))
    rows = [[name, *summarize(ratios)] for name, ratios in found.items() if ratios.size]
    print_table("Real tables", ["table", *summary], rows)
