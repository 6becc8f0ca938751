"""AbstainingRegressor's speed: training beside Keras and scikit-learn, prediction, and scale."""

import multiprocessing
import os
import resource
import signal
import threading
import time
import warnings

import numpy as np
from sklearn.neural_network import MLPRegressor

from benchmarks.common import load_batch, make_parser, print_table, split, timed
from skreject import AbstainingRegressor
from skreject.datasets import make_hill


def training(folder):
    """Whole warm `fit` calls, with the same layers, batches, optimiser and number of steps."""
    from benchmarks.dar.method import dar, tf

    concrete = split(*load_batch(folder, "concrete"), 0)[::2]
    rows = []
    for widths, batch, epochs, data in [
        ((50,), 1, 40, concrete),
        ((200, 200), 12, 200, make_hill(2250, random_state=0)),
    ]:
        X, y = ((part - part.mean(axis=0)) / part.std(axis=0) for part in data)
        ours = dar(hidden_layer_sizes=widths, activation="relu", batch_size=batch, random_state=0)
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


def prediction(folder):
    from benchmarks.batch.peers import PEERS

    rows = []
    for name in ("concrete", "power"):
        X, y = load_batch(folder, name)
        rng = np.random.default_rng(0)
        many = X[rng.integers(len(X), size=10**6)] + rng.normal(0, 0.05, (10**6, 1)) * X.std(axis=0)
        ours = AbstainingRegressor(random_state=0).fit(X, y)
        calls = {"skreject": lambda X, ours=ours: ours.predict(X, return_std=True)}
        calls |= {label: peer(0).fit(X, y).predict for label, peer in PEERS.items()}
        for label, call in calls.items():
            one = np.median([timed(call, many[i : i + 1])[1] for i in range(30)])
            # The peers' time for a million is ten times that for 100,000.
            share = 1 if label == "skreject" else 10
            rows.append([name, label, 1e6 * one, share * timed(call, many[::share])[1]])
    print_table("Prediction with a std", ["set", "model", "one row, µs", "a million rows, s"], rows)


def wide_data(n_rows):
    rng = np.random.default_rng(0)
    X = rng.standard_normal((n_rows, 90))
    signal = np.sin(X[:, 0] + X[:, 1]) + X[:, 2] * X[:, 3] + 0.1 * X[:, 10:].sum(axis=1)
    return X, signal + rng.standard_normal(n_rows) * np.where(X[:, 4] > 0.5, 2, 0.2)


def peak_megabytes():
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024


def fit_at_scale(n_rows):
    """In a new process: seconds, memory above TensorFlow's own, and the answered RMSE."""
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
    header = ["rows", "fit s", "data MB", "peak MB above TensorFlow's", "answered RMSE (floor 0.2)"]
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


def main():
    # Scale goes first: a new process starts with its parent's peak memory on record.
    parts = {part.__name__: part for part in (scale, training, prediction)}
    parser = make_parser(__doc__)
    parser.add_argument("--parts", nargs="+", default=list(parts), choices=list(parts))
    args = parser.parse_args()
    warnings.simplefilter("ignore")
    for name in args.parts:
        parts[name](args.data)


if __name__ == "__main__":
    main()
