"""The steps of `light-install`, each in a process of its own. Only `fit` has TensorFlow."""

import pickle
import sys
import time
from importlib.util import find_spec
from pathlib import Path

import numpy as np
from numpy.testing import assert_allclose, assert_array_equal

import skreject
from skreject.datasets import make_hill

X, y = make_hill(1100, random_state=0)
OLD, NEW = slice(1000), slice(1000, None)


def assert_same(found, expected):
    for field in ("prediction", "lower", "upper", "score"):
        assert_allclose(getattr(found, field), expected[field], rtol=1e-5, atol=1e-5)
    assert_array_equal(found.reason, expected["reason"])


def store(name, model, ask):
    Path(f"{name}.pickle").write_bytes(pickle.dumps(model))
    said = ask(model)
    fields = ("prediction", "lower", "upper", "score", "reason")
    np.savez(name, **{field: getattr(said, field) for field in fields})


def reopen(name, ask):
    model = pickle.loads(Path(f"{name}.pickle").read_bytes())
    said = ask(model)
    print(f"{name}: {time.process_time():.1f} CPU seconds from the start to the first answers")
    assert_same(said, np.load(f"{name}.npz"))
    return model


def assess(model):
    return skreject.assess(model, X[NEW])


def advance(model):
    return model.partial_fit_predict(X[NEW], y[NEW])


def fit():
    network = skreject.AbstainingRegressor(tolerance=15, random_state=0)
    store("batch", network.fit(X[OLD], y[OLD]), assess)
    store("stream", skreject.OnlineRejectingRegressor().fit(X[OLD], y[OLD]), advance)


def batch():
    model = reopen("batch", assess)
    assert not {"lightgbm", "numba", "river"} & sys.modules.keys()
    assert skreject.explain(model, X[NEW]).shape == X[NEW].shape
    assert not skreject.monitor(model, 10 * X[NEW]).ok
    skreject.calibrate(model.set_params(max_abstention=0.5))
    assert 0.3 < model.predict_abstain(X[NEW]).mean() < 0.7


def stream():
    assert reopen("stream", advance).n_samples_seen_ == len(y)


def refit():
    from sklearn.linear_model import Ridge

    assert skreject.SelectiveRegressor(Ridge(), max_abstention=0.3).fit(X, y).targets_met_
    message = ""
    try:
        skreject.AbstainingRegressor().fit(X, y)
    except ModuleNotFoundError as error:
        message = str(error)
    assert "needs TensorFlow" in message


step = {"fit": fit, "batch": batch, "stream": stream, "refit": refit}[sys.argv[1]]
if step is not fit:
    assert find_spec("tensorflow") is None
    assert Path(skreject.__file__).is_relative_to(sys.prefix)
step()
