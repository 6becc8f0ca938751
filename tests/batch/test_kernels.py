"""The compiled kernels: what they give, and when they are loaded."""

import ast
import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.special import expit

from skreject import assess
from skreject._batch import kernels
from skreject._batch.learners.network.forward import _activate
from tests.batch.common import data_u, network


def test_silu_is_exact_over_the_whole_range(either_path):
    z = np.concatenate([np.linspace(-60, 60, 4001), [-1e300, 1e300, np.nan]]).reshape(2, 2, -1)
    bias = np.linspace(-1, 1, z.size // 2).reshape(2, 1, -1)
    expected = (z + bias) * expit(z + bias)
    assert_allclose(_activate(np, "silu", z, bias), expected, rtol=1e-14, atol=1e-13)


def test_a_model_says_the_same_with_and_without_them(monkeypatch):
    model, X = network(max_epochs=2).fit(*data_u(400)), data_u(300, seed=1)[0]
    compiled = assess(model, X)
    monkeypatch.setattr(kernels, "loaded", None)
    monkeypatch.setattr(kernels, "load", lambda: None)
    plain = assess(model, X)
    assert_allclose([plain.prediction, plain.score], [compiled.prediction, compiled.score], 0, 1e-9)


@pytest.mark.parametrize(
    ("calls", "loading"),
    [([16] * 5000, []), ([1, 1000, 1000], []), ([1000, 1], [0]), ([1, 16, 50_000], [2])],
)
def test_only_the_first_call_or_a_long_one_loads_them(calls, loading, monkeypatch):
    found = []
    monkeypatch.setattr(kernels, "_is_first_call", True)
    for i, n_rows in enumerate(calls):
        monkeypatch.setattr(kernels, "load", lambda i=i: found.append(i))
        kernels.load_for(n_rows)
    assert found == loading


def test_their_cache_depends_on_no_other_file():
    source = Path(kernels.__file__).with_name("compiled.py").read_text("utf-8")
    imports = [n for n in ast.walk(ast.parse(source)) if isinstance(n, ast.Import | ast.ImportFrom)]
    assert imports
    assert not any("skreject" in ast.unparse(n) or getattr(n, "level", 0) for n in imports)


def run(code, **settings):
    env = {name: value for name, value in os.environ.items() if name != "NUMBA_CACHE_DIR"}
    subprocess.run([sys.executable, "-c", code], env=env | settings, check=True, timeout=120)


def test_they_load_where_no_folder_is_writable():
    code = "from skreject._batch import kernels; kernels.load(); assert kernels.loaded"
    run(code, NUMBA_CACHE_LOCATOR_CLASSES="UserProvidedCacheLocator")


def test_many_rows_are_scored_with_the_compiler_switched_off():
    code = """
import skreject, skreject.datasets
from sklearn.linear_model import Ridge
X, y = skreject.datasets.make_hill(30_000, random_state=0)
model = skreject.SelectiveRegressor(Ridge(), max_abstention=0.3).fit(X[:1000], y[:1000])
assert 0.2 < model.predict_abstain(X).mean() < 0.4
"""
    run(code, NUMBA_DISABLE_JIT="1")
