"""Flat trees give what LightGBM gives."""

import os
import subprocess
import sys

import lightgbm
import numpy as np
import pytest
from numpy.testing import assert_allclose

from skreject._batch import forest as forests
from skreject._batch.boosting import read_trees
from skreject._batch.forest import FlatForest


def draw(n_rows, gappy, seed):
    rng = np.random.default_rng(seed)
    x = np.column_stack([rng.normal(size=(n_rows, 3)), rng.integers(32, size=n_rows)])
    y = np.sin(3 * x[:, 0]) + x[:, 1] * x[:, 2] + np.cos(x[:, 3])
    x[:, :gappy][rng.random((n_rows, gappy)) < 0.2] = np.nan
    return x.astype(np.float32), y + np.isnan(x[:, 0])


@pytest.mark.parametrize("compiled", [False, True])
def test_sums_match_lightgbm_with_gaps_and_categories(compiled):
    x, y = draw(3000, 2, seed=0)
    models = [
        lightgbm.train(
            {"num_leaves": leaves, "num_threads": 1, "verbose": -1},
            lightgbm.Dataset(x, labels, categorical_feature=[3]),
            20,
        )
        for leaves, labels in [(32, y), (2, -y), (8, 0 * y + 2)]
    ]
    forest = FlatForest.join([read_trees(model.model_to_string()) for model in models])
    # The third column has gaps only now. Training rows lie right beside the thresholds.
    new = np.vstack([draw(700, 3, seed=1)[0], x[:300]])
    expected = np.column_stack([model.predict(new) for model in models])
    assert_allclose(forest.predict(new, compiled=compiled), expected, atol=1e-6)


def test_many_small_calls_add_up_to_loading_the_kernel(monkeypatch):
    monkeypatch.delitem(sys.modules, forests.KERNEL, raising=False)
    monkeypatch.setattr(forests, "_work", 0)
    n_nodes = forests.COMPILE_FROM // 400
    assert not any(forests._kernel_pays(1, n_nodes) for _ in range(1000))
    assert [forests._kernel_pays(100, n_nodes) for _ in range(5)] == 3 * [False] + 2 * [True]


def test_the_kernel_loads_where_no_folder_is_writable():
    env = {k: v for k, v in os.environ.items() if k != "NUMBA_CACHE_DIR"}
    env["NUMBA_CACHE_LOCATOR_CLASSES"] = "UserProvidedCacheLocator"
    command = [sys.executable, "-c", "import skreject._batch.forest_kernel"]
    assert subprocess.run(command, env=env, check=False).returncode == 0
