"""RiskRejector beside the paper's four rules tuned in hindsight, all on the same kNN."""

import numpy as np

from benchmarks.common import geometric_mean, make_parser, print_table
from benchmarks.stream.data import CHAOTIC, REAL, START, chaotic_streams, load_stream, losses
from benchmarks.stream.hindsight import DRIFTS, RATES, RULES, point, reductions, slashed, sweep
from skreject import OnlineRejectingRegressor, WindowedKNeighborsRegressor, sweep_rejectors
from skreject.rejectors import BaselineRejector

KNN = WindowedKNeighborsRegressor()
LOG_RATIOS = np.linspace(-7, 3, 200)
# Under a target, only what changes a rule's ranking is left to tune.
TARGETED = ["risk", "drift", "loop_data", "loop_error"]
TARGETED += [BaselineRejector(window_size=size) for size in (1, 5, 20)]


def swept(X, y):
    """For each rule, the share refused and the relative RMSE at each of its own settings."""
    loss, points = sweep(KNN, X, y)
    # The margin is log(ratio) less a term that does not depend on it, so one run gives every ratio.
    margin = sweep_rejectors(OnlineRejectingRegressor(KNN), X, y, ["risk"])["score"][0, START:]
    points["risk"] = np.array([point(loss, margin - np.log(2) + v >= 0) for v in LOG_RATIOS])
    return {rule: own / [1, np.sqrt(loss.mean())] for rule, own in points.items()}


def targeted(X, y, rules):
    """Each rule's percent reduction under `max_abstention`, a column per rate."""
    columns = []
    for rate in RATES:
        model = OnlineRejectingRegressor(KNN, max_abstention=rate)
        result = sweep_rejectors(model, X, y, rules, start=START)
        everything = np.sqrt(losses(y, result["prediction"])[START:].mean())
        columns.append(100 * (1 - result["rmse"] / everything))
    return np.transpose(columns)


def compare(points, under_target):
    """The best published rule and ours: over their own settings, and then under a target."""
    gain = {rule: reductions(np.ones(1), own) for rule, own in points.items()}
    best = np.max([gain[rule] for rule in RULES], axis=0)
    return np.array([best, gain["risk"], under_target[1:].max(axis=0), under_target[0]])


def table(title, results):
    results = {**results, "mean": np.mean(list(results.values()), axis=0)}
    header = ["stream", "published, swept", "risk, swept", "published, target", "risk, target"]
    rows = [[name, *map(slashed, row)] for name, row in results.items()]
    print_table(f"Percent RMSE reduction at 20/30/40/50% refused, {title}", header, rows)


def transferred(streams):
    """The drift rule at the setting that was best on the other streams, held to the same rate."""
    gains = {name: targeted(X, y, ["risk", *DRIFTS]) for name, (X, y) in streams.items()}
    rows, ratios = [], []
    for name, (risk, *drifts) in gains.items():
        others = np.mean([gain[1:] for other, gain in gains.items() if other != name], axis=0)
        drift = np.array(drifts)[others.argmax(axis=0), range(len(RATES))]
        # A gain of under one percent would make the ratio meaningless.
        ratios.append(risk / np.maximum(drift, 1))
        rows.append([name, slashed(drift), slashed(risk), slashed(ratios[-1], 1)])
    rows.append(["geometric mean", "", "", slashed(map(geometric_mean, np.transpose(ratios)), 1)])
    header = ["stream", "drift", "risk", "ratio"]
    print_table("Under a target, with the drift rule tuned on the other real streams", header, rows)


def main():
    folder = make_parser(__doc__).parse_args().data
    real = {name: load_stream(folder, name) for name in REAL}
    table("real streams", {n: compare(swept(*d), targeted(*d, TARGETED)) for n, d in real.items()})
    transferred(real)
    per_stream, per_start = {}, {}
    for name in CHAOTIC:
        runs = [(swept(X, y), targeted(X, y, TARGETED)) for X, y in chaotic_streams(name)]
        points = {rule: np.mean([run[0][rule] for run in runs], axis=0) for rule in runs[0][0]}
        per_stream[name] = compare(points, np.mean([run[1] for run in runs], axis=0))
        per_start[name] = np.mean([compare(*run) for run in runs], axis=0)
    table("chaotic streams, one setting per stream", per_stream)
    table("chaotic streams, one setting per starting point", per_start)


if __name__ == "__main__":
    main()
