"""What each addition to the paper's method is worth: the error without it, over that with it."""

import numpy as np
from sklearn.datasets import load_diabetes

from benchmarks.common import (
    BATCH_SETS,
    geometric_mean,
    load_batch,
    make_parser,
    print_table,
    split,
)
from skreject import AbstainingRegressor
from skreject.metrics import rmse_at_coverage

WITHOUT = [
    {"n_members": 1},
    {"n_frequencies": 0},
    {"input_scaling": "standard"},
    {"scale_labels": False},
    {"activation": "relu"},
    {"solver": "adam"},
    {"weight_decay": 0.0},
    {"early_stopping": False},
    {"two_sided": False},
    {"n_neighbors": 0},
    {"decision": "gate"},
]


def error(X, y, settings):
    """The mean RMSE at coverages from 50% to 90%, which is steadier than that at any one."""
    errors = []
    for seed in range(5 if len(y) < 2000 else 1):
        X_train, X_test, y_train, y_test = split(X, y, seed)
        model = AbstainingRegressor(max_abstention=0.3, random_state=seed, **settings)
        model.fit(X_train, y_train)
        said = y_test, model.predict(X_test), model.score_samples(X_test)
        errors += [rmse_at_coverage(*said, coverage=c) for c in np.linspace(0.5, 0.9, 9)]
    return np.mean(errors)


def main():
    parser = make_parser(__doc__)
    parser.add_argument("--only", nargs="+", help="the parameters to switch off; default all")
    args = parser.parse_args()
    sets = {name: load_batch(args.data, name) for name in BATCH_SETS}
    sets["diabetes"] = load_diabetes(return_X_y=True)
    usual = [error(*data, {}) for data in sets.values()]
    rows = []
    for settings in WITHOUT:
        ((name, value),) = settings.items()
        if not args.only or name in args.only:
            ratios = np.divide([error(*data, settings) for data in sets.values()], usual)
            rows.append(
                [f"`{name}={value!r}`", *(f"{r:.2f}" for r in [geometric_mean(ratios), *ratios])]
            )
    print_table("RMSE at 50% to 90% coverage, over the defaults'", ["with", "mean", *sets], rows)


if __name__ == "__main__":
    main()
