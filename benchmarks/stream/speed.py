"""Time the stream estimators beside river and PyNomaly."""

import copy
import os
import pickle
import resource
import subprocess
import sys
import tempfile
import time

import numpy as np
from river import tree

from benchmarks.common import make_parser, print_table
from benchmarks.stream.data import load_stream, losses
from benchmarks.stream.peers import (
    as_dicts,
    bare_loop,
    page_hinkley_loop,
    refit_pynomaly,
    river_knn,
)
from benchmarks.stream.real import load_frame
from skreject import OnlineRejectingRegressor, WindowedKNeighborsRegressor, to_river
from skreject.datasets import make_chaotic_stream


def ours(rejector="drift", window_size=1000):
    knn = WindowedKNeighborsRegressor(window_size=window_size)
    return OnlineRejectingRegressor(knn, rejector, max_abstention=0.3)


def default():
    return OnlineRejectingRegressor(max_abstention=0.3)


def in_arrays(model, X, y):
    model.partial_fit_predict(X, y)


def row_by_row(model, X, y):
    for t in range(len(X)):
        model.learn(model.decide(X[t : t + 1]).row_id, y[t : t + 1])


def dict_by_dict(model, rows, labels):
    for x, y in zip(rows, labels, strict=True):
        model.learn(model.decide(x).row_id, y)


def per_row(run, model, X, y, warm=1000, n=None, repeats=5):
    """The least processor time over some repeats, in µs per row, once `warm` rows are learned."""
    run(model, X[:warm], y[:warm])
    X, y, times = X[warm:][:n], y[warm:][:n], []
    for _ in range(repeats):
        twin = copy.deepcopy(model)
        start = time.process_time()
        run(twin, X, y)
        times.append(time.process_time() - start)
    return 1e6 * min(times) / len(X)


def against_river(streams):
    rows = []
    for name, (X, y) in streams.items():
        dicts, labels = as_dicts(X), y.tolist()
        peer = per_row(page_hinkley_loop, river_knn(), dicts, labels, n=1000, repeats=3)
        rows.append([name, "river's kNN, Page-Hinkley", "dicts", peer, 1.0])
        for label, make in (("kNN, drift", ours), ("default", default)):
            times = {
                "arrays": per_row(in_arrays, make(), X, y),
                "decide, learn": per_row(row_by_row, make(), X, y),
                "decide, learn, dicts": per_row(dict_by_dict, make(), dicts, labels),
                "to_river": per_row(bare_loop, to_river(make()), dicts, labels),
            }
            rows += [[name, label, way, took, peer / took] for way, took in times.items()]
    print_table("Window 1,000", ["stream", "model", "calls", "µs per row", "times river"], rows)


def default_cost(streams):
    rows = []
    for name, (X, y) in streams.items():
        plain, best = (per_row(in_arrays, make(), X, y) for make in (ours, default))
        rows.append([name, plain, best, best / plain])
    print_table("Arrays, µs per row", ["stream", "kNN, drift", "default", "ratio"], rows)


def against_pynomaly(streams):
    rows = []
    for name, (X, y) in streams.items():
        errors = np.sqrt(losses(y, ours().partial_fit_predict(X, y).prediction))[:, None]
        for rule, points in (("loop_data", X), ("loop_error", errors)):
            start = time.process_time()
            refit_pynomaly(points[:1300])
            peer = 1e6 * (time.process_time() - start) / 300
            took = per_row(in_arrays, ours(rule), X, y, n=3000, repeats=3)
            rows.append([name, rule, peer, took, peer / took])
    header = ["stream", "rule", "PyNomaly alone", "ours with the kNN", "ratio"]
    print_table("LoOP, µs per row", header, rows)


def windows(streams):
    rows = []
    for name, (X, y) in streams.items():
        X, y = np.tile(X, (3, 1)), np.tile(y, 3)
        for size in (100, 1000, 10_000):
            model, dicts = river_knn(size), as_dicts(X[: size + 200])
            for x, label in zip(dicts[:size], y.tolist(), strict=False):
                model.learn_one(x, label)
            peer = per_row(
                page_hinkley_loop, model, dicts[size:], y[size:][:200].tolist(), 1, 199, 1
            )
            took = per_row(in_arrays, ours(window_size=size), X, y, size, 3000, 3)
            rows.append([name, f"kNN, drift, window {size:,}", peer, took])
            rows[-1] += latency(ours(window_size=size), X, y, size)
        rows.append([name, "default", "", "", *latency(default(), X, y, 1000)])
    header = ["stream", "model", "river", "arrays", "one row: median", "99.9th percentile"]
    print_table("Windows and latency, µs", header, rows)


def latency(model, X, y, warm, n=8000):
    """The median and 99.9th percentile of the processor time of one `decide` and its `learn`."""
    model.fit(X[:warm], y[:warm])
    stamps = [time.thread_time()]
    for t in range(warm, warm + n):
        row_by_row(model, X[t : t + 1], y[t : t + 1])
        stamps.append(time.thread_time())
    return (1e6 * np.quantile(np.diff(stamps), [0.5, 0.999])).tolist()


def overhead(streams):
    def bare(X, y):
        model = tree.HoeffdingTreeRegressor()
        bare_loop(model, as_dicts(X), y.tolist())

    def wrapped(X, y):
        OnlineRejectingRegressor(tree.HoeffdingTreeRegressor(), max_abstention=0.3).fit(X, y)

    rows = []
    for name, (X, y) in streams.items():
        times = {bare: [], wrapped: []}
        for _ in range(5):
            for run, took in times.items():
                start = time.process_time()
                run(X[:5000], y[:5000])
                took.append(1e6 * (time.process_time() - start) / 5000)
        alone, inside = map(min, times.values())
        rows.append([name, alone, inside, 100 * (inside / alone - 1)])
    print_table("Hoeffding tree, µs per row", ["stream", "bare", "wrapped", "overhead %"], rows)


def long_run(n_parts=5, part=1_000_000, chunk=5000):
    """A stream that never changes, far from the origin, so any drift shows in the last columns."""
    rng, model, rows = np.random.default_rng(0), default(), []
    for i in range(n_parts):
        took = lost = answered = 0.0
        for _ in range(part // chunk):
            X = rng.uniform(size=(chunk, 3))
            y = np.sin(4 * X[:, 0]) + X[:, 1] + rng.normal(0, 0.05 + 0.3 * X[:, 2] ** 2)
            start = time.process_time()
            said = model.partial_fit_predict(X + 1e6, y + 1e6)
            took += time.process_time() - start
            lost += losses(y + 1e6, said.prediction)[~said.abstain].sum()
            answered += (~said.abstain).sum()
        peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss // 1024
        size = len(pickle.dumps(model)) // 1024
        quality = f"{np.sqrt(lost / answered):.4f}", f"{1 - answered / part:.4f}"
        rows.append([f"{(i + 1) * part:,}", 1e6 * took / part, size, peak, *quality])
    header = ["rows", "µs per row", "pickle KiB", "peak MiB", "answered RMSE", "refused"]
    print_table("The default model on a long stream", header, rows)


def raw_rows(folder):
    """A dict with text and a date, beside an array row of as many features."""
    X, y = load_frame(folder, "steel_plant_energy")
    model = default().fit(X[:10], y[:10])
    numbers = np.random.default_rng(0).uniform(
        size=(len(y), sum(model._journal_.stream.reader.widths))
    )
    dicts = per_row(dict_by_dict, default(), X.to_dict("records"), y.tolist(), n=5000)
    rows = [["dicts", dicts, 1.0]]
    for name, array in (("features", numbers), ("columns", numbers[:, : X.shape[1]].copy())):
        took = per_row(row_by_row, default(), array, y, n=5000)
        rows.append([f"arrays of as many {name}", took, dicts / took])
    print_table("steel_plant_energy, one row a call", ["rows", "µs per row", "dicts over it"], rows)


def first_calls(checkout=None):
    """The seconds of a new process's first row, with an empty cache of kernels and a full one."""
    code = (
        "import time, skreject; start = time.process_time();"
        "skreject.OnlineRejectingRegressor().decide([[0.0]]); print(time.process_time() - start)"
    )
    with tempfile.TemporaryDirectory() as folder:
        options = {"env": os.environ | {"NUMBA_CACHE_DIR": folder}, "cwd": checkout}
        command = [sys.executable, "-c", code]
        return [float(subprocess.check_output(command, **options)) for _ in range(2)]


def narrow_and_wide(folder):
    lorenz, gait = make_chaotic_stream(random_state=0), load_stream(folder, "gait_1")
    # Six channels of the row before bring gait to the 42 features of the paper's recordings.
    wide = np.hstack([gait[0][1:], gait[0][:-1, :6]]), gait[1][1:, 0].copy()
    return {"3 features": (lorenz[0], lorenz[1][:, 0].copy()), "42 features": wide}


def main():
    parser = make_parser(__doc__)
    parser.add_argument("--short", action="store_true", help="leave out the five million rows")
    arguments = parser.parse_args()
    streams, gait = narrow_and_wide(arguments.data), load_stream(arguments.data, "gait_1")
    if not arguments.short:
        long_run()
    against_river(streams)
    raw_rows(arguments.data)
    print_table("The first call, seconds", ["compiling", "from the cache"], [first_calls()])
    default_cost({**streams, "36 features, 36 outputs": gait})
    against_pynomaly(streams)
    windows(streams)
    overhead(streams)
