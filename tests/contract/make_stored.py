"""Write the present format's fixtures: `python -m tests.contract.make_stored`.

Each file holds a model, rows and the model's outputs for them. Some add a dict of further facts.
"""

import copy
import gzip
import pickle
from datetime import datetime, timedelta
from pathlib import Path

import numpy as np
import pandas as pd
from sklearn.base import clone

import skreject
from skreject import AbstainingRegressor, OnlineRejectingRegressor, SelectiveRegressor
from skreject._storage import FORMAT_VERSION
from skreject.metrics import abstention_cost, make_selective_scorer, risk_coverage_scorer
from tests.contract.models import BATCH, CLASSES, STREAMS, X_NEW, X, fit, outputs, y
from tests.contract.stand_ins import LeastMeanSquares, RiverLeastMeanSquares, ShopPrices

FOLDER = Path(__file__).parent / "stored"
ROWS = np.vstack([X_NEW[:12], [np.nan, 0.2], [9, 9]])

MODELS = {name: clone(model) for name, model in (BATCH | STREAMS | CLASSES).items()}
# No fixture holds a scikit-learn model: its pickle lasts one release.
MODELS["selective"].set_params(estimator=CLASSES["knn"])
MODELS["certified"].set_params(estimator=MODELS["selective"])
for name in ("network", "gate"):
    MODELS[name].set_params(hidden_layer_sizes=(8,), n_members=2)


def answers(model, rows):
    """What `assess` adds to the outputs. A rule without a deviation gives no interval."""
    said = skreject.assess(model, rows)
    fields = {name: getattr(said, name) for name in ("lower", "upper", "miss_probability")}
    return {name: values for name, values in fields.items() if values is not None}


def write(name, *contents):
    folder = FOLDER / f"format-{FORMAT_VERSION}"
    folder.mkdir(parents=True, exist_ok=True)
    stored = gzip.compress(pickle.dumps(contents, protocol=4), mtime=0)
    (folder / f"{name}.pickle.gz").write_bytes(stored)


def write_model(name, model, rows, **facts):
    table = pd.DataFrame(rows) if isinstance(rows, dict) else rows
    if hasattr(model, "score_samples"):
        facts["answers"] = answers(model, table)
    if isinstance(model, AbstainingRegressor | SelectiveRegressor):
        again = skreject.calibrate(copy.deepcopy(model).set_params(max_abstention=0.6))
        facts |= {
            "at_60_percent": outputs(again, table),
            "explained": skreject.explain(model, table),
        }
    write(name, model, rows, outputs(model, table), facts)


def listings(rng, n_rows):
    words = ["new", "used", "red", "blue", "oak", "steel", "large", "small", "rare", "plain"]
    return {
        "size": np.where(rng.random(n_rows) < 0.03, np.nan, rng.uniform(1, 5, n_rows)).tolist(),
        "shop": rng.choice(["north", "south", "east"], n_rows).tolist(),
        "street": [f"street {k}" for k in rng.integers(40, size=n_rows)],
        "note": [" ".join(rng.choice(words, 4)) for _ in range(n_rows)],
        "listed": [
            datetime(2020, 1, 1) + timedelta(d) for d in np.sort(rng.uniform(0, 500, n_rows))
        ],
    }


def batch_stages(rng):
    small = {"hidden_layer_sizes": (8,), "n_members": 5, "max_epochs": 8, "steps_per_epoch": 30}
    network = AbstainingRegressor(max_abstention=0.3, random_state=0, **small)
    ripples = np.sin(18 * X[:, 0]) * np.cos(14 * X[:, 1])
    model = clone(network).set_params(n_frequencies=2).fit(X, np.column_stack([ripples, 100 * y]))
    assert "neighbors" in model._model_.blend.learners
    assert model._model_.learners["network"].members.periodic.size
    write_model("network_neighbors", model, ROWS)

    def twins(values):
        return np.column_stack([values[:, 0], values[:, 0] + 1e-3 * values[:, 1]])

    model = clone(network).set_params(trees=False, n_neighbors=0).fit(twins(X), X[:, 1] + 0.02 * y)
    assert model._model_.learners["network"].inputs.whitening.size
    write_model("network_whitened", model, np.vstack([twins(ROWS), [0.5, 0.9]]))

    def numbered(values):
        return np.column_stack([np.floor(100 * values[:, 0]), values[:, 1]])

    values = numbered(rng.random((400, 2)))
    model = clone(network).set_params(trees=False)
    model.fit(values, np.sin(values[:, 0] ** 2) + rng.normal(0, 0.5, 400))
    assert model._model_.factors
    write_model("network_effects", model, np.vstack([numbered(ROWS), [0.5, 0.9]]))

    frame, rows = pd.DataFrame(listings(rng, 400)), listings(rng, 24)
    noise = (0.1 + (frame.shop == "east") + frame.note.str.contains("rare")) * rng.normal(size=400)
    price = 10 + 2 * frame["size"].fillna(3) + frame.street.str[-1].astype(int) / 3 + noise
    rows["shop"][0], rows["note"][1], rows["listed"][2], rows["size"][3] = "west", None, None, 99.0
    rows["listed"][4] = datetime(2024, 1, 1)
    targets = {"relative_tolerance": 0.1, "per_group": "shop"}
    model = clone(network).set_params(**targets).fit(frame, price)
    assert model._model_.learners["trees"].target_encoder.columns.size
    write_model("network_table", model, rows)
    model = SelectiveRegressor(ShopPrices(), max_abstention=0.3, random_state=0, **targets)
    write_model("selective_table", model.fit(frame, price), rows)

    stream = OnlineRejectingRegressor(max_abstention=0.3, relative_tolerance=0.1)
    model = stream.fit(frame[:150].drop(columns="note"), price[:150])
    write_model("stream_table", model, {name: rows[name] for name in model.feature_names_in_})


def stream_stages(rng):
    stream = OnlineRejectingRegressor(max_abstention=0.3)
    for name, model in [("sklearn", LeastMeanSquares()), ("river", RiverLeastMeanSquares())]:
        model = clone(stream).set_params(estimator=model, delay=2)
        write_model(f"stream_{name}", model.fit(X[:120], y[:120]), ROWS)
    both = np.column_stack([y, 10 * X[:, 0]])[:120]
    write_model("stream_outputs", clone(stream).fit(X[:120], both), ROWS)

    model = clone(stream).fit(X[:120], y[:120])
    ids = model.decide(X[120:130]).row_id
    model.learn(ids[[1, 4]], y[[121, 124]])
    waiting = np.delete(ids, [1, 4])
    facts = {"waiting": waiting, "labels": y[waiting], "learned": ids[[1, 4]], "next_id": 130}
    write_model("stream_waiting", model, ROWS, **facts)

    dicts, adapter = [{"a": a, "b": b} for a, b in X[:150].tolist()], skreject.to_river(stream)
    for i, row in enumerate(dicts[:123]):
        adapter.predict_one(row)
        if i < 120:
            adapter.learn_one(row, float(y[i]))
    twin = copy.deepcopy(adapter)
    said = [twin.predict_one(row) for row in dicts[123:]]
    waiting = list(zip(dicts[120:123], y[120:123].tolist(), strict=True))
    facts = {"waiting": waiting, "n_seen": adapter.n_seen, "n_answered": adapter.n_answered}
    write("to_river", adapter, dicts[123:], said, facts)


def main():
    rng = np.random.default_rng(0)
    fitted = {name: fit(model, X[:120], y[:120]) for name, model in MODELS.items()}
    for name, model in fitted.items():
        write_model(name, model, ROWS)
    batch_stages(rng)
    stream_stages(rng)
    scorers = [risk_coverage_scorer, make_selective_scorer(abstention_cost, cost=0.5)]
    labels = rng.normal(size=len(ROWS))
    write(
        "scorers", scorers, labels, [score(fitted["selective"], ROWS, labels) for score in scorers]
    )


if __name__ == "__main__":
    main()
