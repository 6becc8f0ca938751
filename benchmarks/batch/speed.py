"""The batch estimators' speed: scale, a second core, and training beside Keras and scikit-learn."""

import multiprocessing
import os
import resource
import signal
import threading
import time
import tracemalloc
import warnings

import numpy as np
import pandas as pd
from sklearn.base import clone
from sklearn.compose import make_column_transformer
from sklearn.linear_model import Ridge
from sklearn.neural_network import MLPRegressor
from sklearn.pipeline import make_pipeline

from benchmarks.batch.table_data import load_table, table_splits
from benchmarks.common import cpu_timed, load_batch, make_parser, print_table, split, timed
from skreject import AbstainingRegressor, SelectiveRegressor
from skreject.datasets import make_hill


def training(folder):
    """Whole warm `fit` calls, with the same layers, batches, optimiser and number of steps."""
    from skreject._batch.learners.network.program import tf

    concrete = split(*load_batch(folder, "concrete"), 0)[::2]
    rows = []
    for widths, batch, epochs, data in [
        ((50,), 1, 40, concrete),
        ((200, 200), 12, 200, make_hill(2250, random_state=0)),
    ]:
        X, y = ((part - part.mean(axis=0)) / part.std(axis=0) for part in data)
        ours = AbstainingRegressor.from_paper(
            hidden_layer_sizes=widths, activation="relu", batch_size=batch, random_state=0
        )
        ours.set_params(learning_rate=1e-4, max_abstention=0.3, max_epochs=1).fit(X, y)
        seconds = timed(ours.set_params(max_epochs=epochs).fit, X, y)[1]
        # The peers get the rows that we train on, and do no validation.
        kept = len(y) - len(y) // 5
        X, y = X[:kept], y[:kept]
        mlp = MLPRegressor(hidden_layer_sizes=widths, solver="sgd", batch_size=batch, alpha=0)
        mlp.set_params(learning_rate_init=1e-4, max_iter=epochs, n_iter_no_change=epochs)
        layers = [tf.keras.layers.Dense(width, "relu") for width in widths]
        keras = tf.keras.Sequential([*layers, tf.keras.layers.Dense(1)])
        keras.compile(tf.keras.optimizers.SGD(1e-4, 0.9, nesterov=True), "mse")
        keras.fit(X, y, batch_size=batch, verbose=0)
        peers = [
            timed(keras.fit, X, y, batch_size=batch, epochs=epochs, verbose=0)[1],
            timed(mlp.fit, X, y)[1],
        ]
        steps = epochs * -(-kept // batch)
        per_step = [1e6 * t / steps for t in (seconds, *peers)]
        rows.append([f"{widths}, {batch}", *per_step, *(t / seconds for t in peers)])
    header = ["layers, batch", "ours", "Keras", "MLPRegressor", "Keras / ours", "MLP / ours"]
    print_table("Training, µs per step", header, rows)


def wide_data(n_rows):
    rng = np.random.default_rng(0)
    X = rng.standard_normal((n_rows, 90))
    signal = np.sin(X[:, 0] + X[:, 1]) + X[:, 2] * X[:, 3] + 0.1 * X[:, 10:].sum(axis=1)
    return X, signal + rng.standard_normal(n_rows) * np.where(X[:, 4] > 0.5, 2, 0.2)


def peak_megabytes():
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024


def fit_at_scale(n_rows):
    """In a new process: seconds, memory above the libraries' own, and the answered RMSE."""
    model = AbstainingRegressor(max_abstention=0.35, max_epochs=1, steps_per_epoch=1)
    model.fit(*wide_data(100))
    before = peak_megabytes()
    X, y = wide_data(n_rows + 10_000)
    model = AbstainingRegressor(max_abstention=0.35, random_state=0)
    seconds = timed(model.fit, X[:n_rows], y[:n_rows])[1]
    model.predict(X)
    memory = peak_megabytes() - before
    errors = (model.predict(X[n_rows:]) - y[n_rows:])[~model.predict_abstain(X[n_rows:])]
    return [n_rows, seconds, X.nbytes / 2**20, memory, np.sqrt(np.mean(errors**2))]


def scale(_):
    with multiprocessing.get_context("spawn").Pool(1, maxtasksperchild=1) as pool:
        rows = pool.map(fit_at_scale, [125_000, 500_000], chunksize=1)
    header = [
        "rows",
        "fit s",
        "data MB",
        "peak MB above the libraries'",
        "answered RMSE (floor 0.2)",
    ]
    print_table("Scale, 90 features", header, rows)

    X, y = wide_data(50_000)
    model = AbstainingRegressor(max_epochs=1).fit(X, y)
    signal.signal(signal.SIGINT, signal.default_int_handler)
    threading.Timer(3, os.kill, [os.getpid(), signal.SIGINT]).start()
    start = time.perf_counter()
    try:
        model.set_params(max_epochs=100).fit(X, y)
    except KeyboardInterrupt:
        print(f"\nCtrl-C stopped a fit after {time.perf_counter() - start - 3:.2f} s.")


def table(n_rows=5000, n_columns=10, n_levels=100, n_outputs=1):
    rng = np.random.default_rng(0)
    X, level = rng.random((n_rows, n_columns)), rng.integers(n_levels, size=n_rows)
    mixing = rng.normal(size=(5, n_outputs))
    y = np.sin(4 * X[:, :5]) @ mixing + rng.normal(size=(n_levels, n_outputs))[level]
    y += rng.normal(size=y.shape) * X[:, [5]]
    return pd.DataFrame(X).add_prefix("x").assign(level=[f"kind {k}" for k in level]), y


def cost(model, X, y):
    """CPU seconds of a warm fit and of scoring as many rows, and NumPy's peak bytes in that fit."""
    clone(model).fit(X, y).score_samples(X)
    tracemalloc.start()
    clone(model).fit(X, y)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return np.array([cpu_timed(model.fit, X, y)[1], cpu_timed(model.score_samples, X)[1], peak])


def growth(_):
    """Ten times the rows, columns, levels or outputs."""
    network = AbstainingRegressor(random_state=0)
    numbers = make_column_transformer(("drop", ["level"]), remainder="passthrough")
    wrapper = SelectiveRegressor(make_pipeline(numbers, Ridge()), random_state=0)
    rows = []
    for model, name, size in [
        (network, "n_rows", 5000),
        (network, "n_columns", 30),
        (network, "n_levels", 200),
        (network, "n_outputs", 10),
        (wrapper, "n_rows", 20_000),
    ]:
        small, large = (cost(model, *table(**{name: n})) for n in (size, 10 * size))
        rows.append([type(model).__name__, f"{size:,} {name[2:]}", small[0], *large / small])
    header = ["model", "from", "fit there, s", "fit", "scoring", "memory"]
    print_table("The cost at ten times the size, as a multiple", header, rows)


def fit_on_cores(folder, cores):
    os.sched_setaffinity(0, cores)
    seconds = []
    for name in ("ames", "hotel_rates", "flight_delay"):
        X, y = load_table(folder, name)
        train = next(table_splits(len(y)))[1]
        model = AbstainingRegressor(random_state=0).fit(X.iloc[train], y[train])
        seconds.append(timed(model.fit, X.iloc[train], y[train])[1])
    return seconds


def cores(folder):
    """Run this alone, and without a limit on threads."""
    allowed = sorted(os.sched_getaffinity(0))
    with multiprocessing.get_context("spawn").Pool(1, maxtasksperchild=1) as pool:
        rows = [[n, *pool.apply(fit_on_cores, [folder, allowed[:n]])] for n in (1, 2)]
    print_table(
        "A warm fit, seconds on the clock", ["cores", "ames", "hotel_rates", "flight_delay"], rows
    )


def main():
    # Scale goes first: a new process starts with its parent's peak memory on record.
    parts = {part.__name__: part for part in (scale, growth, cores, training)}
    parser = make_parser(__doc__)
    parser.add_argument("--parts", nargs="+", default=list(parts), choices=list(parts))
    args = parser.parse_args()
    warnings.simplefilter("ignore")
    for name in args.parts:
        parts[name](args.data)
