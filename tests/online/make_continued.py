"""Store streams with a release, beside what that release went on to say about their next rows.

Run it with the release's checkout on the path, so that nothing of today's code takes part:

    PYTHONPATH=../release python tests/online/make_continued.py tests/online/stored/format-2

Each file holds the pickled model, and a dict of the facts. `CASES` makes the rows again.
"""

import gzip
import pickle
import sys
from datetime import datetime, timedelta
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

import skreject
from skreject import OnlineRejectingRegressor, WindowedKNeighborsRegressor

N_NEXT = 1000


class Case(NamedTuple):
    """A stream, which is stored `N_NEXT` rows before its end."""

    X: Any
    y: Any
    parameters: dict[str, Any]
    lag: int = 0  # if not 0, the labels come through `learn`, this many rows late


def curved(n, seed):
    # RandomState's numbers are the same in every release of NumPy. Rounding keeps the files small.
    rng = np.random.RandomState(seed)
    X = rng.randint(64, size=(n + N_NEXT, 3)) / 64
    wave = np.sin(2 * np.pi * np.arange(len(X)) / 24)
    y = 3 * np.sin(4 * X[:, 0]) + X[:, 1] + wave + rng.normal(0, 0.1 + X[:, 2] ** 2)
    return X, np.round(64 * y) / 64


def several_outputs():
    X, y = curved(300, 2)
    return X, np.column_stack([y, 100 * (X[:, 1] - X[:, 0]) + 3 * np.roll(y, 500)])


def sales():
    rng, n = np.random.RandomState(3), 400 + N_NEXT
    shop, price = rng.randint(12, size=n), rng.randint(64, size=n) / 64
    when = [datetime(2024, 1, 1) + timedelta(hours=3 * i) for i in range(n)]
    weekend = np.array([time.weekday() >= 5 for time in when])
    y = rng.normal(0, 1, 12)[shop] + 2 * weekend - price + rng.normal(0, 0.3, n)
    return pd.DataFrame({"price": price, "shop": [f"s{i}" for i in shop], "when": when}), y


def meters():
    rng, n = np.random.RandomState(4), (600 + N_NEXT) // 2
    walks = np.cumsum(rng.normal(size=(n, 2)), axis=0) * [1, 3] + [0, 500]
    return np.column_stack([np.tile([0, 1], n), rng.randint(64, size=2 * n) / 64]), walks.ravel()


def wrapped(name):
    """Parameters with a model of the tests, whose pickle lasts through releases of scikit-learn."""
    from tests.contract import stand_ins

    return {"estimator": getattr(stand_ins, name)(), "delay": 2}


CASES = {
    "default": lambda: Case(*curved(1200, 0), {}),
    "delayed": lambda: Case(*curved(600, 1), {"delay": 12, "smoothing": 2}),
    "live": lambda: Case(*curved(600, 5), {}, lag=7),
    "outputs": lambda: Case(*several_outputs(), {"delay": 2}),
    "rule": lambda: Case(*curved(400, 6), {"rejector": "baseline"}),
    "knn": lambda: Case(*curved(400, 7), {"estimator": WindowedKNeighborsRegressor(5, 300)}, lag=3),
    "sklearn": lambda: Case(*curved(300, 8), wrapped("LeastMeanSquares")),
    "river": lambda: Case(
        *curved(300, 9), wrapped("RiverLeastMeanSquares") | {"rejector": "baseline"}
    ),
    "table": lambda: Case(*sales(), {"tolerance": 0.5}, lag=3),
    "series": lambda: Case(*meters(), {}, lag=1),
}
NEW_IN_0_2 = ("table", "series")


def feed(model, case, start, end):
    """Take a model through some rows. Return its predictions, its refusals and the rows' ids."""
    X, y, _, lag = case
    if not lag:
        said = model.partial_fit_predict(X[start:end], y[start:end])
        return said.prediction, said.abstain, said.row_id
    parts = []
    for t in range(start, end):
        said = model.decide(X[t : t + 1])
        parts.append((said.prediction, said.abstain, said.row_id))
        if t >= lag:
            model.learn(t - lag, y[t - lag])
    return tuple(map(np.concatenate, zip(*parts, strict=True)))


def main():
    folder = Path(sys.argv[1])
    folder.mkdir(parents=True, exist_ok=True)
    for name, make in CASES.items():
        if name in NEW_IN_0_2 and skreject.__version__ == "0.1.0":
            continue
        case = make()
        model, n = OnlineRejectingRegressor(max_abstention=0.3, **case.parameters), len(case.y)
        feed(model, case, 0, n - N_NEXT)
        stored = pickle.dumps(model, protocol=4)
        prediction, abstain, row_id = feed(model, case, n - N_NEXT, n)
        facts = {"release": skreject.__version__, "prediction": prediction}
        facts |= {"abstain": abstain, "row_id": row_id, "y": case.y[-N_NEXT:]}
        contents = pickle.dumps((stored, facts), protocol=4)
        (folder / f"{name}.pickle.gz").write_bytes(gzip.compress(contents, mtime=0))


if __name__ == "__main__":
    main()
