"""Flat trees give what LightGBM gives."""

import sys

import lightgbm
import numpy as np
import pytest
from numpy.testing import assert_allclose
from sklearn.linear_model import Ridge

from skreject import SelectiveRegressor
from skreject._batch.trees.forest import FlatForest
from skreject._batch.trees.reading import read_trees


def draw(n_rows, gappy, seed):
    rng = np.random.default_rng(seed)
    x = np.column_stack([rng.normal(size=(n_rows, 3)), rng.integers(32, size=n_rows)])
    y = np.sin(3 * x[:, 0]) + x[:, 1] * x[:, 2] + np.cos(x[:, 3])
    x[:, :gappy][rng.random((n_rows, gappy)) < 0.2] = np.nan
    return x.astype(np.float32), y + np.isnan(x[:, 0])


def test_sums_match_lightgbm_with_gaps_and_categories(either_path):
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
    assert_allclose(forest.predict(new), expected, atol=1e-6)


def test_a_fit_leaves_lightgbm_as_talkative_as_it_was(capfd):
    x, y = draw(200, 0, seed=0)

    def printed_by(**settings):
        lightgbm.train({"num_threads": 1, "colour": 1} | settings, lightgbm.Dataset(x, y), 1)
        return capfd.readouterr().out

    for verbose in (-1, 1):
        printed_by(verbose=verbose)
        # Whether a verbosity outlasts its call depends on LightGBM's release.
        warns = "Unknown parameter: colour" in printed_by()
        printed_by(verbose=verbose)
        SelectiveRegressor(Ridge()).fit(x, y)
        assert capfd.readouterr().out == ""
        assert ("Unknown parameter: colour" in printed_by()) == warns


def test_a_missing_openmp_is_named_with_its_remedy(monkeypatch, tmp_path):
    (tmp_path / "lightgbm.py").write_text("raise OSError('libgomp.so.1: cannot open')")
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.delitem(sys.modules, "lightgbm")
    with pytest.raises(
        OSError, match=r"libgomp\.so.*apt-get install libgomp1.*brew install libomp"
    ):
        SelectiveRegressor(Ridge()).fit(*draw(50, 0, seed=0))
