"""Table 1 and Figures 3 to 6 of "Reject Options for Incremental Regression Scenarios"."""

from pathlib import Path

import numpy as np
from matplotlib.figure import Figure

from benchmarks.common import make_parser, print_table
from benchmarks.stream.data import CHAOTIC, GAIT, START, chaotic_streams, load_stream
from benchmarks.stream.hindsight import GAMMAS, RATE_NAMES, RULES, front, reductions, sweep
from skreject import WindowedKNeighborsRegressor

RESULTS = Path(__file__).parents[1] / "results"

# The paper trains on 1,000 rows and scores the next 2,000. It names no k and no window; these come
# nearest to its table.
END = START + 2000
KNN = WindowedKNeighborsRegressor(3, END, scale=False)

TUNED = "baseline, best of windows 1, 5 and 20"
PRINTED = {
    "chaotic": [(52, 58, 65, 73), (40, 42, 47, 55), (25, 26, 29, 34), (22, 21, 20, 20)],
    "gait": [(10, 15, 17, 20), (4, 6, 8, 9), (8, 10, 13, 15), (2, 2, 2, 2)],
}


def measure(X, y):
    """A sweep in which the baseline has the drift rule's rolling mean of 20, beside its best."""
    loss, points = sweep(KNN, X[:END], y[:END])
    return loss, points | {
        TUNED: points["baseline"],
        "baseline": points["baseline"][-len(GAMMAS) :],
    }


def table(kind, runs):
    """`runs` holds, for each stream, one sweep per starting point."""
    rows = []
    for rule, printed in zip([*RULES, TUNED], [*PRINTED[kind], None], strict=True):
        found = [[reductions(loss, points[rule]) for loss, points in own] for own in runs.values()]
        by_start = np.mean(found, axis=0)
        rows += [[rule, "printed", *printed]] if printed else []
        rows.append([rule, "ours", *map(round, by_start.mean(axis=0))])
        if len(by_start) > 1:
            rows.append([rule, "deviation over starting points", *map(round, by_start.std(axis=0))])
    print_table(f"Table 1, {kind}: percent RMSE reduction", ["rule", "source", *RATE_NAMES], rows)


def plot(kind, runs):
    """The RMSE-reject curves above the errors over time, for each stream's first starting point."""
    figure = Figure((16, 7), layout="constrained")
    for (top, bottom), (name, own) in zip(figure.subplots(2, 4).T, runs.items(), strict=True):
        loss, points = own[0]
        for rule in RULES:
            (line,) = top.plot(*front(loss, points[rule]), label=rule)
            top.scatter(*points[rule].T, s=5, alpha=0.3, color=line.get_color())
        top.set(title=name, xlabel="share refused", ylabel="RMSE of the answered rows")
        top.set(xlim=(0, 1), ylim=(0, 1.15 * np.sqrt(loss.mean())))
        error = np.sqrt(loss)
        bottom.plot(error, linewidth=0.5, label="local error")
        bottom.plot(np.cumsum(error) / np.arange(1, len(error) + 1), label="mean so far")
        bottom.set(xlabel=f"rows after the first {START:,}", ylabel="error")
    top.legend()
    bottom.legend()
    RESULTS.mkdir(exist_ok=True)
    figure.savefig(path := RESULTS / f"stream_paper_{kind}.png", dpi=90)
    print(f"\nWrote {path.name} to benchmarks/results")


def main():
    folder = make_parser(__doc__).parse_args().data
    streams = {
        "chaotic": {name: chaotic_streams(name) for name in CHAOTIC},
        "gait": {name: [load_stream(folder, name)] for name in GAIT},
    }
    for kind, named in streams.items():
        runs = {name: [measure(*data) for data in own] for name, own in named.items()}
        table(kind, runs)
        plot(kind, runs)
