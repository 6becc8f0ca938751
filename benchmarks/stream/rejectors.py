"""RiskRejector beside the paper's four rules tuned in hindsight, all on the same kNN."""

import numpy as np

from benchmarks.common import make_parser, print_table
from benchmarks.stream.data import CHAOTIC, REAL, START, chaotic_streams, load_stream, losses
from benchmarks.stream.hindsight import RATE_NAMES, RATES, RULES, point, reductions, sweep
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
    """The mean over the streams at each rate, and then each stream at the second rate."""
    ways = ["published, swept", "risk, swept", "published, target", "risk, target"]
    mean = np.mean(list(results.values()), axis=0)
    rows = [
        [f"mean, {rate}", *map(round, row)] for rate, row in zip(RATE_NAMES, mean.T, strict=True)
    ]
    rows += [[f"{name}, {RATE_NAMES[1]}", *map(round, own[:, 1])] for name, own in results.items()]
    print_table(f"Percent RMSE reduction, {title}", ["stream", *ways], rows)


def main():
    folder = make_parser(__doc__).parse_args().data
    real = {name: load_stream(folder, name) for name in REAL}
    table("real streams", {n: compare(swept(*d), targeted(*d, TARGETED)) for n, d in real.items()})
    results = {}
    for name in CHAOTIC:
        runs = [(swept(X, y), targeted(X, y, TARGETED)) for X, y in chaotic_streams(name)]
        points = {rule: np.mean([run[0][rule] for run in runs], axis=0) for rule in runs[0][0]}
        results[name] = compare(points, np.mean([run[1] for run in runs], axis=0))
    table("chaotic streams", results)
