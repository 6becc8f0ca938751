"""Arguments, data and tables that the benchmarks share."""

import argparse
import time
from pathlib import Path

import numpy as np
import pandas as pd

RESULTS = Path(__file__).parent / "results"
BATCH_SETS = ["concrete", "energy", "kin8nm", "naval", "power", "protein", "wine", "yacht"]


def make_parser(description):
    """A command line whose first argument is the data folder, with the sets' folders inside."""
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("data", type=Path, help="the folder that holds tables/, uci/ and streams/")
    return parser


def load_batch(folder, name):
    """The features and the first target of one batch set, without repeated rows."""
    frame = pd.read_csv(Path(folder) / "uci" / f"{name}.csv.gz").drop_duplicates()
    targets = [column for column in frame if column.startswith("y_")]
    return frame.drop(columns=targets).to_numpy(float), frame[targets[0]].to_numpy(float)


def split(X, y, seed):
    """A seeded 90/10 split: X_train, X_test, y_train, y_test."""
    order = np.random.default_rng(seed).permutation(len(y))
    train, test = np.split(order, [round(0.9 * len(y))])
    return X[train], X[test], y[train], y[test]


def timed(function, *args, **kwargs):
    """The call's result and its seconds."""
    start = time.perf_counter()
    result = function(*args, **kwargs)
    return result, time.perf_counter() - start


def cpu_timed(function, *args, **kwargs):
    """The call's result and its CPU seconds, in all threads."""
    start = time.process_time()
    result = function(*args, **kwargs)
    return result, time.process_time() - start


def geometric_mean(values):
    return float(np.exp(np.mean(np.log(list(values)))))


def print_table(title, header, rows):
    """Print a Markdown table, with floats at three significant digits."""

    def cell(value):
        if isinstance(value, float):
            return f"{value:,.0f}" if abs(value) >= 1000 else f"{value:.3g}"
        return str(value)

    print(f"\n{title}\n")
    for row in [header, ["---"] * len(header), *rows]:
        print("| " + " | ".join(map(cell, row)) + " |", flush=True)
