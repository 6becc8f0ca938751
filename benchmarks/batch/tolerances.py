"""Tolerances, groups and explanations on raw tables."""

import warnings

import numpy as np
from lightgbm import LGBMClassifier

from benchmarks.batch.table_data import load_table, table_parser, table_splits
from benchmarks.batch.table_peers import LightGBMPair, for_peers
from benchmarks.common import cpu_timed, geometric_mean, print_table
from skreject import AbstainingRegressor, assess, calibrate, explain

PRICES = ["ames", "hotel_rates", "king_county"]
# The tolerance is set so that this share of the held-out rows miss, and the rate asked for is less.
MISSES, ASKED = 0.25, 0.15


def miss_rate(model, X, y, **tolerance):
    """The misses and the answers under ASKED, or none if the fit says that it is out of reach."""
    calibrate(
        model.set_params(
            **{"tolerance": None, "relative_tolerance": None} | tolerance, max_miss_rate=ASKED
        )
    )
    said = assess(model, X)
    allowed = np.add(model.tolerance or 0, (model.relative_tolerance or 0) * np.abs(y))
    missed = (np.abs(y - said.prediction) > allowed).reshape(len(y), -1).any(axis=1)
    return np.array([missed[~said.abstain].sum(), (~said.abstain).sum()]) * model.targets_met_


def rates(X, y):
    """Absolute, relative and per-output tolerances. The second output is the busiest column."""
    counts = np.zeros((3, 2))
    second = X.select_dtypes("number").dropna(axis=1).nunique().idxmax()
    rest, both = X.drop(columns=second), np.column_stack([y, X[second]])
    for seed, train, test in table_splits(len(y)):
        model = AbstainingRegressor(random_state=seed).fit(X.iloc[train], y[train])
        errors, labels = np.abs(model._rows_.errors), np.abs(model._rows_.labels)
        counts[0] += miss_rate(
            model, X.iloc[test], y[test], tolerance=np.quantile(errors, 1 - MISSES)
        )
        if y.min() > 0:
            share = np.quantile(errors / labels, 1 - MISSES)
            counts[1] += miss_rate(model, X.iloc[test], y[test], relative_tolerance=share)
        model = AbstainingRegressor(random_state=seed).fit(rest.iloc[train], both[train])
        limits = np.quantile(np.abs(model._rows_.errors), 1 - MISSES / 2, axis=0).tolist()
        counts[2] += miss_rate(model, rest.iloc[test], both[test], tolerance=limits)
    return 100 * counts[:, 0] / counts[:, 1]


def within_a_tenth(X, y):
    """Misses among the half that each trusts most: ours, and LightGBM's on the log of the price."""
    plain, found = for_peers(X), []
    for seed, train, test in table_splits(len(y)):
        ours = AbstainingRegressor(relative_tolerance=0.1, max_abstention=0.5, random_state=seed)
        said = assess(ours.fit(X.iloc[train], y[train]), X.iloc[test])
        pair = LightGBMPair(seed)
        held = pair.fit_folds(plain.iloc[train], np.log(y[train]))
        judge = LGBMClassifier(n_estimators=100, num_leaves=15, **pair.common)
        judge.fit(
            plain.iloc[train].assign(prediction=held), np.abs(np.exp(held) / y[train] - 1) > 0.1
        )
        mean = pair.mean(plain.iloc[test])
        risk = judge.predict_proba(plain.iloc[test].assign(prediction=mean))[:, 1]
        found.append(
            [
                100
                * np.mean(
                    np.abs(prediction / y[test] - 1)[np.argsort(rank)[: len(test) // 2]] > 0.1
                )
                for prediction, rank in [(said.prediction, -said.score), (np.exp(mean), risk)]
            ]
        )
    ours, peer = np.mean(found, axis=0)
    return ours, peer, ours / peer


def neighbourhoods(X, y):
    """Every row of ames is judged once, by a model of the other three quarters."""
    refused, quarter = np.zeros((2, len(y))), np.random.default_rng(0).permutation(len(y)) % 4
    for k in range(4):
        model = AbstainingRegressor(max_abstention=0.3, random_state=k).fit(
            X[quarter != k], y[quarter != k]
        )
        for out, column in zip(refused, (None, "Neighborhood"), strict=True):
            out[quarter == k] = calibrate(model.set_params(per_group=column)).predict_abstain(
                X[quarter == k]
            )
    names = X["Neighborhood"].value_counts().loc[lambda count: count >= 100]
    shares = np.array([refused[:, X["Neighborhood"] == name].mean(axis=1) for name in names.index])
    worst = np.abs((shares - 0.3) / np.sqrt(0.21 / names.to_numpy())[:, None]).max(axis=0)
    rows = [
        [label, *(f"{f(share):.0%}" for f in (min, max)), z]
        for label, share, z in zip(("without", "with"), shares.T, worst, strict=True)
    ]
    header = ["per_group", "least refused", "most refused", "worst, in standard errors"]
    print_table(f"The {len(names)} neighbourhoods of 100 houses or more, 30% asked", header, rows)

    many = X.iloc[np.arange(20_000) % len(X)]
    times = [
        min(cpu_timed(call, model, many)[1] for _ in range(5))
        for call in (assess, type(model).score_samples)
    ]
    print(f"\nassess takes {times[0] / times[1]:.2f} times as long as score_samples.")
    print(f"explain takes {cpu_timed(explain, model, X[:100])[1]:.2f} s for 100 rows.")


def planted_noise(X, y):
    """Noise that grows with one column is added to the labels. Does `explain` rank it first?"""
    _, train, test = next(table_splits(len(y)))
    rng = np.random.default_rng(0)
    X = X.assign(planted=rng.random(len(y)))
    y = y + rng.normal(size=len(y)) * 3 * y.std() * X["planted"].to_numpy() ** 2
    model = AbstainingRegressor(max_abstention=0.3, random_state=0).fit(X.iloc[train], y[train])
    refused = X.iloc[test][model.predict_abstain(X.iloc[test])]
    return 100 * np.mean(explain(model, refused).argmax(axis=1) == X.shape[1] - 1)


def main():
    args = table_parser(__doc__).parse_args()
    warnings.simplefilter("ignore")
    tables = {name: load_table(args.data, name) for name in args.sets}
    found = np.array([[*rates(*data), planted_noise(*data)] for data in tables.values()])
    rows = [[name, *values] for name, values in zip(tables, found, strict=True)]
    header = ["table", "absolute", "relative", "per output", "noisy column ranked first"]
    title = f"Misses among the answers, %, with {ASKED:.0%} asked; and explanations"
    print_table(title, header, [*rows, ["mean", *np.nanmean(found, axis=0)]])
    rows = [[name, *within_a_tenth(*tables[name])] for name in PRICES if name in tables]
    rows.append(["mean", "", "", geometric_mean(row[3] for row in rows)])
    print_table(
        "Misses of 10% in the trusted half, %", ["table", "ours", "LightGBM", "ratio"], rows
    )
    if "ames" in tables:
        neighbourhoods(*tables["ames"])
