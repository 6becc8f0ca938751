"""The network takes pandas and polars frames with every type of column."""

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose

from skreject import assess
from tests.batch.common import network, rms


def raw(n_rows, seed):
    """Each column adds a term of its own to the label."""
    rng = np.random.default_rng(seed)
    few, many, flag, count, day, hour, wait = rng.integers(
        [3, 60, 2, 4, 300, 24, 5], size=(n_rows, 7)
    ).T
    columns = {
        "few": np.array(["a", "b", None])[few].tolist(),
        "many": [f"shop{k}" for k in many],
        "flag": (flag > 0).tolist(),
        "count": [int(k) or None for k in count],
        "iso": (np.datetime64("2020-01-01") + day).astype(str).tolist(),
        "stamp": (np.datetime64("2021-05-05T00") + hour).astype("M8[us]"),
        "wait": wait.astype("m8[h]").astype("m8[us]"),
    }
    return columns, few + np.sin(many) + flag + count + day / 150 + hour / 12 + wait / 2


def as_pandas(columns):
    frame = pd.DataFrame(columns).astype({"few": "category", "flag": "boolean", "count": "Int64"})
    return frame.assign(stamp=frame.stamp.dt.tz_localize("UTC").dt.tz_convert("Asia/Tokyo"))


def as_polars(columns):
    stamp = pl.col("stamp").dt.replace_time_zone("UTC").dt.convert_time_zone("Asia/Tokyo")
    return pl.DataFrame(columns).with_columns(stamp, pl.col("few").cast(pl.Categorical))


@pytest.fixture(scope="module")
def model():
    columns, y = raw(1500, seed=0)
    return network(max_abstention=0.1).fit(as_pandas(columns), y)


def test_every_column_is_learned_and_both_libraries_agree(model):
    columns, y = raw(500, seed=1)
    said, other = (assess(model, hold(columns)) for hold in (as_pandas, as_polars))
    # The weakest term alone has deviation 0.5.
    assert rms(said.prediction - y) < 0.35
    assert_allclose([other.prediction, other.score], [said.prediction, said.score])


def test_a_new_category_is_refused_by_name(model):
    said = assess(model, as_pandas(raw(5, seed=1)[0]).assign(few="z"))
    assert (set(said.reason), set(said.column)) == ({"outside"}, {"few"})


def test_a_column_that_cannot_be_used_is_named():
    with pytest.raises(TypeError, match="'items'"):
        network().fit(pd.DataFrame({"items": [[1], [2], [3]]}), [1, 2, 3])
