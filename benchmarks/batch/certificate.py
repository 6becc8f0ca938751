"""How often the certificate is false or declined, and how many rows it answers.

On generated data the true miss rate of its answers is computed from the noise's distribution, on
many more rows.
"""

import argparse
import warnings
from pathlib import Path

import numpy as np
import pandas as pd
from lightgbm import LGBMRegressor
from scipy import stats
from sklearn.compose import make_column_selector, make_column_transformer
from sklearn.ensemble import ExtraTreesRegressor
from sklearn.frozen import FrozenEstimator
from sklearn.linear_model import Ridge
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OrdinalEncoder

from benchmarks.batch import certificate_shapes as shapes
from benchmarks.common import print_table
from skreject import CertifiedRegressor, SelectiveRegressor, UnmetTargetWarning

RATE, POPULATION, DRAWS_PER_MODEL = 0.05, 20_000, 25
# The noise, and the number of values that each feature takes.
KINDS = {
    "light tails": (stats.norm(), None),
    "heavy tails": (stats.t(2, scale=0.5), None),
    "tied": (stats.norm(), 3),
}


def fit(model, *data):
    """Fit, and say whether the rows were declined for their order."""
    with warnings.catch_warnings(record=True, action="always", category=UnmetTargetWarning) as said:
        model.fit(*data)
    return any("in their order" in str(warning.message) for warning in said)


def miss_chance(noise, bias, scale, tolerance):
    return noise.sf((bias + tolerance) / scale) + noise.cdf((bias - tolerance) / scale)


def outcome(chance, answered):
    """Whether the certificate is false, whether there is none, and the share answered."""
    return answered.any() and chance[answered].mean() > RATE, not answered.any(), answered.mean()


def most_answerable(chance, risk):
    """The largest share that a threshold on `risk` answers within the allowed miss rate."""
    _, group = np.unique(risk, return_inverse=True)
    rows, misses = np.bincount(group).cumsum(), np.bincount(group, chance).cumsum()
    return rows[misses <= RATE * rows].max(initial=0) / len(risk)


def run_noise(noise, levels, sizes, seed):
    """For each number of calibration rows, the outcomes of some draws around one fitted model."""
    rng = np.random.default_rng(seed)

    def draw(n_rows):
        shape = (n_rows, 2)
        X = rng.choice(np.linspace(0, 1, levels), shape) if levels else rng.uniform(size=shape)
        return X, X[:, 0] + (0.1 + X[:, 1]) * noise.rvs(n_rows, random_state=rng)

    selective, X = (
        SelectiveRegressor(Ridge(), random_state=seed).fit(*draw(2000)),
        draw(POPULATION)[0],
    )
    risk = selective.threshold_ - selective.score_samples(X)
    chance = miss_chance(noise, selective.predict(X) - X[:, 0], 0.1 + X[:, 1], 1.0)
    model, most = (
        CertifiedRegressor(FrozenEstimator(selective), tolerance=1.0),
        most_answerable(chance, risk),
    )

    def once(n_rows):
        fit(model, *draw(n_rows))
        return *outcome(chance, risk <= model.threshold_), most

    return [[once(n_rows) for _ in range(DRAWS_PER_MODEL)] for n_rows in sizes]


def independent_rows(args):
    rows, sizes = [], (100, 300, 1500)
    for name, kind in KINDS.items():
        shares = np.mean(
            [run_noise(*kind, sizes, seed) for seed in range(args.models)], axis=(0, 2)
        )
        rows += [[name, n, *100 * row] for n, row in zip(sizes, shares, strict=True)]
    header = ["data", "calibration rows", "false", "nothing certified", "answered", "most"]
    print_table(f"Percent of {args.models * DRAWS_PER_MODEL} draws; 10% may be false", header, rows)


def by_shape(title, draws):
    """Print the mean outcome of `draws(shape)` for each shape."""
    rows = [[name, *100 * np.mean(draws(draw), axis=0)] for name, draw in shapes.SHAPES.items()]
    print_table(title, ["rows", "declined", "false", "nothing certified", "answered"], rows)


def around_a_frozen_model(args):
    """Ridge is far from the true mean here, so sorted rows have correlated errors."""
    rng = np.random.default_rng(0)
    X = shapes.independent(rng, POPULATION)[0]
    mean, scale = shapes.truth(X)
    frozen = []
    for seed in range(args.models):
        model = SelectiveRegressor(Ridge(), random_state=seed).fit(
            *shapes.independent(rng, 2000)[:2]
        )
        chance = miss_chance(stats.norm(), model.predict(X) - mean, scale, 2.2)
        frozen.append((FrozenEstimator(model), model.threshold_ - model.score_samples(X), chance))

    def draws(draw):
        found = []
        for model, risk, chance in frozen * DRAWS_PER_MODEL:
            certified = CertifiedRegressor(model, tolerance=2.2)
            declined = fit(certified, *draw(rng, 500))
            found.append([declined, *outcome(chance, risk <= certified.threshold_)])
        return found

    by_shape(f"A frozen model: percent of {args.models * DRAWS_PER_MODEL} draws", draws)


def whole_fits(args):
    """Trees can learn a row by heart, so they gain from any leak into the calibration rows."""
    X = shapes.independent(np.random.default_rng(0), POPULATION // 4)[0]
    mean, scale = shapes.truth(X)

    def once(draw, seed):
        trees = SelectiveRegressor(ExtraTreesRegressor(10), cv=3)
        model = CertifiedRegressor(trees, tolerance=1.2, random_state=seed)
        declined = fit(model, *draw(np.random.default_rng(seed + 1), 1500))
        if not model.targets_met_:
            return declined, False, True, 0.0
        chance = miss_chance(stats.norm(), model.predict(X) - mean, scale, 1.2)
        return declined, *outcome(chance, ~model.predict_abstain(X))

    seeds = range(2 * args.models)
    by_shape(f"Whole fits: percent of {len(seeds)}", lambda draw: [once(draw, s) for s in seeds])


def real_tables(args):
    def read(path):
        frame = pd.read_csv(path, keep_default_na=False, na_values=[""], nrows=3000)
        targets = [column for column in frame if column.startswith("y_")]
        frame = frame.dropna(subset=targets)
        return (frame.drop(columns=targets), frame[targets[0]].to_numpy(float)) if targets else None

    def boosted(n_trees, rate):
        codes = OrdinalEncoder(handle_unknown="use_encoded_value", unknown_value=-1)
        text = (codes, make_column_selector(dtype_exclude="number"))
        trees = LGBMRegressor(
            n_estimators=n_trees, learning_rate=rate, colsample_bytree=0.5, n_jobs=1, verbose=-1
        )
        return SelectiveRegressor(
            make_pipeline(make_column_transformer(text, remainder="passthrough"), trees)
        )

    rows = []
    for path in sorted(args.data.glob("*/*.csv.gz")):
        if table := read(path):
            X, y = table
            model = CertifiedRegressor(boosted(30, 0.2), tolerance=y.std(), random_state=0)
            order = np.random.default_rng(0).permutation(len(y))
            name = f"{path.parent.name}/{path.name.split('.')[0]}"
            rows.append([name, fit(model, X, y), fit(model, X.iloc[order], y[order])])
    print_table("Declined for their order", ["first 3,000 rows of", "as stored", "shuffled"], rows)

    (X, y), rows = read(args.data / "tables" / "ames.csv.gz"), []
    for seed in range(6):
        train, test = np.split(np.random.default_rng(seed).permutation(len(y)), [2000])
        model = CertifiedRegressor(
            boosted(150, 0.07), relative_tolerance=0.1, max_miss_rate=0.2, random_state=seed
        )
        fit(model, X.iloc[train], y[train])
        answered = ~model.predict_abstain(X.iloc[test])
        missed = np.abs(model.predict(X.iloc[test]) / y[test] - 1) > 0.1
        rows.append([seed, 100 * answered.mean(), 100 * missed @ answered / max(answered.sum(), 1)])
    print_table("ames, within 10%, 20% may miss", ["seed", "answered %", "missed %"], rows)


PARTS = {
    "rows": independent_rows,
    "frozen": around_a_frozen_model,
    "fits": whole_fits,
    "real": real_tables,
}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", nargs="?", type=Path, help="the data folder, for the real tables")
    parser.add_argument("--models", type=int, default=10)
    parser.add_argument("--only", choices=PARTS)
    args = parser.parse_args()
    if args.only == "real" and not args.data:
        parser.error("the real tables need the data folder")
    for name, part in PARTS.items():
        if args.only in (name, None) and (args.data or name != "real"):
            part(args)


if __name__ == "__main__":
    main()
