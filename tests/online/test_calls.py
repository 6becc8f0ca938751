"""Threads, failures in the middle of a call, changed parameters and the kernels' cache."""

import os
import pickle
import shutil
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from river import linear_model, neighbors
from sklearn.exceptions import NotFittedError
from sklearn.linear_model import SGDRegressor
from sklearn.neural_network import MLPRegressor

import skreject
from skreject import OnlineRejectingRegressor, monitor
from skreject import WindowedKNeighborsRegressor as KNN
from skreject._online import journal
from skreject._online.engine.pipeline import Pipeline
from skreject.rejectors import DriftRejector, Rejector, RiskRejector
from tests.online.streams import assert_same, data_h, joined, replay


def test_threads_may_share_a_model():
    X, y = data_h(3000)
    model = OnlineRejectingRegressor(KNN(1), max_abstention=0.2)

    def work(rows):
        said = []
        for t in rows:
            said.append(model.decide(X[t : t + 1]))
            model.learn(said[-1].row_id, y[t])
        return joined(said).row_id

    interval = sys.getswitchinterval()
    sys.setswitchinterval(1e-6)
    try:
        with ThreadPoolExecutor(3) as pool:
            ids = np.concatenate(list(pool.map(work, np.split(np.arange(3000), 3))))
    finally:
        sys.setswitchinterval(interval)
    assert sorted(ids) == list(range(3000))
    # Each label has met its own row.
    assert_array_equal(model.predict(X[ids >= 2100]), y[ids >= 2100])


class Fragile(Rejector):
    broken = False

    def reset(self, n_features):
        self.errors_ = []

    def score(self, x, prediction):
        if Fragile.broken and len(self.errors_) >= 650:
            raise KeyError("a bug")
        return 0.3 - np.mean(self.errors_[-3:] or [0])

    def update(self, x, error):
        self.errors_.append(error)


@pytest.mark.parametrize("calls_per_copy", [0, 10**9])
@pytest.mark.parametrize("estimator", [None, KNN(1), linear_model.LinearRegression()], ids=str)
def test_a_retry_after_a_failed_call_equals_an_unbroken_run(estimator, calls_per_copy, monkeypatch):
    monkeypatch.setattr(journal, "CALLS_PER_COPY", calls_per_copy)
    X, y = data_h(900)
    model = OnlineRejectingRegressor(estimator, Fragile(), max_abstention=0.3, delay=2)
    parts = [model.partial_fit_predict(X[a : a + 100], y[a : a + 100]) for a in (0, 100, 200)]
    with monkeypatch.context() as patch:
        patch.setattr(Fragile, "broken", True)
        for _ in range(2):
            with pytest.raises(KeyError, match="a bug"):
                model.partial_fit(X[300:], y[300:])
    assert model.n_samples_seen_ == 300
    parts.append(model.partial_fit_predict(X[300:], y[300:]))
    assert_same(joined(parts), replay(X, y, estimator, Fragile(), max_abstention=0.3, delay=2))


@pytest.mark.parametrize(("n_rows", "blocks"), [(1, 0), (4000, 5)])
def test_an_interrupted_call_changes_nothing(n_rows, blocks, monkeypatch):
    model = OnlineRejectingRegressor().fit(*data_h(30))
    before, run, calls = pickle.dumps(model), Pipeline.run, iter(range(blocks))

    def interrupt(*arguments):
        if next(calls, None) is None:
            raise KeyboardInterrupt
        return run(*arguments)

    with monkeypatch.context() as patch:
        patch.setattr(Pipeline, "run", interrupt)
        with pytest.raises(KeyboardInterrupt):
            model.partial_fit(*data_h(n_rows))
    assert pickle.dumps(model) == before


def test_a_new_ratio_takes_effect():
    X, y = data_h(1500)
    model = OnlineRejectingRegressor(rejector=RiskRejector()).fit(X, y)
    assert not model.set_params(rejector__ratio=1e6).predict_abstain(X[:50]).any()
    model.rejector.ratio = 1e-6
    assert model.decide(X[:50]).abstain.all()


@pytest.mark.parametrize("name", ["rejector__alpha", "estimator__eta0"])
@pytest.mark.parametrize("stored", [False, True])
def test_a_nested_parameter_that_cannot_change_says_so(name, stored):
    X, y = data_h(50)
    model = OnlineRejectingRegressor(SGDRegressor(), DriftRejector()).fit(X, y)
    model = pickle.loads(pickle.dumps(model)) if stored else model
    model.decide(X)
    with pytest.raises(ValueError, match=f"{name} was .* cannot change to 0.5"):
        model.set_params(**{name: 0.5}).decide(X)
    assert model.fit(X, y).n_samples_seen_ == 50


def test_a_subclass_of_the_risk_rejector_is_not_ignored():
    class Mine(RiskRejector):
        def score(self, x, prediction):
            return -1.0

    with pytest.raises(ValueError, match="Mine overrides score"):
        replay(*data_h(), rejector=Mine())


def test_what_if_rows_leave_a_models_random_numbers_alone():
    X, y = data_h(260)
    engine = neighbors.SWINN(graph_k=3, warm_up=30, seed=0)
    model = OnlineRejectingRegressor(neighbors.KNNRegressor(engine=engine))
    parts = []
    for rows in np.split(np.arange(260), 4):
        parts.append(model.partial_fit_predict(X[rows], y[rows]))
        model.predict(X[:5])
    assert_same(joined(parts), replay(X, y, model.estimator))


SMALL_KERNEL = """
import numpy as np
from skreject._online.engine.compiled.compiler import compiled
from skreject._online.engine.rows import Kept, PendingRows, admit
rows = PendingRows(4, (1, 1, 1, 1), Kept(), 0, True)
compiled(admit)(rows.handle, np.ones((1, 1)), np.ones((1, 1)))
print(rows.raw[0, 0])
"""


def test_the_cache_follows_a_shared_kernel_and_is_optional(tmp_path):
    package = tmp_path / "skreject"
    ignored = shutil.ignore_patterns("*.nbi", "*.nbc")
    shutil.copytree(Path(skreject.__file__).parent, package, ignore=ignored)
    environment = {k: v for k, v in os.environ.items() if not k.startswith("NUMBA")}

    def run(**more):
        command = [sys.executable, "-c", SMALL_KERNEL]
        options = {"cwd": tmp_path, "env": environment | more, "capture_output": True, "text": True}
        result = subprocess.run(command, check=True, **options)
        return result.stdout.strip(), "compiling" in result.stderr

    assert run() == ("1.0", True)
    shared = package / "_online" / "engine" / "compiled" / "vectors.py"
    shared.write_text(shared.read_text().replace("= source[j]", "= 22 * source[j]"))
    assert run() == ("22.0", True)

    # A constant from outside the engine is compiled into the same kernel.
    limits = package / "_online" / "limits.py"
    limits.write_text(limits.read_text().replace("MAX_WAITING = 10_000", "MAX_WAITING = 9_000"))
    assert run() == ("22.0", True)

    # Not even root can make a folder where a file is.
    for cache in list(package.rglob("__pycache__")):
        shutil.rmtree(cache)
        cache.touch()
    assert run(HOME=str(cache), XDG_CACHE_HOME=str(cache)) == ("22.0", True)


def test_without_the_compiler_a_stream_says_why_it_cannot_run():
    code = "import skreject; skreject.OnlineRejectingRegressor().decide([[0.0]])"
    options = {"env": os.environ | {"NUMBA_DISABLE_JIT": "1"}, "capture_output": True, "text": True}
    result = subprocess.run([sys.executable, "-c", code], **options)
    assert "RuntimeError: skreject's streams run compiled" in result.stderr
    assert "NUMBA_DISABLE_JIT" in result.stderr.splitlines()[-1]


def test_a_failed_call_leaves_a_model_without_a_seed_as_it_was(monkeypatch):
    # The replay starts from the first row, where the model draws its weights.
    monkeypatch.setattr(journal, "CALLS_PER_COPY", 10**9)
    X, y = data_h(700)
    model = OnlineRejectingRegressor(MLPRegressor(hidden_layer_sizes=(4,)), Fragile())
    before = model.fit(X[:655], y[:655]).predict(X[655:])
    with monkeypatch.context() as patch:
        patch.setattr(Fragile, "broken", True)
        with pytest.raises(KeyError, match="a bug"):
            model.partial_fit(X[655:], y[655:])
    assert_array_equal(model.predict(X[655:]), before)
    assert model.estimator.random_state is None


def test_a_failed_call_does_not_settle_an_empty_column(monkeypatch):
    X, y = data_h(700)
    model = OnlineRejectingRegressor(rejector=Fragile())
    model.fit([{"a": a, "b": None} for a in X[:, 0]], y)
    with monkeypatch.context() as patch:
        patch.setattr(Fragile, "broken", True)
        with pytest.raises(KeyError, match="a bug"):
            model.decide({"a": 0.5, "b": 1.5})
    assert model.decide({"a": 0.5, "b": "text"}).row_id.tolist() == [700]


def test_an_unfitted_stream_has_no_promise_to_monitor():
    with pytest.raises(NotFittedError):
        monitor(OnlineRejectingRegressor(), *data_h(50))


def test_a_failed_lesson_in_river_does_not_settle_an_empty_column(monkeypatch):
    X, y = data_h(700)
    model = OnlineRejectingRegressor(rejector=Fragile())
    bridge = skreject.to_river(model.fit([{"a": a, "b": None} for a in X[:, 0]], y))
    with monkeypatch.context() as patch:
        patch.setattr(Fragile, "broken", True)
        with pytest.raises(KeyError, match="a bug"):
            bridge.learn_one({"a": 0.5, "b": 1.5}, 1.0)
    bridge.predict_one({"a": 0.5, "b": "text"})
    assert bridge.n_seen == 1
