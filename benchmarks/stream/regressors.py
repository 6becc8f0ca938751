"""The default stream regressor beside three baselines and river's trees, at 30% refused."""

import numpy as np
from river import datasets, forest, preprocessing, tree

from benchmarks.common import geometric_mean, load_batch, make_parser, print_table
from benchmarks.stream.baselines import BASELINES, tuned_rmse
from benchmarks.stream.data import GAIT, REAL, load_stream, summary
from skreject import OnlineRejectingRegressor, prequential


def answered_rmse(X, y, estimator=None, rejector="risk"):
    said = prequential(OnlineRejectingRegressor(estimator, rejector, max_abstention=0.3), X, y)
    return summary(y, said.prediction, said.abstain)[1]


def against_baselines(title, streams):
    rows = []
    for name, (X, y) in streams.items():
        peers = [tuned_rmse(y, predict(X, y)) for predict in BASELINES.values()]
        ours = answered_rmse(X, y)
        rows.append([name, *peers, ours, ours / min(peers)])
    rows.append(["geometric mean", "", "", "", "", geometric_mean(row[-1] for row in rows)])
    print_table(title, ["stream", *BASELINES, "default", "over the best"], rows)


def against_trees(streams):
    peers = [tree.HoeffdingAdaptiveTreeRegressor(seed=0), forest.ARFRegressor(seed=0)]
    rows = []
    for name, (X, y) in streams.items():
        # river needs a model per output, and a forest for each of 36 would take an hour.
        y = y[:, ::9].copy() if name in GAIT else y
        trees = [answered_rmse(X, y, preprocessing.StandardScaler() | p, "drift") for p in peers]
        rows.append([name, *trees, answered_rmse(X, y)])
    header = ["stream", "adaptive tree", "adaptive forest", "default"]
    print_table("river's trees with Page-Hinkley; on gait, every ninth channel", header, rows)


def shuffled(X, y):
    order = np.random.default_rng(0).permutation(len(y))
    return X[order], y[order]


def others(folder):
    """Two tables in their stored order, and three of river's generators."""
    streams = {name: load_batch(folder, name) for name in ("naval", "protein")}
    generators = {
        "Friedman, abrupt drift": datasets.synth.FriedmanDrift("gra", (3000, 6000), seed=0),
        "Friedman, local drift": datasets.synth.FriedmanDrift("lea", (2000, 4000, 6000), seed=0),
        "Planes2D": datasets.synth.Planes2D(seed=0),
    }
    for name, generator in generators.items():
        rows, y = zip(*generator.take(9000), strict=True)
        streams[name] = np.array([list(x.values()) for x in rows], float), np.array(y, float)
    return streams


def main():
    parser = make_parser(__doc__)
    parser.add_argument("--short", action="store_true", help="leave out river's trees")
    arguments = parser.parse_args()
    streams = {name: load_stream(arguments.data, name) for name in REAL}
    against_baselines("Answered RMSE", streams)
    against_baselines("Shuffled rows", {name: shuffled(*data) for name, data in streams.items()})
    against_baselines("Tables and generators", others(arguments.data))
    if not arguments.short:
        against_trees(streams)
