"""Whether AbstainingRegressor keeps to its targets on test rows, and refuses strange ones."""

import warnings

import numpy as np

from benchmarks.common import BATCH_SETS, load_batch, make_parser, print_table, split
from skreject import AbstainingRegressor, UnmetTargetWarning, calibrate
from skreject.datasets import make_hill

RATES = (0.1, 0.3, 0.6)


def check(name, splits):
    """One table row. Each split is fitted for one of the rates, and calibrated for all."""
    rates, sizes = [], []
    for seed, (X, X_test, y, _, groups) in enumerate(splits):
        model = AbstainingRegressor(max_abstention=RATES[(seed + 1) % 3], random_state=seed)
        model.fit(X, y, groups=groups)
        sizes.append(len(X_test))
        rates.append(
            [
                calibrate(model.set_params(max_abstention=r)).predict_abstain(X_test).mean()
                for r in RATES
            ]
        )
    return [name, sum(sizes), *(f"{rate:.1%}" for rate in np.average(rates, 0, sizes))]


def tenths(X, y, n_splits, groups=None):
    """90/10 splits whose test rows take turns, which takes most luck out of a mean."""
    units = np.arange(len(y)) if groups is None else groups
    for seed in range(n_splits):
        test = (
            np.random.default_rng(seed // 10).permutation(units.max() + 1)[units] % 10 == seed % 10
        )
        yield X[~test], X[test], y[~test], y[test], None if groups is None else groups[~test]


def strange_mixes(X, y):
    X_train, X_test, y_train, _ = split(X, y, 0)
    model = AbstainingRegressor(random_state=0).fit(X_train, y_train)
    changes = {
        "as measured": 1,
        "no cement": np.arange(8) != 0,
        "triple water": 1 + 2 * np.eye(8)[3],
    }
    rows = [
        [name, f"{model.predict_abstain(X_test * f).mean():.1%}"] for name, f in changes.items()
    ]
    print_table("Concrete test mixes, with no target", ["mixes", "refused"], rows)


def hill():
    X, y, truth = make_hill(30_000, return_truth=True, random_state=1000)
    rows = []
    for seed in range(30):
        train = make_hill(3375, random_state=seed)
        model = AbstainingRegressor(max_abstention=0.3, random_state=seed).fit(*train)
        answered = ~model.predict_abstain(X)
        mean, std = model.predict(X[answered], return_std=True)
        floor = np.mean((y - truth.mean)[answered & ~truth.outlier] ** 2)
        rows.append(
            [
                100 - 100 * answered[truth.outlier].mean(),
                100 * np.sqrt(np.mean((y[answered] - mean) ** 2) / floor) - 100,
                100 * np.mean(np.abs(y[answered] - mean) <= 2 * std),
                100 * calibrate(model.set_params(max_abstention=None)).predict_abstain(X).mean(),
            ]
        )
    header = ["outliers refused", "RMSE over the floor", "within 2 std", "refused with no target"]
    views = {"lowest": np.min, "mean": np.mean, "highest": np.max}
    table = [[name, *(f"{v:.1f}%" for v in view(rows, axis=0))] for name, view in views.items()]
    print_table("Hill, 30 training sets", ["", *header], table)
    print(f"\nWithin 4% of the floor in {sum(row[1] <= 4 for row in rows)} of {len(rows)}.")


def main():
    args = make_parser(__doc__).parse_args()
    warnings.simplefilter("ignore", UnmetTargetWarning)
    hill()
    concrete = load_batch(args.data, "concrete")
    strange_mixes(*concrete)
    rows = []
    for name in BATCH_SETS:
        X, y = load_batch(args.data, name)
        rows.append(check(name, tenths(X, y, 10 if len(y) < 2000 else 3 if len(y) < 20_000 else 1)))
    mixes = np.unique(concrete[0][:, :7], axis=0, return_inverse=True)[1]
    rows.append(check("concrete, unseen mixes", tenths(*concrete, 10, mixes)))
    print_table("Refused", ["set", "test rows", *(f"asked {rate:.0%}" for rate in RATES)], rows)


if __name__ == "__main__":
    main()
