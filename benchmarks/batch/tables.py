"""AbstainingRegressor on raw tables beside four peers: errors, refusals and time, in one run."""

import numpy as np

from benchmarks.batch.table_data import UNTOUCHED, load_table, table_parser, table_splits
from benchmarks.batch.table_peers import CatBoost, ExtraTrees, LightGBMPair, for_peers, realmlp
from benchmarks.common import cpu_timed, geometric_mean, print_table
from skreject import AbstainingRegressor
from skreject.metrics import rmse_at_coverage

REFUSED = np.arange(91) / 100
MANY_ROWS = 50_000


def curve(y, prediction, trust):
    return [rmse_at_coverage(y, prediction, trust, coverage=1 - share) for share in REFUSED]


def scoring_times(call, X):
    """CPU seconds for many rows and for one."""
    many, one = X.iloc[np.arange(MANY_ROWS) % len(X)], X.iloc[:1]
    return cpu_timed(call, many)[1], np.median([cpu_timed(call, one)[1] for _ in range(31)])


def compare(name, X, y):
    """Each model's mean curve and fit time, and the scoring times on the last split."""
    curves, seconds, plain = {}, {}, for_peers(X)

    def record(model, prediction, trust, time):
        curves.setdefault(model, []).append(curve(y[test], prediction, trust))
        seconds.setdefault(model, []).append(time)

    for seed, train, test in table_splits(len(y)):
        ours = AbstainingRegressor(max_abstention=0.3, random_state=seed)
        ours.fit(X.iloc[train], y[train])  # compiles
        time = cpu_timed(ours.fit, X.iloc[train], y[train])[1]
        record("skreject", ours.predict(X.iloc[test]), ours.score_samples(X.iloc[test]), time)
        pair = LightGBMPair(seed)
        peers = {
            "LightGBM pair": pair,
            "CatBoost": CatBoost(seed, pair),
            "extra trees": ExtraTrees(seed),
        }
        for label, peer in peers.items():
            time = cpu_timed(peer.fit, plain.iloc[train], y[train])[1]
            mean, std = peer.predict(plain.iloc[test])
            record(label, mean, -std, time)
        mean, time = realmlp(name, seed, plain.iloc[train], y[train], plain.iloc[test])
        record("RealMLP", mean, -pair.predict(plain.iloc[test])[1], time)

    ours.score_samples(X.iloc[np.arange(MANY_ROWS) % len(X)])  # loads the compiled trees
    scoring = [
        scoring_times(ours.score_samples, X.iloc[test]),
        scoring_times(pair.predict, plain.iloc[test]),
        scoring_times(peers["CatBoost"].mean, plain.iloc[test]),
    ]
    means = ({model: np.mean(v, axis=0) for model, v in part.items()} for part in (curves, seconds))
    return *means, np.array(scoring)


def summary(label, rows):
    columns = np.array([row[1:] for row in rows]).T
    return [label, *map(geometric_mean, columns)]


def main():
    args = table_parser(__doc__).parse_args()
    quality, refusals, fits, scoring = [], {}, [], []
    for name in args.sets:
        curves, seconds, times = compare(name, *load_table(args.data, name))
        at_30 = [values[30] for values in curves.values()]
        quality.append([name, *np.divide(at_30, min(at_30[1:]))])
        refusals[name] = REFUSED[np.argmax(np.append(curves["skreject"][:-1], 0) <= min(at_30[1:]))]
        fits.append([name, *seconds.values(), seconds["skreject"] / seconds["LightGBM pair"]])
        many, one = times.T
        scoring.append([name, *many, many[1] / many[0], *1e3 * one, one[1] / one[0]])

    rows = [[*row, f"{refusals[row[0]]:.0%}"] for row in quality]
    for label, names in [("all", args.sets), ("untouched", UNTOUCHED)]:
        if some := [row for row in quality if row[0] in names]:
            needed = np.mean([refusals[row[0]] for row in some])
            rows.append([*summary(f"mean, {label}", some), f"{needed:.0%}"])
            rows.append([f"median, {label}", *np.median([row[1:] for row in some], axis=0), ""])
    header = ["table", *curves, "our refusals for that peer's error"]
    print_table("RMSE at 70% coverage, over the best peer's", header, rows)
    header = ["table", *seconds, "ours over the pair's"]
    print_table("CPU seconds of a warm fit", header, [*fits, summary("mean", fits)])
    models = ["skreject", "pair", "CatBoost"]
    header = ["table", *(f"{m}, s" for m in models), "pair over ours"]
    header += [*(f"{m}, ms" for m in models), "pair over ours"]
    print_table("Scoring 50,000 rows, and one", header, [*scoring, summary("mean", scoring)])
