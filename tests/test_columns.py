"""One reader of columns, whatever holds them."""

from datetime import UTC, date, datetime, timedelta
from decimal import Decimal

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from skreject import AbstainingRegressor
from skreject._columns import CATEGORY, EMPTY, NUMBER, TIME, calendar, clip_columns, read_columns

NOON = datetime(2021, 3, 4, 12, tzinfo=UTC)
ISO = ["2021-03-04T12:00:00Z", None]


def read(values, kind=None, **options):
    if isinstance(values, list):
        table = np.array(values, object)[:, None]
    else:
        table = values.rename("a").to_frame()
    return read_columns(table, kind and [kind], **options)[0]


@pytest.mark.parametrize(
    "values",
    [
        ISO,
        ["2021-03-04 14:00+02:00", np.nan],
        [NOON, pd.NaT],
        [np.datetime64("2021-03-04T12"), np.datetime64("NaT", "s")],
        pd.Series(ISO),
        pd.Series(pd.to_datetime(ISO)).dt.tz_convert("Asia/Tokyo"),
        pd.Series(pd.to_datetime(ISO)).dt.tz_localize(None).dt.as_unit("s"),
        pl.Series(ISO),
        pl.Series([NOON, None]).dt.convert_time_zone("America/Lima"),
    ],
)
def test_an_instant_is_the_same_in_any_form(values):
    assert read(values).kind == TIME
    assert_array_equal(read(values).values, [NOON.timestamp(), np.nan])


@pytest.mark.parametrize("values", [["2021-03-04"], [date(2021, 3, 4)], pl.Series([NOON.date()])])
def test_a_date_is_its_midnight(values):
    assert read(values).values[0] == NOON.timestamp() - 43_200


@pytest.mark.parametrize(
    "values",
    [
        [1, None, 0],
        [Decimal(1), pd.NA, False],
        ["1.0", None, "0"],
        [timedelta(seconds=1), None, timedelta(0)],
        pd.Series([True, None, False], dtype="boolean"),
        pd.Series([1, None, 0], dtype="Int64"),
        pd.Series(pd.to_timedelta([1, None, 0], unit="s")),
        pl.Series([True, None, False]),
        pl.Series([1, None, 0]),
    ],
)
def test_numbers_in_any_form(values):
    assert read(values).kind == NUMBER
    assert_array_equal(read(values).values, [1, np.nan, 0])


@pytest.mark.parametrize(
    "values",
    [
        ["7", "3", None, "7"],
        pd.Series([7, 3, None, 7], dtype="category"),
        pd.Series(["7", "3", None, "7"], dtype="string"),
        pl.Series(["7", "3", None, "7"], dtype=pl.Categorical),
    ],
)
def test_categories_in_any_form(values):
    column = read(values)
    assert (column.kind, column.levels) == (CATEGORY, ["7", "3"])
    assert_array_equal(column.values, [0, 1, np.nan, 0])


def test_the_kind_of_fit_decides():
    assert read(pd.Series([7.0, np.nan]), CATEGORY).levels == ["7"]
    assert read(pd.Series([np.nan])).kind == EMPTY
    assert np.isnan(read(pd.Series(["text"]), EMPTY).values[0])
    assert np.isnan(read(pd.Series([np.nan]), TIME).values[0])
    assert_array_equal(read(["high", 2], NUMBER, strict=False).values, [np.nan, 2])


@pytest.mark.parametrize(
    ("values", "kind", "message"),
    [
        (pd.Series(["high"]), NUMBER, "numbers in column 'a'.*'high'"),
        (pd.Series([3.0]), TIME, "dates in column 'a'"),
        (pd.Series([[1], [2]]), None, "Column 'a' of X cannot be used"),
        (pl.Series([{"b": 1}]), None, "Column 'a' of X cannot be used"),
        (pl.Series([[1], [2, 3]]), None, "Column 'a' of X cannot be used"),
        (pd.Series([1j]), None, "column 'a' of X is complex"),
        (pd.Series([1, np.inf]), None, "infinity.*row 1, column 'a'"),
        (pd.Series([*map(str, np.arange(30) / 4), "?"]), None, r"'a' .* numbers but also \['\?'\]"),
    ],
)
def test_a_column_that_cannot_be_used_is_named(values, kind, message):
    with pytest.raises((TypeError, ValueError), match=message):
        read(values, kind)


def test_the_calendar_against_pandas():
    times = pd.date_range("1965-01-01", periods=300, freq="1777h")
    day, weekday, year = calendar(read(pd.Series(times)).values)
    assert_allclose(24 * day, times.hour)
    assert_array_equal(weekday, times.day_of_week)
    assert np.abs((365.25 * year - times.day_of_year + 180) % 365.25 - 180).max() < 2.5


@pytest.mark.parametrize("dtype", ["float64", "int64", "float32", "uint8", "Int64"])
def test_clipping_keeps_the_types_and_leaves_the_frame_alone(dtype):
    frame = pd.DataFrame({"a": list("xyz"), "b": [0, 5, 9], "c": [0, 5, 9]}, index=[7, 7, 2])
    frame = frame.astype({"b": dtype})
    before, expected = frame.copy(), frame.assign(b=pd.array([2, 5, 7])).astype({"b": dtype})
    clipped = clip_columns(frame, np.array([1]), np.array([2.0]), np.array([7.0]))
    pd.testing.assert_frame_equal(clipped, expected)
    pd.testing.assert_frame_equal(frame, before)


@pytest.mark.parametrize("X", [{"a": 1.0}, [{"a": 1.0}]])
def test_a_batch_estimator_says_what_to_do_with_dicts(X):
    with pytest.raises(TypeError, match=r"does not take dicts\. Pass a data frame"):
        AbstainingRegressor().fit(X, [1.0])
