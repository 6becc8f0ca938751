"""How the fixtures of format 1's optional stages were made. This runs only on skreject 0.1.0.

Each file holds a model, rows and the model's outputs for them. Some add a dict of further facts.
"""

import copy
import gzip
import pickle
import warnings
from datetime import datetime, timedelta
from pathlib import Path

import numpy as np
import pandas as pd

import skreject
from skreject import AbstainingRegressor, OnlineRejectingRegressor, SelectiveRegressor
from skreject.metrics import abstention_cost, make_selective_scorer, risk_coverage_scorer
from skreject.rejectors import DriftRejector
from tests.contract.models import outputs
from tests.contract.stand_ins import LeastMeanSquares, RiverLeastMeanSquares, ShopPrices

FOLDER = Path(__file__).parent / "stored" / "format-1"
rng = np.random.default_rng(0)


def write(name, *contents):
    stored = gzip.compress(pickle.dumps(contents, protocol=4), mtime=0)
    (FOLDER / f"{name}.pickle.gz").write_bytes(stored)


def write_batch(name, model, rows):
    """Also record the outputs after `calibrate` for another share."""
    X = pd.DataFrame(rows) if isinstance(rows, dict) else rows
    again = skreject.calibrate(copy.deepcopy(model).set_params(max_abstention=0.6))
    write(name, model, rows, outputs(model, X), {"at_60_percent": outputs(again, X)})


def network(X, y, **parameters):
    small = {"hidden_layer_sizes": (8,), "n_members": 5, "n_frequencies": 0, "max_epochs": 8}
    model = AbstainingRegressor(max_abstention=0.3, steps_per_epoch=30, random_state=0, **small)
    return model.set_params(**parameters).fit(X, y)


def networks():
    X = rng.uniform(-1, 1, (420, 2))
    rows = np.vstack([X[400:], X[:6], [np.nan, 0.2], [9, 9]])
    X = X[:400]

    ripples = np.sin(9 * X[:, 0]) * np.cos(7 * X[:, 1])
    model = network(X, ripples)
    assert model._predictor_.neighbors is not None
    write_batch("network_neighbors", model, rows)

    noisy = X[:, 0] + rng.normal(size=400) * (0.1 + (X[:, 1] > 0.4))
    repeated = np.r_[:400, :100]
    model = network(X[repeated], noisy[repeated])
    assert len(model._predictor_.copies.find(model._predictor_.inputs.transform(rows))[0]) == 6
    write_batch("network_copies", model, rows)

    def twins(values):
        return np.column_stack([values[:, 0], values[:, 0] + 1e-3 * values[:, 1]])

    model = network(twins(X), X[:, 1] + 0.02 * noisy)
    assert model._predictor_.contrast_domain is not None
    # The last row is inside each column's range, and far outside that of their difference.
    apart = np.vstack([twins(rows), [0.5, -0.5]])
    assert model.predict_abstain(apart)[-1]
    write_batch("network_contrasts", model, apart)

    gaps = np.where(rng.random(X.shape) < 0.03, np.nan, X)
    both = np.column_stack([ripples, 100 * noisy])
    model = network(gaps, both, n_frequencies=2)
    assert model.n_outputs_ == 2
    assert model._predictor_.inputs.gaps.size
    assert model._predictor_.ensemble.shape.n_frequencies == 2
    write_batch("network_outputs", model, rows)

    model = network(gaps, both, n_frequencies=2, decision="gate")
    assert model._predictor_.variance is None
    write_batch("gate_outputs", model, rows)

    knn = skreject.WindowedKNeighborsRegressor(window_size=100)
    model = SelectiveRegressor(knn, max_abstention=0.3, cv=2, random_state=0).fit(X, both)
    assert model.n_outputs_ == 2
    write_batch("selective_outputs", model, rows)


def listings(n_rows):
    words = ["new", "used", "red", "blue", "oak", "steel", "large", "small", "rare", "plain"]
    return {
        "size": rng.uniform(1, 5, n_rows).tolist(),
        "shop": rng.choice(["north", "south", "east"], n_rows).tolist(),
        "note": [" ".join(rng.choice(words, 4)) for _ in range(n_rows)],
        "listed": [datetime(2020, 1, 1) + timedelta(d) for d in rng.uniform(0, 300, n_rows)],
    }


def text_and_dates():
    X, rows = pd.DataFrame(listings(400)), listings(24)
    noise = 0.1 + (X.shop == "east") + X.note.str.contains("rare") + (X.listed > "2020-09")
    y = 2 * X["size"] + (X.shop == "north") + noise * rng.normal(size=400)
    rows["shop"][0], rows["note"][1], rows["listed"][2], rows["size"][3] = "west", None, None, 99.0
    rows["listed"][4] = datetime(2024, 1, 1)
    model = SelectiveRegressor(ShopPrices(), max_abstention=0.3, random_state=0).fit(X, y)
    texts = model._encoder_.texts
    assert (texts[1].is_free, texts[2].is_free, model._encoder_.ranged) == (False, True, [0])
    assert model.predict_abstain(pd.DataFrame(rows))[0]
    write_batch("selective_text_dates", model, rows)


def streams():
    X = rng.uniform(-1, 1, (150, 2))
    y = X @ [1.0, -2.0] + rng.normal(size=150) * (0.05 + 0.5 * (X[:, 1] > 0.4))
    rows = np.vstack([X[130:142], [np.nan, 0.2], [9, 9]])

    def write_stream(name, model, labels=y):
        write(name, model.fit(X[:120], labels[:120]), rows, outputs(model, rows))

    model = OnlineRejectingRegressor(LeastMeanSquares(), max_abstention=0.3, delay=2)
    write_stream("stream_sklearn", model)
    assert type(model._stream_.model).__name__ == "SklearnModel"

    model = OnlineRejectingRegressor(RiverLeastMeanSquares(), max_rmse=0.3)
    write_stream("stream_river", model)
    assert type(model._stream_.model).__name__ == "RiverModel"

    model = OnlineRejectingRegressor(max_abstention=0.3)
    write_stream("stream_outputs", model, np.column_stack([y, 10 * X[:, 0]]))
    assert model.n_outputs_ == 2

    # The labels jump near the end, so the rule is stored in the middle of an alarm.
    model = OnlineRejectingRegressor(LeastMeanSquares(), DriftRejector(threshold=5.0))
    write_stream("drift", model, y + 20 * (np.arange(150) >= 112))
    assert b"PageHinkley" in pickle.dumps(model)
    assert model.predict_abstain(rows).all()

    model = OnlineRejectingRegressor(max_abstention=0.3).fit(X[:120], y[:120])
    ids = model.decide(X[120:130]).row_id
    model.learn(ids[[1, 4]], y[[121, 124]])
    waiting = np.delete(ids, [1, 4])
    facts = {"waiting": waiting, "labels": y[waiting], "learned": ids[[1, 4]], "next_id": 130}
    copy.deepcopy(model).learn(waiting, y[waiting])
    write("stream_waiting", model, rows, outputs(model, rows), facts)

    dicts = [{"a": a, "b": b} for a, b in X.tolist()]
    adapter = skreject.to_river(OnlineRejectingRegressor(max_abstention=0.3))
    for i, row in enumerate(dicts[:123]):
        adapter.predict_one(row)
        if i < 120:
            adapter.learn_one(row, float(y[i]))
    assert len(adapter._waiting) == 3
    twin = copy.deepcopy(adapter)
    said = [twin.predict_one(row) for row in dicts[123:]]
    waiting = list(zip(dicts[120:123], y[120:123].tolist(), strict=True))
    facts = {"waiting": waiting, "n_seen": adapter.n_seen, "n_answered": adapter.n_answered}
    write("to_river", adapter, dicts[123:], said, facts)


def scorers():
    model, rows, said = pickle.loads(gzip.decompress((FOLDER / "selective.pickle.gz").read_bytes()))
    labels = said["prediction"] + rng.normal(size=len(rows))
    both = [risk_coverage_scorer, make_selective_scorer(abstention_cost, cost=0.5)]
    write("scorers", both, labels, [scorer(model, rows, labels) for scorer in both])


if __name__ == "__main__":
    assert skreject.__version__ == "0.1.0"
    warnings.simplefilter("error")
    for make in (networks, text_and_dates, streams, scorers):
        make()
