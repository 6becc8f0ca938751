"""A value that training lacked, in a column that a model can memorise."""

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import skreject
from skreject._batch.effects.new_values import _adjacent, add_new_values
from skreject._columns import CATEGORY, DAY, NUMBER, TIME, take_cells
from tests.batch.common import both, network, rms, trees

NUMBERS = np.random.default_rng(0).permutation(400)
EFFECTS = np.random.default_rng(1).normal(0, 3, 400)


def products(first, last, seed):
    rng = np.random.default_rng(seed)
    product, size = rng.integers(first, last, 1200), rng.random(1200)
    frame = pd.DataFrame({"size": size, "product": NUMBERS[product]})
    return frame, 4 * size + EFFECTS[product] + rng.normal(0, 0.5, 1200)


@both
def test_a_new_product_number_gets_a_true_deviation_and_is_named(make):
    model = make().fit(*products(0, 40, 0))
    (X, y), (new, labels) = products(0, 40, 1), products(40, 400, 2)
    known, said = skreject.assess(model, X), skreject.assess(model, new)
    assert rms(y - known.prediction) / rms(known.std) == pytest.approx(1, abs=0.15)
    assert 0.6 < rms(labels - said.prediction) / rms(said.std) < 1.4
    assert said.abstain.mean() > known.abstain.mean() + 0.6
    assert (skreject.explain(model, new[:50]).argmax(axis=1) == 1).all()
    assert not skreject.monitor(model, new).ok


def test_an_unknown_category_has_a_wide_interval():
    (X, y), (new, labels) = products(0, 40, 0), products(40, 400, 2)
    model = network().fit(X.astype({"product": str}), y)
    lower, upper = model.predict_interval(new.astype({"product": str}))
    assert np.mean((lower <= labels) & (labels <= upper)) > 0.8


def test_a_value_between_the_steps_of_a_smooth_column_is_as_sure_as_those():
    rng = np.random.default_rng(0)
    X = np.column_stack([rng.integers(30, size=1500), rng.random(1500)])
    model = trees().fit(X, X[:, 0] / 5 + X[:, 1] + rng.normal(0, 0.5, 1500))
    rows = np.column_stack([rng.integers(29, size=500), rng.random(500)])
    assert rms(model.predict_std(rows + np.array([0.5, 0]))) < 1.3 * rms(model.predict_std(rows))


def test_held_out_rows_with_a_product_of_their_own_count_as_less_sure(monkeypatch):
    X, y = products(0, 40, 0)
    X.loc[:29, "product"] = NUMBERS[40:70]
    y[:30] = 4 * X["size"][:30] + EFFECTS[40:70]
    seen = {}

    def record(held, *args):
        effects = add_new_values(held, *args)
        seen["rows"], seen["factor"] = (
            held.data.distinct.source[held.data.judged],
            effects.inflation,
        )
        return effects

    monkeypatch.setattr("skreject._batch.selective.add_new_values", record)
    trees().fit(X, y)
    assert_array_equal(seen["factor"][:, 0] > 1, seen["rows"] < 30)


def test_a_column_whose_values_seldom_repeat_is_not_probed(monkeypatch):
    probed = []
    monkeypatch.setattr(
        "skreject._batch.effects.new_values._roughness", lambda *args: probed.append(args[2]) or 0.0
    )
    trees().fit(*products(0, 40, 0))
    assert probed == [1]


def test_adjacent_values():
    around, share = _adjacent(np.array([np.nan, 0, 1, 4, 5]), NUMBER)
    assert_array_equal(around[:, 2:4].T, [[1, 2, 3], [2, 3, 4]])
    assert_allclose(share, [np.nan, np.nan, 0.25, 0.75, np.nan])
    around, share = _adjacent(DAY * np.arange(21.0), TIME)
    assert_array_equal(around[:, 9], [2, 9, 16])
    assert_array_equal(np.flatnonzero(np.isfinite(share)), np.arange(7, 14))
    assert_array_equal(_adjacent(np.arange(2.0), CATEGORY)[0].T, [[1, 0, 1], [0, 1, 0]])


@pytest.mark.parametrize("kind", [pd.DataFrame, pl.DataFrame, lambda d: pd.DataFrame(d).to_numpy()])
def test_a_column_can_come_from_other_rows(kind):
    table = kind({"a": [1, 2, 3], "b": ["x", "y", "z"]})
    mixed = take_cells(table, np.array([0, 0, 1]), 1, np.array([2, 1, 2]))
    assert type(mixed) is type(table)
    assert np.asarray(mixed).tolist() == [[1, "z"], [1, "y"], [2, "z"]]
    assert np.asarray(table)[:, 1].tolist() == ["x", "y", "z"]
