"""Both estimators on real data: the error with and without abstention, the rate and the time."""

from benchmarks.common import load_batch, make_parser, print_table, split, timed
from benchmarks.stream import glance
from skreject import AbstainingRegressor
from skreject.metrics import abstention_rate, rmse_at_coverage, selective_rmse


def main():
    folder = make_parser(__doc__).parse_args().data
    rows = []
    for name in ("concrete", "protein"):
        X, X_test, y, y_test = split(*load_batch(folder, name), 0)
        model, seconds = timed(AbstainingRegressor(max_abstention=0.3, random_state=0).fit, X, y)
        said = y_test, model.predict(X_test), model.score_samples(X_test)
        errors = rmse_at_coverage(*said, coverage=1.0), selective_rmse(*said)
        rows.append([name, *errors, abstention_rate(*said), seconds])
    header = ["set", "RMSE", "answered RMSE", "refused", "seconds, cold"]
    print_table("AbstainingRegressor, max_abstention=0.3", header, rows)
    glance.run(folder)


if __name__ == "__main__":
    main()
