"""AbstainingRegressor beside four peers: errors, likelihood and fit time, in one run."""

import warnings

import numpy as np

from benchmarks.batch.scores import COLUMNS, score, score_ours
from benchmarks.batch.sets import OTHER_SETS
from benchmarks.common import (
    BATCH_SETS,
    geometric_mean,
    load_batch,
    make_parser,
    print_table,
    split,
    timed,
)
from skreject import AbstainingRegressor


def compare(X, y, n_splits):
    """Each model's mean figures: those of `COLUMNS`, the abstained share and warm seconds."""
    from benchmarks.batch.peers import PEERS

    results = {name: [] for name in ["skreject", *PEERS]}
    for seed in range(n_splits):
        X_train, X_test, y_train, y_test = split(X, y, seed)
        ours = AbstainingRegressor(max_abstention=0.3, max_epochs=1, random_state=seed)
        if seed == 0:
            ours.fit(X_train, y_train)  # compiles
        ours = AbstainingRegressor(max_abstention=0.3, random_state=seed)
        seconds = timed(ours.fit, X_train, y_train)[1]
        refused = ours.predict_abstain(X_test).mean()
        results["skreject"].append([*score_ours(ours, X_test, y_test), refused, seconds])
        for name, peer in PEERS.items():
            model, seconds = timed(peer(seed).fit, X_train, y_train)
            mean, std = model.predict(X_test)
            results[name].append([*score(y_test, mean, std, -std), np.nan, seconds])
    return {name: np.mean(rows, axis=0) for name, rows in results.items()}


def main():
    parser = make_parser(__doc__)
    parser.add_argument("--sets", nargs="+", default=BATCH_SETS, choices=[*BATCH_SETS, *OTHER_SETS])
    parser.add_argument("--other", action="store_true", help="run the sets that are not from UCI")
    parser.add_argument("--splits", type=int, default=10, help="for sets under 2,000 rows")
    args = parser.parse_args()
    warnings.simplefilter("ignore")

    details, summary = [], []
    for name in OTHER_SETS if args.other else args.sets:
        X, y = OTHER_SETS[name]() if name in OTHER_SETS else load_batch(args.data, name)
        n_splits = args.splits if len(y) < 2000 else 2 if len(y) < 20_000 else 1
        results = compare(X, y, n_splits)
        details += [[name, model, *figures] for model, figures in results.items()]
        ours = results.pop("skreject")
        best = np.min(list(results.values()), axis=0)
        speed = results["NGBoost"][-1] / ours[-1]
        summary.append([name, n_splits, ours[1] / best[1], ours[3] < best[3], ours[-1], speed])
    print_table("Every model", ["set", "model", *COLUMNS, "refused", "warm s"], details)
    header = ["set", "splits", "RMSE at 70% / best peer's", "lowest NLL", "warm s"]
    print_table("skreject against the peers", [*header, "NGBoost's time / ours"], summary)
    print(f"\nGeometric mean of the RMSE ratio: {geometric_mean(r[2] for r in summary):.3f}")
    print(f"Geometric mean of the time ratio: {geometric_mean(r[-1] for r in summary):.2f}")


if __name__ == "__main__":
    main()
