"""What a stored stream holds, what is checked on load, and what earlier formats convert to."""

import gzip
import io
import pickle
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from river import drift
from scipy.stats import spearmanr

from skreject import OnlineRejectingRegressor, to_river
from skreject import WindowedKNeighborsRegressor as KNN
from skreject._migrations.format1_stream import migrate
from skreject._storage import unpack
from skreject.rejectors._page_hinkley import PageHinkley
from tests.online.streams import REJECTORS, data_h

CONTRACT = Path(__file__).parents[1] / "contract" / "stored"


def named_globals(model):
    found = set()

    class Recorder(pickle.Unpickler):
        def find_class(self, module, name):
            found.add(f"{module}.{name}")
            return super().find_class(module, name)

    Recorder(io.BytesIO(pickle.dumps(model))).load()
    return {name for name in found if not name.startswith("numpy")}


@pytest.mark.parametrize("rejector", REJECTORS)
@pytest.mark.parametrize("estimator", [None, KNN()], ids=["default", "knn"])
def test_a_pickle_names_no_private_class_and_nothing_of_rivers(estimator, rejector):
    adapter = to_river(OnlineRejectingRegressor(estimator, rejector))
    for t in range(30):
        adapter.learn_one({"a": t % 7, "b": "xy"[t % 2]}, t % 3)
    adapter.predict_one({"a": 1})
    for name in named_globals(adapter) - {"skreject._contract._reopen"}:
        assert name.startswith("skreject.")
        assert "._" not in name


def arrays_and_counts(state):
    items = state.items() if isinstance(state, dict) else enumerate(state)
    for key, value in items:
        if isinstance(value, dict | list) and key not in ("reader", "values"):
            yield from arrays_and_counts(value)
        elif isinstance(value, np.ndarray) or type(value) is int:
            yield state, key


def reopen(model, state):
    type(model).__new__(type(model)).__setstate__(state)


@pytest.mark.parametrize("parameters", [{}, {"estimator": KNN(), "rejector": "loop_data"}], ids=str)
def test_every_array_and_count_is_checked_on_load(parameters):
    model = OnlineRejectingRegressor(**parameters).fit(*data_h(50))
    state = model.__getstate__()
    fields = list(arrays_and_counts(state["_journal_"]))
    assert len(fields) > 70
    for holder, key in fields:
        good = holder[key]
        wrong = [-5] if type(good) is int else [np.concatenate([good, good[:1]]), good.astype("O")]
        for holder[key] in wrong if np.size(good) else ():
            with pytest.raises(ValueError, match="damaged"):
                reopen(model, state)
        holder[key] = good
    reopen(model, state)


@pytest.mark.parametrize(
    ("path", "value"),
    [
        ("pool regressor window state head", 10**6),
        ("pool regressor window state n_points", 10**6),
        ("pool regressor stored_at", 10**6),
        ("pool regressor seasons state cycle", 10**6),
        ("pool regressor state n_indexed", 10**6),
        ("sizes ranked", 17),
        ("decider outcomes reasons", 9),
        ("rows position", 7.0),
        ("rows span oldest", 51),
        ("finder columns", 2),
        ("series column", 2),
    ],
)
def test_indices_and_sizes_are_checked_on_load(path, value):
    model = OnlineRejectingRegressor().fit(*data_h(50))
    state = model.__getstate__()
    *keys, last = path.split()
    holder = state["_journal_"]["stream"]
    for key in keys:
        holder = holder[key]
    holder[last] = np.full_like(holder[last], value) if np.ndim(holder[last]) else value
    with pytest.raises(ValueError, match="damaged"):
        reopen(model, state)


def test_page_hinkley_is_rivers():
    values = np.random.default_rng(0).exponential(np.repeat([1, 3, 1, 4], 200))
    ours, theirs = PageHinkley(6.0), drift.PageHinkley(2, threshold=6.0, mode="up")
    alarms = []
    for value in values:
        ours.update(value)
        theirs.update(value)
        alarms.append(ours.drift_detected)
        assert ours.drift_detected == theirs.drift_detected
    assert sum(alarms) > 3


STREAMS = ["risk", "baseline", "loop_data", "loop_error", "late_knn", "drift"]
STREAMS += [f"stream_{name}" for name in ("outputs", "river", "sklearn", "waiting")]


@pytest.mark.parametrize("name", STREAMS)
@pytest.mark.parametrize("folder", ["format-1", "format-2"])
def test_a_stream_of_an_earlier_format_keeps_what_it_learned(folder, name):
    model, rows, old, *_ = pickle.loads(
        gzip.decompress((CONTRACT / folder / f"{name}.pickle.gz").read_bytes())
    )
    assert model.n_samples_seen_ == (130 if name == "stream_waiting" else 120)
    if model.estimator is None:
        # The default regressor has other parts than it had.
        change = np.abs(model.predict(rows) - old["prediction"])[:12].mean(axis=0)
        assert (change < 0.15 * old["prediction"][:12].std(axis=0)).all()
    else:
        assert_allclose(model.predict(rows), old["prediction"])
    if "std" in old:
        assert np.abs(np.log(model.predict_std(rows) / old["std"])[:12]).mean() < 0.4
    if np.ptp(old["score"][:12]) > 0:
        assert spearmanr(model.score_samples(rows), old["score"]).statistic > 0.7
    assert "warm-up" not in model.decide(pd.DataFrame(rows)).reason
    assert not any("river" in name.split(".")[0] for name in named_globals(model))


def test_the_drift_rule_converts_from_an_earlier_release_of_river():
    mean = SimpleNamespace(n=11.0, _mean=0.5)
    sums = {"_sum_increase": 1.5, "_min_increase": -1.0, "_drift_detected": False}
    state = {"detector": None, "_detector_": SimpleNamespace(threshold=20, _x_mean=mean, **sums)}
    converted = unpack(migrate("DriftRejector", state)["_detector_"])
    assert converted == PageHinkley(20.0, count=11, mean=0.5, total=1.5, lowest=-1.0)
