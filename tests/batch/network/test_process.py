"""What a fit does to the process that it runs in."""

import os
import pickle
import random
import subprocess
import sys
import textwrap
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.parallel import Parallel, delayed

import skreject
from skreject import AbstainingRegressor
from skreject._batch.learners.network import program
from tests.online.streams import data_h

FIT = """
import numpy as np
from skreject import AbstainingRegressor
X = np.random.default_rng(0).random((100, 2))
model = AbstainingRegressor(max_epochs=2, random_state=0)
"""


def run(code, folder):
    """Run code in a new process, with none of TensorFlow's settings."""
    env = {name: value for name, value in os.environ.items() if not name.startswith("TF")}
    command = [sys.executable, "-c", code]
    done = subprocess.run(command, cwd=folder, env=env, capture_output=True, text=True, timeout=300)
    assert done.returncode == 0, done.stderr
    return done


def four_outputs(model, X):
    return [
        model.predict(X),
        model.score_samples(X),
        skreject.predict_std(model, X),
        skreject.predict_abstain(model, X),
    ]


def test_a_pickle_opens_elsewhere_without_tensorflow(tmp_path):
    X, y = data_h()
    model = make_pipeline(StandardScaler(), AbstainingRegressor(random_state=0)).fit(X, y)
    (tmp_path / "model").write_bytes(pickle.dumps((model, X, four_outputs(model, X))))
    code = """
        import pickle, sys, numpy, skreject
        model, X, expected = pickle.load(open("model", "rb"))
        found = [model.predict(X), model.score_samples(X)]
        found += [skreject.predict_std(model, X), skreject.predict_abstain(model, X)]
        numpy.testing.assert_allclose(found, expected, atol=1e-12)
        print("tensorflow" in sys.modules)
    """
    assert run(textwrap.dedent(code), tmp_path).stdout == "False\n"


@pytest.mark.skipif(os.name != "posix", reason="needs fork and signals")
def test_quiet_then_interrupted_then_forked(tmp_path):
    code = """
        import os, pickle, signal, threading, warnings
        before = dict(os.environ)
        model.fit(X, X[:, 0])
        print("environment kept:", dict(os.environ) == before)

        fitted = model.predict(X)
        signal.signal(signal.SIGINT, signal.default_int_handler)
        threading.Timer(0.5, signal.raise_signal, [signal.SIGINT]).start()
        try:
            model.set_params(max_epochs=10**7).fit(X, X[:, 1])
        except KeyboardInterrupt:
            print("model kept:", (model.predict(X) == fitted).all(), flush=True)

        warnings.simplefilter("ignore", DeprecationWarning)
        if os.fork() == 0:
            try:
                model.fit(X, X[:, 0])
            except RuntimeError as error:
                print("forked:", "spawn" in str(error), flush=True)
            os._exit(0)
        os.wait()
    """
    done = run(FIT + textwrap.dedent(code), tmp_path)
    assert done.stdout == "environment kept: True\nmodel kept: True\nforked: True\n"
    assert done.stderr == ""


@pytest.mark.parametrize("seed", [0, None])
def test_global_generators_are_left_alone(seed):
    def states():
        generator = program.tf.random.get_global_generator().state.numpy()
        return pickle.dumps((random.getstate(), np.random.get_state(), generator))  # noqa: NPY002

    X, y = data_h()
    before = states()
    first = AbstainingRegressor(max_epochs=2, random_state=seed).fit(X, y)
    assert states() == before
    random.random(), np.random.rand(), program.tf.random.uniform([1])  # noqa: NPY002
    second = AbstainingRegressor(max_epochs=2, random_state=seed).fit(X, y)
    assert np.array_equal(first.predict(X), second.predict(X)) == (seed == 0)


def test_threads_and_workers_match_serial_fits():
    X, y = data_h()
    models = [AbstainingRegressor(max_abstention=0.3, random_state=seed) for seed in (0, 1)]
    in_workers = Parallel(2)(delayed(model.fit)(X, y) for model in models)
    with ThreadPoolExecutor(2) as pool:
        in_threads = list(pool.map(lambda model: four_outputs(model.fit(X, y), X), models))
    for model, worker, thread in zip(models, in_workers, in_threads, strict=True):
        serial = four_outputs(model.fit(X, y), X)
        assert_array_equal(thread, serial)
        np.testing.assert_allclose(four_outputs(worker, X), serial, atol=1e-9)


def test_row_counts_compile_no_programs():
    X, y = data_h()
    model = AbstainingRegressor(max_epochs=1, steps_per_epoch=1, n_neighbors=0)
    # One program has periodic features, and the other, for a single row too, has none.
    model.fit(X, y).fit(X[:1], y[:1])
    before = program._program.cache_info().misses
    for n_rows in range(1, 401, 7):
        model.fit(X[:n_rows], y[:n_rows])
    assert program._program.cache_info().misses == before


def test_a_search_over_300_column_subsets_shares_a_few_programs():
    rng = np.random.default_rng(0)
    X = rng.random((30, 12))
    X[0, ::2] = np.nan
    model = AbstainingRegressor(max_epochs=1, steps_per_epoch=1, n_neighbors=0, trees=False)
    before = program._program.cache_info().misses
    for _ in range(300):
        model.fit(X[:, rng.choice(12, 4, replace=False)], X[:, 1])
    assert program._program.cache_info().misses - before <= 2


def test_a_program_that_was_dropped_is_built_again():
    X, y = data_h()
    model = AbstainingRegressor(max_epochs=1, random_state=0)
    first = model.fit(X, y).predict(X)
    program._program.cache_clear()
    assert_array_equal(model.fit(X, y).predict(X), first)


@pytest.mark.skipif(sys.platform != "linux", reason="needs fork and /proc")
def test_a_fork_is_refused_exactly_once_the_parent_has_run_tensorflow(tmp_path):
    code = f"""
        import os, signal, warnings
        import tensorflow as tf
        warnings.simplefilter("ignore", DeprecationWarning)
        for _ in range(2):
            if os.fork() == 0:
                signal.alarm(120)
                exec({FIT!r})
                try:
                    model.fit(X, X[:, 0])
                    print("fitted", flush=True)
                except RuntimeError as error:
                    print("refused:", "spawn" in str(error), flush=True)
                os._exit(0)
            os.wait()
            tf.constant(1.0) + 1
    """
    assert run(textwrap.dedent(code), tmp_path).stdout == "fitted\nrefused: True\n"
