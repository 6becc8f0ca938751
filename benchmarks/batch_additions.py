"""What each addition to the paper's method is worth: the error without it, over that with it."""

import numpy as np

from benchmarks.batch_scores import score_ours
from benchmarks.batch_sets import OTHER_SETS
from benchmarks.common import (
    BATCH_SETS,
    geometric_mean,
    load_batch,
    make_parser,
    print_table,
    split,
)
from skreject import AbstainingRegressor

WITHOUT = [
    {"n_members": 1},
    {"n_frequencies": 0},
    {"input_scaling": "standard"},
    {"scale_labels": False},
    {"activation": "relu"},
    {"solver": "adam"},
    {"weight_decay": 0.0},
    {"early_stopping": False},
    {"mean_weight": 0.0},
    {"two_sided": False},
    {"n_neighbors": 0},
    {"decision": "gate"},
]


def area(X, y, settings):
    """The mean area under the RMSE-reject curve, which is steadier than any one point of it."""
    areas = []
    for seed in range(4 if len(y) < 2000 else 1):
        X_train, X_test, y_train, y_test = split(X, y, seed)
        model = AbstainingRegressor(max_abstention=0.3, random_state=seed, **settings)
        areas.append(score_ours(model.fit(X_train, y_train), X_test, y_test)[2])
    return np.mean(areas)


def main():
    parser = make_parser(__doc__)
    parser.add_argument("--only", nargs="+", help="the parameters to switch off; default all")
    args = parser.parse_args()
    sets = {name: load_batch(args.data, name) for name in BATCH_SETS}
    sets |= {name: OTHER_SETS[name]() for name in ("heavy-tails", "pure-noise")}
    usual = [area(*data, {}) for data in sets.values()]
    rows = []
    for settings in WITHOUT:
        ((name, value),) = settings.items()
        if not args.only or name in args.only:
            ratios = np.divide([area(*data, settings) for data in sets.values()], usual)
            rows.append(
                [f"`{name}={value!r}`", *(f"{r:.2f}" for r in [geometric_mean(ratios), *ratios])]
            )
    print_table(
        "Area under the RMSE-reject curve, over the defaults'", ["with", "mean", *sets], rows
    )


if __name__ == "__main__":
    main()
